import signal
import socket

import psutil
import pytest
import yaml

import small_clinic
from detl.errors import DetlError
from detl.model.windows import Request
from detl.operations import overview
from detl.pipeline import steps
from detl.project.folder import Project
from detl.state.runs import Runs
from fake_fhir import FakeFhir
from fake_partner import START, patient, small_partner, years
from follower_under_test import followed, soon, start
from mock_kafka import bundle


def follow(site, **settings):
    file = site.home / "include/partners/p.yaml"
    file.write_text(yaml.safe_dump({**yaml.safe_load(file.read_text()), "follow": settings or True}))


def notices(site):
    with site.db() as db:
        return [each.label for each in overview.partner_status(db, Project.open(site.home), "p", 5).notices]


def batch(site, **options):
    with site.db() as db:
        return steps.run_all(site.setup(), db, Request(is_batch=True), **options).id


def test_messages_reach_the_list_through_edits_faults_and_other_runs(site, kafka):
    site.write("include/cohorts/old.sql", "SELECT person_id FROM person WHERE year_of_birth < 1955")
    rules = site.home / "include/rules/own/rules.csv"
    text = rules.read_text()
    kafka.send(patient("a"), patient("b", 1960))
    with followed(site):
        soon(lambda: site.count("results.detl_cohort"), 1)
        assert "followed, with a lag of" in site.cli("status", "p").stdout

        rules.write_text(text.replace("patient.born", "patient.bron"))
        kafka.send(patient("c"))
        soon(lambda: notices(site), ["failed"])
        rules.write_text(text.replace("::integer", "::integer - 10"))
        soon(lambda: years(site), {"a": 1940, "b": 1950, "c": 1940})
        soon(lambda: site.count("results.detl_cohort"), 3)

        assert site.run(mode="bulk")["state"] == "published"
        kafka.send(bundle(deleted=["Patient/a"]))
        soon(lambda: site.count("results.detl_cohort"), 2)
        assert notices(site) == []
    assert notices(site) == []
    assert site.count("detl.run_quality") > 0


def test_a_lost_broker_is_waited_out_and_shows_as_lag(site, kafka, monkeypatch):
    monkeypatch.setattr("detl.sources.remote.kafka_client.TIMEOUT", 0.3)
    from confluent_kafka import KafkaError, KafkaException

    from detl.sources.remote.kafka_client import Client

    def refuse(*_):
        raise KafkaException(KafkaError(KafkaError._TRANSPORT))

    follow(site, max_lag_minutes=0.02)
    with followed(site):
        kafka.send(patient("a"))
        soon(lambda: set(years(site)), {"a"})
        with monkeypatch.context() as patch:
            patch.setattr(Client, "spans", refuse)
            kafka.send(patient("b"))
            soon(lambda: notices(site), ["failed", "lagging"])
            with site.db() as db:
                assert "Kafka cannot be read" in overview.staleness(db, Project.open(site.home), "p")
        soon(lambda: (set(years(site)), notices(site)), ({"a", "b"}, []))
    assert notices(site) == ["not followed"]


def test_a_server_and_an_inbox_are_polled(site, new_site):
    small_clinic.set_up(inbox := new_site())
    follow(inbox, poll_seconds=0.1)
    with followed(inbox):
        soon(lambda: inbox.count("person"), 2)
        small_clinic.deliver(inbox, people="a,1980 b,1990 c,2000")
        soon(lambda: inbox.count("person"), 3)
    with FakeFhir(now=START) as server:
        small_partner(site, "fhir-server", url=server.url)
        follow(site, poll_seconds=0.1)
        server.put(patient("a"))
        with followed(site):
            soon(lambda: years(site), {"a": 1950})
            server.put(patient("b"))
            soon(lambda: set(years(site)), {"a", "b"})


def test_batches_are_added_up_and_the_reports_follow_several_at_once(site, kafka):
    sums = "SELECT sum(created), sum(updated), sum(deleted) FROM detl.run_table WHERE target = 'person'"
    results = "SELECT * FROM results.achilles_results WHERE analysis_id IN (1, 3) ORDER BY 1, 2"
    kafka.send(*(patient(f"p{n}") for n in range(100)))
    site.cli("run", "p")
    for n in range(6):
        kafka.send(bundle(patient(f"new{n}", 1960 + n), patient("p0", 1970 + n), deleted=[f"Patient/p{n + 1}"]))
        last = batch(site)
    assert "last refresh: 13." in site.cli("achilles").stdout
    kept, before = site.query(results), site.query(sums)
    with site.db() as db:
        Runs(db, "p").fold_batches(last)
    assert (site.count("detl.run"), site.query(sums)) == (3, before) and before == [(106, 6, 6)]
    assert site.count("detl.touched_person WHERE run > 1") == 3
    assert site.cli("achilles", "--full").returncode == 0
    assert site.query(results) == kept
    id_ = site.value("SELECT person_id FROM person WHERE person_source_value = 'new2'")
    assert "fhir.msg partition 0 offset 102" in site.cli("trace", "person", id_).stdout
    assert site.unverified() == []


def test_the_limit_on_deletes_counts_a_day_of_batches_together(site, kafka):
    kafka.send(*(patient(f"p{n}") for n in range(1000)))
    site.run()
    kafka.send(bundle(deleted=[f"Patient/p{n}" for n in range(150)]))
    batch(site)
    kafka.send(bundle(deleted=[f"Patient/p{n}" for n in range(150, 300)]))
    with pytest.raises(
        DetlError, match=r"the batches of the last day would delete more than .* 300 of 1,000 in person"
    ):
        batch(site)
    assert site.cli("run", "p").returncode == 1
    site.run(allow_deletes=True)
    kafka.send(bundle(deleted=["Patient/p999"]))
    batch(site)
    assert site.count("person") == 699


@pytest.mark.long
def test_without_a_partner_it_keeps_a_process_for_each_and_ends_on_sigterm(site, kafka):
    follow(site)
    supervisor = start(site)
    try:
        kafka.send(patient("a"))
        soon(lambda: set(years(site)), {"a"})
        (child,) = psutil.Process(supervisor.pid).children()
        child.kill()
        soon(lambda: notices(site), ["not followed"])
        kafka.send(patient("b"))
        soon(lambda: set(years(site)), {"a", "b"})
    finally:
        supervisor.send_signal(signal.SIGTERM)
    assert supervisor.wait(30) == 0
    assert site.query("SELECT has_ended FROM detl.follower") == [(True,)]
    assert "Traceback" not in (site.home / "follow.log").read_text()


@pytest.mark.long
def test_it_sends_metrics_follows_opt_outs_and_ends_in_time_though_the_broker_is_silent(site, kafka, monkeypatch):
    with socket.socket(type=socket.SOCK_DGRAM) as statsd, socket.create_server(("127.0.0.1", 0)) as silent:
        statsd.bind(("127.0.0.1", 0))
        statsd.settimeout(30)
        monkeypatch.setenv("AIRFLOW_HOME", str(site.home / "airflow"))
        for name, value in {"ON": "true", "HOST": "127.0.0.1", "PORT": statsd.getsockname()[1]}.items():
            monkeypatch.setenv(f"AIRFLOW__METRICS__STATSD_{name}", str(value))
        site.write("out.csv", "patient")
        settings = {"opt_out": "out.csv", "follow": {"poll_seconds": 1}}
        site.partner(source={"type": "fhir-kafka", **kafka.source}, **settings)
        kafka.send(patient("a"), patient("b"))
        process = start(site, "p")
        try:
            expected = {f"airflow.detl.p.{each}" for each in ("records.read:2|c", "follower.alive:1|g")}
            while expected:
                expected.discard(statsd.recv(1000).decode())
            site.write("out.csv", "patient\na")
            soon(lambda: set(years(site)), {"b"})
            address = f"kafka://127.0.0.1:{silent.getsockname()[1]}"
            site.partner(source={"type": "fhir-kafka", **kafka.source, "url": address}, **settings)
            silent.settimeout(30)
            asking, _ = silent.accept()
        finally:
            process.terminate()
        with asking:
            assert process.wait(12) == 0  # Kafka's client would wait for 15 seconds
