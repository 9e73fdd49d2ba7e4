"""The services of docker-compose.yaml as local processes, with detl added by one DAG file and a connection."""

import json
import socket
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import psycopg
import pytest

from composed import Stack
from detl.local.embedded import EmbeddedServer
from detl.project.settings import Settings
from detl.system.processes import wait_until
from detl.vocabulary import athena
from running_airflow import finished
from site_under_test import Site, assert_same_content
from small_clinic import EVENTS, LAYOUT, PEOPLE, deliver

pytestmark = pytest.mark.airflow

DAG = "detl_p"
DAG_FILE = """
from pathlib import Path
from airflow.sdk import BaseNotifier
from detl.orchestration.dags import partner_dags

class Noting(BaseNotifier):
    template_fields = ("text",)

    def __init__(self, text):
        super().__init__()
        self.text = text

    def notify(self, context):
        with Path(__file__).with_name("alerts").open("a") as file:
            print(repr(self.text), file=file)

globals().update(partner_dags({home!r}, notifiers=[Noting("{{{{ alert.kind }}}} {{{{ alert.text }}}}")]))
"""
HOLD = """
CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END';
CREATE TRIGGER hold BEFORE UPDATE ON detl.slice FOR EACH ROW EXECUTE FUNCTION hold()
"""
COUNT = 35_000


def set_up(site):
    site.partner(schedule=None, stale_after_days=1)
    site.layout(people=LAYOUT["people"], events=LAYOUT["events"])
    site.rules(PEOPLE + EVENTS)
    site.write("include/cohorts/trial.sql", "SELECT person_id FROM person")
    people = " ".join(f"p{n},1980" for n in range(50))
    deliver(site, people=people, events=" ".join(f"e{n:045},p{n % 50},,44054006,2020-01-01" for n in range(COUNT)))


@pytest.fixture(scope="module")
def running(tmp_path_factory, sample_vocabulary):
    folder = tmp_path_factory.mktemp("celery")
    site, server = Site(folder / "project", ""), EmbeddedServer(folder / "postgres")
    (dags := folder / "their-dags").mkdir()
    (dags / "omop.py").write_text(DAG_FILE.format(home=str(site.home)))
    (statsd := socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", 0))
    settings = {
        "DETL_HOME": "",
        "DETL_DATABASE_URL": "",
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
        "AIRFLOW__CELERY__WORKER_CONCURRENCY": "1",
        "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "20",
        "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL": "2",
        "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "2",
    }
    reporting = {
        "AIRFLOW__METRICS__STATSD_ON": "true",
        "AIRFLOW__METRICS__STATSD_HOST": "127.0.0.1",
        "AIRFLOW__METRICS__STATSD_PORT": str(statsd.getsockname()[1]),
        "AIRFLOW__METRICS__METRICS_ALLOW_LIST": "^detl",
        "AIRFLOW__OPENLINEAGE__EXECUTION_TIMEOUT": "60",
        "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps({"type": "file", "log_file_path": str(folder / "lineage")}),
    }
    stack = None
    try:
        stack = Stack(folder, site.home, server.start("postgres"), settings, reporting)
        stack.create_databases()
        site.url = stack.warehouse
        site.write("detl.yaml", "connection: omop\ntask_megabytes: 1")
        set_up(site)
        with site.db() as db:
            athena.load(db, Settings(), sample_vocabulary)
        stack.up()
        url = urlsplit(site.url)
        place = {"host": url.hostname, "port": url.port, "schema": "omop"}
        login = {"login": url.username, "password": url.password}
        stack.api.post("connections", {"connection_id": "omop", "conn_type": "postgres", **place, **login})
        stack.add_workers("first", "second")  # only now: the hourly check needs the connection
        yield SimpleNamespace(
            site=site, stack=stack, api=stack.api, statsd=statsd, alerts=dags / "alerts", folder=folder
        )
    finally:
        stack and stack.kill(*stack.daemons)
        server.stop()
        statsd.close()


def keep_waiting(running, times):
    """Backdates the share that finds no free worker, each time by more than Compose lets it stay in the queue."""
    queued = "task_id = 'extract_share' AND state = 'queued' AND queued_dttm > now() - interval '1 hour'"
    backdate = f"UPDATE task_instance SET queued_dttm = now() - interval '7 hours' WHERE {queued} RETURNING map_index"
    with psycopg.connect(running.stack.server, dbname="airflow", autocommit=True) as airflow:
        for _ in range(times):
            assert wait_until(lambda: airflow.execute(f"SELECT FROM task_instance WHERE {queued}").rowcount, 60, 0.5)
            ((running.waited,),) = airflow.execute(backdate)
        assert wait_until(lambda: airflow.execute(f"SELECT FROM task_instance WHERE {queued}").rowcount, 60, 0.5)


@pytest.fixture(scope="module")
def loaded(running):
    """One run, in which a worker dies while each of the two has stored a share's rows and not committed them."""
    site, api = running.site, running.api
    site.query(HOLD)
    with site.db() as db:
        db.run("SELECT pg_advisory_lock(1)")
        api.wait_for_dag(DAG, 240)
        api.unpause(DAG)
        run = api.trigger(DAG)
        assert wait_until(lambda: site.count("pg_locks WHERE objid = 1 AND NOT granted") == 2, 300, 0.5)
        keep_waiting(running, 3)  # by default, Airflow fails it the third time
        running.stack.kill("first")
    assert api.wait(DAG, run) == "success"
    return run


def test_a_large_extract_is_shared_and_outlives_a_worker(running, loaded, new_site):
    shares = [each for each in running.api.task_instances(DAG, loaded) if each["task_id"] == "extract_share"]
    assert sorted(each["rendered_map_index"] for each in shares) == [f"events.csv ({n} of 3)" for n in (1, 2, 3)]
    assert max(each["try_number"] for each in shares) > 1

    site, bulk = running.site, new_site()
    set_up(bulk)
    bulk.take_key_of(site)
    bulk.run()
    assert site.count("condition_occurrence") == COUNT
    assert_same_content(site, bulk)
    assert not site.value("SELECT rolsuper FROM pg_roles WHERE rolname = current_user")
    assert site.value("SELECT pg_has_role('detl_preview', 'USAGE')")
    assert not (site.home / ".detl").exists()


def test_a_task_that_waited_for_21_hours_succeeds_at_its_first_try(running, loaded):
    shares = [each for each in running.api.task_instances(DAG, loaded) if each["task_id"] == "extract_share"]
    (share,) = (each for each in shares if each["map_index"] == running.waited)
    assert (share["state"], share["try_number"]) == ("success", 1)


def test_a_runs_counts_reach_statsd(running, loaded):
    running.statsd.setblocking(False)
    sent = Counter()
    with suppress(BlockingIOError):
        while True:
            sent[running.statsd.recv(1000).decode().removeprefix("airflow.detl.p.")] += 1
    expected = ("runs:1|c", f"records.read:{COUNT + 50}|c", "rows.deleted:0|c", f"outcome.loaded:{COUNT + 50}|g")
    assert [sent[each] for each in expected] == [1] * 4


def test_lineage_leads_from_the_files_to_the_cdm(running, loaded):
    events = [json.loads(path.read_text()) for path in running.folder.glob("lineage*")]
    jobs = {each["job"]["name"]: each for each in events if each["eventType"] == "COMPLETE"}
    reached = {("file", str(running.site.home / "data/p"))}
    for task in ("extract.events", "rule.events", "publish"):
        inputs, outputs = (
            {(d["namespace"], d["name"]) for d in jobs[f"{DAG}.{task}"][k]} for k in ("inputs", "outputs")
        )
        assert inputs & reached
        reached = outputs
    server = f"postgres://127.0.0.1:{urlsplit(running.site.url).port}"
    assert {(server, f"omop.cdm.{name}") for name in ("person", "condition_occurrence", "condition_era")} <= reached


def test_new_candidates_a_failed_run_and_stale_data_each_alert_once(running, loaded):
    def alerts():
        return running.alerts.read_text().splitlines() if running.alerts.exists() else []

    site, api = running.site, running.api
    site.query("UPDATE detl.run SET published_at = now() - interval '2 days'")
    site.write("data/p/people.csv", "id,born\np1,secret")
    assert finished(api, DAG)[1] == "failed"
    assert [finished(api, "detl.freshness")[1] for _ in range(2)] == ["success"] * 2
    assert wait_until(lambda: len(alerts()) >= 3, 120, 0.5)
    candidates, failure, stale = sorted(alerts())
    assert candidates == "'candidates trial: 50 new candidates'"
    assert "of detl_p failed." in failure and "people.csv line 2 (born)" in failure and "secret" not in failure
    assert stale.startswith("'stale No row of p has changed since")
