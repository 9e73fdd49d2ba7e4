"""From the built-in sets, typed text reaches the CDM only if it is plain or mapped, and is mappable all the same."""

import csv

import pytest

from achilles_tables import refresh

PLAIN = ["<0.2", "1:40", "3+", "120/80", "Negative", "not detected", "0-2 /HPF", "> 10000000", "1250000", "4500-11000"]
PLAIN += ["nicht nachweisbar", "A pos", "2020-01-02", "0,5 µg/l"]
TYPED = [
    "Quixby",
    "per Ann Marker",
    "positive, told Zebulon",
    "6175550142",
    "617 555 01 42",
    "02118",
    "Иванов",
    "QX1234C",
]


def patient(id_="a", **more):
    return {"resourceType": "Patient", "id": id_, "birthDate": "1970-03-04", **more}


def result(id_, text, whose="a", **more):
    return {
        **{"resourceType": "Observation", "id": str(id_), "subject": {"reference": f"Patient/{whose}"}},
        **{"code": {"coding": [{"system": "urn:x", "code": f"c{id_}"}]}, "effectiveDateTime": "2020-01-01"},
        **{"valueString": text, **more},
    }


def problem(id_, whose, **code):
    subject = {"reference": f"Patient/{whose}"}
    return {
        "resourceType": "Condition",
        "id": str(id_),
        "subject": subject,
        "code": code,
        "onsetDateTime": "2020-01-01",
    }


@pytest.fixture
def load(site):
    def run(*resources, **settings):
        site.partner(rules="fhir-r4", **settings)
        site.write_ndjson("data/p/all.ndjson", resources)
        return site.run(allow_deletes=True)

    return run


def strings(site):
    return site.column("SELECT value_as_string FROM observation ORDER BY substr(observation_source_value, 2)::integer")


def test_only_plain_text_loads_until_a_site_lists_maps_or_allows_more(site, load):
    resources = [patient(), *(result(n, text) for n, text in enumerate([*PLAIN, *TYPED]))]
    report = load(*resources)
    assert strings(site) == [*PLAIN, *[None] * len(TYPED)]
    assert (report["rules"]["observation"]["withheld"], report["problems"]) == (2 * len(TYPED), [])

    site.write("include/plain_words.csv", "word\nquixby\nPer Ann Marker")
    assert site.cli("map", "Result text", "QX1234C", 201826).returncode == 0
    site.run()
    assert strings(site)[len(PLAIN) :] == ["Quixby", "per Ann Marker", *[None] * 5, "QX1234C"]
    assert site.column("SELECT value_as_concept_id FROM observation WHERE value_as_string = 'QX1234C'") == [201826]

    load(*resources, options="free_text")
    assert strings(site) == [*PLAIN, *TYPED]


def test_a_typed_number_that_could_be_someones_is_no_result(site, load):
    laboratory = {"category": [{"coding": [{"code": "laboratory"}]}]}
    load(patient(), result(1, "7734991", **laboratory), result(2, "77", **laboratory))
    assert site.column("SELECT value_as_number FROM measurement ORDER BY measurement_source_value") == [None, 77]


def test_a_code_that_looks_like_a_name_is_none(site, load):
    codes = ["GLUC", "E11.9 G", "Inpatient", "blood_culture", "HbA1c", "Hgb", "Glu", "Stage3", "ICD10 E11.9"]
    codes += [
        "p.(Leu344CysfsTer25)",
        "NP_005219.2:p.Leu858Arg",
        "c.68_69insACGTT",
        "0UTCFZZ",
        "KREA",
        "LOCAL-GLUCOSE",
        "Na",
    ]
    codes += ["abcdef12-0000-4000-8000-faceb0000000", "asked-declined", "first-drug", "GASTROSCOPY"]
    names = ["Thistlewood", "Barnaby.Thistlewood", "山田太郎", "LEE, ANN", "Ann", "McKay", "Smith1 Jones2", "Abe604"]
    names += [
        "SMITH1 JONES2",
        "SMITH",
        "okonkwo",
        "Wu",
        "JOHN",
        "ann_lee",
        "MÜLLER",
        "LAB-SMITH",
        "SMITH1",
        "4711MUELLER",
        "1ANN",
    ]
    load(patient(), *(problem(n, "a", coding=[{"code": code}]) for n, code in enumerate([*codes, *names])))
    assert set(site.column("SELECT condition_source_value FROM condition_occurrence")) == {*codes, None}


def test_a_code_of_unlisted_words_loads_once_it_is_known_mapped_or_listed(site, load):
    codes = [("CDM", "CDM v5.4.0"), ("urn:x", "CDM v5.4.0"), ("urn:x", "PROCALC"), ("urn:x", "DDIMER")]
    values = [{"coding": [{"system": system, "code": code}]} for system, code in codes]
    load(patient(), *(result(n, None, valueCodeableConcept=each) for n, each in enumerate(values)))
    loaded = "SELECT value_source_value FROM observation ORDER BY observation_source_value"
    assert site.column(loaded) == ["CDM v5.4.0", None, None, None]
    assert "PROCALC" in site.cli("unmapped").stdout
    assert site.cli("map", "urn:x", "PROCALC", 201826).returncode == 0
    site.write("include/plain_words.csv", "word\nddimer")
    site.run()
    assert site.column(loaded) == ["CDM v5.4.0", None, "PROCALC", "DDIMER"]


def test_held_back_text_still_keeps_a_finding_from_being_a_condition(site, load):
    diabetes = {"coding": [{"system": "http://snomed.info/sct", "code": "44054006"}]}
    load(patient(), result(1, "her brother has it", code=diabetes))
    assert (site.count("condition_occurrence"), site.column("SELECT value_as_string FROM observation")) == (0, [None])


def test_rare_text_is_listed_on_the_server_and_is_in_no_file(site, load):
    common = [problem(n, n, text="Sore throat") for n in range(6)]
    rare = [problem(f"r{n}", 0, text="Fall at Marker farm") for n in range(9)]
    coded = problem("c", 1, coding=[{"system": "urn:x", "code": "K1", "display": "Bitten by Rex"}])
    load(*map(patient, "012345"), *common, *rare, coded)
    assert all(text in site.cli("unmapped").stdout for text in ("Sore throat", "Marker farm", "Bitten by Rex"))
    done = site.cli("unmapped", "--output", out := site.home / "codes.csv")
    assert "few patients have, which `detl unmapped` lists without --output: 9" in done.stdout
    rows = [(row["sourceCode"], row["sourceName"]) for row in csv.DictReader(out.read_text().splitlines())]
    assert rows == [("Sore throat", "Sore throat"), ("K1", "K1")]

    site.cli("map", "Condition text", "Sore throat", 201826)
    site.run()
    assert (
        site.count(
            "condition_occurrence WHERE (condition_concept_id, condition_source_value) = (201826, 'Sore throat')"
        )
        == 6
    )


def test_rare_text_stays_rare_when_two_partners_have_the_same_patients(site):
    common = [problem(n, n, text="Sore throat") for n in range(6)]
    rare = [problem(f"r{n}", n, text="Fall at Marker farm") for n in range(3)]
    coded = [problem(f"c{n}", n, coding=[{"system": "urn:x", "code": "K1", "display": "Per Xu"}]) for n in range(3)]
    for name, more in (("p", common), ("q", common[:1])):
        site.partner(name, "fhir-r4")
        site.write_ndjson(f"data/{name}/all.ndjson", [*map(patient, "012345"), *more, *rare, *coded])
        site.run(name)
    site.cli("unmapped", "--output", out := site.home / "codes.csv")
    rows = [(row["sourceName"], row["sourceFrequency"]) for row in csv.DictReader(out.read_text().splitlines())]
    assert rows == [("Sore throat", "7"), ("K1", "6")]


def test_achilles_shows_a_source_value_only_of_enough_persons(site, load):
    def shown(*owners):
        load(*map(patient, "012345"), *(problem(n, each, coding=[{"code": "K1"}]) for n, each in enumerate(owners)))
        refresh(site, small_cell_count=5)
        return site.column("SELECT count_value FROM results.achilles_results WHERE stratum_3 = 'K1'")

    assert [shown(*"0000001234"), shown(*"0000012345"), shown(*"000001234")] == [[], [10], []]


OWN = {
    "name": [{"given": ["Zebulon", "Jörg"], "family": "O'Quixby"}],
    "identifier": [{"value": "MRN007734991"}],
    "telecom": [{"value": "+1 (617) 555-0142"}],
    "address": [{"line": ["14 Larkspur Lane", "Apt 2"], "postalCode": "03601-1234"}],
    "contact": [{"name": {"text": "Wanda Marker"}}],
}
HOLDING = ["ZEBULON called", "joerg", "Mr OQuixby", "chart 7734991", "773-4991", "6175550142", "555 0142", "ask Wanda"]
HOLDING += [
    "at 14 larkspur ln",
    "Larkspur Ln.",
    "zip 03601",
    "born 3/4/1970",
    "04.03.70",
    "March 4th, 1970",
    "19700304",
    "3/4/70",
    "700304",
]
HOLDING += ["x" * 48 + " and not Zebulon", "Verified by her number, it is 123-45-6789".rjust(62, ".")]
HARMLESS = ["Zebu", "a lane", "chart 7734992", "3/5/1970", "14 mg"]


def test_free_text_is_scanned_whole_for_the_patients_own_values(site, load):
    texts = [*HOLDING, *HARMLESS]
    others = [patient("b"), result(99, "ZEBULON called", "b")]
    resources = [*(result(n, text) for n, text in enumerate(texts)), *others]
    load(patient(**OWN), *resources, options="free_text")
    assert strings(site) == [*[None] * len(HOLDING), *HARMLESS, "ZEBULON called"]
    assert [table for table in site.holding("wanda|007734991") if "patient_detail" in table or "marks" in table] == []

    load(patient(**OWN | {"name": [{"family": "Zebu"}]}), *resources, options="free_text")
    assert (strings(site)[0], strings(site)[len(HOLDING)]) == (HOLDING[0], None)
    assert site.unverified() == []


def test_the_values_of_a_merged_patient_count_while_the_merge_lasts(site, load):
    for link, expected in (([], "Zebulon"), ([{"type": "replaced-by", "other": {"reference": "Patient/a"}}], None)) * 2:
        load(patient(), patient("old", link=link, **OWN), result(1, "Zebulon"), options="free_text")
        assert strings(site) == [expected]


def test_a_note_keeps_what_is_around_its_patients_name(site, load):
    text = "U2FpZCBaZWJ1bG9uIE8nUXVpeGJ5ICgxNCBMYXJrc3B1ciBMbik6IGZlZWxzIHdlbGwsIDUgbWcu"
    note = {
        "resourceType": "DocumentReference",
        "id": "n",
        "subject": {"reference": "Patient/a"},
        "date": "2020-01-01T00:00:00Z",
    }
    load(
        patient(**OWN),
        note | {"content": [{"attachment": {"contentType": "text/plain", "data": text}}]},
        options="notes",
    )
    assert site.column("SELECT note_text FROM note") == ["Said [withheld] ([withheld]): feels well, 5 mg."]


@pytest.mark.parametrize(("given", "family"), [("Li", "Wu"), ("Zoe", "Ng"), ("Sue", "Poe")])
def test_short_names_are_looked_for_and_short_words_are_not(site, load, given, family):
    named, harmless = (
        [given, f"told {given}", f"MR {family.upper()} fasted"],
        ["MR brain", "de novo", "no growth", "mg"],
    )
    names = [{"given": [given], "family": family}, {"text": "Mr. No de Marker"}]
    load(patient(name=names), *(result(n, text) for n, text in enumerate(named + harmless)), options="free_text")
    assert (strings(site), site.unverified()) == ([None] * len(named) + harmless, [])


def test_a_code_or_a_word_that_is_the_concepts_own_is_nobodys(site, load):
    diabetes = problem(1, "a", coding=[{"system": "http://snomed.info/sct", "code": "44054006"}])
    load(patient(identifier=[{"value": "44054006"}]), diabetes)
    assert site.column("SELECT condition_source_value FROM condition_occurrence") == ["44054006"]


def test_a_relatives_values_are_looked_for_while_the_source_has_them(site, load):
    relative = {"resourceType": "RelatedPerson", "id": "r", "patient": {"reference": "Patient/a"}}
    relative |= {"name": [{"text": "Wanda Marker"}], "identifier": [{"value": "R5512"}]}
    relative |= {"telecom": [{"value": "617-555-0142"}], "address": [{"line": ["9 Hidden Way"], "use": "work"}]}
    texts = ["told Wanda", "MARKER", "r5512", "555 0142", "9 hidden way"]
    resources = [patient(), *(result(n, text) for n, text in enumerate(texts))]
    for relatives, expected in (([], texts), ([relative], [None] * len(texts)), ([], texts)):
        load(*resources, *relatives, options="free_text")
        assert (strings(site), site.unverified()) == (expected, [])


def test_a_code_is_withheld_while_it_is_any_patients_long_number(site, load):
    codes = ["7734991", "007734991", "773-4991", "K123456", "7734992", "1234", "44054006"]
    problems = [problem(n, "a", coding=[{"system": "urn:x", "code": code}]) for n, code in enumerate(codes)]
    amounts = [result(n, None, valueQuantity={"value": n}) for n in (7734991, 864213579)]
    numbers = [{"value": each} for each in ("7734991", "K123456", "1234", "44054006", "864213579")]
    resources, other = [patient(), *problems, *amounts], patient("b", identifier=numbers)

    def loaded():
        sources = "SELECT condition_source_value FROM condition_occurrence"
        values = "SELECT value_as_number FROM measurement UNION ALL SELECT value_as_number FROM observation"
        assert site.unverified() == []
        return {*site.column(sources), *site.column(values)} - {None}

    everything, harmless = {*codes, 7734991, 864213579}, {*codes[4:], 7734991}
    site.write("out.csv", "patient")
    for more, expected in (([], everything), ([other], harmless), ([patient("b")], everything)):
        load(*resources, *more, opt_out="out.csv")
        assert loaded() == expected
    site.write("out.csv", "patient\nb")
    load(*resources, other, opt_out="out.csv")
    assert loaded() == harmless
