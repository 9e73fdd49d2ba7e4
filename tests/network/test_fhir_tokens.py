"""What leaves a partner that puts tokens into its FHIR files."""

import json
import re

import pytest

from detl.cdm.events import MATCH_FIELDS
from detl.db.connections import Connection
from detl.errors import DetlError
from detl.sources.resources.fhir_entries import read_entries
from research_network import SECRET


@pytest.mark.public
@pytest.mark.parametrize(("folder", "rules"), [("smart-bulk-export", "fhir-r4"), ("mii-testdata", "fhir-mii")])
def test_fhir_with_tokens_has_no_names_and_gives_the_same_persons_and_rows(site, shared_data, folder, rules):
    files = sorted(path for path in (shared_data / folder).rglob("*json*") if path.is_file())
    done = site.cli("tokens", *files, site.home / "copies", "--secret-file", site.write("secret", SECRET))
    assert done.returncode == 0, done.stderr
    patients = [each.resource for path in files for each in read_entries(path) if each.type == "Patient"]
    names = {name["family"] for each in patients for name in each.get("name", ()) if len(name.get("family", "")) > 6}
    text = "".join(path.name + path.read_text() for path in (site.home / "copies").iterdir())
    text = re.sub(r'"Dr\. [^"]*"', "", text)  # clinicians have some of the same names
    assert names and [name for name in names if name in text] == []
    site.connections["n"] = Connection("n", "generic", password=SECRET)
    site.write("detl.yaml", "linkage: {secret_connection: n}")
    created = []
    for name, path in (("a", shared_data / folder), ("b", site.home / "copies"), ("c", shared_data / folder)):
        site.partner(name, rules, source={"type": "fhir-files", "path": str(path)}, match=list(MATCH_FIELDS))
        created.append({table: counts["created"] for table, counts in site.run(name)["tables"].items()})
    assert site.column("SELECT DISTINCT count(*) FROM detl.link GROUP BY person_id") == [3]
    tables = ("visit_occurrence", "condition_occurrence", "drug_exposure", "measurement", "observation", "provider")
    assert [created[0].get(table) for table in tables] == [created[1].get(table) for table in tables]


def test_what_was_typed_about_a_patient_into_other_resources_does_not_leave_the_partner(site):
    patient = {
        "resourceType": "Patient",
        "name": [{"given": ["Zoë", "Ann"], "family": "Quimby"}],
        "address": [{"line": ["14 Larkspur Ln Apt 2"]}, {"line": ["Unknown", "Suite 200"]}],
        "telecom": [{"value": "+1 617-555-0142"}, {"value": "zq@example.org"}],
        "identifier": [{"value": "1234567"}, {"system": "http://hl7.org/fhir/sid/us-ssn", "value": "999-10-2030"}],
        "contact": [{"name": {"given": ["Wanda"], "family": "Orzel"}}, {"name": {"text": "Ugo Vasko"}}],
    }
    typed = ["at 14 larkspur ln.", "QUIMBY, ZOË", "Zoë Ann Quimby", "told Wanda Orzel", "(617) 555 0142", "999102030"]
    typed += ["mail ZQ@example.org", "Vasko, Ugo"]
    harmless = ["Unknown", "Suite 200", "1234567", "<0.2", "114 Larkspur Ln"]
    events = [{"resourceType": "Observation", "valueString": text} for text in (*typed, *harmless)]
    home = {"resourceType": "Location", "name": "Zoë Quimby's home", "address": {"line": ["14 Larkspur Ln"]}}
    site.write_ndjson("in/a.ndjson", [*events, home])
    site.write("in/b.json", json.dumps({"resourceType": "Bundle", "entry": [{"resource": patient}]}))
    files = (site.home / "in/a.ndjson", site.home / "in/b.json")
    done = site.cli("tokens", *files, site.home / "out", "--secret-file", site.write("secret", SECRET))
    assert f"{len(typed)} texts withheld" in done.stdout, done.stderr
    *sent, place = map(json.loads, (site.home / "out/a.ndjson").read_text().splitlines())
    assert [each["valueString"] for each in sent] == ["[withheld]"] * len(typed) + harmless
    assert sorted(place) == ["physicalType", "resourceType"]


@pytest.mark.parametrize(
    "subject",
    [
        {"reference": "Patient/a"},
        {"reference": "https://example.org/fhir/Patient/a/_history/2"},
        {"reference": "urn:uuid:5f0c"},
        {"reference": "Patient?identifier=urn:mrn%7C77"},
        {"identifier": {"system": "urn:mrn", "value": "77"}},
    ],
)
def test_a_lone_name_is_withheld_from_its_own_patients_texts(site, subject):
    name = {"given": ["Zoë", "A"], "family": "von Müller-White"}
    patient = {"resourceType": "Patient", "id": "a", "identifier": [{"value": "77"}], "name": [name, {"text": "Test"}]}
    patient |= {"telecom": [{"value": "555-0142"}], "address": [{"postalCode": "02118"}]}
    relative = {"resourceType": "RelatedPerson", "patient": {"reference": "Patient/a"}, "name": [{"family": "Orzel"}]}
    typed = ["told Zoe", "Mrs MUELLER declined", "White", "ask Orzel", "call 555 0142", "moved to 02118"]
    harmless = ["Test A von heute", "Zoeller", "118"]
    code = {"coding": [{"system": "http://loinc.org", "display": "White cells"}], "text": "White cells"}
    events = [
        {"resourceType": "Observation", "subject": whose, "code": code, "valueString": text}
        for whose in (subject, {"reference": "Patient/b"})
        for text in (*typed, *harmless)
    ]
    site.write_ndjson("in/a.ndjson", [*events, relative])
    entries = [{"fullUrl": "urn:uuid:5f0c", "resource": patient}, {"resource": {"resourceType": "Patient", "id": "b"}}]
    site.write("in/b.json", json.dumps({"resourceType": "Bundle", "entry": entries}))
    files = (site.home / "in/a.ndjson", site.home / "in/b.json")
    site.cli("tokens", *files, site.home / "out", "--secret-file", site.write("secret", SECRET))
    *sent, _ = map(json.loads, (site.home / "out/a.ndjson").read_text().splitlines())
    assert [each["valueString"] for each in sent] == ["[withheld]"] * len(typed) + harmless + typed + harmless
    assert all(each["code"] == code for each in sent)


@pytest.mark.parametrize(
    ("name", "full", "lone", "harmless"),
    [
        ({"given": ["Li"], "family": "Wu"}, "WU, LI fasted", "Mr Wu fasted", "Wurst"),
        ({"given": ["Ma"], "family": "Le"}, "Ma Le fasted", "Mrs Le", "male"),
        ({"text": "Mr. Ian Ng Jr."}, "told Ian Ng", "told ng", "MR brain"),
        ({"given": ["Eva"], "family": "de la Cruz"}, "Eva de la Cruz", "Cruz", "de novo"),
        ({"given": ["伟"], "family": "王"}, "患者王伟空腹", "王先生空腹", "患者空腹"),
        ({"given": ["さくら"], "family": "佐藤"}, "佐藤さくらさん", "さくらさん", "よくない"),
    ],
)
def test_short_names_are_withheld_too(site, name, full, lone, harmless):
    patients = [{"resourceType": "Patient", "id": id_} for id_ in "ab"]
    patients[0]["name"] = [name]
    events = [
        {"resourceType": "Observation", "subject": {"reference": f"Patient/{id_}"}, "valueString": text}
        for id_ in "ab"
        for text in (full, lone, harmless)
    ]
    fhir_tokens(site, events + patients)
    sent = [json.loads(line).get("valueString") for line in (site.home / "data/p/a.ndjson").read_text().splitlines()]
    assert sent[:6] == ["[withheld]", "[withheld]", harmless, "[withheld]", lone, harmless]


def test_a_contained_patients_name_and_a_home_that_is_named_after_a_family_are_withheld(site):
    events = [
        {
            **{"resourceType": "Observation", "id": family, "subject": {"reference": "#p"}, "valueString": "Quimby ok"},
            "contained": [{"resourceType": "Patient", "id": "p", "name": [{"family": family}]}],
        }
        for family in ("Quimby", "Orzel")
    ]
    places = [{"resourceType": "Location", "name": name} for name in ("Orzel residence", "Orzel Memorial Hospital")]
    site.write_ndjson("in/a.ndjson", events + places)
    site.cli("tokens", site.home / "in/a.ndjson", site.home / "out", "--secret-file", site.write("secret", SECRET))
    sent = map(json.loads, (site.home / "out/a.ndjson").read_text().splitlines())
    expected = ["[withheld]", "Quimby ok", None, "Orzel Memorial Hospital"]
    assert [each.get("valueString") or each.get("name") for each in sent] == expected


def fhir_tokens(site, resources, *options):
    site.write_ndjson("in/a.ndjson", resources)
    secret = site.write("secret", SECRET)
    return site.cli("tokens", site.home / "in/a.ndjson", site.home / "data/p", "--secret-file", secret, *options)


def test_a_home_is_neither_sent_nor_loaded_and_a_hospital_where_a_patient_lives_is(site):
    home, visited, hospital = (
        {"line": [line], "city": "Boston", "postalCode": code}
        for line, code in (("14 Larkspur Ln", "02118"), ("9 Alder Way", "02119"), ("1 Main St", "02120"))
    )
    more = {"position": {"latitude": 42.33871, "longitude": -71.07264}, "telecom": [{"value": "555-0142"}]}
    visit = {"resourceType": "Encounter", "id": "e", "status": "finished", "class": {"code": "HH"}}
    visit |= {"subject": {"reference": "Patient/a"}, "location": [{"location": {"reference": "Location/v"}}]}
    resources = [
        {"resourceType": "Patient", "id": "a", "birthDate": "1980-02-03", "address": [home, hospital]},
        {"resourceType": "Location", "id": "h", "name": "14 Larkspur Ln", "address": home, **more},
        {"resourceType": "Location", "id": "v", "address": visited, **more},
        {"resourceType": "Location", "id": "w", "name": "Ward 3", "address": hospital},
        {
            "resourceType": "Organization",
            "id": "o",
            "name": "General",
            "identifier": [{"value": "1"}],
            "address": [hospital],
        },
        {"resourceType": "FamilyMemberHistory", "id": "f", "name": "Marjorie Quill", "bornDate": "1951-04-02"},
        visit | {"period": {"start": "2020-01-01", "end": "2020-01-01"}},
    ]
    assert fhir_tokens(site, resources).returncode == 0
    sent = (site.home / "data/p/a.ndjson").read_text()
    assert re.findall(r"Larkspur|Alder|\b0211[89]\b|42\.33|555-0142|Marjorie|1951-", sent) == []
    site.partner(rules="fhir-r4")
    site.run()
    assert site.column("SELECT care_site_name FROM care_site ORDER BY 1") == ["General", "Ward 3"]
    assert site.query("SELECT DISTINCT address_1, zip FROM location WHERE length(zip) > 3") == [("1 Main St", "02120")]


def test_texts_about_patients_whose_names_are_not_at_hand_do_not_leave(site):
    events = [
        {"resourceType": "Observation", "subject": {"reference": f"Patient/{id_}"}, "valueString": "Ann Brown"}
        for id_ in "ab"
    ]
    known = site.write_ndjson("all/a.ndjson", [{"resourceType": "Patient", "id": "a", "name": [{"family": "Brown"}]}])
    done = fhir_tokens(site, events, "--known", known)
    assert (done.returncode, "a.ndjson line 2: this resource's Patient is in none" in done.stderr) == (1, True)
    assert not (site.home / "data/p").exists()
    fhir_tokens(site, events, "--known", known, "--allow-unknown-patients")
    sent = [json.loads(line) for path in site.home.glob("data/p/*") for line in path.read_text().splitlines()]
    assert [each.get("valueString") for each in sent] == ["[withheld]", "Ann Brown"]


def test_a_clinic_in_another_town_or_where_a_patient_works_is_no_home(site):
    def at(line, city, **more):
        return {"line": [line], "city": city, **more}

    addresses = [at("100 Main St", "Salem"), at("55 Fruit St", "Boston", use="work")]
    places = [at("100 Main St", "Springfield"), at("55 Fruit St", "Boston")]
    locations = [{"resourceType": "Location", "address": each} for each in (*places, addresses[0])]
    done = fhir_tokens(site, [{"resourceType": "Patient", "id": "a", "address": addresses}, *locations])
    assert "1 place left without an address" in done.stdout
    _, *sent = map(json.loads, (site.home / "data/p/a.ndjson").read_text().splitlines())
    assert [each.get("address") for each in sent] == [*places, None]


@pytest.mark.parametrize("type_", ["NI", "MB", "SS"])
def test_references_by_a_replaced_number_still_lead_to_their_patient(site, type_):
    number = {"system": "urn:oid:1.2.3", "value": "198102031"}
    typed = {**number, "type": {"coding": [{"code": type_}]}}
    event = {"resourceType": "Condition", "recordedDate": "2020-01-01", "code": {"coding": [{"code": "X1"}]}}
    subjects = ({"identifier": number}, {"reference": "Patient?identifier=urn:oid:1.2.3|198102031"})
    events = [event | {"id": f"c{n}", "subject": each} for n, each in enumerate(subjects)]
    fhir_tokens(
        site, [{"resourceType": "Patient", "id": "a", "birthDate": "1980-02-03", "identifier": [typed]}, *events]
    )
    assert "198102031" not in (site.home / "data/p/a.ndjson").read_text()
    site.partner(rules="fhir-r4")
    site.run()
    assert site.count("condition_occurrence") == 2


@pytest.mark.parametrize("type_", ["MB", "NI", "PPN"])
def test_an_opt_out_by_a_number_that_has_become_a_token_stops(site, type_):
    number = {"system": "urn:oid:1.2.3", "type": {"coding": [{"code": type_}]}, "value": "A123456780"}
    patient = {"resourceType": "Patient", "birthDate": "1980-02-03"}
    others = [patient | {"id": f"b{n}"} for n in range(150)]
    fhir_tokens(site, [*others, patient | {"id": "a", "identifier": [number]}])
    assert "A123456780" not in (site.home / "data/p/a.ndjson").read_text()
    site.partner(rules="fhir-r4", opt_out="out.csv")
    site.write("out.csv", "patient\n"), site.run()
    site.write("out.csv", "patient\nA123456780\n")
    with pytest.raises(DetlError, match=r"out.csv line 2: .* the tokens hide whose it is"):
        site.run()
    site.write("out.csv", "patient\na\nPatient/never\n")
    site.run()
    assert site.count("person") == 150


def test_subjects_that_are_no_patients_and_searches_with_more_parameters_are_copied(site):
    subjects = [
        {"type": "Location", "identifier": {"value": "w3"}},
        {"reference": "urn:uuid:5f0c"},
        {"reference": "Patient?identifier=urn:mrn|77&active=true"},
    ]
    patient = {"resourceType": "Patient", "id": "a", "identifier": [{"value": "77"}], "name": [{"family": "Quimby"}]}
    events = [{"resourceType": "Observation", "subject": each, "valueString": "Quimby"} for each in subjects]
    device = {"resourceType": "Bundle", "entry": [{"fullUrl": "urn:uuid:5f0c", "resource": {"resourceType": "Device"}}]}
    assert fhir_tokens(site, [patient, device, *events]).returncode == 0
    sent = map(json.loads, (site.home / "data/p/a.ndjson").read_text().splitlines()[2:])
    assert [each["valueString"] for each in sent] == ["Quimby", "Quimby", "[withheld]"]


def test_a_copy_with_tokens_does_not_make_its_patients_known(site):
    fhir_tokens(site, [{"resourceType": "Patient", "id": "a", "name": [{"family": "Quimby"}]}])
    known = (site.home / "data/p").rename(site.home / "sent") / "a.ndjson"
    event = {"resourceType": "Observation", "subject": {"reference": "Patient/a"}, "valueString": "Quimby"}
    done = fhir_tokens(site, [event], "--known", known)
    assert (done.returncode, "a.ndjson line 1: this file has tokens already" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("name", "copy"),
    [
        ("Greta_Day_2024-01-02.json", "#_#_2024-01-02.json"),
        ("GDay.json", "#.json"),
        ("Greta Day 2024-01-02.ndjson", "# # 2024-01-02.ndjson"),
        ("GDay.ndjson", "#.ndjson"),
        ("Li_Wu_3.ndjson", "#_#_3.ndjson"),
        ("999-10-2030_7.json", "#-#-#_7.json"),
        ("Bundle-0004.json", "Bundle-0004.json"),
        ("bundle-1004.json", "bundle-1004.json"),
        ("north_Observation.ndjson", "north_Observation.ndjson"),
    ],
)
def test_a_file_without_its_patient_loses_their_name_and_keeps_its_date_and_number(site, name, copy):
    patient = {"resourceType": "Patient", "id": "a", "name": [{"given": ["Greta"], "family": "Day"}]}
    patient |= {"contact": [{"name": {"given": ["Li"], "family": "Wu"}}]}
    patient |= {"identifier": [{"value": "999102030"}], "address": [{"postalCode": "2024"}]}
    changes = site.write(name, json.dumps({"resourceType": "Observation", "subject": {"reference": "Patient/a"}}))
    options = ("--secret-file", site.write("secret", SECRET), "--known", site.write_ndjson("all.ndjson", [patient]))
    site.cli("tokens", changes, site.home / "out", *options)
    assert [re.sub("[a-x]{10}(?![a-z])(?<!bservation)", "#", path.name) for path in site.home.glob("out/*")] == [copy]


def test_files_with_one_name_are_refused_with_a_way_on(site):
    files = [site.write(f"{folder}/bundle.json", '{"resourceType": "Patient"}') for folder in "ab"]
    done = site.cli("tokens", *files, site.home / "out", "--secret-file", site.write("secret", SECRET))
    assert (done.returncode, "Rename one" in done.stderr, (site.home / "out").exists()) == (2, True, False)


def test_a_series_stays_in_order_if_only_some_of_its_files_have_the_patient(site):
    event = {"resourceType": "Observation", "subject": {"reference": "Patient/a"}}
    resources = [{"resourceType": "Patient", "id": "a"}, event] * 3
    files = [site.write(f"in/stmary_{n}.json", json.dumps(each)) for n, each in enumerate(resources, 998)]
    site.cli("tokens", *files, site.home / "out", "--secret-file", site.write("secret", SECRET))
    words, numbers = zip(*(path.stem.split("_") for path in site.home.glob("out/*")), strict=True)
    assert (len(set(words)), sorted(map(int, numbers))) == (1, [*range(998, 1004)])


@pytest.mark.parametrize("stamps", [("2024-01-01T080000", "2024-01-01T150000"), ("9", "10"), ("0999", "1000")])
def test_a_patients_bundles_lose_their_names_and_keep_their_order(site, stamps):
    def bundle(id_, year):
        entry = {"resource": {"resourceType": "Patient", "id": id_, "birthDate": f"{year}-01-01"}}
        return json.dumps({"resourceType": "Bundle", "type": "collection", "entry": [entry]})

    files = [
        site.write(f"in/Quimby_{id_}_{each}.json", bundle(id_, year))
        for id_ in "abcdefgh"
        for each, year in zip(stamps, (1950, 1960), strict=True)
    ]
    (site.home / "data").mkdir(exist_ok=True)
    site.cli("tokens", *files, site.home / "data/p", "--secret-file", site.write("secret", SECRET))
    assert ["quimby" in path.name.lower() for path in site.home.glob("data/p/*")] == [False] * 16
    site.partner(rules="fhir-r4", accept=["rival-files", "shared-id"])
    site.run()
    assert site.column("SELECT year_of_birth FROM person") == [1960] * 8


@pytest.mark.parametrize(
    ("text", "status"),
    [("", 0), ('{"resourceType": "Patient"}\n' * 2, 0), ('{"resourceType": "Basic", "valueString": "\\ud83d"}', 1)],
)
def test_odd_json_is_copied_or_refused_by_its_name(site, text, status):
    done = site.cli("tokens", site.write("a.json", text), site.home / "out", "--secret-file", site.write("s", SECRET))
    assert (done.returncode, "a.json line 1" in done.stderr) == (status, bool(status))
