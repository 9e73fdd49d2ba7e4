"""`--cohort` and `--deidentify`. Expected values come from the warehouse's own rows."""

import csv
import json
from collections import Counter, defaultdict
from datetime import date, timedelta

import pytest

from cohort_tables import define
from detl.sample.hospital import Hospital
from research_network import Network
from site_under_test import Site

WOMEN = "SELECT person_id FROM person WHERE gender_concept_id = 8532"
EXTRAS = """
UPDATE person SET year_of_birth = 1921 WHERE person_id = (SELECT min(person_id) FROM person WHERE gender_concept_id = 8532);
UPDATE location SET zip = CASE WHEN location_id = (SELECT location_id FROM person WHERE year_of_birth = 1921) THEN '03601' ELSE '02139' END, state = 'MA';
UPDATE measurement SET value_as_number = measurement_id, value_source_value = 'Typed text';
UPDATE measurement SET unit_concept_id = 9448, value_as_number = 97 WHERE measurement_concept_id = 3027018;
UPDATE measurement SET unit_concept_id = 0, unit_source_value = 'Years' WHERE unit_concept_id = 9448 AND measurement_id % 2 = 0;
INSERT INTO concept VALUES (9448, 'year', 'Unit', 'UCUM', 'Unit', 'S', 'a', '1970-01-01', '2099-12-31'),
    (1147138, 'measurement.measurement_id', 'Metadata', 'CDM', 'Undefined', 'S', 'x', '1970-01-01', '2099-12-31'),
    (21, 'Measurement', 'Metadata', 'None', 'Undefined', NULL, 'y', '1970-01-01', '2099-12-31');
UPDATE observation SET obs_event_field_concept_id = 1147138, observation_event_id = (SELECT max(measurement_id) FROM measurement m WHERE m.person_id = observation.person_id + observation_id % 2);
INSERT INTO fact_relationship SELECT 21, a.measurement_id, 21, b.measurement_id, 0 FROM measurement a JOIN measurement b ON b.measurement_id = a.measurement_id + 7;
INSERT INTO note (note_id, person_id, note_date, note_type_concept_id, note_class_concept_id, note_text, encoding_concept_id, language_concept_id)
SELECT person_id, person_id, '2021-01-01', 0, 0, 'Typed text', 0, 0 FROM person;
INSERT INTO note_nlp (note_nlp_id, note_id, lexical_variant, nlp_date) SELECT note_id, note_id, 'Typed text', note_date FROM note;
INSERT INTO cohort SELECT 1, person_id, '2020-01-01', '2020-01-01' FROM person
"""
DANGLING = """
SELECT (SELECT count(*) FROM observation WHERE observation_event_id NOT IN (SELECT measurement_id FROM measurement))
     + (SELECT count(*) FROM fact_relationship, unnest(ARRAY[fact_id_1, fact_id_2]) id WHERE id NOT IN (SELECT measurement_id FROM measurement))
     + (SELECT count(*) FROM cost WHERE cost_domain_id = 'Drug' AND cost_event_id NOT IN (SELECT drug_exposure_id FROM drug_exposure))
     + (SELECT count(*) FROM cost WHERE cost_domain_id = 'Visit' AND cost_event_id NOT IN (SELECT visit_occurrence_id FROM visit_occurrence))
"""


@pytest.fixture(scope="module")
def clinic(_server, sample_vocabulary, tmp_path_factory):
    """A measurement's number is its true id."""
    site = Site(tmp_path_factory.mktemp("extracts") / "site", _server.warehouse(sample_vocabulary))
    _server.made.pop()  # else the first test's end would drop it
    Hospital(30).write_csv(site.home / "data/p")
    site.partner(rules="synthea-csv", extract_date="2024-01-01")
    site.query("UPDATE detl.secret SET inner_key = 'so that ids and shifts', outer_key = 'are the same each time'")
    site.run()
    site.query(EXTRAS)
    define(site, "women", WOMEN)
    return site


def export(site, folder, *options):
    done = site.cli("export", folder, *options)
    assert done.returncode == 0, done.stderr
    return {path.stem: list(csv.DictReader(path.read_text().splitlines())) for path in folder.glob("*.csv")}


def assert_sound(standard, folder):
    loaded = standard.load(folder)
    assert loaded.returncode == 0, loaded.stderr
    checked = standard.cli("quality", "--check", "fatal")
    assert checked.returncode == 0, checked.stdout
    assert standard.value(DANGLING) == 0
    assert all(
        map(standard.count, ("cost", "fact_relationship", "observation WHERE observation_event_id > 0", "drug_era"))
    )


def shifts(site, tables):
    """By true person: the study's id, and the days by which each of their measurements has moved."""
    true = {
        row[0]: row[1:] for row in site.query("SELECT measurement_id, person_id, measurement_date FROM measurement")
    }
    found = defaultdict(set)
    for row in (row for row in tables["measurement"] if row["measurement_concept_id"] != "3027018"):
        person, day = true[int(row["value_as_number"])]
        found[person].add((row["person_id"], (date.fromisoformat(row["measurement_date"]) - day).days))
    assert {len(each) for each in found.values()} == {1}
    return {person: each.pop() for person, each in found.items()}


def test_a_cohorts_rows_alone_with_all_that_they_name(clinic, standard_cdm, out):
    export(clinic, out, "--cohort", "women")
    assert_sound(standard := standard_cdm(), out)
    theirs = f"WHERE person_id IN ({WOMEN})"
    for table in ("person", "visit_occurrence", "measurement", "drug_era", "note", "payer_plan_period"):
        rows = f"SELECT {', '.join(standard.columns[table])} FROM {table}"
        assert standard.query(f"{rows} ORDER BY 1") == clinic.query(f"{rows} {theirs} ORDER BY 1")
    homes = f"SELECT location_id FROM person {theirs} UNION SELECT location_id FROM care_site"
    assert set(standard.column("SELECT location_id FROM location")) <= set(clinic.column(homes))
    visits = f"cost WHERE cost_domain_id = 'Visit' AND cost_event_id IN (SELECT visit_occurrence_id FROM visit_occurrence {theirs})"
    assert standard.count("cost WHERE cost_domain_id = 'Visit'") == clinic.count(visits)
    assert (standard.count("note_nlp"), standard.count("cohort")) == (clinic.count(f"note {theirs}"), 0)


def test_a_deidentified_extract(clinic, standard_cdm, out):
    tables = export(clinic, out, "--cohort", "women", "--deidentify")
    assert_sound(standard := standard_cdm(), out)
    done = json.loads((out / "manifest.json").read_text())["deidentification"]
    start = clinic.value("SELECT min(observation_period_start_date) FROM observation_period")
    assert (done["study"], done["first_date"], done["last_date"]) == (
        "women",
        str(start + timedelta(365)),
        "2024-01-01",
    )

    moved = shifts(clinic, tables)
    assert set(moved) <= set(clinic.column(WOMEN))
    assert len(tables["person"]) + done["persons_left_out"] == len(clinic.column(WOMEN))
    assert all(1 <= days <= 365 and int(id_) != person for person, (id_, days) in moved.items())
    for person, (id_, days) in moved.items():
        query = "SELECT visit_start_datetime + %s FROM visit_occurrence WHERE person_id = %s AND visit_start_date + %s BETWEEN %s AND %s ORDER BY 1"
        window = (done["first_date"], done["last_date"])
        assert standard.query(query, [timedelta(0), id_, 0, "1900-01-01", "2100-01-01"]) == clinic.query(
            query, [timedelta(days), person, days, *window]
        )

    codes = {row["concept_code"] for row in tables["concept"]}
    clinical = {
        name: rows
        for name, rows in tables.items()
        if rows and ("person_id" in rows[0] or name in ("provider", "care_site", "cost"))
    }
    for name, column, value in {
        (name, *cell) for name, rows in clinical.items() for row in rows for cell in row.items() if cell[1]
    }:
        if "_date" in column:
            assert done["first_date"] <= value[:10] <= done["last_date"], (name, column)
        elif not value.lstrip("-").replace(".", "").isdigit() and column != "cost_domain_id":
            assert value in codes and column.endswith("source_value"), (name, column)
    assert "38483-4" in {row["measurement_source_value"] for row in tables["measurement"]}
    assert not (tables["note"] or tables["note_nlp"])
    assert standard.query(
        "SELECT min(year_of_birth), count(month_of_birth), count(person_source_value) FROM person"
    ) == [(2024 - 89, 0, 0)]
    ages = "SELECT DISTINCT unit_concept_id, value_as_number FROM measurement WHERE measurement_concept_id = 3027018"
    assert sorted(standard.query(ages)) == [(0, 89), (9448, 89)]
    assert sorted(standard.query("SELECT zip, state, city, county FROM location")) == [
        ("000", "MA", None, None),
        ("021", "MA", None, None),
    ]
    assert max(Counter(row["specialty_concept_id"] for row in tables["provider"]).values()) == 1


def test_a_study_keeps_its_ids_and_shifts_and_shares_none(clinic, out):
    options = ("--deidentify", "--no-vocabulary")
    one, again = (export(clinic, out.with_name(name), *options, "--study", "one") for name in ("a", "b"))
    other = export(clinic, out, *options, "--study", "other")
    assert one == again
    for table in ("person", "measurement", "visit_occurrence", "provider", "location"):
        assert not {row[f"{table}_id"] for row in one[table]} & {row[f"{table}_id"] for row in other[table]}
    ours, theirs = shifts(clinic, one), shifts(clinic, other)
    assert len({ours[person][1] - theirs[person][1] for person in ours.keys() & theirs.keys()}) > 15


def test_a_release_does_not_change_with_what_happened_after_its_window(new_site, out):
    """Else the release in which it changed would date that event, and a later one would give the shift away."""
    old = [(f"{who}{n}", who, "44054006", f"20{n}-01-01") for who in "ab" for n in (18, 20, 22)]
    old.append(("last", "a", "44054006", "2023-12-10"))
    recent = [
        ("x", "a", "44054006", "2024-01-01"),
        ("y", "b", "59621000", "2024-01-01"),
        ("z", "c", "59621000", "2024-01-01"),
    ]
    network, released = Network(new_site()), []
    define(network.site, "all", "SELECT person_id FROM person")
    define(network.site, "pressure", "SELECT person_id FROM condition_occurrence WHERE condition_concept_id = 320128")
    for number, events in enumerate((old, old + recent)):
        network.load("north", {who: {"born": "1980-01-01"} for _, who, *_ in events}, events, extract_date="2024-01-01")
        options = ("--deidentify", "--most-shift", 14, "--no-vocabulary")
        released.append(
            [export(network.site, out.with_name(f"{c}{number}"), "--cohort", c, *options) for c in ("all", "pressure")]
        )
    assert released[0] == released[1]
    everyone, _ = released[1]
    assert len(everyone["condition_era"]) == len(everyone["condition_occurrence"]) >= 5


def test_cdm_5_3_parquet_and_what_is_refused(new_site, out):
    network = Network(site := new_site(version="5.3"))
    assert "a run has loaded" in site.cli("export", out, "--deidentify").stderr
    network.load(
        "north",
        {"a": {"born": "1980-01-01"}},
        [("e", "a", "44054006", "2020-01-01"), ("f", "a", "44054006", "2020-03-01")],
        extract_date="2020-06-01",
    )
    define(site, "faulty", "SELECT person FROM person")
    assert "spans 152 days" in site.cli("export", out, "--deidentify").stderr
    assert "is not up to date" in site.cli("export", out, "--cohort", "faulty").stderr
    assert [site.cli("export", out, *options).returncode for options in (["--cohort", "none"], ["--study", "s"])] == [
        2,
        2,
    ]
    assert not list(out.parent.iterdir())
    done = site.cli("export", out, "--deidentify", "--most-shift", 7, "--format", "parquet", "--json")
    assert json.loads(done.stdout)["tables"]["condition_occurrence"]["rows"] in (1, 2)  # by the shift


def test_a_studys_ids_are_a_permutation(site):
    ids = "SELECT detl.permuted(id, 'key') AS new FROM generate_series(1, 70000) AS id"
    ((distinct, least, most),) = site.query(f"SELECT count(DISTINCT new), min(new), max(new) FROM ({ids}) AS ids")
    assert (distinct, least > 0, 2**30 < most < 2**31) == (70_000, True, True)
