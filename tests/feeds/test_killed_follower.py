"""The follower and PostgreSQL are killed at random moments, while a hospital's days arrive in any order."""

import random
import time

import pytest

from detl.sample.hospital import Hospital
from follower_under_test import soon, start
from mock_kafka import bundle
from own_server import crash, own_server
from seeds import SEEDS
from site_under_test import assert_same_content

pytestmark = pytest.mark.long

LAST_PART = "SELECT coalesce(max(id), 0) FROM detl.part"
COHORT = "SELECT DISTINCT person_id FROM measurement"
MEMBERS = "SELECT person_source_value FROM results.detl_cohort JOIN person ON person_id = subject_id ORDER BY 1"
COUNTS = "SELECT * FROM results.achilles_results WHERE analysis_id IN (1, 3, 200, 401, 1801) ORDER BY 1, 2"


def messages(hospital, chance):
    written, deleted = hospital.changes() if hospital.day else (list(hospital.resources()), [])
    chance.shuffle(written)
    while written:
        size = chance.choice((1, 1, 5, 20))
        yield bundle(*written[:size]) if size > 1 else written[0]
        del written[:size]
    yield from (bundle(deleted=["/".join(key)]) for key in deleted)


@pytest.mark.parametrize("seed", SEEDS)
def test_it_ends_equal_to_a_bulk_load(tmp_path, sample_vocabulary, new_kafka, seed):
    chance, kafka = random.Random(seed), new_kafka("fhir.msg")
    with own_server(tmp_path / "postgres", sample_vocabulary, tmp_path) as (server, site, bulk):
        settings = {"timezone": "UTC", "extract_date": "2030-01-01", "max_deletes": 1, "accept": ["waiting"]}
        site.partner(rules="fhir-r4", source={"type": "fhir-kafka", **kafka.source}, **settings)
        bulk.partner(rules="fhir-r4", **settings)
        for each in (site, bulk):
            each.write("include/cohorts/measured.sql", COHORT)
        process = start(site, "p")
        try:
            for day, victim in enumerate(chance.sample(["follower", "postgres"] * 2, 4)):
                hospital, last = Hospital(5, seed, day, churn=1.0), site.value(LAST_PART)
                for message in messages(hospital, chance):
                    kafka.send(message, partition=chance.randrange(4))
                soon(lambda: site.value(LAST_PART) > last)  # noqa: B023
                time.sleep(chance.random() * 1.5)
                if victim == "follower":
                    process.kill()
                    process.wait()
                    process = start(site, "p")
                else:
                    crash(server)
                    server.start()
            sent = site.value("SELECT now()")
            hospital.write_fhir(bulk.home / "data/p")
            assert bulk.cli("run", "p").returncode == 0
            soon(lambda: site.value("SELECT caught_up_at > %s FROM detl.follower", [sent]))
        finally:
            process.terminate()
        assert process.wait(30) == 0, (site.home / "follow.log").read_text()
        assert_same_content(site, bulk)
        assert site.column(MEMBERS) == bulk.column(MEMBERS) != []
        assert site.cli("achilles").returncode == 0
        assert site.query(COUNTS) == bulk.query(COUNTS) != []
