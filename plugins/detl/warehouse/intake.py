"""Where a source puts what it reads: parts, each stored whole or not at all, so a retry goes on where it stopped."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from psycopg.types.json import Jsonb

from detl.sql import ident, idents, literal
from detl.warehouse.model import Feed, StagedTable, incoming
from detl.warehouse.part_writer import PartWriter, Recording, Rows
from detl.warehouse.runs import Run

OTHER_FILES = "(other files)"  # in a part's counts: files that hold no data


@dataclass(frozen=True)
class Part:
    id: int
    path: str
    delivery: int
    run: int
    is_staged: bool
    file: Mapping[str, Any]


def all_columns(table: StagedTable) -> dict[str, str]:
    """`_gone` says why a record gives no row: it is deleted, filtered or rejected."""
    updated = {"_updated": "timestamptz"} if table.versioned else {}
    return {**table.columns, **updated, "_record": "bigint", "_line": "bigint", "_gone": "text"}


def definition(name: str, table: StagedTable) -> str:
    columns = ", ".join(f"{ident(column)} {type_}" for column, type_ in all_columns(table).items())
    return f"CREATE TABLE IF NOT EXISTS {name} ({columns})"


def create_incoming(run: Run, feed: Feed) -> None:
    run.db.run("; ".join(definition(run.own(incoming(table.name)), table) for table in feed.tables))


def _copy(run: Run, rows: Rows) -> None:
    statement = f"COPY {run.own(incoming(rows.table))} ({idents(rows.columns)}) FROM STDIN (NULL {literal(rows.null)})"
    with run.db.connection.cursor() as cursor, cursor.copy(statement) as copy:
        copy.write(rows.text)


class _Copier(PartWriter):
    def __init__(self, run: Run, part: int) -> None:
        super().__init__(part << 32)
        self._run = run

    def store(self, rows: Rows) -> None:
        _copy(self._run, rows)


class SliceCopier(Recording):
    """Stores rows at once, and keeps the rest for their part."""

    def __init__(self, run: Run) -> None:
        super().__init__(0)
        self._run = run

    def store(self, rows: Rows) -> None:
        _copy(self._run, rows)


class Intake:
    def __init__(self, run: Run, feed: Feed, most_shares: int = 0) -> None:
        """With `most_shares`, large files may be left to as many other tasks. The feed then stays unfinished."""
        self.run, self.feed, self.most_shares = run, feed, most_shares
        self._db = run.db
        self._key = [run.partner.name, feed.name]
        self._has_tables = False
        with self._db.transaction():
            state = self._db.one("SELECT * FROM detl.feed WHERE partner = %s AND name = %s", self._key)
            if not state or state.fingerprint != feed.fingerprint:
                self._start_anew()
            is_resumed = state and state.run == run.id and state.fingerprint == feed.fingerprint
            # What this run has noted so far, to go on from.
            self.cursor: dict[str, Any] = state.cursor if is_resumed else {}
            # Whether the staged rows were made by another layout or view, and so must all be replaced.
            self.is_outdated = bool(state and state.staged_fingerprint not in (None, feed.fingerprint))
            # The cursor's "memory" when the feed was last staged.
            self.memory: Mapping[str, Any] = state.memory if state else {}
            self._db.run(
                "INSERT INTO detl.feed (partner, name, fingerprint, run, cursor) VALUES (%s, %s, %s, %s, %s) "
                "ON CONFLICT (partner, name) DO UPDATE SET fingerprint = excluded.fingerprint, run = excluded.run, "
                "cursor = excluded.cursor, finished = false",
                [*self._key, feed.fingerprint, run.id, Jsonb(self.cursor)],
            )

    def parts(self) -> list[Part]:
        rows = self._db.all(
            "SELECT id, path, delivery, run, state <> 'incoming' AS is_staged, file FROM detl.part "
            "WHERE partner = %s AND feed = %s ORDER BY delivery, id",
            self._key,
        )
        return [Part(*row) for row in rows]

    def reserve(self, count: int) -> list[int]:
        """Ids for the next parts, in rising order."""
        ids = "SELECT nextval(pg_get_serial_sequence('detl.part', 'id')) FROM generate_series(1, %s)"
        return sorted(self._db.column(ids, [count])) if count else []

    @contextmanager
    def part(
        self, path: str, delivery: int, file: Mapping[str, Any] | None = None, id_: int = 0
    ) -> Iterator[PartWriter]:
        """Commits the part together with `cursor`."""
        self._create_tables()
        id_ = id_ or self.reserve(1)[0]
        with self._db.transaction():
            # A crash may lose the last parts, which are then read again. Finishing waits for the disk.
            self._db.run("SET LOCAL synchronous_commit = off")
            self._db.run(
                "INSERT INTO detl.part (id, partner, feed, path, delivery, run, file) OVERRIDING SYSTEM VALUE "
                "VALUES (%s, %s, %s, %s, %s, %s, %s)",
                [id_, *self._key, path, delivery, self.run.id, Jsonb(file or {})],
            )
            writer = _Copier(self.run, id_)
            yield writer
            counts = {"records": writer.counts, "problems": writer.severities, "keyless": writer.keyless}
            self._db.run("UPDATE detl.part SET counts = %s WHERE id = %s", [Jsonb(counts), id_])
            if writer.problems:
                self._db.copy("detl.part_problem", ((id_, *each) for each in (*writer.problems, *writer.unlisted())))
            if self.cursor and file is None:  # a file's part says itself how far the source is
                self.save_cursor()

    def save_cursor(self) -> None:
        self._db.run(
            "UPDATE detl.feed SET cursor = %s WHERE partner = %s AND name = %s", [Jsonb(self.cursor), *self._key]
        )

    def note_file(self, part: Part, file: Mapping[str, Any]) -> None:
        if file != part.file:
            self._db.run("UPDATE detl.part SET file = %s WHERE id = %s", [Jsonb(file), part.id])

    def discard(self, parts: Collection[Part]) -> None:
        """Take back parts that are not staged yet."""
        if ids := [part.id for part in parts]:
            self._create_tables()
            with self._db.transaction():
                for table in self.feed.tables:
                    rows = self.run.own(incoming(table.name))
                    self._db.run(f"DELETE FROM {rows} WHERE _record >> 32 = ANY(%s)", [ids])
                self._db.run("DELETE FROM detl.part WHERE id = ANY(%s)", [ids])

    def finish(self, leaving: Collection[Part] = ()) -> None:
        """All is read. The records of the staged parts in `leaving` no longer exist."""
        with self._db.transaction():
            self._db.run(
                "UPDATE detl.part SET state = CASE state WHEN 'staged' THEN 'leaving' ELSE 'staged' END "
                "WHERE partner = %s AND feed = %s AND state <> 'incoming' "
                "AND (state = 'leaving') <> (id IN (SELECT unnest(%s::integer[])))",
                [*self._key, [part.id for part in leaving]],
            )
            self.save_cursor()
            self._db.run("UPDATE detl.feed SET finished = true WHERE partner = %s AND name = %s", self._key)

    def _start_anew(self) -> None:
        self._db.run("DELETE FROM detl.part WHERE partner = %s AND feed = %s AND state = 'incoming'", self._key)
        self._db.run("DELETE FROM detl.slice WHERE partner = %s AND feed = %s", self._key)
        for table in self.feed.tables:
            self._db.run(f"DROP TABLE IF EXISTS {self.run.own(incoming(table.name))}")

    def _create_tables(self) -> None:
        if not self._has_tables:
            create_incoming(self.run, self.feed)
            self._has_tables = True


def noted(run: Run, feed: Feed, name: str) -> Any:
    """In the feed's cursor."""
    query = "SELECT cursor -> %s FROM detl.feed WHERE partner = %s AND name = %s"
    return run.db.value(query, [name, run.partner.name, feed.name])


def is_finished(run: Run, feed: Feed) -> bool:
    return bool(
        run.db.value(
            "SELECT finished FROM detl.feed WHERE partner = %s AND name = %s AND run = %s AND fingerprint = %s",
            [run.partner.name, feed.name, run.id, feed.fingerprint],
        )
    )
