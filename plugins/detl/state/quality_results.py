"""detl.run_quality: what the quality checks found after each run."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
from psycopg.types.json import Jsonb

from detl.db.session import Db
from detl.db.sql import template


@dataclass(frozen=True)
class KeptResult:
    """The view detl.quality_result reads these fields by name."""

    name: str
    table: str
    field: str
    other: str
    threshold: str
    violated: int
    among: int
    status: str
    reason: str
    concepts: str = ""
    partners: Mapping[str, int] = dataclasses.field(default_factory=dict)  # of a failure: whose rows violate it


@dataclass(frozen=True)
class KeptInspection:
    started_at: datetime
    ended_at: datetime
    failed: int
    source: Mapping[str, Any]  # the row of cdm_source
    results: Sequence[KeptResult]


@dataclass(frozen=True)
class RunFailures:
    run: int
    partner: str
    at: datetime
    failures: Sequence[KeptResult]


def save(db: Db, run: int, found: KeptInspection, *, replace: bool) -> None:
    values = {"source": Jsonb(found.source), "results": Jsonb(list(map(vars, found.results)))}
    db.run(template("state/save_quality"), {**vars(found), **values, "run": run, "replace": replace})


def load(db: Db, run: int) -> KeptInspection | None:
    row = db.one("SELECT * FROM detl.run_quality WHERE run = %s", [run])
    return msgspec.convert(row._asdict(), KeptInspection) if row else None


def latest_failures(db: Db, runs: int) -> list[RunFailures]:
    """The oldest first."""
    rows = db.all(template("state/quality_failures"), [runs])
    return [msgspec.convert(row._asdict(), RunFailures) for row in rows]
