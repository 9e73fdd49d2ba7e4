"""Expressions that a set names once, in functions.csv."""

from datetime import date

import pytest

from detl.errors import Refused
from small_clinic import EVENTS, PEOPLE, VISITS, deliver, set_up

HEADER = "function,expression\n"


def test_a_function_is_written_out_and_a_changed_one_changes_the_rows(site):
    set_up(site, PEOPLE + VISITS + EVENTS.replace("= events.day", "= shifted(events.day, 1 + 1)"))
    deliver(site, events="e,a,,44054006,2020-01-10")
    for expression, day in (("day + twice(days)", 14), ("day - days", 8), ("day + extract(day from day)::int", 20)):
        site.write("include/rules/own/functions.csv", f'{HEADER}"shifted(day, days)",{expression}\ntwice(x),x * 2')
        site.run()
        assert site.column("SELECT condition_start_date FROM condition_occurrence") == [date(2020, 1, day)]


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ("f(x),f(x)", "line 2.*calls itself"),
        ('"f(x, y)",x', "rules.csv line .*takes 2 values"),
        ("f(x),x\nconcept(x),x", "line 3.*detl has a function of this name"),
        ("f,x", "line 2.*its name and parameters"),
        ("f(x),x\nF(y),y", "line 2 has this function already"),
    ],
)
def test_a_faulty_function_is_named(site, functions, message):
    set_up(site, PEOPLE.replace("= people.born", "= f(people.born)"))
    site.write("include/rules/own/functions.csv", HEADER + functions)
    with pytest.raises(Refused, match=message):
        site.setup().plan.all()


def test_a_function_does_not_hide_an_identifier(site):
    set_up(site, PEOPLE.replace("value = people.id", "value = same(people.id)"), {"people": "*!id born:integer"})
    site.write("include/rules/own/functions.csv", f"{HEADER}same(x),x")
    with pytest.raises(Refused, match="identifier"):
        site.setup().plan.all()
