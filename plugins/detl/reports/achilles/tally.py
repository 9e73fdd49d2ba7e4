"""Summing the analyses over some rows of the CDM: all of them, or those of the changed persons."""

from collections.abc import Mapping, Sequence

from detl.cdm.catalog import read_tables
from detl.cdm.tables import RENAMED
from detl.db.session import Db
from detl.db.sql import ident, template
from detl.db.temporary import Temp, TempTable
from detl.errors import DetlError
from detl.reports.achilles.analyses import SUBJECTS
from detl.reports.achilles.model import Analysis, Subject

OF_PERSONS = (
    "person",
    "observation_period",
    "payer_plan_period",
    "visit_occurrence",
    "visit_detail",
    "condition_occurrence",
    "drug_exposure",
    "procedure_occurrence",
    "device_exposure",
    "measurement",
    "observation",
    "specimen",
    "note",
    "death",
    "drug_era",
    "condition_era",
)
WITHOUT_PERSONS = ("provider", "care_site")
# The tables in which a record's visit is looked up. It may be another person's.
VISITS = {"visits": "visit_occurrence", "details": "visit_detail"}
_LOOKED_UP = ("location", "cdm_source", "concept", "concept_ancestor", "vocabulary")

# What the analyses' {placeholders} stand for: tables, and what differs between CDM versions.
Inputs = Mapping[str, object]

_PEOPLE = TempTable("people", person_id="bigint", is_person="boolean")  # and the other columns of people.sql
_CONTACTS = TempTable("contacts", cdm_table="text", person_id="bigint", visit_id="bigint", n="bigint", last_day="date")


def whole_cdm(db: Db, schema: str) -> Inputs:
    tables = read_tables(db, schema)
    if missing := [name for name in (*OF_PERSONS, *WITHOUT_PERSONS, *_LOOKED_UP) if name not in tables]:
        raise DetlError(
            f"The schema {schema} has no table {missing[0]}. Achilles needs a CDM 5.3 or 5.4 with its vocabulary, "
            "though tables may be empty. Load one, or set cdm_schema in detl.yaml."
        )
    columns = {new: old if old in tables["visit_occurrence"].columns else new for new, old in RENAMED.items()}
    columns["is_cdm_5_3"] = str(any(new != name for new, name in columns.items()))
    relations = {name: ident(schema, name) for name in (*OF_PERSONS, *WITHOUT_PERSONS)}
    return {**columns, **relations, **{name: relations[table] for name, table in VISITS.items()}}


def add(db: Db, table: Temp | str, inputs: Inputs, subjects: Sequence[Subject] = SUBJECTS, sign: int = 1) -> None:
    """Append the sums over `inputs` to a table in the tally's shape."""
    # The planner cannot know the size of a step. A loop over two, or a sort for want of memory, would be ruinous.
    db.run("SET LOCAL enable_nestloop = off; SET LOCAL enable_mergejoin = off; SET LOCAL enable_sort = off")
    people, contacts = _PEOPLE.fill(db, template("reports/achilles/people", **inputs)), _CONTACTS.create(db)
    for subject in subjects:
        if subject.steps == "contacts":
            contacts.analyze()
        db.run(_statement(subject, table, {**inputs, "people": people, "contacts": contacts}, sign))
    db.run("SET LOCAL enable_nestloop = on; SET LOCAL enable_mergejoin = on; SET LOCAL enable_sort = on")


def _statement(subject: Subject, table: Temp | str, inputs: Inputs, sign: int) -> str:
    each = "\nUNION ALL ".join(_sum(one, one.rows.format(**inputs)) for one in subject.analyses if one.rows)
    sums = (
        f"SELECT id, hash_array(strata), {sign} * n, trim_scale(value), strata "
        f"FROM ({each}) AS sums (id, strata, value, n) WHERE n <> 0"
    )
    if not subject.steps:
        return f"INSERT INTO {table} {sums}"
    parts = {name: part.format(**inputs) for name, part in subject.parts.items()}
    return template(f"reports/achilles/{subject.steps}", tally=table, sums=sums, **inputs, **parts)


def _sum(analysis: Analysis, rows: str) -> str:
    strata, value = analysis.strata.split(), analysis.value
    padded = [f"{name}::text" for name in strata] + ["NULL::text"] * (4 - len(strata))
    groups = ", ".join([*strata, value] if value else strata) or "()"
    return (
        f"SELECT {analysis.id}, ARRAY[{', '.join(padded)}], {value or 0}::numeric, sum({analysis.weight})::bigint "
        f"FROM {rows} WHERE {analysis.where} AND {value or 0} IS NOT NULL GROUP BY {groups}"
    )
