"""A run takes the rules as they were last published, unless something that they are compiled from has changed."""

import pytest

from detl.rules import plan
from detl.rules.compile import compiler
from detl.rules.ownership import ownership
from detl.sample.hospital import Hospital
from small_clinic import EVENTS, PEOPLE, deliver

COLUMNS = "*id person visit code day:date until:date vocabulary"


@pytest.fixture
def compiled(monkeypatch):
    """The names of the rules that are compiled from now on."""
    plan.shared.cache_clear()
    names, compile_rule = [], compiler.compile_rule
    monkeypatch.setattr(
        compiler, "compile_rule", lambda rule, *more: names.append(rule.name) or compile_rule(rule, *more)
    )
    return names


@pytest.mark.parametrize("rules", ["fhir-r4", "synthea-csv"])
def test_stored_rules_are_the_compiled_ones(site, compiled, rules):
    hospital = Hospital(2)
    (hospital.write_fhir if rules == "fhir-r4" else hospital.write_csv)(site.home / "data/p")
    site.partner(rules=rules)
    site.write("include/plain_words.csv", "word\nquixby\nzork\nfrob")
    site.cli("map", "SNOMED", "12345", 201826)
    assert site.process("run", "p", "--skip-reports").returncode == 0  # which orders sets in its own way
    fresh, setup = site.setup(), site.setup()
    expected, tables, owners = fresh.plan.all(), fresh.tables, ownership(fresh.plan, fresh.tables)
    compiled.clear()
    plan.shared.cache_clear()
    with site.db() as db:
        setup.recall(db)
    assert (setup.plan.all(), compiled) == (expected, [])
    assert (setup.tables, setup.ownership) == (tables, owners)
    imported = site.process("run", "p", "--skip-reports", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "detl.rules.plan" in imported and "sqlglot" not in imported


@pytest.mark.parametrize(
    "edit",
    [
        lambda site: site.rules(PEOPLE.replace("people.born", "people.born + 1") + EVENTS),
        lambda site: site.layout(people="*id born:integer more", events=COLUMNS),
        lambda site: site.partner(options="free_text"),
        lambda site: site.cli("map", "SNOMED", "12345", 201826),
        lambda site: site.write("include/plain_words.csv", "word\nquixby"),
        lambda site: site.write("include/rules/own/lookups/signs.csv", "sign\n+"),
        lambda site: site.cli("run", "p", "--rule", "people", "--skip-reports") and plan.shared.cache_clear(),
    ],
    ids=["rule", "layout", "partner", "mapping", "words", "lookup", "rerun"],
)
def test_an_edit_has_them_compiled_again(site, compiled, edit):
    site.layout(people="*id born:integer", events=COLUMNS)
    site.rules(PEOPLE + EVENTS)
    site.partner()
    deliver(site, "data/p", people="a,1980", events="e,a,,44054006,2020-01-01")
    site.run()
    site.run()
    assert compiled == ["people", "events"]
    edit(site)
    compiled.clear()
    site.run()
    assert compiled == ["people", "events"]
