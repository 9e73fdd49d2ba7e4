import json
import socket
import ssl
import threading
from contextlib import suppress

import pytest

from detl.db.connections import Connection
from detl.errors import DetlError, PassingError
from fake_auth import server_tls, write_certificates
from fake_partner import Tasks, patient, small_partner, years
from mock_kafka import bundle


def overflow(kafka, partition=0):
    """Pushes what the partition has out of its retention."""
    for _ in range(7):
        kafka.send(json.dumps(patient("filler")) + " " * 900_000, partition=partition)


def test_resources_bundles_and_tombstones_are_applied_once(site, kafka):
    kafka.send(patient("a"), bundle(patient("b"), patient("c"), patient("d")))
    site.run()
    assert years(site) == dict.fromkeys("abcd", 1950)
    kafka.send(bundle(patient("a", 1960), deleted=["Patient/b"]), partition=1)
    kafka.send(None, key="Patient/c", partition=2)
    site.run()
    assert years(site) == {"a": 1960, "d": 1950}
    before = site.tables()["person"]
    assert site.run()["inputs"] == {}
    assert site.tables()["person"] == before
    assert json.loads(site.cli("verify", "p", "--json").stdout)["rebuilt_from"] == "source"
    kafka.send(patient("later"))
    assert site.unverified() == []
    site.query("UPDATE person SET year_of_birth = 1900")
    assert site.unverified() == ["person"]


@pytest.mark.parametrize("is_one_run", [True, False])
def test_which_of_two_versions_on_different_partitions_wins(site, kafka, is_one_run):
    def meta(**elements):
        return {"meta": elements}

    early, late = "2024-01-01T00:00:00Z", "2024-01-02T00:00:00Z"
    pairs = {
        "by-update": ((meta(lastUpdated=late), 1000), (meta(lastUpdated=early), 2000)),
        "by-version": ((meta(versionId="10"), 1000), (meta(versionId="9"), 2000)),
        "by-sending": (({}, 4000), ({}, 3000)),
    }
    for side, year in enumerate((1960, 1950)):
        for id_, versions in pairs.items():
            kafka.send(patient(id_, year, **versions[side][0]), partition=side, timestamp=versions[side][1])
        if side or not is_one_run:
            site.run()
    kafka.send(patient("in-order", 1950), partition=3, timestamp=9000)
    kafka.send(patient("in-order", 1960), partition=3, timestamp=8000)  # the producer's clock went back
    site.run()
    assert years(site) == dict.fromkeys([*pairs, "in-order"], 1960)
    assert site.unverified() == []


def test_a_beaten_tombstone_still_deletes_what_was_sent_before_it_and_comes_late(site, kafka):
    kafka.send(None, key="Patient/a", partition=0, timestamp=2000)
    kafka.send(patient("a", meta={"lastUpdated": "2024-01-01T00:00:00Z"}), patient("b"), partition=1, timestamp=3000)
    site.run()
    assert set(years(site)) == {"a", "b"}
    kafka.send(patient("a", meta={"lastUpdated": "2024-01-02T00:00:00Z"}), partition=2, timestamp=1000)
    site.run()
    assert (set(years(site)), site.unverified()) == ({"b"}, [])


def test_unreadable_messages_are_set_aside_by_their_place_and_never_quoted(site, kafka, caplog):
    kafka.send(patient("a"))
    site.run()
    kafka.send('{"name": "Quimby', b"\xff Quimby", '["Quimby"]', "", *["Quimby"] * 20, patient("b"), partition=2)
    kafka.send(None, key="Quimby", partition=2)
    done = site.cli("run", "p")
    assert (done.returncode, years(site)) == (0, {"a": 1950, "b": 1950})
    assert "fhir.msg partition 2 offset 1: the message is not text in UTF-8" in done.stdout + done.stderr
    assert site.value("SELECT sum((counts -> 'problems' ->> 'set aside')::integer) FROM detl.part") == 25
    assert "Quimby" not in done.stdout + done.stderr + caplog.text
    assert site.holding("Quimby") == []


def test_a_topic_without_any_fhir_is_refused(site, kafka):
    kafka.send(b"\0\0\0\0\x07avro", b"\0\0\0\0\x07avro")
    with pytest.raises(DetlError, match="No message on the topics is FHIR in JSON"):
        site.run()


def test_a_run_that_does_not_publish_moves_no_offset(site, kafka):
    kafka.send(patient("a"))
    site.run()
    kafka.send(patient("b"))
    Tasks(site).do("extract", "topics")
    kafka.send(patient("c"))
    site.run()
    assert set(years(site)) == {*"abc"}
    assert site.unverified() == []


def test_messages_lost_to_retention_stop_the_run_until_that_is_accepted(site, kafka):
    kafka.send(patient("a"))
    site.run()
    kafka.send(patient("lost"))
    overflow(kafka)
    for _ in range(2):
        done = site.cli("run", "p")
        assert (done.returncode, set(years(site))) == (1, {"a"})
        assert "fhir.msg partition 0: Kafka has dropped the offsets 1 to" in done.stderr
        assert "--accept gap" in done.stderr
    assert "has dropped the offsets 1 to" in site.run(accept=["gap"])["problems"][0]["message"]
    kafka.send(patient("b"))
    site.run()
    assert set(years(site)) == {"a", "filler", "b"}


def test_what_retention_dropped_after_it_was_read_survives_a_bulk_run(site, kafka):
    kafka.send(patient("a"))
    site.run()
    for _ in range(3):
        kafka.send(*[json.dumps(patient("filler")) + " " * 900_000] * 3)
        site.run()
    site.run(mode="bulk")
    assert set(years(site)) == {"a", "filler"}
    verified = json.loads(site.cli("verify", "p", "--json").stdout)
    assert (verified["equal"], verified["rebuilt_from"]) == (True, "staging")


@pytest.mark.parametrize("messages", [1, 5], ids=["shorter", "longer"])
def test_a_topic_that_was_made_anew_is_noticed(site, kafka, new_kafka, messages):
    kafka.send(patient("a"), patient("b"))
    site.run()
    (other := new_kafka("fhir.msg")).send(*(patient(f"new{n}") for n in range(messages)))
    small_partner(site, "fhir-kafka", **other.source)
    with pytest.raises(DetlError, match="Was it made anew"):
        site.run()
    site.run(accept=["gap"])
    assert set(years(site)) == {"a", "b", *(f"new{n}" for n in range(messages))}


def test_a_new_partition_is_read_from_its_start(site, kafka, monkeypatch):
    from detl.sources.remote.kafka_client import Client

    kafka.send(patient("a"))
    kafka.send(patient("b"), partition=3)
    with monkeypatch.context() as patch:  # the cluster cannot add one
        patch.setattr(Client, "spans", lambda *given, spans=Client.spans: dict(list(spans(*given).items())[:3]))
        site.run()
    assert set(years(site)) == {"a"}
    assert "it is new, and is read from its start" in json.dumps(site.run())
    assert set(years(site)) == {"a", "b"}


def test_a_view_that_asks_for_more_has_the_topic_read_again(site, kafka):
    kafka.send(patient("a", deceasedDateTime="1999-01-01"))
    site.run()
    view = site.home / "include/rules/own/views/patient.json"
    view.write_text(view.read_text().replace('"birthDate"', '"deceased.ofType(dateTime)"'))
    site.run()
    assert years(site) == {"a": 1999}


def test_a_misspelt_topic_is_named(site, kafka, monkeypatch):
    from confluent_kafka import KafkaError

    from detl.sources.remote import kafka_client

    class Consumer(kafka_client.Consumer):  # the cluster makes any topic that is asked for
        def list_topics(self, topic=None, timeout=-1):
            found = super().list_topics(None, timeout)
            missing = type("Topic", (), {"error": KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART)})
            found.topics |= {topic: missing} if topic else {}
            return found

    monkeypatch.setattr(kafka_client, "Consumer", Consumer)
    small_partner(site, "fhir-kafka", **{**kafka.source, "topics": "fhir.mgs"})
    with pytest.raises(DetlError, match=r'no topic "fhir.mgs".*fhir.msg'):
        site.run()


@pytest.mark.parametrize("is_trusted", [True, False])
def test_the_connection_has_tls_with_a_client_certificate(site, new_kafka, tmp_path, monkeypatch, is_trusted):
    """The cluster has no TLS, so a socket shakes hands and then falls silent."""
    monkeypatch.setattr("detl.sources.remote.kafka_client.TIMEOUT", 2)
    write_certificates(tmp_path)
    context, clients = server_tls(tmp_path, ssl.CERT_REQUIRED), []

    def serve():
        with suppress(OSError), context.wrap_socket(listener.accept()[0], server_side=True) as peer:
            clients.append(peer.getpeercert()["subject"])
            while peer.recv(1000):
                pass

    files = {"certificate": "client.pem", "key": "client.key", "ca": "ca.pem" if is_trusted else "client.pem"}
    extra = {f"ssl.{name}.location": str(tmp_path / file) for name, file in files.items()}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        site.connections["k"] = Connection("k", "kafka", "127.0.0.1", listener.getsockname()[1], extra=extra)
        small_partner(site, "fhir-kafka", connection="k", topics=["t"])
        with pytest.raises(
            DetlError, match="Kafka cannot be read" if is_trusted else "TLS with Kafka failed"
        ) as raised:
            site.run()
    assert isinstance(raised.value, PassingError) == is_trusted
    assert clients == [((("commonName", "client"),),)] * is_trusted


def test_a_password_goes_over_tls_and_into_no_message(site, new_kafka):
    from detl.sources.remote.kafka_client import configuration

    extra = {"sasl.mechanisms": "SCRAM-SHA-512", "enable.auto.commit": True}
    found = configuration(Connection("k", "kafka", "127.0.0.1", 9093, login="detl", password="s3cret", extra=extra))
    names = ("bootstrap.servers", "security.protocol", "sasl.mechanism", "sasl.password", "enable.auto.commit")
    assert [found[name] for name in names] == ["127.0.0.1:9093", "SASL_SSL", "SCRAM-SHA-512", "s3cret", False]
    site.connections["k"] = Connection("k", "kafka", "127.0.0.1", extra={"security.protocol": "s3cret"})
    small_partner(site, "fhir-kafka", connection="k", topics=["t"])
    with pytest.raises(DetlError, match=r'Check "security\.protocol"') as raised:
        site.run()
    assert "s3cret" not in str(raised.value)


def test_what_compaction_dropped_stays_and_can_still_be_changed(site, kafka, monkeypatch):
    from detl.sources.remote.kafka_client import Client

    def compacted(*given, messages=Client.messages):
        yield from (each for each in messages(*given) if each[1].offset())

    kafka.send(bundle(patient("a"), patient("b")), timestamp=4 * 10**12)  # a clock far ahead
    kafka.send(bundle(patient("a", 1960)))
    site.run()
    monkeypatch.setattr(Client, "messages", compacted)  # the cluster does not compact
    site.run(mode="bulk")
    assert years(site) == {"a": 1960, "b": 1950}
    kafka.send(patient("a", 1970))
    site.run()
    assert years(site) == {"a": 1970, "b": 1950}
