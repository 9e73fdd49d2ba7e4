"""The built-in rule sets on Synthea's real output. What is expected is read from the input files."""

import csv
import gzip
import json
from collections import Counter, defaultdict

import pytest

PARTNERS = {
    "north": ("synthea-csv", "synthea-csv"),
    "nd": ("fhir-r4", "synthea-ndjson"),
    "bu": ("fhir-r4", "synthea-bundles"),
}
TABLES = {
    "Condition": "condition_occurrence",
    "Drug": "drug_exposure",
    "Procedure": "procedure_occurrence",
    "Device": "device_exposure",
    "Measurement": "measurement",
    "Observation": "observation",
}
SYSTEMS = {"snomed": "SNOMED", "loinc": "LOINC", "rxnorm": "RxNorm", "cvx": "CVX"}


def rows(path, **options):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, **options))


def resources(folder):
    found = defaultdict(dict)
    for path in sorted(folder.iterdir()):
        text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes())
        for value in map(json.loads, text.splitlines() if "ndjson" in path.name else [text]):
            for resource in [each["resource"] for each in value["entry"]] if "entry" in value else [value]:
                found[resource["resourceType"]][resource["id"]] = resource
    return {type_: list(by_id.values()) for type_, by_id in found.items()}


@pytest.fixture(scope="module")
def standard(shared_data):
    """The table and concept of each row that a code should give."""
    athena = {"delimiter": "\t", "quoting": csv.QUOTE_NONE}
    concepts = {row["concept_id"]: row for row in rows(shared_data / "vocabulary/CONCEPT.csv", **athena)}
    targets = defaultdict(set)
    for row in rows(shared_data / "vocabulary/CONCEPT_RELATIONSHIP.csv", **athena):
        source, target = concepts.get(row["concept_id_1"]), concepts.get(row["concept_id_2"])
        if row["relationship_id"] == "Maps to" and not row["invalid_reason"] and source and target:
            table = TABLES.get(target["domain_id"], "observation")
            targets[source["vocabulary_id"], source["concept_code"]].add((table, int(target["concept_id"])))
    return lambda vocabulary, code, otherwise: targets[vocabulary, code] or {(TABLES[otherwise], 0)}


def events(tables, partner, rule):
    return Counter(
        (table, row[f"{table.partition('_')[0]}_concept_id"])
        for table in TABLES.values()
        for row in tables.get(table, ())
        if (row["detl_partner"], row["detl_rule"]) == (partner, rule)
    )


def result_domain(category):
    return "Measurement" if category in ("laboratory", "vital-signs") else "Observation"


def check_csv(site, tables, folder, standard):
    data = {path.stem: rows(path) for path in folder.glob("*.csv")}
    counts = {table: sum(row["detl_partner"] == "north" for row in found) for table, found in tables.items()}
    assert (counts["person"], counts["visit_occurrence"]) == (27, 604)
    assert sum(events(tables, "north", "medications").values()) == 663
    assert counts["death"] == sum(bool(row["DEATHDATE"]) for row in data["patients"])
    for table, name in {
        "provider": "providers",
        "care_site": "organizations",
        "payer_plan_period": "payer_transitions",
    }.items():
        assert counts[table] == len(data[name])
    assert counts["cost"] == sum(
        len(data[name]) for name in ("encounters", "medications", "immunizations", "procedures")
    )
    kinds = {
        "conditions": ("SNOMED", "Condition"),
        "medications": ("RxNorm", "Drug"),
        "procedures": ("SNOMED", "Procedure"),
        "devices": ("SNOMED", "Device"),
        "immunizations": ("CVX", "Drug"),
    }
    for name, (vocabulary, domain) in kinds.items():
        assert events(tables, "north", name) == Counter(
            t for row in data[name] for t in standard(vocabulary, row["CODE"], domain)
        )
    results = (
        standard("SNOMED" if r["CODE"].isdigit() else "LOINC", r["CODE"], result_domain(r["CATEGORY"]))
        for r in data["observations"]
    )
    assert events(tables, "north", "observations") == Counter(target for targets in results for target in targets)
    assert events(tables, "north", "allergies") == {("observation", 43530807): len(data["allergies"])}
    visits = site.query(
        "SELECT birth_datetime::date::text, to_char(visit_start_datetime, 'YYYY-MM-DD\"T\"HH24:MI:SSZ'), provider_source_value, total_charge::float "
        "FROM visit_occurrence v JOIN person USING (person_id) JOIN provider ON provider.provider_id = v.provider_id "
        "JOIN cost ON cost_domain_id = 'Visit' AND cost_event_id = visit_occurrence_id"
    )
    born = {row["Id"]: row["BIRTHDATE"] for row in data["patients"]}
    assert sorted(visits) == sorted(
        (born[r["PATIENT"]], r["START"], r["PROVIDER"], float(r["TOTAL_CLAIM_COST"])) for r in data["encounters"]
    )
    secrets = [
        row[name] for row in data["patients"] for name in ("Id", "SSN", "DRIVERS", "FIRST", "LAST", "ADDRESS", "LAT")
    ]
    secrets += [row["VALUE"] for row in data["observations"] if row["CODE"] == "56799-0"]
    return (
        secrets + [row["UDI"][:40] for row in data["devices"]] + [row["MEMBERID"] for row in data["payer_transitions"]]
    )


def check_fhir(tables, partner, data, standard):
    def targets(concept, otherwise):
        coding = concept["coding"][0]
        vocabulary = next(name for word, name in SYSTEMS.items() if word in coding["system"])
        others = [targets({"coding": [each]}, otherwise) for each in concept["coding"][1:]]
        found = [standard(vocabulary, coding["code"], otherwise), *others]
        return next((each for each in found if min(each)[1]), found[0])

    for table, type_ in (("person", "Patient"), ("visit_occurrence", "Encounter")):
        ours = [row for row in tables[table] if row["detl_partner"] == partner]
        assert len({row["fhir_logical_id"] for row in ours}) == len(ours) == len(data[type_])
    medications = {f"urn:uuid:{each['id']}": each["code"] for each in data.get("Medication", ())}
    expected = {
        "condition": [targets(each["code"], "Condition") for each in data["Condition"]],
        "procedure": [targets(each["code"], "Procedure") for each in data["Procedure"]],
        "immunization": [targets(each["vaccineCode"], "Drug") for each in data["Immunization"]],
        "medication_request": [
            targets(
                each.get("medicationCodeableConcept") or medications[each["medicationReference"]["reference"]], "Drug"
            )
            for each in data["MedicationRequest"]
        ],
        "observation": [
            targets(part["code"], result_domain(each["category"][0]["coding"][0]["code"]))
            for each in data["Observation"]
            for part in each.get("component", [each])
        ],
    }
    for rule, found in expected.items():
        assert events(tables, partner, rule) == Counter(target for each in found for target in each)
    people = data["Patient"]
    secrets = [each["value"] for person in people for each in person["identifier"] + person["telecom"]]
    return secrets + [
        text for each in people for text in (each["id"], each["name"][0]["family"], *each["address"][0]["line"])
    ]


def test_three_partners_load_into_one_cdm(new_site, shared_data, standard):
    site = new_site(shared_data / "vocabulary")
    for name, (rules, folder) in PARTNERS.items():
        site.partner(name, rules, {"path": str(shared_data / folder)})
    reports = {name: site.run(name) for name in PARTNERS}
    tables, secrets = site.tables(), []
    persons = Counter(row["detl_partner"] for row in tables["person"])
    assert persons == {"north": 27, "nd": 9, "bu": 20}
    assert sum(row["detl_partner"] == "bu" for row in tables["visit_occurrence"]) == 668
    assert len({row["person_id"] for row in tables["observation_period"]}) == persons.total()
    secrets += check_csv(site, tables, shared_data / "synthea-csv", standard)
    for name in ("nd", "bu"):
        data = resources(shared_data / PARTNERS[name][1])
        secrets += check_fhir(tables, name, data, standard)
        assert reports[name]["inputs"]["Claim"] == {"records": len(data["Claim"]), "unread": len(data["Claim"])}

    assert max(site.content().values()) == 1  # no key twice, and no reference dangles
    unlinked = [row for row in tables["measurement"] if row["detl_partner"] == "bu" and not row["visit_occurrence_id"]]
    assert unlinked == []
    assert {len(row["zip"]) for row in tables["location"] if row["detl_rule"] == "homes" and row["zip"]} == {3}
    everything = json.dumps([reports, {name: rows for name, rows in tables.items() if name != "provider"}])
    assert [secret for secret in secrets if secret and secret in everything] == []

    for name in PARTNERS:
        assert site.run(name)["tables"] == site.run(name, mode="bulk")["tables"] == {}
    assert site.tables() == tables
