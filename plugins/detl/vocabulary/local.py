"""Keeping a site's own concepts in the vocabulary's tables. detl.local_concept says which those are."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from datetime import date

import psycopg

from detl.db.session import Db
from detl.db.sql import ident, idents, literal, template
from detl.errors import Problem, refuse, suggestion

FIRST_ID = 2_000_000_000

# Deleting a concept would take patients' rows with it, or change them.
_CASCADES = "SELECT count(*) FROM pg_constraint WHERE confrelid = %s::regclass AND confdeltype NOT IN ('a', 'r')"


@dataclass(frozen=True)
class LocalConcept:
    concept_id: int
    concept_name: str
    domain_id: str
    vocabulary_id: str
    concept_class_id: str
    standard_concept: str | None
    concept_code: str
    valid_start_date: date
    valid_end_date: date
    invalid_reason: str | None
    place: Problem = field(default=Problem("", None, ""), compare=False)

    def problem(self, message: str) -> Problem:
        return replace(self.place, message=message)


_COLUMNS = [each.name for each in fields(LocalConcept) if each.compare]


def is_current(db: Db, cdm: str, concepts: Sequence[LocalConcept]) -> bool:
    stored = db.all(
        f"SELECT {idents(_COLUMNS, 'c')} FROM detl.local_concept AS own "
        f"JOIN {ident(cdm, 'concept')} AS c USING (concept_id) WHERE NOT own.is_retired"
    )
    return {LocalConcept(*row) for row in stored} == set(concepts)


def faults(db: Db, cdm: str, concepts: Sequence[LocalConcept]) -> Iterator[Problem]:
    """Where the concepts do not fit the vocabulary. Changes nothing."""
    if not concepts:
        return
    domains = db.column(f"SELECT domain_id FROM {ident(cdm, 'domain')}")
    wanted = [[getattr(each, name) for each in concepts] for name in ("concept_id", "vocabulary_id", "concept_code")]
    taken = dict(db.all(template("vocabulary/local_clashes", cdm=ident(cdm)), wanted))
    for each in concepts:
        if domains and each.domain_id not in domains:
            yield each.problem(f"the vocabulary has no such domain.{suggestion(each.domain_id.title(), domains)}")
        if taken.get(each.concept_id) == each.concept_id:
            yield each.problem(f"the vocabulary has a concept {each.concept_id} already. Choose another id.")
        elif each.concept_id in taken:
            yield each.problem(f"concept {taken[each.concept_id]} has this vocabulary_id and concept_code already.")


def sync(db: Db, cdm: str, concepts: Sequence[LocalConcept]) -> None:
    """Make the vocabulary's local concepts these. If they are, nothing is written, so no rule runs again."""
    if is_current(db, cdm, concepts):
        return
    with db.transaction():
        db.lock("publish")
        if is_current(db, cdm, concepts):
            return
        refuse(faults(db, cdm, concepts))
        _record(db, concepts)
        _write(db, cdm)
        _delete_retired(db, cdm)


def restore(db: Db, cdm: str) -> None:
    """Into tables that were just filled from a download. Rows of the CDM may point to retired concepts too."""
    db.run("DELETE FROM detl.local_name; DELETE FROM detl.shown_relationship")
    db.run(f"DELETE FROM detl.local_concept WHERE concept_id IN (SELECT concept_id FROM {ident(cdm, 'concept')})")
    if db.has_rows("detl.local_concept"):
        _write(db, cdm)


def _record(db: Db, concepts: Sequence[LocalConcept]) -> None:
    db.run("DELETE FROM detl.local_concept WHERE concept_id = ANY(%s)", [[each.concept_id for each in concepts]])
    db.run(
        "UPDATE detl.local_concept "
        "SET is_retired = true, standard_concept = NULL, invalid_reason = 'D', valid_end_date = valid_start_date"
    )
    rows = ([getattr(each, name) for name in _COLUMNS] for each in concepts)
    db.copy(f"detl.local_concept ({idents(_COLUMNS)})", rows)


def _write(db: Db, cdm: str) -> None:
    db.run(template("vocabulary/local_concepts", cdm=ident(cdm), columns=idents(_COLUMNS), own=idents(_COLUMNS, "own")))


def _delete_retired(db: Db, cdm: str) -> None:
    """Those that a foreign key holds stay, retired."""
    concept = ident(cdm, "concept")
    if db.value(_CASCADES, [concept]):
        return
    db.run("SET CONSTRAINTS ALL IMMEDIATE")
    for id_ in db.column("SELECT concept_id FROM detl.local_concept WHERE is_retired"):
        _delete(db, *(f"DELETE FROM {table} WHERE concept_id = {id_}" for table in (concept, "detl.local_concept")))
    for table, name in db.all("SELECT kind, name FROM detl.local_name"):
        if not db.value(f"SELECT EXISTS (SELECT FROM {concept} WHERE {ident(table + '_id')} = %s)", [name]):
            _delete(
                db,
                f"DELETE FROM {ident(cdm, table)} WHERE {ident(table + '_id')} = {literal(name)}",
                f"DELETE FROM detl.local_name WHERE (kind, name) = ({literal(table)}, {literal(name)})",
            )


def _delete(db: Db, *statements: str) -> None:
    with suppress(psycopg.errors.ForeignKeyViolation, psycopg.errors.RestrictViolation), db.transaction():
        db.run("; ".join(statements))
