"""A patient's home is no care site."""

import pytest

HOME = {"line": ["14 Larkspur Lane", "Apt 2"], "city": "Acworth", "postalCode": "03601-1234"}
PATIENT = {"resourceType": "Patient", "id": "a", "birthDate": "1970", "address": [HOME]}
PATIENT |= {"name": [{"given": ["Zebulon"], "family": "Quixby"}]}
OTHER = {
    "resourceType": "Patient",
    "id": "b",
    "birthDate": "1971",
    "address": [{"line": ["1 Main St"], "postalCode": "02118"}],
}
WARD = {"line": ["1 Main Street"], "postalCode": "02118"}
FACILITIES = [
    {"resourceType": "Organization", "id": "o", "name": "General", "identifier": [{"value": "1"}], "address": [WARD]},
    {"resourceType": "Location", "id": "w", "name": "Ward 3", "address": WARD},
    {
        "resourceType": "Location",
        "id": "far",
        "name": "Far",
        "address": {"line": ["14 Larkspur Ln"], "postalCode": "90210"},
    },
]
VISIT = {
    **{"resourceType": "Encounter", "id": "e", "class": {"code": "HH"}, "subject": {"reference": "Patient/a"}},
    **{"period": {"start": "2020-01-01"}, "location": [{"location": {"reference": "Location/used"}}]},
}
HOMES = [
    {"resourceType": "Location", "id": id_, "name": "Hidden", **more}
    for id_, more in {
        "spelled": {"address": {"line": ["14 LARKSPUR LN., #2"], "postalCode": "03601"}},
        "in-town": {"address": {"line": ["14 Larkspur Ln"], "city": "acworth"}},
        "as-text": {"address": {"text": "14 Larkspur Ln, Acworth NH"}},
        "used": {"address": {"line": ["9 Hidden Way"], "postalCode": "03602"}},
        "typed": {"type": [{"text": "Patient's home"}], "address": {"line": ["9 Hidden Way"]}},
    }.items()
]
HOMES.append({"resourceType": "Location", "id": "room", "name": "Bedroom", "partOf": {"reference": "Location/typed"}})
NAMED = {"resourceType": "Location", "id": "n", "name": "c/o Quixby, Zebulon"}


def sites(site):
    query = "SELECT care_site_name, address_1, zip FROM care_site LEFT JOIN location USING (location_id) ORDER BY 1"
    return site.query(query)


@pytest.mark.parametrize("homes_first", [False, True])
def test_homes_are_known_in_any_order_and_go_with_an_opt_out(site, homes_first):
    site.partner(rules="fhir-r4", source={"delivery": "append"}, opt_out="out.csv")
    site.write("out.csv", "patient")
    expected = [
        ("Far", "14 Larkspur Ln", "90210"),
        ("General", "1 Main Street", "02118"),
        ("Ward 3", "1 Main Street", "02118"),
    ]
    expected.append((None, None, None))
    deliveries = [[PATIENT, VISIT], [*HOMES, NAMED]][:: -1 if homes_first else 1]
    for number, resources in enumerate([[OTHER, *FACILITIES], *deliveries]):
        site.write_ndjson(f"data/p/{number}.ndjson", resources)
        site.run()
    assert sites(site) == expected

    site.write("out.csv", "patient\na")
    for again in ([], [*HOMES[::-1], NAMED | {"status": "active"}]):
        site.write_ndjson(f"data/p/{3 + len(again)}.ndjson", again)
        site.run()
        assert (sites(site), site.holding("hidden"), site.unverified()) == (expected, [], [])


def test_a_household_shields_no_home_and_a_home_visit_removes_no_hospital(site):
    kind = {"type": [{"coding": [{"system": "http://terminology.hl7.org/CodeSystem/v3-RoleCode", "code": "HOSP"}]}]}
    hospital = {"resourceType": "Location", "id": "used", "name": "Zebulon Quixby Memorial", "address": WARD, **kind}
    household = {"resourceType": "Organization", "id": "h", "name": "Household", "address": [HOME]}
    site.partner(rules="fhir-r4")
    site.write_ndjson("data/p/all.ndjson", [PATIENT, VISIT, HOMES[0], household, hospital])
    site.run()
    assert sites(site) == [("Household", None, None), ("Zebulon Quixby Memorial", "1 Main Street", "02118")]


def test_a_clinician_loses_a_patients_name_for_as_long_as_it_is_one(site):
    names = {"1": PATIENT["name"], "2": [{"given": ["Wanda"], "family": "Quixby"}]}
    clinicians = [{"resourceType": "Practitioner", "id": id_, "name": name} for id_, name in names.items()]
    site.partner(rules="fhir-r4")
    for name, first in ((PATIENT["name"], None), ([{"family": "Marker"}], "Zebulon Quixby"), (PATIENT["name"], None)):
        site.write_ndjson("data/p/all.ndjson", [PATIENT | {"name": name}, *clinicians])
        site.run()
        assert site.column("SELECT provider_name FROM provider ORDER BY provider_source_value") == [
            first,
            "Wanda Quixby",
        ]


def test_a_name_alone_is_no_place_and_no_clinician(site):
    hidden = ["Quixby", "QUIXBY residence", "Mrs. Quixby's home", "Familie Orzel", "c/o Zebulon"]
    shown = ["Quixby Pharmacy", "Quixby 12", "Radiology", "Ellison"]
    places = [{"resourceType": "Location", "id": f"{n}", "name": name} for n, name in enumerate([*hidden, *shown])]
    clinician = {"resourceType": "Practitioner", "id": "c", "name": [{"family": "Quixby"}]}
    relative = {"resourceType": "RelatedPerson", "id": "r", "patient": {"reference": "Patient/a"}}
    people = [PATIENT, OTHER | {"name": [{"family": "Radiology"}]}, relative | {"name": [{"family": "Orzel"}]}]
    site.partner(rules="fhir-r4")
    site.write_ndjson("data/p/all.ndjson", [*people, *places, clinician])
    site.run()
    names = site.column("SELECT care_site_name FROM care_site ORDER BY care_site_source_value")
    assert (names, site.column("SELECT provider_name FROM provider")) == ([*[None] * len(hidden), *shown], [None])


def test_short_names_are_no_places_either(site):
    hidden = ["Wu", "WU residence", "Li Wu", "Ng, Zoe", "Zoe's room", "ED MA", "He, An", "HE RESIDENCE", "Ed's room"]
    shown = ["ED", "ED room", "Dr. Zoe Marker", "Wurster", "Wu Pharmacy"]
    places = [{"resourceType": "Location", "id": f"{n:02}", "name": name} for n, name in enumerate([*hidden, *shown])]
    names = [{"given": ["Li"], "family": "Wu"}, {"text": "Dr. Zoe Ng"}, {"given": ["Ed"], "family": "Ma"}]
    people = [OTHER | {"id": f"{n}", "name": [name]} for n, name in enumerate(names)]
    people.append(OTHER | {"name": [{"given": ["An"], "family": "He"}]})
    people[2]["address"] = [{"state": "MA"}]
    site.partner(rules="fhir-r4")
    site.write_ndjson("data/p/all.ndjson", [*people, *places])
    site.run()
    loaded = site.column("SELECT care_site_name FROM care_site ORDER BY care_site_source_value")
    assert loaded == [*[None] * len(hidden), *shown]
    assert site.column("SELECT state FROM location WHERE state IS NOT NULL") == ["MA"]


def test_a_town_is_a_patients_name_until_someone_else_lives_there(site):
    town = {"address": [{"city": "Quixby", "state": "NH"}]}
    site.partner(rules="fhir-r4")
    for other, expected in (({}, []), (town, ["Quixby"]), (town | {"name": [{"family": "Quixby"}]}, [])):
        site.write_ndjson("data/p/all.ndjson", [PATIENT | town, OTHER | other])
        site.run()
        assert (site.column("SELECT city FROM location WHERE city IS NOT NULL"), site.unverified()) == (expected, [])
