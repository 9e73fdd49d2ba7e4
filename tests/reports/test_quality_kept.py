"""The counts behind the quality results are kept from run to run: what that reads, and when it starts afresh."""

from datetime import UTC, datetime, timedelta

import pytest

from achilles_tables import refresh
from detl.pipeline import starting, steps
from detl.reports.quality import keeping
from detl.reports.quality.differences import Differences
from detl.reports.reading import FoundCdm
from kept_quality import EVERY_CHECK, assert_same_as_a_scan, compare_gates
from small_clinic import deliver, set_up

pytestmark = pytest.mark.long

TWO = "e,a,v,44054006,2020-01-01 f,b,v,local,2020-01-01"
RESULT = """
SELECT violated, among FROM detl.quality_result WHERE (check_name, field_name) = (%s, %s)
AND table_name = 'condition_occurrence' ORDER BY run DESC LIMIT 1
"""


@pytest.fixture
def clinic(site):
    set_up(site)
    deliver(site, visits="v,a,2020-01-01", events=TWO)
    site.run()
    assert assert_same_as_a_scan(site) == "this is the first refresh"
    return site


def load(site, name="p", **tables):
    deliver(site, f"data/{name}", **tables)
    return site.run(name, accept=["waiting"], allow_deletes=True)


def check(site, report):
    with site.db() as db:
        setup = site.setup(report["partner"])
        steps.check_quality(setup, starting.resume(setup, db, report["name"]))


def found(site, name, field):
    return site.query(RESULT, [name, field])[0]


def test_rows_that_no_run_wrote_are_judged_again_when_what_they_name_changes(clinic):
    check(clinic, load(clinic, people="a,2021 b,1990"))
    assert found(clinic, "plausibleAfterBirth", "condition_start_date") == (1, 2)
    check(clinic, load(clinic, visits="v,a,2020-02-01"))
    assert found(clinic, "withinVisitDates", "condition_start_date") == (1, 1)
    assert assert_same_as_a_scan(clinic) is None


def test_a_foreign_row_dangles_while_its_visit_is_not_there(clinic):
    clinic.query("INSERT INTO condition_occurrence VALUES (99, 1, 0, '2020-01-01', NULL, NULL, NULL, 0)")
    clinic.query("UPDATE condition_occurrence SET visit_occurrence_id = 2 WHERE condition_occurrence_id = 99")
    assert assert_same_as_a_scan(clinic) == "condition_occurrence was changed outside a run"
    for visits, dangling in (("v,a,2020-01-01 w,a,2020-01-01", 0), ("v,a,2020-01-01", 1)):
        report = load(clinic, visits=visits)
        assert assert_same_as_a_scan(clinic) is None
        check(clinic, report)
        assert found(clinic, "isForeignKey", "visit_occurrence_id") == (dangling, 3)


def test_a_source_value_counts_once_for_all_partners_and_leaves_nothing_behind(clinic):
    clinic.partner("q")
    values = "SELECT count(DISTINCT value) FROM detl.quality_tally"
    before = clinic.value(values)
    check(clinic, load(clinic, "q", people="c,1970", events="f,c,,local,2020-01-01 g,c,,local,2020-01-01"))
    assert found(clinic, "sourceValueCompleteness", "condition_source_value") == (2, 3)
    assert clinic.value(values) > before
    load(clinic, "q", events="f,c,,local,2020-01-01")
    assert (assert_same_as_a_scan(clinic), clinic.value(values)) == (None, before)


def test_a_date_stops_lying_in_the_future_without_a_new_count(clinic):
    days = (datetime.now(UTC).date() + timedelta(days) for days in range(5))
    load(clinic, events=" ".join(f"e{day},a,,44054006,{day}" for day in days))
    ahead = "SELECT sum(n) FROM detl.quality_tally WHERE until < 'infinity'"
    assert assert_same_as_a_scan(clinic) is None
    clinic.query("UPDATE detl.detl_quality_state SET refreshed_at = refreshed_at + interval '3 days'")
    assert assert_same_as_a_scan(clinic, "Etc/GMT+12") == "the clock was set back"
    before = clinic.value(ahead)
    assert assert_same_as_a_scan(clinic, "Etc/GMT-14") is None  # there it is a day or two later
    assert 0 < clinic.value(ahead) < before


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ("UPDATE person SET year_of_birth = 2030", "person was changed outside a run"),
        ("INSERT INTO location (location_id) VALUES (7)", "location was changed outside a run"),
        ("ALTER TABLE person DISABLE TRIGGER USER; DELETE FROM person", "person was changed outside a run"),
        ("ALTER TABLE person ALTER year_of_birth TYPE bigint USING 2030", "the settings or detl's analyses changed"),
        ("UPDATE concept SET standard_concept = NULL", "the vocabulary changed"),
        ("DELETE FROM domain", "the vocabulary changed"),
    ],
)
def test_what_no_run_records_leads_to_one_full_count(clinic, edit, reason):
    clinic.query(edit)
    assert [assert_same_as_a_scan(clinic) for _ in range(2)] == [reason, None]


def test_skipped_reports_and_large_changes_are_counted_in_full(clinic):
    load(clinic, people="a,1981 b,1990"), load(clinic, people="a,1982 b,1990")
    assert assert_same_as_a_scan(clinic) == "a partner's change was not followed by a refresh"
    load(clinic, people="a,1982 b,1990 " + " ".join(f"p{number},2000" for number in range(1001)))
    assert "rows changed" in assert_same_as_a_scan(clinic)


def test_a_check_that_cannot_run_is_reported_beside_the_others(clinic):
    report = load(clinic, people="a,2021 b,1990")
    clinic.query("INSERT INTO death (person_id, death_date) VALUES (1, '5874897-12-31')")
    check(clinic, report)
    statuses = clinic.column("SELECT DISTINCT check_name FROM detl.quality_result WHERE status = 'error' ORDER BY 1")
    assert statuses == ["plausibleBeforeDeath", "plausibleDuringLife"]
    assert found(clinic, "plausibleAfterBirth", "condition_start_date") == (1, 2)
    assert clinic.count("detl.quality_tally") == clinic.count("detl.replaced_row") == 0


def test_replaced_rows_stay_until_both_reports_have_used_them(clinic):
    reports = [lambda: refresh(clinic).why_full, lambda: assert_same_as_a_scan(clinic)]
    refresh(clinic)
    for year, (first, second) in ((1981, reports), (1982, reports[::-1])):
        load(clinic, people=f"a,{year} b,1990")
        assert (first(), clinic.count("detl.replaced_row")) == (None, 1)
        assert (second(), clinic.count("detl.replaced_row")) == (None, 0)
    load(clinic, people="a,1983 b,1990")
    assert (clinic.cli("achilles").returncode, clinic.count("detl.replaced_row")) == (0, 0)
    assert "erased" in assert_same_as_a_scan(clinic)


def test_a_gate_needs_no_scan_though_reports_are_skipped_and_a_refusal_leaves_no_count(clinic, monkeypatch):
    were_kept = compare_gates(monkeypatch)
    clinic.partner(quality_gate=[EVERY_CHECK, "plausibleAfterBirth 0%"])
    load(clinic, people="a,1981 b,1990"), load(clinic, people="a,1982 b,1990")
    deliver(clinic, people="a,2021 b,1990")
    assert "1 of 2 (50.00%; 0% allowed)" in clinic.cli("run", "p").stderr
    assert (were_kept, assert_same_as_a_scan(clinic)) == ([True] * 3, None)


def test_a_gate_is_right_when_another_partner_publishes_and_reports_meanwhile(clinic, monkeypatch):
    were_kept, todo = compare_gates(monkeypatch), ["publish", "report"]
    clinic.partner(quality_gate=EVERY_CHECK), clinic.partner("q")
    refresh_tally, queries = keeping.refresh, Differences.queries

    def then_publish(*arguments):
        done = refresh_tally(*arguments)
        if todo == ["publish", "report"]:
            todo.pop(0)
            load(clinic, "q", people="c,1970")
        return done

    def after_a_report(differences, scans):
        if differences.partner and todo:
            todo.pop()
            assert assert_same_as_a_scan(clinic) is None
        return queries(differences, scans)

    monkeypatch.setattr(keeping, "refresh", then_publish)
    monkeypatch.setattr(Differences, "queries", after_a_report)
    load(clinic, people="a,2021 b,1990")
    assert (todo, were_kept, assert_same_as_a_scan(clinic)) == ([], [True], None)


def test_a_small_change_reads_few_rows_of_a_large_table(site):
    set_up(site)
    people = " ".join(f"p{number},1980" for number in range(2000))
    events = [f"e{number},p{number % 2000},,44054006,2020-01-01" for number in range(10_000)]
    load(site, people=people, events=" ".join(events))
    assert_same_as_a_scan(site)
    load(site, events=" ".join([*events[2:], "e0,p0,,59621000,1970-01-01"]))
    # This session's own counts, which it hands on only between transactions.
    read = (
        "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables WHERE relname ~ '^(person|condition_)'"
    )
    settings = site.setup().project.settings
    with site.db() as db, db.transaction():
        before, tally = db.value(read), keeping._Tally(db, settings, FoundCdm.read(db, settings))
        tally.update(tally.standing())
        assert 0 < db.value(read) - before < 500
    assert assert_same_as_a_scan(site) is None
