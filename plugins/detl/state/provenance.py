"""Where and when a record was read, and its row published: what a trace asks of detl.part, detl.run and detl.link."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from detl.db.session import Db
from detl.db.sql import template
from detl.errors import Problem


@dataclass(frozen=True)
class Origin:
    """Where a record was read."""

    file: str
    line: int | None
    run: int
    record: int  # its number in staging
    resource: str | None = None  # Type/id


def of_record(db: Db, record: int, line: int | None) -> Origin | None:
    query = "SELECT path, run, detl.line_of(%s, %s) AS line FROM detl.part WHERE id = %s"
    part = db.one(query, [record, line, record >> 32])
    return Origin(part.path, part.line, part.run, record) if part else None


def problems_at(db: Db, part: int, line: int | None) -> list[Problem]:
    query = (
        """SELECT path AS file, line, severity || ': ' || message AS message, place AS "where" """
        "FROM detl.part JOIN detl.part_problem AS problem ON part = id "
        "WHERE id = %s AND line = %s ORDER BY place, problem.message"
    )
    return db.rows(Problem, query, [part, line])


def published_at(db: Db, run: int, partner: str) -> datetime | None:
    """For a batch that has been added up with others, most likely of this partner, when the last of them was."""
    found: datetime | None = db.value(
        "SELECT published_at FROM detl.run WHERE %(run)s BETWEEN id AND coalesce(last_batch, id) "
        "ORDER BY id = %(run)s DESC, partner = %(partner)s DESC LIMIT 1",
        {"run": run, "partner": partner},
    )
    return found


def linked_partners(db: Db, person: int) -> list[str]:
    return db.column("SELECT partner FROM detl.link WHERE person_id = %s ORDER BY 1", [person])


@dataclass(frozen=True)
class PatientOf:
    person_id: int
    partner: str
    rule: str
    key: UUID


def patients_of(db: Db, persons: Sequence[int]) -> list[PatientOf]:
    """By partner."""
    return db.rows(PatientOf, template("state/patients_of"), {"persons": list(persons)})
