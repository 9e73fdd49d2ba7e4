"""ATLAS's definitions give Circe's members: in its own cases, and by OHDSI's other port on random definitions."""

import copy
import json
import random
import subprocess
import sys

import pytest

from cohort_tables import by_script, circes_script, define, for_postgres, members, refresh
from detl.sample.hospital import Hospital
from random_cohorts import definition
from seeds import SEEDS

FIRSTS = "ConditionEra ConditionOccurrence DeviceExposure DrugEra DrugExposure Measurement Observation "
FIRSTS += "ProcedureOccurrence Specimen VisitOccurrence PayerPlanPeriod"
ENTRY, COUNT = "PrimaryCriteria.CriteriaList", "AdditionalCriteria.CriteriaList.0.Occurrence"
LIMIT, GROUP = "PrimaryCriteria.PrimaryCriteriaLimit", "AdditionalCriteria"
BARE = {"PrimaryCriteria": {"ObservationWindow": {"PriorDays": 0, "PostDays": 0}}}

# For each case, its cohorts in the order of their ids: a file, or changes to the cohort before.
CASES = {
    "censorWindow/censorWindow": ["censorWindowExpression"],
    "conditionOccurrence/conditionStatusTest": [
        {ENTRY: [{"ConditionOccurrence": {"ConditionStatus": status}}]} for status in (None, [], [{"CONCEPT_ID": 1}])
    ],
    "correlatedCriteria/countsTest": [
        "countsExpression",
        {COUNT: {"Type": 2, "Count": 1}},
        {COUNT: {"Type": 1, "Count": 0}},
        "visitExpression",
    ],
    "correlatedCriteria/groupTest": [
        "groupExpression",
        {f"{GROUP}.Type": "AT_LEAST", f"{GROUP}.Count": 2},
        {f"{GROUP}.Type": "AT_MOST"},
        {f"{GROUP}.Type": "ALL", f"{GROUP}.Groups.0.Type": "AT_MOST", f"{GROUP}.Groups.0.Count": 0},
        {f"{GROUP}.Groups": []},
    ],
    "eraDupes/eraDupes": ["eraDupesExpression"],
    "exits/censorEvent": ["censorEventExpression"],
    "exits/continuousExposure": ["continuousExposureExpression", {LIMIT: {"Type": "First"}}],
    "exits/continuousExposureCensor": ["continuousExposureCensorExpression"],
    "exits/fixedOffset": ["fixedOffsetExpression"],
    "exits/fixedOffsetCensor": ["fixedOffsetCensorExpression"],
    "firstOccurrence/firstOccurrenceTest": [
        {"": "firstOccurrenceTestExpression", ENTRY: [{kind: {"First": True}}]} for kind in FIRSTS.split()
    ],
    "inclusionRules/simpleInclusionRule": ["simpleInclusionRule"],
    "limits/limitTest": [
        "limitExpression",
        {"ExpressionLimit": {"Type": "first"}},
        {"QualifiedLimit": {"Type": "first"}},
        {LIMIT: {"Type": "first"}},
        {LIMIT: {"Type": "last"}},
    ],
    "mixedConceptsets/mixedConceptsets": ["mixedConceptsetsExpression"],
}
OTHER_PORT = """
import json, sys
from circe.api import BuildExpressionQueryOptions, build_cohort_query, cohort_expression_from_json
options = BuildExpressionQueryOptions()
options.cdm_schema, options.vocabulary_schema, options.target_table, options.cohort_id = "cdm", "cdm", "target", 1
json.dump([build_cohort_query(cohort_expression_from_json(each), options) for each in json.load(sys.stdin)], sys.stdout)
"""
# They use CDM 5.0, without keys.
AS_IN_CIRCES_TESTS = """
ALTER TABLE drug_exposure ALTER drug_exposure_end_date DROP NOT NULL, DROP CONSTRAINT drug_exposure_pkey,
    ADD dose_unit_concept_id integer, ADD effective_drug_dose numeric;
ALTER TABLE visit_occurrence DROP CONSTRAINT visit_occurrence_pkey;
ALTER TABLE procedure_occurrence DROP CONSTRAINT procedure_occurrence_pkey;
ALTER TABLE condition_occurrence DROP CONSTRAINT condition_occurrence_pkey
"""
STAND_INS = """
INSERT INTO concept SELECT id, 'Stand-in', 'Metadata', 'None', 'Undefined', NULL, id, '1970-01-01', '2099-12-31'
FROM unnest(%s::integer[]) AS id ON CONFLICT DO NOTHING
"""


def changed(definition, changes, folder):
    changes = {"": changes} if isinstance(changes, str) else changes
    found = json.loads((folder / f"{changes['']}.json").read_text()) if "" in changes else copy.deepcopy(definition)
    for path, value in ((path, value) for path, value in changes.items() if path):
        *way, last = (int(step) if step.isdigit() else step for step in path.split("."))
        part = found
        for step in way:
            part = part[step]
        part[last] = value
    return found


def load(site, *files):
    for table, rows in (each for path in files for each in json.loads(path.read_text()).items()):
        site.query(f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, %s)", [json.dumps(rows)])


def add_concepts_of(site, definition):
    """Circe's tiny vocabulary lacks some that its definitions name, which detl would refuse."""
    ids = []
    json.loads(json.dumps(definition), object_hook=lambda part: ids.append(part.get("CONCEPT_ID", 0)))
    site.query(STAND_INS, [list(set(ids))])


def test_every_case_of_circes_is_listed(shared_data):
    folder = shared_data / "cohorts"
    assert sorted(CASES) == sorted(str(path.relative_to(folder))[:-10] for path in folder.rglob("*_PREP.json"))


@pytest.mark.parametrize("case", CASES)
def test_circes_own_cases_row_for_row(site, shared_data, case):
    folder, cohort = shared_data / "cohorts", BARE
    site.query(AS_IN_CIRCES_TESTS)
    load(site, folder / "vocabulary.json", folder / f"{case}_PREP.json")
    for number, changes in enumerate(CASES[case], 1):
        define(site, str(number), cohort := changed(cohort, changes, (folder / case).parent))
        add_concepts_of(site, cohort)
    assert [each.error for each in refresh(site).values() if each.error] == []
    tables = {
        name.partition(".")[2]: rows for name, rows in json.loads((folder / f"{case}_VERIFY.json").read_text()).items()
    }
    ours = [(n, *map(str, row)) for n in range(1, len(CASES[case]) + 1) for row in members(site, str(n))]
    columns = ("subject_id", "cohort_start_date", "cohort_end_date")
    assert ours == sorted((row["cohort_definition_id"], *(str(row[c]) for c in columns)) for row in tables["cohort"])
    if masks := {
        r["inclusion_rule_mask"]: r["person_count"] for r in tables.get("cohort_inclusion_result", ()) if r["mode_id"]
    }:
        (listed,) = json.loads(site.cli("cohorts", "--json").stdout)
        steps = [(step["persons"], step["miss_by_it"]) for step in listed["funnel"]]
        assert steps == [(masks[0] + masks[1], 0), (masks[1], masks[0])]


def test_a_definition_with_every_kind_of_criterion_runs(site, shared_data):
    define(
        site, "all", every := json.loads((shared_data / "cohorts/allCriteria/allCriteriaExpression.json").read_text())
    )
    add_concepts_of(site, every)
    site.query(AS_IN_CIRCES_TESTS)
    assert refresh(site)["all"].error is None


@pytest.mark.airflow
@pytest.mark.parametrize("seed", SEEDS)
def test_random_definitions_follow_the_days_as_the_other_port_computes_them(site, seed):
    """That port needs an older sqlglot, so it runs in an environment of its own."""
    rng, hospital = random.Random(seed), Hospital(40, seed)
    # For some kinds of events, that port writes faulty SQL to count distinct ones.
    texts = (json.dumps(definition(rng)).replace('"IsDistinct": true', '"IsDistinct": false') for _ in range(8))
    drawn = {f"c{number}": json.loads(text) for number, text in enumerate(texts)}
    command = [sys.executable, "-m", "uv", "run", "--isolated", "--no-project", "--with", "ohdsi-circepy==0.3.0"]
    given = json.dumps(list(map(json.dumps, drawn.values())))
    scripts = json.loads(subprocess.check_output([*command, "python", "-c", OTHER_PORT], input=given, text=True))
    site.partner(rules="synthea-csv")
    for name, each in drawn.items():
        define(site, name, each)
    for day in range(3):
        hospital.write_csv(site.home / "data/p")
        site.run(accept=["waiting"])
        assert {(each.why_whole, each.error) for each in refresh(site).values()} == {
            (None if day else "it is new", None)
        }
        hospital = hospital.next_day()
    ours = [members(site, name) for name in drawn]
    assert ours == [by_script(site, for_postgres(script)) for script in scripts]
    assert any(ours)
    if sum(map(bool, ours)) < 4:
        pytest.skip("this seed gives too few cohorts with members")


def test_a_tie_between_a_days_events_goes_to_the_first_of_them(site):
    """Circe's own SQL leaves that to the plan."""
    site.query(
        "INSERT INTO person (person_id, gender_concept_id, year_of_birth, race_concept_id, ethnicity_concept_id) VALUES (1, 0, 1970, 0, 0);"
        "INSERT INTO observation_period VALUES (1, 1, '2020-01-01', '2022-01-01', 0);"
        "INSERT INTO condition_occurrence (condition_occurrence_id, person_id, condition_concept_id, condition_start_date, condition_end_date, condition_type_concept_id) "
        "SELECT n, 1, 0, '2020-02-01', DATE '2020-06-01' - n, 0 FROM generate_series(40, 1, -1) AS n"
    )
    ends = {"EndStrategy": {"DateOffset": {"DateField": "EndDate"}}}
    entry = {ENTRY: [{"ConditionOccurrence": {}}], LIMIT: {"Type": "All"}}
    define(site, "tied", tied := changed(BARE | ends, entry, None))
    refresh(site)
    assert [str(row[2]) for row in members(site, "tied")] == ["2020-05-31"]
    assert len(by_script(site, circes_script(tied))) == 1
