"""Running a cohort's query, which can only read and has a time limit, on the whole CDM or on some persons."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date

from detl.cdm.tables import cdm_tables
from detl.db.session import Db
from detl.db.sql import ident
from detl.db.temporary import Temp, TempTable
from detl.model.cohorts import CompiledCohort
from detl.project.settings import Settings
from detl.state import runs
from detl.state.cohorts import concept_sets

FOUND = TempTable("found", cohort="integer", person_id="bigint", fails="integer[]", first="date", last="date")


def whole_query(cohort: CompiledCohort, sets: str) -> str:
    """`sets` is a query for the concepts of each concept set."""
    if not cohort.concept_sets:
        return cohort.query
    return (
        f"WITH codesets (codeset_id, concept_id) AS NOT MATERIALIZED (\n{sets}\n) SELECT * FROM (\n{cohort.query}) AS q"
    )


@contextmanager
def confined(db: Db, settings: Settings, cohort: CompiledCohort) -> Iterator[None]:
    """A subtransaction that can write only to temporary tables that exist.

    The planner cannot size the steps of Circe's SQL, and one nested loop between them makes it quadratic.
    """
    values = {
        "search_path": f"{ident(settings.cdm_schema)}, public",
        "statement_timeout": str(max(1, round(settings.cohorts.time_limit * 1000))),
        "enable_nestloop": "off" if cohort.concept_sets else "on",
    }
    with db.transaction():
        db.run(
            "; ".join(f"SET LOCAL {name} = {value}" for name, value in values.items()) + "; SET TRANSACTION READ ONLY"
        )
        yield
        db.run("; ".join(f"SET LOCAL {name} TO DEFAULT" for name in values))


def compute(db: Db, settings: Settings, id_: int, cohort: CompiledCohort, found: Temp) -> None:
    """Adds its rows to a table of `FOUND`. Its concept sets must be stored."""
    with confined(db, settings, cohort):
        db.run_one(f"INSERT INTO {found} SELECT {id_}, * FROM (\n{whole_query(cohort, concept_sets(id_))}) AS rows")


def narrow(db: Db, settings: Settings, tables: Iterable[str], persons: Temp) -> None:
    """Until the transaction ends, cohorts find only these persons' rows in the tables. They share the copies."""
    for name in (name for name in tables if has_persons(settings, name)):
        rows = f"SELECT * FROM {ident(settings.cdm_schema, name)} WHERE person_id = ANY(ARRAY(TABLE {persons}))"
        db.run(f"CREATE INDEX ON {TempTable(name, person_id='bigint').fill(db, rows)} (person_id)")


def has_persons(settings: Settings, table: str) -> bool:
    return "person_id" in cdm_tables(settings.cdm_version)[table].columns


def set_dates(db: Db) -> tuple[date, Mapping[str, date]]:
    """For the rest of the transaction. Returns the latest extract date, and each partner's."""
    dates = runs.extract_dates_of_loaded(db)
    day = max(dates.values(), default=None) or db.value("SELECT current_date")
    settings = "SELECT set_config('detl.extract_date', %s, true) AS one, set_config('detl.extract_dates', %s, true)"
    db.run(settings, [day.isoformat(), json.dumps(dates, default=str)])
    return day, dates
