"""Freshness and id headroom, as `detl status` and the web pages give them."""

import json
from datetime import UTC, datetime

import pytest

from detl.operations.attempts import DagRun
from detl.operations.overview import Dag, late_from, partner_status
from detl.project.folder import Project
from detl.project.partner import Partner
from small_clinic import PEOPLE, deliver, set_up


@pytest.mark.parametrize(
    ("schedule", "zone", "late"),
    [
        ("0 2 * * *", "UTC", "2024-03-02T14:00Z"),
        ("0 2 * * *", "America/New_York", "2024-03-01T19:00Z"),
        ("@hourly", "UTC", "2024-03-01T03:30Z"),
        (None, "UTC", None),
    ],
)
def test_a_partner_is_late_half_a_period_after_a_run_was_due(schedule, zone, late):
    partner = Partner(name="p", rules="own", source={"type": "csv", "path": "."}, schedule=schedule, timezone=zone)
    assert late_from(partner, datetime.fromisoformat("2024-03-01T02:10Z")) == (late and datetime.fromisoformat(late))


def test_status_tells_lateness_and_the_ids_that_deleted_rows_used(site):
    set_up(site, PEOPLE)
    site.query("ALTER TABLE observation_period ALTER observation_period_id TYPE bigint")
    deliver(site, people="a,1980 b,1981 c,1982")
    site.run()
    deliver(site, people="")
    site.run(allow_deletes=True)
    site.query("UPDATE detl.run SET published_at = now() - interval '2 days'")
    status = json.loads(site.cli("status", "--json").stdout)
    assert status["partners"]["p"]["is_late"]
    assert status["ids"] == [
        {"table": "person", "used": 3, "largest": 2**31 - 1},
        {"table": "observation_period", "used": 3, "largest": 2**63 - 1},
    ]


def test_an_inbox_shows_what_was_set_aside_until_the_next_delivery(site):
    site.layout(people="*id born:integer"), site.rules(PEOPLE)
    site.partner(source={"delivery": "append"}, validation={"type": "set aside"})
    for day, (people, labels) in enumerate((("a,1980 b,never c,1981", ["set aside"]), ("b,1982", []))):
        deliver(site, f"data/p/{day}", people=people)
        site.run()
        notices = json.loads(site.cli("status", "--json").stdout)["partners"]["p"]["notices"]
        assert [each["label"] for each in notices] == labels


def test_an_old_dag_run_that_is_cleared_is_no_new_attempt(site):
    set_up(site, PEOPLE)
    deliver(site, people="a,1980")
    site.run(), site.run()
    first = site.value("SELECT name FROM detl.run ORDER BY id LIMIT 1")
    dag = Dag(True, False, {first: DagRun("failed", datetime.now(UTC), None)})
    with site.db() as db:
        assert partner_status(db, Project.open(site.home), "p", 1, dag).state == "published"
