"""Each type of check counts a violation that is planted in a sound CDM, and not the case just short of one."""

import json
from pathlib import Path

import pytest

from detl.project.settings import Settings
from detl.reports.quality.checks import default_checks
from detl.reports.quality.choosing import choose
from detl.reports.quality.kinds import KINDS
from detl.reports.quality.measures import violations
from detl.reports.quality.results import failures
from detl.reports.quality.scans import run_checks
from detl.reports.reading import FoundCdm
from plain_cdm import changed, copy_of, lasting_site
from site_under_test import Site


def put(place, **values):
    """Sets a column for the persons p1, p2 and so on."""
    table, column = place.split()[0].split(".")
    return "".join(f"UPDATE {table} SET {column} = {v} WHERE person_id = {p[1:]};" for p, v in values.items())


def planted(name, place, violated, among, also="", **values):
    return pytest.param(name, place, f"{also};{put(place, **values) if values else ''}", violated, among, id=name)


CONDITION, START = "condition_occurrence.condition_concept_id", "condition_occurrence.condition_start_date"
END, SOURCE = "condition_occurrence.condition_end_date", "condition_occurrence.condition_source_concept_id"
TAKEN, VISIT = "measurement.measurement_datetime", "condition_occurrence.visit_occurrence_id"
PERIODS = """INSERT INTO observation_period VALUES
    (11, 1, '2020-12-31', '2021-02-01', 2), (12, 2, '2021-01-01', '2021-02-01', 2), (13, 3, '2021-01-02', '2021-02-01', 2),
    (14, 4, '2020-01-01', '2020-12-31', 2), (15, 4, '2020-05-01', '2020-05-02', 2)"""
AT_NOON = "UPDATE condition_occurrence SET condition_end_datetime = '2020-03-01 12:00' WHERE person_id < 3;"
AS_TEXT = "ALTER TABLE drug_exposure ALTER days_supply TYPE text"
AFTER_DEATH = {"p1": "'2022-01-01'", "p9": "'2021-03-02 23:59'", "p10": "'2021-03-03'"}  # 60 and 61 days

PLANTED = [
    planted("cdmTable", "specimen", 1, 1, "DROP TABLE specimen"),
    planted("cdmField", "measurement.range_low", 1, 1, "ALTER TABLE measurement DROP range_low"),
    planted("measurePersonCompleteness", "observation_period", 2, 10, put("observation_period.person_id", p1=3, p2=3)),
    planted("measureObservationPeriodOverlap", "observation_period", 3, 10, PERIODS),
    planted(
        "measureConditionEraCompleteness",
        "condition_era",
        1,
        9,
        put(CONDITION, p2=0) + "DELETE FROM condition_era WHERE person_id < 3",
    ),
    planted("isRequired", START, 2, 10, p1="NULL", p2="NULL"),
    planted("isRequired", "person.year_of_birth", 10, 10, "UPDATE person SET year_of_birth = NULL"),
    planted(
        "cdmDatatype", "drug_exposure.days_supply", 2, 10, AS_TEXT, p1="'a week'", p2="'1.5'", p3="' 7'", p4="NULL"
    ),
    planted("isPrimaryKey", "measurement.measurement_id", 3, 10, p1=3, p2=3, p4="NULL", p5="NULL"),
    planted("isForeignKey", VISIT, 2, 10, p1=99, p2=99, p3="NULL"),
    planted("isForeignKey", CONDITION, 2, 10, p1=99, p2=99, p3=0, p4="NULL"),
    planted("fkDomain", CONDITION, 2, 10, p1=9, p2=9, p3=0, p4=99),
    planted("fkClass", "drug_era.drug_concept_id", 1, 10, p1=8, p2=0),
    planted("isStandardValidConcept", CONDITION, 2, 9, p1=5, p2=6, p3=0, p4="NULL"),
    planted("measureValueCompleteness", START, 1, 10, p1="NULL"),
    planted("standardConceptRecordCompleteness", CONDITION, 2, 10, p1=0, p2="NULL"),
    planted(
        "sourceConceptRecordCompleteness",
        SOURCE,
        2,
        9,
        put("condition_occurrence.condition_source_value", p3="NULL"),
        p1=0,
        p2="NULL",
        p3="NULL",
    ),
    planted(  # persons 1 and 6 have the same code
        "sourceValueCompleteness", "condition_occurrence.condition_source_value", 2, 5, put(CONDITION, p1=0, p2=0, p6=0)
    ),
    planted("plausibleValueLow", "drug_exposure.days_supply", 1, 9, p1=0, p2=1, p3="NULL"),
    planted("plausibleValueLow", TAKEN, 1, 10, p1="'1949-12-31 23:59'", p2="'1950-01-01'"),
    planted("plausibleValueHigh", "drug_exposure.days_supply", 1, 10, p1=366, p2=365),
    planted("plausibleValueHigh", START, 1, 10, p1="current_date + 3", p2="current_date + 1"),
    planted("plausibleValueHigh", "person.year_of_birth", 1, 10, p1=2999, p2="extract(year FROM current_date) + 1"),
    planted("plausibleTemporalAfter", END, 1, 10, p1="'2020-02-29'", p2="'2020-03-01'", p3="NULL"),
    planted("plausibleTemporalAfter", START, 1, 10, p1="'1980-06-14'", p2="'1980-06-15'"),
    planted("plausibleStartBeforeEnd", START, 1, 9, put(END, p3="NULL"), p1="'2020-03-03'", p2="'2020-03-02'"),
    planted("plausibleAfterBirth", TAKEN, 1, 9, p1="'1980-06-14 23:59'", p2="'1980-06-15'", p3="NULL"),
    planted(  # a time of birth goes first, and a month that is missing or makes no date is January
        "plausibleAfterBirth",
        START,
        1,
        10,
        put("person.birth_datetime", p1="'1980-06-20 12:00'") + put("person.month_of_birth", p2="NULL", p3=13),
        p1="'1980-06-19'",
        p2="'1980-02-01'",
        p3="'1980-02-01'",
    ),
    planted("plausibleStartBeforeEnd", f"{START}time", 1, 2, AT_NOON, p1="'2020-03-01 12:01'", p2="'2020-03-01 12:00'"),
    planted("plausibleTemporalAfter", f"{END}time", 1, 10, AT_NOON + put(f"{START}time", p1="'2020-03-01 12:01'")),
    planted(
        "plausibleGenderUseDescendants",
        f"{CONDITION} 4025213,4090861",
        2,
        3,
        put("person.gender_concept_id", p1=8507, p2=8532, p3=0, p4=8532)
        + "INSERT INTO concept_ancestor VALUES (4025213, 77, 1, 1), (4090861, 77, 1, 1), (4090861, 4090861, 0, 0)",
        p1=77,
        p2=77,
        p3=4090861,
    ),
    planted(  # a weight in kg, in cm, in a unit that is not mapped, and without one
        "plausibleUnitConceptIds",
        "measurement.measurement_concept_id 3025315",
        1,
        3,
        put("measurement.unit_concept_id", p1=9529, p2=8582, p3=0, p5=8582),
        **dict.fromkeys(("p1", "p2", "p3", "p4"), 3025315),
    ),
    planted("plausibleBeforeDeath", TAKEN, 1, 2, **AFTER_DEATH),
    planted("plausibleDuringLife", TAKEN, 1, 2, **AFTER_DEATH),
    planted(
        "withinVisitDates",
        START,
        2,
        9,
        put(VISIT, p5="NULL"),
        p1="'2020-02-22'",
        p2="'2020-02-23'",
        p3="'2020-03-10'",
        p4="'2020-03-11'",
    ),
]


@pytest.fixture(scope="module")
def sound(_server, tmp_path_factory):
    with lasting_site(_server, tmp_path_factory.mktemp("sound")) as site:
        site.query(Path(__file__).with_name("sound_cdm.sql").read_text())
        yield site


def checked(db, choice="all"):
    found = run_checks(db, FoundCdm.read(db, Settings()), choose(default_checks("5.4"), [choice]))
    return {tuple(each.check.key.split(" ", 1)): each for each in found}


def test_a_sound_cdm_fails_no_check(sound):
    with changed(sound) as db:
        results = checked(db)
    assert list(map(str, failures(results.values()))) == []
    assert {results[each.values[:2]].status for each in PLANTED} == {"passed", "not applicable"}


def test_every_type_is_planted():
    assert {each.id for each in PLANTED} == KINDS.keys()


@pytest.mark.parametrize(("name", "place", "statements", "violated", "among"), PLANTED)
def test_a_planted_violation_is_counted(sound, name, place, statements, violated, among):
    with changed(sound, statements) as db:
        result = checked(db, f"all {place.partition('.')[0]}")[name, place]
        assert (result.violated, result.among, result.status) == (violated, among, "failed")
        assert len(db.all(violations(FoundCdm.read(db, Settings()), result.check))) == violated


def test_repeated_rows_of_other_tables_are_not_counted_twice(sound):
    tables = ("person", "death", "visit_occurrence", "concept")
    with changed(sound) as db:
        before = checked(db, "all condition_occurrence")
    with changed(sound, ";".join(f"INSERT INTO {table} TABLE {table}" for table in tables)) as db:
        after = checked(db, "all condition_occurrence")
    assert [key for key in before if before[key] != after[key]] == [
        ("measurePersonCompleteness", "condition_occurrence")
    ]


def test_what_is_missing_or_empty_is_not_applicable(sound):
    with changed(sound, "DROP TABLE specimen; ALTER TABLE measurement DROP measurement_date") as db:
        results = checked(db)
    assert [(each.check.name, each.check.place) for each in failures(results.values())] == [
        ("cdmField", "measurement.measurement_date"),
        ("cdmTable", "specimen"),
    ]
    assert results["isRequired", "specimen.person_id"].not_applicable == "The table is missing."
    assert results["isRequired", "measurement.measurement_date"].not_applicable == "The column is missing."
    assert results["isRequired", "note.person_id"].not_applicable == "There are no such rows."
    assert results["fkDomain", "measurement.unit_concept_id"].not_applicable == "The column is empty."


def test_a_check_that_cannot_run_fails_alone_and_quotes_no_value(sound):
    statements = "ALTER TABLE measurement ALTER measurement_datetime TYPE text;" + put(TAKEN, p9="'secret'")
    with changed(sound, statements) as db:
        results = checked(db, "all measurement")
    failed = failures(results.values())
    assert {(each.check.place, each.status) for each in failed} == {(TAKEN, "error")}
    assert "secret" not in repr(failed)
    assert results["plausibleAfterBirth", "measurement.measurement_date"].among == 10


def test_a_table_is_scanned_a_few_times_for_all_its_checks(sound):
    with changed(sound) as db:
        results = checked(db)
        scans = db.value("SELECT seq_scan FROM pg_stat_xact_user_tables WHERE relname = 'measurement'")
    assert sum(each.check.table == "measurement" for each in results.values()) > 100
    assert 0 < scans <= 4


@pytest.fixture(scope="module")
def faulty(_server, sound, tmp_path_factory):
    """The site, and what `detl quality --json` gives for it."""
    site = copy_of(sound, _server, tmp_path_factory.mktemp("faulty"))
    name = _server.made.pop()
    site.query(put(CONDITION, p1=99, p2=0) + put(TAKEN, p9="'2022-01-01'") + "DROP TABLE specimen")
    done = site.cli("quality", "--json")
    assert (done.returncode, done.stderr) == (1, "")
    yield site, json.loads(done.stdout)
    _server.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_json_has_the_dashboards_shape(faulty):
    _, document = faulty
    assert document.keys() >= {"startTimestamp", "endTimestamp", "executionTime"}
    (source,) = document["Metadata"]
    assert (source["cdmSourceName"], source["cdmReleaseDate"]) == ("General Hospital", "2022-02-01")
    results = {each["checkId"]: each for each in document["CheckResults"]}
    assert len(results) == len(document["CheckResults"]) == len(default_checks("5.4"))
    assert {r["failed"] + r["passed"] + r["isError"] + r["notApplicable"] for r in results.values()} == {1}
    expected = {
        "checkName": "standardConceptRecordCompleteness",
        "checkLevel": "FIELD",
        "cdmTableName": "CONDITION_OCCURRENCE",
        "cdmFieldName": "CONDITION_CONCEPT_ID",
        "conceptId": None,
        "category": "Completeness",
        "subcategory": None,
        "context": "Verification",
        "numViolatedRows": 1,
        "numDenominatorRows": 10,
        "pctViolatedRows": 0.1,
        "thresholdValue": 5,
        "failed": 1,
    }
    unmapped = results["field_standardconceptrecordcompleteness_condition_occurrence_condition_concept_id"]
    assert {key: unmapped[key] for key in expected} == expected
    assert "condition_concept_id" in unmapped["checkDescription"]
    table = results["table_cdmtable_specimen"]
    assert (table["checkLevel"], table["cdmFieldName"], table["failed"]) == ("TABLE", None, 1)


def test_the_overview_adds_up(faulty):
    results, overview = faulty[1]["CheckResults"], faulty[1]["Overview"]
    # A missing table and concept; an unmapped row and code; a row after death, which two types count.
    expected = {"countTotal": len(results), "countPassed": len(results) - 6, "countOverallFailed": 6}
    expected |= {"countThresholdFailed": 6, "countErrorFailed": 0, "percentFailed": round(600 / len(results), 2)}
    expected |= {"percentPassed": round(100 - 600 / len(results), 2)}
    for category in ("Conformance", "Completeness", "Plausibility"):
        own = [each for each in results if each["category"] == category]
        expected |= {f"countTotal{category}": len(own), f"countFailed{category}": 2}
        expected |= {f"countPassed{category}": sum(each["passed"] for each in own)}
    assert overview == expected


def test_each_results_query_returns_what_it_counted(faulty):
    site, document = faulty
    judged = [each for each in document["CheckResults"] if not each["notApplicable"]]
    with changed(site) as db:
        assert [each["checkId"] for each in judged if len(db.all(each["queryText"])) != each["numViolatedRows"]] == []
    assert {each["checkName"] for each in judged} == {each.name for each in default_checks("5.4") if not each.concepts}


def test_a_projects_thresholds_decide_the_exit_status(faulty, tmp_path):
    site, choice = Site(tmp_path, faulty[0].url), ("--check", "completeness condition_occurrence")
    site.write("include/quality.csv", "check,threshold\nstandardConceptRecordCompleteness,10")
    done = site.cli("quality", *choice)
    failure, mend, tally = done.stdout.splitlines()
    assert (done.returncode, "1 failed (0 fatal)" in tally) == (1, True)
    assert "sourceValueCompleteness" in failure and "1 of 5 (20.00%; 10% allowed)" in failure
    assert "Map the most frequent codes" in mend
    site.write("include/quality.csv", "check,threshold\ncompleteness,100")
    assert site.cli("quality", *choice).returncode == 0
    assert site.value("SELECT to_regnamespace('detl')") is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("quality --check fatl", 'Did you mean "fatal"?'),
        ("quality --partner nobody", 'no partner "nobody"'),
        ("quality --run 1", "No quality results are kept in this database"),
        ("quality --run 1 --check fatal", "neither --check nor --partner"),
        ("report -o absent/report.html", "not a file in a folder that exists"),
    ],
)
def test_wrong_usage_exits_with_2(sound, arguments, message):
    done = sound.cli(*arguments.split())
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_a_database_without_a_cdm_is_refused(databases, tmp_path):
    done = Site(tmp_path, databases.empty()).cli("quality", "--json")
    assert (done.returncode, "holds no CDM table" in json.loads(done.stdout)["error"]) == (1, True)
