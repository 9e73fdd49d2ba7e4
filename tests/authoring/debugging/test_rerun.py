"""`detl run --rule`."""

import json

import pytest

from detl.authoring.tracing.rerun import rerun
from detl.errors import DetlError, Refused
from detl.state import history
from site_under_test import assert_same_content
from small_clinic import EVENTS, PEOPLE, VISITS, deliver, set_up

ONLY_A = "WHERE people.id = 'a'\n"
RETYPED = EVENTS.replace("32817", "32810")


def fill(site, rules=PEOPLE + VISITS + EVENTS):
    set_up(site, rules)
    deliver(site, visits="v,a,2020-01-01 w,b,2020-01-01", events="1,a,v,44054006,2020-01-01 2,b,w,x,2020-01-02")
    return site


@pytest.fixture
def loaded(site):
    fill(site).run()
    return site


def again(site, *rules):
    with site.db() as db:
        return history.report(db, rerun(site.setup(), db, rules).id).as_json()


def test_only_the_named_rule_changes_and_the_source_is_not_read(loaded):
    ids, watermark = loaded.ids(), loaded.value("SELECT max(watermark) FROM detl.run")
    loaded.rules(PEOPLE + "month_of_birth = now()" + VISITS.replace("9202", "9201") + RETYPED)
    deliver(loaded, events="9,a,,x,2021-01-01")
    done = loaded.cli("run", "p", "--rule", 3, "--json", "--skip-reports")
    report = json.loads(done.stdout)
    assert (report["mode"], report["tables"]["condition_occurrence"]) == (
        "rerun",
        {"created": 0, "updated": 2, "deleted": 0},
    )
    assert "wait for the next run: people, visits." in done.stderr
    assert loaded.column("SELECT DISTINCT condition_type_concept_id FROM condition_occurrence") == [32810]
    assert loaded.column("SELECT DISTINCT visit_concept_id FROM visit_occurrence") == [9202]
    assert (loaded.ids(), loaded.value("SELECT max(watermark) FROM detl.run")) == (ids, watermark)


def test_the_result_is_a_bulk_load_with_that_one_rule_changed_and_later_runs_go_on(loaded, new_site):
    loaded.rules(PEOPLE + ONLY_A + VISITS + RETYPED)
    again(loaded, "people")
    bulk = fill(new_site(), PEOPLE + ONLY_A + VISITS + EVENTS)
    bulk.run()
    assert loaded.column("SELECT condition_source_value FROM condition_occurrence") == ["1"]
    assert_same_content(loaded, bulk)
    bulk.rules(PEOPLE + ONLY_A + VISITS + RETYPED)
    for each in (loaded, bulk):
        deliver(each, events="3,a,v,x,2021-01-01")
    loaded.run()
    bulk.run(mode="bulk")
    assert_same_content(loaded, bulk)


def test_an_unchanged_rule_restores_its_rows_and_computes_no_other(loaded):
    versions = "SELECT rule, version FROM detl.work WHERE rule <> 'events' ORDER BY 1"
    content, before = loaded.content(), loaded.query(versions)
    loaded.query("UPDATE condition_occurrence SET condition_source_value = 'edited'")
    again(loaded, "events")
    assert (loaded.content(), loaded.query(versions)) == (content, before)


def test_it_publishes_what_a_failed_run_had_staged(site):
    fill(site, PEOPLE + VISITS + EVENTS + "quantity = events.id::integer").run()
    deliver(site, people="a,1980 b,1990 c,2000", events="one,c,,x,2020-01-01")
    with pytest.raises(Refused):
        site.run()
    site.rules(PEOPLE + VISITS + EVENTS)
    again(site, "events")
    assert site.query("SELECT year_of_birth FROM condition_occurrence JOIN person USING (person_id)") == [(2000,)]


def test_a_new_rule_takes_its_place_in_the_order(loaded):
    earlier = PEOPLE.replace("rule people", "rule earlier").replace("= people.born", "= 1900")
    loaded.rules(earlier + PEOPLE + VISITS + EVENTS)
    assert again(loaded, "earlier")["rules"]["earlier"]["superseded"] == 2
    assert loaded.column("SELECT year_of_birth FROM person ORDER BY 1") == [1980, 1990]


def test_readers_of_its_table_follow_and_what_is_not_there_is_refused(loaded):
    reader = PEOPLE + "JOIN months | months.id = people.id\nmonth_of_birth = months.month" + VISITS + EVENTS
    writer = "rule months months\nPRIMARY people | people.id\nid = people.id\nmonth = "
    loaded.rules(reader + writer + "1")
    with pytest.raises(DetlError, match="Add --rule months"):
        again(loaded, "people")
    again(loaded, "people", "months")
    loaded.rules(reader + writer + "2")
    again(loaded, "months")
    assert loaded.column("SELECT DISTINCT month_of_birth FROM person") == [2]
    loaded.layout(people="*id born:integer sex")
    with pytest.raises(DetlError, match="Run without --rule"):
        again(loaded, "people")


def test_it_needs_a_first_load_and_takes_no_window(site):
    with pytest.raises(DetlError, match="has not been loaded yet"):
        again(fill(site), "people")
    assert site.cli("run", "p", "--rule", "people", "--mode", "bulk").returncode == 2
    assert site.count("detl.run") == 0


def test_a_rule_that_an_earlier_release_stored_follows_the_table_that_it_reads(site):
    def rules(born):
        copy = f"rule copy copy\nPRIMARY people | people.id\nid = people.id\nborn = {born}\n"
        return copy + PEOPLE.replace("PRIMARY people", "PRIMARY copy AS people") + "WHERE people.born < 2000\n"

    set_up(site, rules("people.born"))
    site.run()
    site.query(
        "UPDATE detl.plan SET digest = NULL, rules = (SELECT jsonb_agg(r - 'composed') FROM jsonb_array_elements(rules) AS r)"
    )
    site.rules(rules("people.born + 15"))
    assert again(site, "copy")["rules"]["people"]["reasons"] == {"fails people.born < 2000": 1}
    assert site.query("SELECT person_source_value, year_of_birth FROM person") == [("a", 1995)]
