"""Partners' DAGs under a real scheduler, driven over the REST API."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import psutil
import psycopg
import pytest

from cohort_tables import define, refresh
from detl.system.processes import wait_until
from fake_fhir import FakeFhir
from running_airflow import PATIENT_VIEW, clear, finished, started, task_log, tries
from small_clinic import EVENTS, PEOPLE, deliver

pytestmark = pytest.mark.airflow


@pytest.fixture(scope="module")
def running(tmp_path_factory, sample_vocabulary):
    with started(tmp_path_factory.mktemp("airflow") / "my project", sample_vocabulary) as (site, api):
        yield site, api


def test_a_failed_rule_is_mended_and_the_run_goes_on_from_it(running):
    (site, api), dag = running, "detl_north"
    site.layout(people="*id born:integer", events="*id person visit code day:date until:date vocabulary")
    site.rules(PEOPLE + EVENTS.replace("events.day", "events.dya"))
    deliver(site, "data/north", people="a,1980", events="e,a,,44054006,2020-01-01")
    site.partner("north", schedule=None)
    site.write("include/partners/broken.yaml", "source: {type: cvs}\nrules: own")

    run, state = finished(api, dag)
    before = tries(api, dag, run)
    assert (state, before["rule.events"], before["rule.people"]) == ("failed", ("failed", 1), ("success", 1))
    assert "own/rules.csv line 15 (rule events, VALUE)" in task_log(api, dag, run, "rule.events")
    assert site.count("person") == 0

    site.rules(PEOPLE + EVENTS)
    clear(api, dag, run, ["rule.events"])
    assert wait_until(lambda: api.state(dag, run) == "success", 240, 1)
    after = tries(api, dag, run)
    earlier = ("begin", "extract.people", "extract.events", "validate", "rule.people")
    assert [after[task] for task in earlier] == [("success", 1)] * len(earlier)
    assert after["rule.events"] == ("success", 2)
    assert site.column("SELECT condition_concept_id FROM condition_occurrence") == [201826]
    assert "Achilles results were computed in full" in task_log(api, dag, run, "achilles")
    log = task_log(api, dag, run, "rule.events", 2)
    assert 'events.day AS "start_date"' in log
    assert "1 records, 1 rows" in log
    (event,) = api.get("assets/events", source_dag_id=dag)["asset_events"]
    assert event["extra"]["tables"]["person"]["created"] == 1

    deliver(site, "data/north", people="a,1981", events="e,a,,44054006,2020-01-01")
    cohorts = [
        define(site, "trial", "SELECT person_id FROM person"),
        define(site, "faulty", "SELECT person FROM person"),
    ]
    run, state = finished(api, dag)
    states = {task: each[0] for task, each in tries(api, dag, run).items()}
    assert [states[task] for task in ("rule.people", "rule.events", "quality")] == ["success", "skipped", "success"]
    assert site.column("SELECT year_of_birth FROM person") == [1981]
    assert (before["cohorts"][0], states["cohorts"], states["cohort_errors"], state) == (
        "skipped",
        "success",
        "failed",
        "failed",
    )
    assert "include/cohorts/faulty.sql" in task_log(api, dag, run, "cohort_errors")
    (event,) = api.get("assets/events", source_dag_id=dag, source_task_id="cohorts")["asset_events"]
    assert (event["name"], event["extra"]) == ("detl_cohort_trial", {"new_candidates": 1})
    for path in cohorts:
        path.unlink()
    refresh(site)

    (error,) = api.get("importErrors")["import_errors"]
    assert "include/partners/broken.yaml (source.type)" in error["stack_trace"]

    deliver(site, "data/north", people="a,secret b,")
    run, state = finished(api, dag)
    assert (state, tries(api, dag, run)["validate"]) == ("failed", ("failed", 1))
    log = task_log(api, dag, run, "validate")
    assert "people.csv line 2 (born)" in log
    assert "secret" not in log
    (link,) = api.get(f"dags/{dag}/dagRuns/{run}/taskInstances/validate/links")["extra_links"].values()
    assert link == f"/detl/partners/north/dag-run?id={quote(run, safe='')}#problems"
    assert site.value("SELECT state FROM detl.run WHERE name = %s", [run]) == "failed"


def finished_despite_a_kill_in_watermark(site, api, dag):
    """The task dies while Airflow's database holds up its write of the Variable."""
    api.wait_for_dag(dag)
    api.unpause(dag)
    with psycopg.connect(site.url, dbname="airflow") as metadata:
        metadata.execute("LOCK variable IN EXCLUSIVE MODE")
        run = api.trigger(dag)
        held = "SELECT FROM pg_locks WHERE relation = 'variable'::regclass AND NOT granted"
        assert wait_until(lambda: metadata.execute(held).rowcount, 300, 0.2)
        query = "SELECT pid FROM task_instance WHERE (dag_id, run_id, task_id) = (%s, %s, 'watermark')"
        (pid,) = metadata.execute(query, [dag, run]).fetchone()
        scheduler = json.loads((site.home / ".detl/airflow/processes.json").read_text())["daemons"]["scheduler"]
        (task,) = [each for each in psutil.Process(scheduler["pid"]).children(recursive=True) if each.pid == pid]
        task.kill()
    return run, api.wait(dag, run)


def test_the_watermark_moves_with_what_is_published(running):
    (site, api), dag = running, "detl_south"

    def variable():
        return datetime.fromisoformat(api.get("variables/detl.south.watermark")["value"])

    def runs(kind):
        return [each["dag_run_id"] for each in api.get(f"dags/{dag}/dagRuns", run_type=kind)["dag_runs"]]

    def put(id_, at=None):
        server.put({"resourceType": "Patient", "id": id_, "birthDate": "1980"}, at)

    def persons():
        return site.column("SELECT person_source_value FROM person WHERE detl_partner = 'south' ORDER BY 1")

    site.write("include/rules/tiny/views/people.json", json.dumps(PATIENT_VIEW))
    site.rules(PEOPLE, "tiny")
    source = {"type": "fhir-server", "connection": "south"}
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=3)
    with FakeFhir(start) as server:
        api.post("connections", {"connection_id": "south", "conn_type": "fhir", "host": server.url, "password": "t0k"})
        site.partner("south", "tiny", source, schedule=None)
        put("a"), put("b")
        run, state = finished_despite_a_kill_in_watermark(site, api, dag)
        assert (state, tries(api, dag, run)["watermark"]) == ("success", ("success", 2))
        assert (variable(), persons()) == (start, ["a", "b"])
        assert server.log[-1].headers["Authorization"] == "Bearer t0k"
        assert site.count("detl.run_quality JOIN detl.run ON id = run WHERE partner = 'south'") == 1

        server.now += timedelta(hours=1)
        put("c"), server.delete("Patient", "a")
        site.partner("south", "tiny", source, schedule="@daily")
        assert wait_until(lambda: runs("scheduled"), 120, 1)
        assert api.wait(dag, runs("scheduled")[0]) == "success"
        moved = server.now
        assert (variable(), persons()) == (moved, ["b", "c"])

        server.now += timedelta(hours=1)
        put("d")
        site.query("ALTER TABLE person ADD CONSTRAINT never CHECK (person_source_value <> 'd')")
        run, state = finished(api, dag)
        assert (state, tries(api, dag, run)["publish"][0]) == ("failed", "failed")
        assert (variable(), persons()) == (moved, ["b", "c"])
        site.query("ALTER TABLE person DROP CONSTRAINT never")

        # Two writes that no run has seen. A backfill of two days, run side by side, finds the first.
        put("e", datetime(2021, 3, 1, 12, tzinfo=UTC)), put("f", start - timedelta(days=2))
        days = {"from_date": "2021-03-01T00:00:00Z", "to_date": "2021-03-02T00:00:00Z"}
        api.post("backfills", {"dag_id": dag, "max_active_runs": 2, **days})
        assert [api.wait(dag, run) for run in runs("backfill")] == ["success"] * 2
        assert (variable(), persons()) == (moved, ["b", "c", "d", "e"])

        back = {"key": "detl.south.watermark", "value": (start - timedelta(days=3)).isoformat()}
        api.patch("variables/detl.south.watermark", back)
        # Reports that fail hold nothing back.
        faulty = site.write("include/quality.csv", "check,threshold\nfatal,lots")
        site.query("ALTER TABLE results.detl_achilles_state ADD CONSTRAINT never CHECK (false) NOT VALID")
        states = tries(api, dag, finished(api, dag)[0])
        failed = {task: each for task, each in states.items() if each[0] not in ("success", "skipped")}
        assert failed == {"achilles": ("failed", 1), "quality": ("failed", 1)}
        assert (variable(), persons()[-1]) == (server.now, "f")
        faulty.unlink()
        site.query("ALTER TABLE results.detl_achilles_state DROP CONSTRAINT never")

        put("g")
        report = json.loads(site.cli("run", "south", "--json").stdout)
        assert report["tables"]["person"]["created"] == 1
        assert site.cli("verify", "south").returncode == 0
