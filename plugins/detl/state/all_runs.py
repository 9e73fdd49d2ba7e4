"""The runs of all real partners, as the reports follow them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from psycopg.types.json import Jsonb

from detl.db.session import Db
from detl.db.sql import template
from detl.state import presence
from detl.state.owner import IS_REAL


@dataclass(frozen=True)
class RecentRun:
    id: int
    partner: str
    mode: str
    state: str
    started_at: datetime
    failed_checks: int | None


@dataclass(frozen=True)
class ChangingRun:
    partner: str
    id: int
    is_erased: bool  # the rows that it replaced are not on record
    is_forgotten: bool  # nor are the persons whom it touched
    changes: int  # it grows if the run publishes again
    tables: Sequence[str]


def recent(db: Db, each: int) -> list[RecentRun]:
    """By partner, the latest first."""
    failed = "(SELECT failed FROM detl.run_quality WHERE run = r.id)" if presence.can_read_quality(db) else "NULL"
    return db.rows(RecentRun, template("state/recent_runs", failed=failed, is_real=IS_REAL), [each])


def changing(db: Db, first: Mapping[str, int]) -> list[ChangingRun]:
    """`first` has, by partner, the run to start from."""
    return db.rows(ChangingRun, template("state/changing_runs", is_real=IS_REAL), [Jsonb(first)])


def growth(db: Db) -> dict[int, Mapping[str, int]]:
    """By run, in the order of publishing, the rows that each table gained."""
    return dict(db.all(template("state/growth", is_real=IS_REAL)))


def touched_persons(runs: Sequence[int]) -> str:
    """A query for the ids of the persons whose rows these runs changed."""
    return f"SELECT DISTINCT person_id FROM detl.touched_person WHERE run = ANY(ARRAY{list(runs)}::bigint[])"
