"""The checks and their thresholds, against DataQualityDashboard's own lists, and as users choose them."""

import csv
from decimal import Decimal

import pytest

from detl.cdm.tables import RENAMED
from detl.errors import Refused
from detl.project.folder import Project
from detl.reports import quality
from detl.reports.quality.checks import BIRTH, NEXT_YEAR, TOMORROW, Check, default_checks
from detl.reports.quality.choosing import gate_checks, project_checks
from detl.reports.quality.kinds import KINDS
from detl.reports.quality.results import Result
from site_under_test import Site

HELD_AGAINST = {
    "isForeignKey": "fkTableName",
    "sourceValueCompleteness": "standardConceptFieldName",
    "plausibleTemporalAfter": "plausibleTemporalAfterFieldName",
    "plausibleStartBeforeEnd": "plausibleStartBeforeEndFieldName",
}
SPELLINGS = {
    "yes": "",
    "integer": "",
    "birth_datetime": BIRTH,
    "dateadd(dd,1,getdate())": TOMORROW,
    "year(getdate())+1": NEXT_YEAR,
    **{f"'{year}0101'": f"{year}-01-01" for year in (1850, 1950, 2000)},
}


def sheet(shared_data, name):
    with (shared_data / "omop-spec" / f"DQD_{name}.csv").open(encoding="latin-1") as file:
        return list(csv.DictReader(file))


def dashboards_checks(shared_data):
    for row in sheet(shared_data, "Table_Level") + sheet(shared_data, "Field_Level"):
        if (row.get("schema") or row["databaseSchema"]).lower() != "cdm":
            continue
        place = row["cdmTableName"].lower(), row.get("cdmFieldName", "").strip('"').lower()
        yield ("cdmField" if place[1] else "cdmTable", *place), ("", 0)
        for name in (name for name in KINDS if f"{name}Threshold" in row):
            if row[name] not in ("", "No") and (name != "cdmDatatype" or row[name].lower() == "integer"):
                other = row[HELD_AGAINST.get(name, name)].lower()
                yield (name, *place), (SPELLINGS.get(other, other), int(row[f"{name}Threshold"]))


def test_the_types_are_the_dashboards(shared_data):
    columns = ("severity", "kahnContext", "kahnCategory", "kahnSubcategory")
    rows = [row for row in sheet(shared_data, "Check_Descriptions") if row["checkName"] != "plausibleGender"]
    assert {k.name: [k.severity, k.context, k.category, k.subcategory or ""] for k in KINDS.values()} == {
        row["checkName"]: [row[column] for column in columns] for row in rows
    }


def test_every_check_of_the_dashboard_is_there_with_its_threshold(shared_data):
    theirs = dict(dashboards_checks(shared_data))
    checks = [each for each in default_checks("5.4") if not each.concepts]  # whose list is not among the public data
    ours = {(c.name, c.table, c.field): (c.other.lower(), c.threshold) for c in checks}
    assert (len(ours), len({each.key for each in default_checks("5.4")})) == (len(checks), len(default_checks("5.4")))
    assert {key: ours.get(key) for key in theirs if ours.get(key) != theirs[key]} == {
        ("plausibleStartBeforeEnd", "cdm_source", "source_release_date"): ("cdm_release_date", 0),
        ("plausibleTemporalAfter", "dose_era", "dose_era_end_date"): ("dose_era_start_date", 1),
    }
    added = (key for key in ours.keys() - theirs.keys() if not (key[0].startswith("plausible") and "_date" in key[2]))
    bigints = (row for row in sheet(shared_data, "Field_Level") if row["cdmDatatype"] == "bigint")
    assert set(added) == {
        ("sourceValueCompleteness", "location", "country_source_value"),
        *(("cdmDatatype", row["cdmTableName"].lower(), row["cdmFieldName"]) for row in bigints),
    }


def test_renamed_columns_have_the_same_checks_in_cdm_5_3():
    def checks(version, field):
        return {(c.name, c.table, c.threshold) for c in default_checks(version) if c.field == field}

    for new, old in RENAMED.items():
        lenient = {each for each in checks("5.4", new) ^ checks("5.3", old) if each[0] != "measureValueCompleteness"}
        assert checks("5.3", old) and lenient == set()


@pytest.mark.parametrize(
    ("violated", "among", "threshold", "status"),
    [(5, 100, "5", "passed"), (51, 1000, "5", "failed"), (7, 100, "7", "passed"), (1, 10**12, "0", "failed")],
)
def test_a_check_fails_only_above_its_threshold(violated, among, threshold, status):
    assert Result(Check("isRequired", "person", threshold=Decimal(threshold)), violated, among).status == status


@pytest.fixture
def files(tmp_path):
    return Site(tmp_path, None)


def changed(checks):
    defaults = {c.key: c.threshold for c in default_checks("5.4")}
    return {(c.name, c.place): float(c.threshold) for c in checks if c.threshold != defaults[c.key]}


@pytest.mark.parametrize(
    "text",
    [
        "check,table,field,threshold,why\nfkClass,,,20,old eras\nfkClass,dose_era,drug_concept_id,2.5,\n",
        "\ufeffOur limits\r\nCheck;Table;Field;Threshold\r\nFKCLASS;;;20 %\r\n;;;\r\nfkclass;DOSE_ERA;;2,5%\r\n",
    ],
)
def test_a_project_overrides_thresholds_and_the_later_row_wins(files, text):
    files.write("include/quality.csv", text)
    assert changed(project_checks(Project.open(files.home))) == {
        ("fkClass", "drug_era.drug_concept_id"): 20,
        ("fkClass", "dose_era.drug_concept_id"): 2.5,
    }


def test_every_faulty_threshold_is_named_with_its_line(files):
    rows = {
        "isRequierd,,,1": 'Did you mean "isRequired"?',
        "fatal,persons,,1": 'Did you mean "person"?',
        "all,person,birth_year,1": 'no person field "birth_year"',
        "fkClass,person,year_of_birth,1": "fkClass does not apply to person.year_of_birth. These do: cdmField",
        ",person,,1": "or one of: all, fatal",
        **{f"fatal,,,{limit}": "not a percentage from 0 to 100" for limit in ("", "-1", "101", "NaN", "1e2")},
    }
    files.write("include/quality.csv", "\n".join(["check,table,field,threshold", *rows]))
    with pytest.raises(Refused) as refusal:
        project_checks(Project.open(files.home))
    for line, (problem, expected) in enumerate(zip(refusal.value.problems, rows.values(), strict=True), 2):
        assert str(problem).startswith(f"include/quality.csv line {line}: ") and expected in problem.message


def test_a_gate_takes_the_projects_thresholds_unless_it_has_its_own(files):
    files.write("include/quality.csv", "check,threshold\nfkClass,20")
    files.partner(quality_gate=["fkClass dose_era.drug_concept_id 0.5%", "fkClass", "fatal death.death_date"])
    project = Project.open(files.home)
    assert {(c.name, c.table, float(c.threshold)) for c in gate_checks(project, project.partner("p"))} == {
        ("fkClass", "dose_era", 0.5),
        ("fkClass", "drug_era", 20),
        ("cdmField", "death", 0),
        ("isRequired", "death", 0),
    }


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("fatl", 'Did you mean "fatal"?'),
        ("isForeignKey measurment", 'Did you mean "measurement"?'),
        ("fatal person 5", "not of the form"),
        ("fatal, convention", "not of the form"),
        ("fatal 200%", "not a percentage"),
        ("", "not of the form"),
    ],
)
def test_a_gate_that_names_nothing_is_refused(files, choice, expected):
    files.partner(quality_gate=choice)
    project = Project.open(files.home)
    with pytest.raises(Refused, match=r"include/partners/p\.yaml \(quality_gate\)") as refusal:
        quality.gates(project, project.partner("p"))
    assert expected in str(refusal.value)
