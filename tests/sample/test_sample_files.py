import csv
import json
import os
import re
import subprocess
import sys
import tracemalloc
from collections import Counter

import pytest

from detl.sample.hospital import Hospital

WRITE_EVERYTHING = """
import sys
from detl.sample.hospital import Hospital
from detl.sample.vocabulary import write_vocabulary
hospital = Hospital(8, seed=3, day=4, churn=1.0)
for write in (hospital.write_csv, hospital.write_fhir, hospital.write_fhir_changes, write_vocabulary):
    write(f"{sys.argv[1]}/{write.__name__}")
"""


def rows(folder, table):
    with (folder / f"{table}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_output_does_not_depend_on_hash_seed_zone_or_locale(tmp_path):
    for hash_seed, zone, locale in (("1", "UTC", "C.UTF-8"), ("2", "Pacific/Auckland", "POSIX")):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "TZ": zone, "LC_ALL": locale}
        subprocess.run([sys.executable, "-c", WRITE_EVERYTHING, tmp_path / hash_seed], env=environment, check=True)
    assert len(contents(tmp_path / "1")) > 30
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_seeds_share_no_ids():
    first, second = ({resource["id"] for resource in Hospital(5, seed).resources()} for seed in (1, 2))
    assert not first & second


def test_csv_headers_are_syntheas(tmp_path, shared_data):
    tables = Hospital(30).write_csv(tmp_path)
    assert len(tables) == 13
    for table in tables:
        assert list(rows(tmp_path, table)[0]) == list(rows(shared_data / "synthea-csv", table)[0])


def test_csv_dates_have_syntheas_formats(tmp_path, shared_data):
    def shapes(folder, table):
        cells = (cell for row in rows(folder, table) for cell in row.items())
        return {(column, re.sub(r"\d", "0", value)) for column, value in cells if re.match(r"\d{4}-\d\d-\d\d", value)}

    for table in Hospital(60, day=3, churn=0.5).write_csv(tmp_path):
        assert shapes(tmp_path, table) <= shapes(shared_data / "synthea-csv", table)


def test_csv_files_are_replaced_and_counted(tmp_path):
    Hospital(40).write_csv(tmp_path)
    counts = Hospital(30).write_csv(tmp_path)
    assert counts["patients"] == 30
    for table, count in counts.items():
        written = rows(tmp_path, table)
        assert len(written) == count
        assert all(None not in row and None not in row.values() for row in written)


def test_fhir_files_hold_the_resources_and_are_counted(tmp_path):
    hospital = Hospital(10, day=2)
    counts = hospital.write_fhir(tmp_path)
    assert len(counts) == 9
    for name, count in counts.items():
        written = [json.loads(line) for line in (tmp_path / f"{name}.ndjson").read_bytes().splitlines()]
        assert len(written) == count
        assert written == [resource for resource in hospital.resources() if resource["resourceType"] == name]


def test_no_reference_dangles_on_day_zero():
    resources = list(Hospital(30).resources())
    known = {f"{resource['resourceType']}/{resource['id']}" for resource in resources}
    assert len(known) == len(resources)
    assert set(re.findall(r'"reference": "([^"]+)"', json.dumps(resources))) <= known


def test_csv_and_fhir_tell_the_same_story_but_for_voided_records(tmp_path):
    hospital = Hospital(8, day=6, churn=1.0)
    tables = hospital.write_csv(tmp_path)
    live = [each for each in hospital.resources() if not re.search("cancelled|entered-in-error", json.dumps(each))]
    counts = Counter(each["resourceType"] for each in live for _ in each.get("component", [None]))
    assert len(live) < len(list(hospital.resources()))
    for name in ("Patient", "Encounter", "Condition", "Observation", "Procedure", "Immunization"):
        assert tables[f"{name.lower()}s"] == counts[name]
    assert tables["medications"] == counts["MedicationRequest"]


def test_observations_hold_street_addresses_and_causes_of_death(tmp_path):
    Hospital(60).write_csv(tmp_path)
    patients, observations = rows(tmp_path, "patients"), rows(tmp_path, "observations")
    streets = {row["PATIENT"]: row["VALUE"] for row in observations if row["CODE"] == "56799-0"}
    certified = {row["PATIENT"] for row in observations if row["CODE"] == "69453-9"}
    assert streets == {row["Id"]: row["ADDRESS"] for row in patients}
    assert certified == {row["Id"] for row in patients if row["DEATHDATE"]} != set()


def test_memory_does_not_grow_with_size(tmp_path):
    def peak(patients):
        tracemalloc.start()
        try:
            Hospital(patients).write_fhir(tmp_path)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200) < peak(20) + 500_000


@pytest.mark.parametrize("wrong", [{"patients": 0}, {"day": -1}, {"churn": 1.5}])
def test_impossible_arguments_are_refused(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Hospital(**{"patients": 5} | wrong)
