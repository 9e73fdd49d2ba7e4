"""How a report follows the CDM: what it has seen, what runs have changed since, and whether that is all."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import psycopg
from psycopg.types.json import Jsonb

from detl.db.session import Db
from detl.db.sql import fingerprint, ident, template
from detl.project.settings import Settings
from detl.state import all_runs
from detl.state.all_runs import ChangingRun
from detl.state.changes import IS_RECORDED, REPLACED_ROWS, forget_old_rows

# By partner, its last run that changed the CDM and the number of rows that this changed.
Seen = Mapping[str, list[int]]

_WATCHED = """
SELECT nspname, relname FROM pg_trigger JOIN pg_class AS c ON c.oid = tgrelid
JOIN pg_namespace AS n ON n.oid = relnamespace WHERE tgname = %s AND tgenabled IN ('O', 'A')
"""


@dataclass(frozen=True)
class Last:
    """What a report's last refresh saw."""

    made_by: str
    vocabulary: str
    runs: Seen
    refreshed_at: datetime


@dataclass(frozen=True)
class Changes:
    """The runs from those that were `seen` on."""

    schema: str  # of the CDM
    seen: Seen
    runs: Sequence[ChangingRun]

    @classmethod
    def since(cls, db: Db, schema: str, last: Last | None) -> "Changes":
        return cls.after(db, schema, last.runs if last else {})

    @classmethod
    def after(cls, db: Db, schema: str, seen: Seen) -> "Changes":
        return cls(schema, seen, all_runs.changing(db, {partner: run for partner, (run, _) in seen.items()}))

    @cached_property
    def unseen(self) -> list[ChangingRun]:
        return [run for run in self.runs if self.seen.get(run.partner) != [run.id, run.changes]]

    @property
    def ends(self) -> Seen:
        """What a report has seen once it has followed them."""
        return {run.partner: [run.id, run.changes] for run in self.runs}

    @cached_property
    def written(self) -> set[str]:
        """The tables. The ledger has the rows that an opt-out takes from another partner as "<table> of <partner>"."""
        return {table.partition(" of ")[0] for run in self.unseen for table in run.tables}

    @property
    def persons(self) -> str:
        """A query for those whose rows have changed."""
        return all_runs.touched_persons([run.id for run in self.unseen])

    @property
    def is_new(self) -> str:
        """A condition on a row of the CDM: one of the unseen runs wrote it."""
        return f"(detl_run = ANY({self._ids}))"

    def old_rows(self, table: str) -> str:
        """A query for the rows that were seen, and that these runs have updated or deleted."""
        row = f"jsonb_populate_record(NULL::{ident(self.schema, table)}, old)"
        rows = f"SELECT {row} AS old FROM {REPLACED_ROWS} WHERE run = ANY({self._ids}) AND target = '{table}' OFFSET 0"
        return f"SELECT * FROM (SELECT (old).* FROM ({rows}) AS r) AS r WHERE {self.is_new} IS NOT TRUE"

    def are_on_record(self) -> bool:
        still_there = len(self.runs) - len(self.unseen) == len(self.seen)
        return still_there and not any(run.is_forgotten for run in self.unseen)

    @property
    def _ids(self) -> str:
        return f"ARRAY{[run.id for run in self.unseen]}::bigint[]"


class Watch:
    """A report's notes on the writes to its `tables` that no run has recorded."""

    def __init__(self, db: Db, report: str, schema: str, tables: Sequence[tuple[str, str]] = ()) -> None:
        self.db, self.tables = db, tables
        self.prefix = f"{ident(schema)}.detl_{report}"
        self.edits, self.trigger = f"{self.prefix}_edit", f"detl_{report}_{fingerprint(schema)[:8]}"

    def watch(self) -> None:
        """Have such writes noted, by triggers. Where detl may not add them, every refresh is full."""
        if not (tables := self.unwatched()):
            return
        names = {"trigger": self.trigger, "function": f"{self.prefix}_note_edit"}
        with suppress(psycopg.errors.InsufficientPrivilege, psycopg.errors.WrongObjectType), self.db.transaction():
            self.db.lock("publish")
            self.db.run(template("reports/note_edit", edits=self.edits, **names))
            for table in tables:
                self.db.run(template("reports/watch", table=ident(*table), recorded=IS_RECORDED, **names))
            self.db.run(f"INSERT INTO {self.edits} VALUES (%s)", [tables[0][1]])

    def unwatched(self) -> list[tuple[str, str]]:
        watched = self.db.all(_WATCHED, [self.trigger])
        return [table for table in self.tables if table not in watched]

    def why_unknown(self) -> str | None:
        """None if runs alone have written the tables."""
        if unwatched := self.unwatched():
            return f"detl may not add a trigger to {'.'.join(unwatched[0])}, so it cannot tell what changed"
        edited = self.db.value(f"SELECT min(name) FROM {self.edits}")
        return f"{edited} was changed outside a run" if edited else None

    def clear(self) -> None:
        self.db.run(f"DELETE FROM {self.edits}")


class Bookmark(Watch):
    """With a note on the report's last refresh."""

    @property
    def state(self) -> str:
        return f"{self.prefix}_state"

    def last(self) -> Last | None:
        return self.db.row(Last, f"TABLE {self.state}")

    def why_full(self, last: Last | None, made_by: str, vocabulary: str, changes: Changes) -> str | None:
        """None if the `changes` are all that has happened since the last refresh."""
        if not last:
            return "this is the first refresh"
        if last.made_by != made_by:
            return "the settings or detl's analyses changed"
        if last.vocabulary != vocabulary:
            return "the vocabulary changed"
        if reason := self.why_unknown():
            return reason
        if any(run.is_erased for run in changes.unseen):
            return "changed rows were erased, with all record of what they held"
        return None if changes.are_on_record() else "a partner's change was not followed by a refresh"

    def clear(self) -> None:
        super().clear()
        self.db.run(f"DELETE FROM {self.state}")

    def save(self, made_by: str, vocabulary: str, changes: Changes) -> None:
        self.clear()
        self.db.run(f"INSERT INTO {self.state} VALUES (%s, %s, %s)", [made_by, vocabulary, Jsonb(changes.ends)])


def forget_seen(db: Db, settings: Settings, changes: Changes, *, waits: bool = True) -> None:
    """The rows that the runs replaced, which the source may have deleted. Only a full refresh can do without them.

    With `waits`, those stay that the other report has yet to see. Each report comes here after its commit, so the later
    one finds both bookmarks moved.
    """
    runs = changes.runs
    for bookmark in (Bookmark(db, "achilles", settings.results_schema), Bookmark(db, "quality", "detl")):
        if runs and waits and db.exists(bookmark.state) and (last := bookmark.last()):
            runs = [run for run in runs if last.runs.get(run.partner, []) >= [run.id, run.changes]]
    if runs:
        forget_old_rows(db, [run.id for run in runs])
