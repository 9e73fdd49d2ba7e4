import csv
import json
import re

import pytest

from detl.sample.catalogue import CONCEPTS, UNMAPPED, find_concept
from detl.sample.hospital import Hospital
from detl.sample.vocabulary import write_vocabulary
from detl.vocabulary.codes import SAMPLE_RELEASE

SYSTEMS = {
    "http://snomed.info/sct": "SNOMED",
    "http://loinc.org": "LOINC",
    "http://www.nlm.nih.gov/research/umls/rxnorm": "RxNorm",
    "http://hl7.org/fhir/sid/cvx": "CVX",
    "http://unitsofmeasure.org": "UCUM",
}


def standard_concepts(vocabulary, code):
    """What a code maps to: one concept for each CDM row that it should give, or none if it is unmapped."""
    return tuple(CONCEPTS[target] for target in find_concept(vocabulary, code).maps_to)


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def headers(folder):
    return {path.name: path.read_text(encoding="utf-8").partition("\n")[0] for path in folder.glob("*.csv")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vocabulary")
    write_vocabulary(folder)
    return folder


@pytest.fixture(scope="module")
def used_codes():
    text = json.dumps(list(Hospital(200).resources()))
    codings = re.findall(r'"system": "([^"]+)", "code": "([^"]+)"', text)
    return {(SYSTEMS[system], code) for system, code in codings if system in SYSTEMS}


def test_files_and_headers_are_athenas(folder, shared_data):
    assert headers(folder) == headers(shared_data / "vocabulary")


def test_the_version_marks_it_as_the_sample(folder):
    versions = {row["vocabulary_id"]: row["vocabulary_version"] for row in read(folder / "VOCABULARY.csv")}
    assert versions["None"] == SAMPLE_RELEASE == "detl sample"


def test_keys_are_unique_and_foreign_keys_hold(folder):
    tables = {path.stem: read(path) for path in folder.iterdir()}
    for parent in ("CONCEPT", "DOMAIN", "VOCABULARY", "CONCEPT_CLASS", "RELATIONSHIP"):
        key = f"{parent.lower()}_id"
        known = {row[key] for row in tables[parent]}
        cells = (cell for rows in tables.values() for row in rows for cell in row.items())
        assert len(known) == len(tables[parent])
        assert {value for column, value in cells if key in column} == known


def test_mappings_lead_to_standard_concepts(folder):
    standard = {row["concept_id"] for row in read(folder / "CONCEPT.csv") if row["standard_concept"] == "S"}
    mappings = [row for row in read(folder / "CONCEPT_RELATIONSHIP.csv") if row["relationship_id"].startswith("Maps")]
    assert {row["concept_id_2"] for row in mappings} == standard


def test_only_the_codes_meant_to_be_are_unmapped(used_codes):
    unmapped = {code for code in used_codes if not standard_concepts(*code)}
    assert unmapped == {(concept.vocabulary, concept.code) for concept in UNMAPPED}


def test_the_hospital_uses_the_awkward_mappings(used_codes):
    used = [concept for concept in CONCEPTS.values() if (concept.vocabulary, concept.code) in used_codes]
    assert any(len({CONCEPTS[target].domain for target in concept.maps_to}) == 2 for concept in used)
    assert any(concept.maps_to_value for concept in used)
    assert {len(concept.ingredients) for concept in used if concept.vocabulary == "RxNorm"} == {1, 2}


def test_ids_and_domains_agree_with_real_ones(shared_data):
    real = [row for row in read(shared_data / "vocabulary" / "CONCEPT.csv") if int(row["concept_id"]) < 2_000_000_000]
    pairs = [(CONCEPTS[int(row["concept_id"])], row) for row in real if int(row["concept_id"]) in CONCEPTS]
    assert len(pairs) > 100
    for concept, row in pairs:
        assert (concept.vocabulary, concept.domain) == (row["vocabulary_id"], row["domain_id"])
        # Older releases spell the unit {score} as [score].
        assert row["concept_code"].replace("[score]", "{score}") in (concept.code, f"UNKNOWN:{concept.id}")
