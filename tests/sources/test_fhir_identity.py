"""Which resources are versions of one thing, and which version counts."""

import json

import pytest

from detl.errors import DetlError

pytestmark = pytest.mark.long

OURS, THEIRS = "https://ours.example/fhir", "https://theirs.example/fhir"


def patient(year, id_="1", **more):
    return {"resourceType": "Patient", "id": id_, "birthDate": str(year), **more}


def condition(subject, id_="c"):
    code = {"coding": [{"system": "http://snomed.info/sct", "code": "44054006"}]}
    event = {"subject": {"reference": subject}, "code": code, "onsetDateTime": "2020-01-01"}
    return {"resourceType": "Condition", "id": id_, **event}


def bundle(site, name, *entries):
    """Each entry as a resource, or as its fullUrl and the resource."""
    listed = [{"resource": e} if isinstance(e, dict) else {"fullUrl": e[0], "resource": e[1]} for e in entries]
    site.write(f"data/p/{name}", json.dumps({"resourceType": "Bundle", "type": "collection", "entry": listed}))


def years(site):
    return site.column("SELECT year_of_birth FROM person ORDER BY 1")


@pytest.mark.parametrize(
    ("urls", "delivery"),
    [
        (("urn:uuid:a", "urn:uuid:b"), "snapshot"),
        (("urn:uuid:a", "urn:uuid:b"), "append"),
        ((f"{OURS}/Patient/1", f"{THEIRS}/Patient/1"), "append"),
    ],
)
def test_one_id_under_two_full_urls_stops(site, urls, delivery):
    site.partner(rules="fhir-r4", source={"delivery": delivery})
    bundle(site, "1.json", (urls[0], patient(1950)), condition("Patient/1"))
    site.run()
    bundle(site, "2.json", (urls[1], patient(1990)), condition("Patient/1", "d"))
    with pytest.raises(DetlError, match=r"1\.json line 1: 2\.json line 1 has another Patient with this id"):
        site.run()
    assert (years(site), site.count("condition_occurrence")) == ([1950], 1)


def person(year, name, number):
    return patient(year, name=[{"family": name}], identifier=[{"system": "s", "value": number}])


@pytest.mark.parametrize("delivery", ["snapshot", "append"])
def test_strangers_with_one_id_stop_without_any_full_url(site, delivery):
    site.partner(rules="fhir-r4", source={"delivery": delivery})
    site.write_ndjson("data/p/north/Patient.ndjson", [person(1950, "Lee", "7")])
    site.write_ndjson("data/p/south/Patient.ndjson", [person(1990, "Kim", "8")])
    with pytest.raises(DetlError, match="another Patient with this id"):
        site.run()


@pytest.mark.parametrize("delivery", ["snapshot", "append"])
def test_strangers_with_one_id_stop_if_each_is_alone_in_a_file(site, delivery):
    site.partner(rules="fhir-r4", source={"delivery": delivery})
    site.write("data/p/1/patient.json", json.dumps(person(1950, "Lee", "7")))
    site.write("data/p/1/diabetes.json", json.dumps(condition("Patient/1")))
    site.run()
    site.write("data/p/2/patient.json", json.dumps(person(1990, "Kim", "8")))
    with pytest.raises(DetlError, match="has another Patient with this id"):
        site.run()
    assert site.column("SELECT year_of_birth FROM condition_occurrence JOIN person USING (person_id)") == [1950]


def test_twins_with_one_id_stop(site):
    site.partner(rules="fhir-r4")
    bundle(site, "all.json", ("urn:uuid:a", person(2020, "Lee", "7")), ("urn:uuid:b", person(2020, "Lee", "8")))
    with pytest.raises(DetlError, match="another Patient with this id"):
        site.run()


def test_another_servers_entries_leave_the_own_patient_alone(site):
    site.partner(rules="fhir-r4", source={"base_url": [OURS, "https://alias.example"], "delivery": "append"})
    site.write_ndjson("data/p/1.ndjson", [patient(1950), condition("Patient/1")])
    bundle(site, "2.json", (f"{THEIRS}/Patient/1", patient(1990)), (f"{THEIRS}/Condition/c", condition("Patient/1")))
    bundle(site, "3.json", (f"{OURS}/Patient/1", patient(1951)))
    bundle(site, "4.json", ("https://alias.example/Patient/1", patient(1952)))
    site.run()
    ill = "SELECT year_of_birth FROM condition_occurrence JOIN person USING (person_id) ORDER BY 1"
    assert site.column(ill) == [1952, 1990]
    delete = {"request": {"method": "DELETE", "url": f"{THEIRS}/Patient/1"}}
    site.write_ndjson("data/p/5.ndjson", [{"resourceType": "Bundle", "entry": [delete]}])
    site.run()
    assert site.column(ill) == [1952]


def test_another_servers_delete_stops_where_the_own_is_known_from_bundles(site):
    site.partner(rules="fhir-r4", source={"delivery": "append"})
    bundle(site, "1.json", (f"{OURS}/Patient/1", patient(1950)))
    delete = {"request": {"method": "DELETE", "url": f"{THEIRS}/Patient/1"}}
    site.write_ndjson("data/p/2.ndjson", [{"resourceType": "Bundle", "entry": [delete]}])
    with pytest.raises(DetlError, match="another Patient with this id"):
        site.run()


def test_in_a_bundle_of_two_servers_each_patient_is_found_by_address(site):
    site.partner(rules="fhir-r4")
    patients = (f"{OURS}/Patient/1", patient(1950)), (f"{THEIRS}/Patient/2", patient(1990, "2"))
    events = [
        condition(f"{base}/Patient/{id_}", f"c{n}")
        for n, (base, id_) in enumerate([(OURS, 1), (THEIRS, 2), (THEIRS, 1)])
    ]
    bundle(site, "all.json", *patients, *events)
    site.run()
    ill = "SELECT year_of_birth FROM condition_occurrence JOIN person USING (person_id) ORDER BY 1"
    assert site.column(ill) == [1950, 1990]


def test_bundles_that_repeat_their_context_are_no_rivals_but_two_exports_are(site):
    site.partner(rules="fhir-r4")
    context = [patient(1950), *({"resourceType": "Practitioner", "id": str(n)} for n in range(12))]
    bundle(site, "2024-01-01.json", *context, condition("Patient/1", "a"))
    bundle(site, "2024-01-02.json", *context, condition("Patient/1", "b"))
    site.run()
    for folder, count in (("2024-02-01", 20), ("2024-03-01", 50)):
        site.write_ndjson(f"data/p/{folder}/Condition.ndjson", [condition("Patient/1", str(n)) for n in range(count)])
    with pytest.raises(DetlError, match="two snapshots"):
        site.run()


def test_the_parts_of_the_newest_export_all_count(site):
    site.partner(rules="fhir-r4", source={"newest_only": True})
    for number, name in enumerate(("2024-01-01/Patient.000", "2024-02-01/Patient.000", "2024-02-01/Patient.001")):
        site.write_ndjson(f"data/p/{name}.ndjson", [patient(1950 + number, str(number))])
    site.run()
    assert years(site) == [1951, 1952]


def test_one_id_twice_in_one_bundle_stops(site):
    site.partner(rules="fhir-r4")
    bundle(site, "all.json", ("urn:uuid:a", patient(1950)), ("urn:uuid:b", patient(1990)))
    with pytest.raises(DetlError, match="another Patient with this id"):
        site.run()


def test_a_patient_who_is_sent_again_under_a_new_urn_is_updated(site):
    site.partner(rules="fhir-r4", source={"delivery": "append"})
    known = {"identifier": [{"system": "s", "value": "7"}], "name": [{"family": "Lee"}]}
    bundle(site, "1.json", ("urn:uuid:a", patient(1950, **known)))
    bundle(site, "2.json", ("urn:uuid:b", patient(1951, **known)))
    site.run()
    assert years(site) == [1951]


@pytest.mark.parametrize(
    ("base", "loaded"), [(THEIRS, 0), (f"{OURS}2", 0), (OURS, 1), ("http://OURS.example:80/fhir", 1)]
)
def test_a_reference_to_another_server_waits(site, base, loaded):
    site.partner(rules="fhir-r4")
    bundle(site, "all.json", (f"{OURS}/Patient/1", patient(1950)), condition(f"{base}/Patient/1"))
    counts = site.run()["rules"]["condition"]
    assert (site.count("condition_occurrence"), counts["waiting"]) == (loaded, 1 - loaded)


def test_a_patient_under_a_urn_is_not_the_one_that_a_server_has(site):
    site.partner(rules="fhir-r4")
    bundle(site, "all.json", ("urn:uuid:a", patient(1950)), condition(f"{THEIRS}/Patient/1"))
    assert site.run()["rules"]["condition"]["waiting"] == 1


def test_two_servers_addresses_in_ndjson_stop_until_the_own_is_named(site):
    site.partner(rules="fhir-r4")
    events = [condition(f"{OURS}/Patient/1"), condition(f"{THEIRS}/Patient/1", "d")]
    site.write_ndjson("data/p/all.ndjson", [patient(1950), *events])
    with pytest.raises(DetlError, match=r"source\.base_url"):
        site.run()
    site.partner(rules="fhir-r4", source={"base_url": OURS})
    assert site.run()["rules"]["condition"]["waiting"] == 1
    assert site.count("condition_occurrence") == 1


def test_events_that_all_name_another_address_stop_with_that_cause(site):
    site.partner(rules="fhir-r4", source={"base_url": OURS})
    events = [condition(f"{THEIRS}/Patient/{id_}", id_) for id_ in "12"]
    site.write_ndjson("data/p/all.ndjson", [patient(1950), *events])
    with pytest.raises(DetlError, match=r"another server's address.*source\.base_url"):
        site.run()


@pytest.mark.parametrize("arrivals", [[[0], [1]], [[1], [0]], [[1, 0]]])
@pytest.mark.parametrize(
    ("older", "newer"),
    [
        (("9", "2024-01-01T10:00:05Z"), ("10", "2024-01-01T10:00:00Z")),
        (("1", "2024-01-01T10:00:00Z"), ("2", "2024-01-01T10:00:00Z")),
        (("1", None), ("2", None)),
        (("7", "2023-01-01T10:00:00Z"), ("1", "2024-01-01T10:00:00Z")),  # the server was set up anew
    ],
)
def test_the_version_id_decides(site, older, newer, arrivals):
    site.partner(rules="fhir-r4", source={"delivery": "append"})
    versions = [
        patient(year, meta={"versionId": version, "lastUpdated": time})
        for year, (version, time) in ((1950, older), (1951, newer))
    ]
    for number, indexes in enumerate(arrivals):
        site.write_ndjson(f"data/p/{number}.ndjson", [versions[index] for index in indexes])
        site.run()
    assert years(site) == [1951]
