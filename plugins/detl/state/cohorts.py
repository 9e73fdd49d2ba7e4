"""detl.cohort and the tables beside it: each cohort's query, its list, and how far that has followed the runs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property

import msgspec
from psycopg.types.json import Jsonb

from detl.db.session import Db
from detl.db.sql import ident, template
from detl.db.temporary import Temp
from detl.model.cohorts import CompiledCohort
from detl.state.owner import IS_REAL

MEMBERS = "detl_cohort"  # in the results schema

_LISTS = ("cohort_concept", "cohort_person", "cohort_move")


@dataclass(frozen=True)
class StoredCohort:
    id: int
    name: str
    source: str | None
    encoded: str | None
    basis: str | None
    runs: Mapping[str, list[int]]
    extract_date: date | None
    refreshed_at: datetime | None
    error: str | None
    too_slow: str | None

    @cached_property
    def compiled(self) -> CompiledCohort | None:
        """What its list was computed from. None if it has none."""
        return msgspec.json.decode(self.encoded, type=CompiledCohort) if self.encoded else None


def concept_sets(id_: int) -> str:
    """A query for a cohort's."""
    return f"SELECT codeset_id, concept_id FROM detl.cohort_concept WHERE cohort = {id_:d}"


def members_of(id_: int) -> str:
    """A query for their ids."""
    return f"SELECT person_id FROM detl.cohort_person WHERE cohort = {id_:d} AND is_member"


def any_exist(db: Db) -> bool:
    return db.has_rows("detl.cohort WHERE has_file")


def stored(db: Db) -> dict[str, StoredCohort]:
    """By name."""
    columns = "source, compiled::text AS encoded, basis, runs, extract_date, refreshed_at, error, too_slow"
    query = f"SELECT id, name, {columns} FROM detl.cohort WHERE has_file ORDER BY name"
    return {each.name: each for each in db.rows(StoredCohort, query)}


class Cohorts:
    """Changing them. Only one session may, at a time."""

    def __init__(self, db: Db, cdm_schema: str, results_schema: str) -> None:
        self._db, self._results = db, results_schema
        self._person, self._members = ident(cdm_schema, "person"), ident(results_schema, MEMBERS)

    def keep_only(self, names: Collection[str]) -> None:
        """Adds those that are new. The others lose all but their id."""
        db = self._db
        if db.missing([self._members, ident(self._results, f"{MEMBERS}_definition")]):
            db.run(template("state/cohort_results", results=ident(self._results)))
        db.run(template("state/name_cohorts"), {"names": list(names)})
        drop = "UPDATE detl.cohort SET (has_file, source, compiled, basis, refreshed_at, error, too_slow) = (false, "
        drop += "NULL, NULL, NULL, NULL, NULL, NULL) WHERE has_file AND name <> ALL(%s) RETURNING id"
        if gone := db.column(drop, [list(names)]):
            db.run(f"DELETE FROM {self._members} WHERE cohort_definition_id = ANY(%s)", [gone])
            for table in _LISTS:
                db.run(f"DELETE FROM detl.{table} WHERE cohort = ANY(%s)", [gone])

    def distrust(self) -> None:
        self._db.run("UPDATE detl.cohort SET basis = NULL")

    def store_concepts(self, id_: int, rows: Temp) -> None:
        self._db.run(
            f"DELETE FROM detl.cohort_concept WHERE cohort = {id_:d}; "
            f"INSERT INTO detl.cohort_concept SELECT {id_:d}, * FROM {rows}; ANALYZE (SKIP_LOCKED) detl.cohort_concept"
        )

    def define(self, id_: int, source: str, compiled: CompiledCohort) -> None:
        update = "UPDATE detl.cohort SET source = %s, compiled = %s WHERE id = %s"
        self._db.run(update, [source, Jsonb(msgspec.to_builtins(compiled)), id_])

    def store(self, ids: Sequence[int], found: Temp, among: str, runs: Sequence[int], cause: str | None = None) -> None:
        """Makes the lists what `found` says, for the persons whose `person_id` meets the condition `among`.

        `runs` have changed persons since. `cause` is why all moves happen, if it is not a person's rows.
        """
        tables = {"found": found, "person": self._person, "members": self._members}
        query = template("state/store_cohorts", among=among, is_real=IS_REAL, **tables)
        self._db.run(query, {"ids": list(ids), "runs": list(runs), "cause": cause})

    def drop_vanished(self, id_: int, nothing: Temp) -> None:
        """From a list that cannot be computed, lest it keep someone who has opted out."""
        self.store([id_], nothing, f"NOT EXISTS (SELECT FROM {self._person} AS p WHERE p.person_id = t.person_id)", ())

    def succeed(self, bases: Mapping[int, str], runs: Mapping[str, list[int]], day: date) -> None:
        self._db.run(
            "UPDATE detl.cohort SET (basis, runs, extract_date, refreshed_at, error, too_slow) = (new.basis, %s, %s, "
            "now(), NULL, NULL) FROM unnest(%s::integer[], %s::text[]) AS new (id, basis) WHERE cohort.id = new.id",
            [Jsonb(runs), day, list(bases), list(bases.values())],
        )

    def fail(self, id_: int, error: str, too_slow: str | None) -> None:
        update = "UPDATE detl.cohort SET basis = NULL, error = %s, too_slow = %s WHERE id = %s"
        self._db.run(update, [error, too_slow, id_])

    def prune(self, days: float) -> None:
        old = "cohort = ANY(ARRAY(SELECT id FROM detl.cohort)) AND at < now() - %s * interval '1 day'"
        self._db.run(f"DELETE FROM detl.cohort_move WHERE {old}", [max(days, 1)])


def announce(db: Db, dag_run: str) -> dict[str, int]:
    """By cohort, how many are in it whose entry no other DAG run has told of. They now count as told."""
    db.run("UPDATE detl.cohort_move SET told_in = %s WHERE has_entered AND told_in IS NULL", [dag_run])
    return dict(db.all(template("state/new_candidates"), [dag_run]))
