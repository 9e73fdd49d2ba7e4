"""The list as files, and finding the patient."""

import csv
import json
import os
import pwd

import pytest
from fhir.resources.R4B.bundle import Bundle

from cohort_tables import define, refresh
from research_network import ANN

ME = pwd.getpwuid(os.getuid()).pw_name
ADULTS = 'SELECT person_id, year_of_birth < 2000 AS "Adult", year_of_birth < 2010 AS "Not a child" FROM person'
PEOPLE = {"MRN-A": ANN, "MRN-B": {"born": "2005-01-01"}, "MRN-C": {"born": "2015-01-01"}}


@pytest.fixture
def ids(network):
    define(network.site, "a trial", ADULTS)
    network.load("north", PEOPLE, extract_date="2024-05-31")
    network.load("south", {"X-1": ANN}, extract_date="2024-05-31")
    refresh(network.site)
    return network.person_ids()


def test_the_list_as_text_csv_and_fhir(site, ids, tmp_path):
    shown = [" ".join(line.split()) for line in site.cli("cohorts", "a trial").stdout.splitlines()]
    assert shown[:4] == [
        "a trial, with data up to 2024-05-31",
        f"Entry criteria 3 {'#' * 30}",
        f"Adult 1 {'#' * 10}",
        f"Not a child 1 {'#' * 10}",
    ]
    assert shown[-2:] == ["Miss by one rule: 1", f"{ids['MRN-B']} Adult"]
    for name in ("list.csv", "list.json"):
        assert site.cli("cohorts", "a trial", "--output", tmp_path / name).returncode == 0
    assert site.cli("cohorts", "a trial", "--output", tmp_path / "list.csv").returncode == 2
    assert 'Did you mean "a trial"' in site.cli("cohorts", "trial").stderr
    (row,) = csv.DictReader((tmp_path / "list.csv").read_text().splitlines())
    assert list(row.values())[:5] == [str(ids["MRN-A"]), "8532", "1980", "2024-05-31", "2024-05-31"]

    Bundle.model_validate_json(text := (tmp_path / "list.json").read_text())
    by_url = {entry["fullUrl"]: entry["resource"] for entry in json.loads(text)["entry"]}
    listed = list(by_url.values())[-1]
    assert (listed["mode"], listed["code"]["coding"][0]["code"]) == ("working", "screening-recommendations")
    (subject,) = (by_url[entry["item"]["reference"]] for entry in listed["entry"])
    patient = by_url[subject["individual"]["reference"]]
    assert (subject["status"], subject["study"]["reference"]) == (
        "candidate",
        listed["extension"][0]["valueReference"]["reference"],
    )
    assert (patient["identifier"][0]["value"], patient["gender"], patient["birthDate"]) == (
        str(ids["MRN-A"]),
        "female",
        "1980",
    )


def test_a_look_up_is_off_needs_a_right_and_a_listed_person_and_is_logged(site, ids):
    def look_up(*patients, reason="consent visit"):
        return site.cli("look-up", "a trial", *(ids[each] for each in patients), "--reason", reason, "--json")

    assert "Looking up patients is off" in look_up("MRN-A").stderr
    site.write("detl.yaml", f"cohorts: {{readers: {{{ME}: '*'}}, look_up: {{{ME}: other, someone: '*'}}}}")
    assert f"does not name {ME}" in look_up("MRN-A").stderr
    site.write("detl.yaml", f"cohorts: {{look_up: {{{ME}: 'a *'}}}}")
    refused = [look_up("MRN-A", "MRN-C"), look_up("MRN-A", reason=" ")]
    assert [(each.returncode, "MRN" in each.stdout + each.stderr) for each in refused] == [(1, False), (2, False)]
    assert site.count("detl.look_up") == 0

    found = [(each["person_id"], each["partner"], each["key"]) for each in json.loads(look_up("MRN-A", "MRN-B").stdout)]
    a, b = ids["MRN-A"], ids["MRN-B"]
    assert found == sorted([(a, "north", "MRN-A"), (a, "south", "X-1"), (b, "north", "MRN-B")])
    assert site.query("SELECT who, why, cohort, person_ids FROM detl.look_up") == [
        (ME, "consent visit", "a trial", sorted([a, b]))
    ]
    assert not [table for table in site.holding("MRN-|X-1") if "cohort" in table or "look_up" in table]


@pytest.mark.parametrize("rules", ["fhir-r4", "fhir-mii"])
def test_a_fhir_patient_is_found_by_record_number_and_never_by_ssn(site, rules):
    typed = {
        "type": {"coding": [{"system": "http://terminology.hl7.org/CodeSystem/v2-0203", "code": "MR"}]},
        "value": "700123",
    }
    ssn = {"system": "http://hl7.org/fhir/sid/us-ssn", "value": "999-10-2030"}
    given = {"one": ([ssn, typed], "1970"), "two": ([ssn], "1980")}
    patients = [
        {"resourceType": "Patient", "id": id_, "identifier": ids, "birthDate": f"{year}-01-01"}
        for id_, (ids, year) in given.items()
    ]
    site.write_ndjson("data/p/patients.ndjson", patients)
    site.partner(rules=rules)
    site.write("detl.yaml", f"cohorts: {{look_up: {{{ME}: '*'}}}}")
    define(site, "all", "SELECT person_id FROM person")
    assert site.cli("run", "p", "--skip-reports").returncode == 0
    one, two = site.column("SELECT person_id FROM person ORDER BY year_of_birth")
    said = site.cli("look-up", "all", one, two, "--reason", "call").stdout.splitlines()
    assert sorted(said) == sorted(
        [f"Person {one} at p: patient one, record number 700123", f"Person {two} at p: patient two"]
    )
    assert [table for table in site.holding("700123") if not table.startswith("detl_p.")] == []
