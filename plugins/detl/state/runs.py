"""detl.run: a row for each run, with its window and how far it has come."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal

from detl.db.session import Db
from detl.db.sql import literal, template
from detl.db.temporary import TempTable
from detl.model.windows import Window
from detl.state.owner import IS_REAL, OfPartner

BY_COMMAND = "cli__"  # starts the name of a run that is no DAG's

_HEIRS = TempTable("heirs", id="bigint", heir="bigint", last="bigint", is_published="boolean")
_OF_PARTNER = "FROM detl.run WHERE partner = %s"


@dataclass(frozen=True)
class Head:
    id: int
    name: str
    state: Literal["running", "failed", "published", "superseded"]
    is_fresh: bool  # its lease has not expired


class Runs(OfPartner):
    def latest(self) -> Head | None:
        query = f"SELECT id, name, state, seen_at + lease > now() AS is_fresh {_OF_PARTNER} ORDER BY id DESC LIMIT 1"
        return self.db.row(Head, query, [self.partner])

    def named(self, name: str) -> tuple[int, Window] | None:
        row = self.db.one(f"SELECT * {_OF_PARTNER} AND name = %s ORDER BY id DESC LIMIT 1", [self.partner, name])
        if not row:
            return None
        span = (row.window_begin, row.window_end, row.window_was_given)
        return row.id, Window(row.mode, *span, tuple(row.types), row.source_time, row.read_until, row.is_batch)

    def add(self, name: str, lease: timedelta, window: Window) -> int:
        span = (window.mode, window.begin, window.end, window.was_given, list(window.types))
        run: int = self.db.value(
            "INSERT INTO detl.run (partner, name, lease, mode, window_begin, window_end, window_was_given, types, "
            "source_time, read_until, is_batch) VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s) RETURNING id",
            [self.partner, name, lease, *span, window.source_time, window.read_until, window.is_batch],
        )
        return run

    def published_before(self, run: int) -> int | None:
        query = f"SELECT max(id) {_OF_PARTNER} AND id < %s AND published_at IS NOT NULL"
        found: int | None = self.db.value(query, [self.partner, run])
        return found

    def published_by(self, time: datetime) -> int | None:
        found: int | None = self.db.value(f"SELECT max(id) {_OF_PARTNER} AND published_at <= %s", [self.partner, time])
        return found

    def watermark(self) -> datetime | None:
        query = f"SELECT watermark {_OF_PARTNER} AND watermark IS NOT NULL ORDER BY id DESC LIMIT 1"
        found: datetime | None = self.db.value(query, [self.partner])
        return found

    def forget_watermark(self) -> None:
        self.db.run("UPDATE detl.run SET watermark = NULL WHERE partner = %s", [self.partner])

    def last_extract_date(self) -> date | None:
        published = "published_at IS NOT NULL AND extract_date IS NOT NULL"
        query = f"SELECT extract_date {_OF_PARTNER} AND {published} ORDER BY id DESC LIMIT 1"
        found: date | None = self.db.value(query, [self.partner])
        return found

    def prune(self, before: int, days: float) -> None:
        self.db.run(template("state/prune"), {"partner": self.partner, "run": before, "days": days})

    def last_change(self) -> int:
        """The latest run that changed a row. 0 if none has."""
        query = f"SELECT coalesce(max(id), 0) {_OF_PARTNER} AND id IN (SELECT run FROM detl.run_table)"
        return int(self.db.value(query, [self.partner]))

    def fold_batches(self, before: int) -> None:
        """Those that have changed rows only if they are `before` that run, which the reports have seen."""
        with self.db.transaction():
            query = template("state/foldable_batches", partner=literal(self.partner), before=before)
            if (heirs := _HEIRS.fill(self.db, query)).rows:
                self.db.run(template("state/fold_batches", heirs=heirs))

    def forget(self) -> None:
        """With their entries in the ledger."""
        self.db.run(f"DELETE {_OF_PARTNER}", [self.partner])


@dataclass(frozen=True)
class Progress:
    """One run's row."""

    db: Db
    run: int

    def enter(self, step: str) -> None:
        """A failed run is running again once all of its failed steps are. A published one stays so."""
        self._set(
            "seen_at = now(), failed_steps = array_remove(failed_steps, %(step)s::text), "
            "state = CASE WHEN failed_steps <@ ARRAY[%(step)s::text] THEN 'running' ELSE 'failed' END, "
            "error = CASE WHEN NOT failed_steps <@ ARRAY[%(step)s::text] THEN error END",
            "state <> 'published'",
            step=step,
        )

    def renew(self) -> None:
        self._set("seen_at = now()", "state <> 'published'")

    def fail(self, step: str, error: str | None) -> None:
        """Gives up the lease. The run can still go on from that step, until a newer one begins."""
        self._set(
            "state = 'failed', error = coalesce(%(error)s, error), "
            "failed_steps = array_remove(failed_steps, %(step)s::text) || %(step)s::text",
            "state IN ('running', 'failed')",
            step=step,
            error=error,
        )

    def supersede(self) -> None:
        self._set("state = 'superseded'")

    def publish(self, *, has_changed: bool) -> None:
        """A publish that is repeated and changes nothing keeps its time."""
        when = "now()" if has_changed else "coalesce(published_at, now())"
        self._set(
            f"state = 'published', published_at = {when}, failed_steps = '{{}}', error = NULL, watermark = read_until"
        )

    def make_bulk(self) -> None:
        self._set("mode = 'bulk', window_begin = NULL")

    def limit_watermark(self, until: datetime) -> None:
        self._set("read_until = %(until)s", "read_until > %(until)s", until=until)

    def set_extract_date(self, day: date) -> None:
        self._set("extract_date = %(day)s", day=day)

    def extract_date(self) -> date | None:
        found: date | None = self.db.value("SELECT extract_date FROM detl.run WHERE id = %s", [self.run])
        return found

    def failed_steps(self) -> list[str]:
        return list(self.db.value("SELECT failed_steps FROM detl.run WHERE id = %s", [self.run]))

    def is_published(self) -> bool:
        return bool(self.db.value("SELECT state = 'published' FROM detl.run WHERE id = %s", [self.run]))

    def is_history(self) -> bool:
        """Published, and followed by a newer run."""
        newer = "SELECT FROM detl.run AS newer WHERE newer.partner = run.partner AND newer.id > run.id"
        query = f"SELECT state = 'published' AND EXISTS ({newer}) FROM detl.run WHERE id = %s"
        return bool(self.db.value(query, [self.run]))

    def is_abandoned(self) -> bool:
        """Said to be running, but no longer live."""
        is_free = f"pg_try_advisory_xact_lock({partner_lock('partner')})"
        expired = "state = 'running' AND seen_at + lease < now()"
        query = f"SELECT CASE WHEN {expired} THEN {is_free} END FROM detl.run WHERE id = %s"
        return bool(self.db.value(query, [self.run]))

    def _set(self, changes: str, condition: str = "true", **values: object) -> None:
        self.db.run(f"UPDATE detl.run SET {changes} WHERE id = %(run)s AND {condition}", {"run": self.run, **values})


def partner_lock(partner: str) -> str:
    """The number of the advisory lock that a step holds, from an expression for the partner's name."""
    return f"hashtextextended('detl partner ' || {partner}, 0)"


def any_exist(db: Db) -> bool:
    return db.has_rows("detl.run")


def partners(db: Db) -> list[str]:
    """Those that have ever begun a run."""
    return db.column(f"SELECT DISTINCT partner FROM detl.run WHERE {IS_REAL} ORDER BY 1")


def extract_dates_of_loaded(db: Db) -> dict[str, date]:
    query = (
        "SELECT DISTINCT ON (partner) partner, extract_date FROM detl.run WHERE published_at IS NOT NULL "
        "AND extract_date IS NOT NULL AND partner IN (SELECT partner FROM detl.plan) ORDER BY partner, id DESC"
    )
    return dict(db.all(query))
