"""A backlog on Kafka, and then a follower under a steady stream. The cluster is librdkafka's own, in this process."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import count, cycle
from pathlib import Path
from random import Random
from statistics import quantiles

import fhir_input
import loads
import orjson
import psutil
import psycopg
from batches import CATALOG
from bench import DETL, Bench, agree, ratio, show

from detl.sample.hospital import Hospital

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from mock_kafka import Cluster, bundle
from random_cohorts import definition

_RESOURCES, _RATE, _HIGHER, _SHORT = 1_000_000, 200, (600, 1200, 1800, 2400), 60
_BACKLOG = [f"backlog{n}" for n in range(16)]  # so many, since a partition keeps 5 MB
_MARKED = "SELECT person_id FROM person WHERE year_of_birth = 1851"
_SEEN = f"""
SELECT (SELECT count(*) FROM ({_MARKED}) AS marked), count(*) FROM results.detl_cohort
JOIN results.detl_cohort_definition USING (cohort_definition_id) WHERE cohort_definition_name = 'marked'
"""


def follow(bench: Bench) -> None:
    """Kafka: a backlog beside the same resources as files, and a follower with six cohorts"""
    hospital = Hospital(round(min(bench.size, _RESOURCES) / fhir_input.PER_PATIENT), churn=0.2)
    state = bench.input(f"state-{hospital.patients}", lambda to: fhir_input.write_state(to / "day-0000", hospital))
    most = _RATE * bench.minutes * 60 + sum(_HIGHER) * _SHORT
    stream = bench.input(f"stream-{hospital.patients}-{most}", partial(_write_stream, hospital=hospital, most=most))
    files = loads.Warehouse(bench, "files", state).bulk()
    kafka = Cluster("live", *_BACKLOG, **{"compression.type": "zstd", "linger.ms": 20})
    places = cycle((topic, partition) for topic in _BACKLOG for partition in range(4))
    for path in sorted(state.glob("*/*.ndjson")):
        with path.open("rb") as file:
            while lines := file.readlines(200_000):
                topic, partition = next(places)
                for line in lines:
                    kafka.producer.produce(topic, line, partition=partition)
                kafka.producer.poll(0)
        kafka.send()
    bench.create("feed")
    _partner(bench, kafka.source)
    show("the same from Kafka", backlog := bench.run("feed"))
    agree("records", backlog.records, files.records)
    ratio("backlog / files", backlog.seconds / files.seconds, most=1.5)
    bench.drop("files")
    _partner(bench, {**kafka.source, "topics": ["live"]})
    (cohorts := bench.home / "include/cohorts").joinpath("marked.sql").write_text(_MARKED)
    for number in range(5):
        (cohorts / f"{number}.json").write_text(json.dumps(definition(Random(number))))
    show("the first cohorts and reports", bench.run("feed", reports=True))
    environment = os.environ | {"DETL_DATABASE_URL": bench.url_of("feed")}
    process = subprocess.Popen([*DETL, "follow", "feed"], cwd=bench.home, env=environment)
    try:
        with (stream / "messages").open("rb") as messages, psycopg.connect(bench.url_of("feed")) as connection:
            connection.autocommit = True
            connection.execute("SET search_path = cdm")
            feed = _Feed(kafka, messages, connection, psutil.Process(process.pid))
            feed.lags(1, 5)
            _steady(feed, bench.minutes)
            for rate in _HIGHER:
                cdm, listed = map(_p95, feed.lags(rate, _SHORT))
                print(f"  at {rate:,} a second for {_SHORT} s: 95% in the CDM in {cdm:.1f} s, listed in {listed:.1f} s")
                if cdm > 5 or listed > 10:
                    break
    finally:
        process.terminate()
        process.wait()
        shutil.rmtree(cohorts)


def _partner(bench: Bench, source: dict) -> None:
    settings = {"source": {"type": "fhir-kafka", **source}, "rules": "fhir-r4", "schedule": None}
    (bench.home / "include/partners/feed.yaml").write_text(json.dumps(settings))


def _write_stream(folder: Path, hospital: Hospital, most: int) -> None:
    """Days of creates, updates and deletes, patient by patient."""
    with (folder / "messages").open("wb") as file:
        while most > 0:
            written, deleted = (hospital := hospital.next_day()).changes()
            messages = [*written, *(bundle(deleted=["/".join(key)]) for key in deleted)]
            file.writelines(orjson.dumps(each) + b"\n" for each in messages)
            most -= len(messages)


class _Feed:
    """Four times a second it sends a marked patient among the others, and a reader looks for those."""

    def __init__(
        self, kafka: Cluster, messages: Iterator[bytes], connection: psycopg.Connection, process: psutil.Process
    ) -> None:
        self.kafka, self.messages, self.connection, self.process = kafka, messages, connection, process
        self.marks, self.partitions, self.sent_before = count(), cycle(range(4)), 0

    def lags(self, rate: int, seconds: float, step: float = 0) -> tuple[list[float], list[float]]:
        """Of each marked patient, until it is in the CDM and until it is on the list. It reports every `step`."""
        sent, lags, start, number, reported = [], ([], []), time.monotonic(), 0, 0
        while (now := time.monotonic() - start) < seconds or len(lags[1]) < len(sent):
            if now > seconds + 120:
                raise SystemExit("The follower does not catch up.")
            while number < min(now, seconds) * rate:
                self.kafka.producer.produce("live", next(self.messages), partition=next(self.partitions))
                number += 1
            if len(sent) < min(now, seconds) * 4:
                mark = {"resourceType": "Patient", "id": f"mark-{next(self.marks)}", "birthDate": "1851-01-01"}
                self.kafka.producer.produce("live", orjson.dumps(mark), partition=next(self.partitions))
                sent.append(now)
            self.kafka.producer.poll(0)
            for found, seen in zip(lags, self.connection.execute(_SEEN).fetchone(), strict=True):
                found += [time.monotonic() - start - at for at in sent[len(found) : seen - self.sent_before]]
            if step and now // step > reported:
                reported += 1
                self._report(now, *(found[-int(step * 4) :] for found in lags))
            time.sleep(0.1)
        self.sent_before += len(sent)
        return lags

    def _report(self, now: float, cdm: list[float], listed: list[float]) -> None:
        (catalog,) = self.connection.execute(CATALOG).fetchone()
        (runs,) = self.connection.execute("SELECT count(*) FROM detl.run").fetchone()
        sizes = f"{self.process.memory_info().rss / 2**20:.0f} MB of memory, {catalog / 2**20:.0f} MB of catalog"
        print(f"  minute {now / 60:4.1f}: {_p95(cdm):.1f} s, {_p95(listed):.1f} s, {sizes}, {runs} runs", flush=True)


def _steady(feed: _Feed, minutes: int) -> None:
    cdm, listed = feed.lags(_RATE, minutes * 60, step=minutes * 6)
    ratio(f"seconds until 95% are in the CDM, at {_RATE} a second", _p95(cdm), most=5)
    ratio("seconds until 95% are on the list", _p95(listed), most=10)


def _p95(lags: list[float]) -> float:
    return quantiles(lags, n=20)[-1] if len(lags) > 1 else float("nan")
