"""Promises 1 and 2 for the built-in rule sets, over the sample hospital's days."""

import random

import pytest

from detl.sample.hospital import Hospital
from seeds import SEEDS
from site_under_test import assert_same_content

pytestmark = pytest.mark.long


def deliver_csv(hospital, folder):
    hospital.write_csv(folder)


def deliver_fhir(hospital, folder):
    hospital.write_fhir_changes(folder) if hospital.day else hospital.write_fhir(folder / "day-0000")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("rules", "deliver"), [("synthea-csv", deliver_csv), ("fhir-r4", deliver_fhir)])
def test_days_split_into_any_runs_equal_one_bulk_load(new_site, rules, deliver, seed):
    daily, bulk, chance, ids = new_site(), new_site(), random.Random(seed), {}
    for site in (daily, bulk):
        site.partner(rules=rules, timezone="America/New_York")
    for day in range(6):
        hospital = Hospital(8, seed, day, churn=1.0)
        deliver(hospital, daily.home / "data/p")
        if day in (0, 5) or chance.random() < 0.7:
            daily.run(allow_deletes=True, accept=["waiting", "rival-files"])  # a day changes most of so few
            before, ids = ids, daily.ids()
            assert {record: ids[record] for record in before if record in ids}.items() <= before.items()
    (hospital.write_csv if rules == "synthea-csv" else hospital.write_fhir)(bulk.home / "data/p")
    assert bulk.run()["tables"]["person"]["created"] == sum(
        r["resourceType"] == "Patient" for r in hospital.resources()
    )
    assert_same_content(daily, bulk)
