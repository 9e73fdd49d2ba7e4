"""Reading the cohorts' lists, and detl.look_up: who asked which patients are behind some of their persons."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

from detl.db.session import Db
from detl.db.sql import ident, template
from detl.project.settings import Settings
from detl.state.cohorts import MEMBERS


@dataclass(frozen=True)
class Member:
    person_id: int
    gender_concept_id: int
    year_of_birth: int
    cohort_start_date: date  # of the person's latest time in the cohort
    cohort_end_date: date
    entered_run: int | None
    entered_at: datetime


@dataclass(frozen=True)
class Move:
    person_id: int | None  # None once the person has left the CDM
    has_entered: bool
    criterion: str
    run: int | None
    partner: str | None
    at: datetime


@dataclass(frozen=True)
class Standing:
    """How many persons meet the entry criteria and fail just these inclusion rules."""

    fails: Sequence[int]
    is_member: bool
    persons: int


@dataclass(frozen=True)
class LookUp:
    at: datetime
    who: str
    why: str
    person_ids: Sequence[int]


class CohortList:
    """A person who has left the CDM is on none, also before the next refresh."""

    def __init__(self, db: Db, settings: Settings, id_: int) -> None:
        self._db, self._id, self._person = db, id_, ident(settings.cdm_schema, "person")
        self._members = ident(settings.results_schema, MEMBERS)
        self._persons = f"detl.cohort_person JOIN {self._person} USING (person_id) WHERE cohort = {id_:d}"

    def members(self, limit: int | None) -> list[Member]:
        """The latest to enter first."""
        query = template("state/cohort_members", persons=self._persons, members=self._members)
        return self._db.rows(Member, query, [limit])

    def moves(self, limit: int | None) -> list[Move]:
        """The latest first."""
        return self._db.rows(Move, template("state/cohort_moves", person=self._person), [self._id, limit])

    def near_misses(self, limit: int | None) -> list[tuple[int, int]]:
        """Each a person, and the number of the one rule that they fail."""
        query = f"SELECT person_id, fails[1] FROM {self._persons} AND cardinality(fails) = 1 ORDER BY 2, 1 LIMIT %s"
        return self._db.all(query, [limit])

    def standings(self) -> list[Standing]:
        return self._db.rows(
            Standing, f"SELECT fails, is_member, count(*) AS persons FROM {self._persons} GROUP BY 1, 2"
        )

    def listed(self, persons: Sequence[int]) -> set[int]:
        """Those of them who are members, or miss by one rule."""
        is_listed = "(is_member OR cardinality(fails) = 1) AND person_id = ANY(%s::numeric[])"
        return set(self._db.column(f"SELECT person_id FROM {self._persons} AND {is_listed}", [list(persons)]))


def note_look_up(db: Db, cohort: str, who: str, why: str, persons: Sequence[int]) -> None:
    db.run("INSERT INTO detl.look_up VALUES (now(), %s, %s, %s, %s)", [who, why, cohort, list(persons)])


def look_ups(db: Db, cohort: str, limit: int) -> list[LookUp]:
    """The latest first."""
    query = "SELECT at, who, why, person_ids FROM detl.look_up WHERE cohort = %s ORDER BY at DESC LIMIT %s"
    return db.rows(LookUp, query, [cohort, limit])
