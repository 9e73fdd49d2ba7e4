"""Where a source puts what it reads: parts, each stored whole or not at all, so a retry goes on where it stopped."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from detl.db.sql import ident, idents, literal
from detl.engine.extract import recipes
from detl.engine.extract.part_writer import LINES, PartWriter, Recording, Rows
from detl.engine.runs.run import Run
from detl.model.feeds import Feed, StagedTable
from detl.model.partner_tables import incoming
from detl.state import part_lines, stored_recipes
from detl.state.feeds import FeedState
from detl.state.parts import Counts, Part

COPIES = "copies"  # in a feed's cursor: the files that are passed over because another had their content


def content_of(file: Mapping[str, Any]) -> str:
    """The digest by which a file is known, packed or not."""
    return str(file.get("unpacked") or file["sha256"])


def all_columns(table: StagedTable) -> dict[str, str]:
    """`_gone` says why a record gives no row: it is deleted, filtered or rejected."""
    version = {"_updated": "timestamptz", "_version": "text", "_origin": "text[]"} if table.versioned else {}
    return {**table.columns, **version, "_record": "bigint", "_line": "bigint", "_gone": "text"}


def definition(name: str, table: StagedTable) -> str:
    columns = ", ".join(f"{ident(column)} {type_}" for column, type_ in all_columns(table).items())
    return f"CREATE TABLE IF NOT EXISTS {name} ({columns})"


def create_incoming(run: Run, feed: Feed) -> None:
    run.db.run("; ".join(definition(run.own(incoming(table.name)), table) for table in feed.tables))


def drop_incoming(run: Run, feed: Feed) -> None:
    """When they may have another shape than the feed's tables."""
    run.db.run(f"DROP TABLE IF EXISTS {', '.join(run.own(incoming(table.name)) for table in feed.tables)}")


def _copy(run: Run, rows: Rows) -> None:
    statement = f"COPY {run.own(incoming(rows.table))} ({idents(rows.columns)}) FROM STDIN (NULL {literal(rows.null)})"
    if rows.table == LINES:
        statement = part_lines.copy_statement(rows.columns)
    with run.db.connection.cursor() as cursor, cursor.copy(statement) as copy:
        copy.write(rows.text)


class _Copier(PartWriter):
    def __init__(self, run: Run, part: int) -> None:
        super().__init__(part << 32)
        self._run = run

    def store(self, rows: Rows) -> None:
        _copy(self._run, rows)


class AheadCopier(Recording):
    """Stores rows at once, and keeps the rest for their part."""

    def __init__(self, run: Run) -> None:
        super().__init__(0)
        self._run = run

    def store(self, rows: Rows) -> None:
        _copy(self._run, rows)


class Intake:
    def __init__(self, run: Run, feed: Feed, most_tasks: int = 0) -> None:
        """With `most_tasks`, large files may be left to as many other tasks. The feed then stays unfinished."""
        self.run, self.feed, self.most_tasks = run, feed, most_tasks
        self._db, self._feeds, self._parts = run.db, run.state.feeds, run.state.parts
        self._has_tables = False
        with self._db.transaction():
            state = self._feeds.get(feed.name)
            if not state or state.fingerprint != feed.fingerprint:
                self._start_anew()
                stored_recipes.save(self._db, feed.recipe)
            # What this run has noted so far, to go on from.
            self.cursor = dict(state.cursor) if state and _is_of(state, run, feed) else {}
            self._staged_recipe = state.recipe if state else None
            # The cursor's "memory" when the feed was last staged.
            self.memory = state.memory if state else {}
            self._feeds.begin(feed, run.id, self.cursor)

    @property
    def is_outdated(self) -> bool:
        """Whether the feed now asks for more than when it was last staged, or a part lacks something."""
        return self.has_grown or bool(self.outdated_parts)

    @property
    def has_grown(self) -> bool:
        staged = self._staged_recipe
        return bool(staged and staged != self.feed.recipe_id and self._unserved(staged))

    @cached_property
    def outdated_parts(self) -> set[int]:
        """Those whose rows lack what reading them again would give. What one set aside may load now."""
        parts = self._parts.under_other_recipes(self.feed)
        unserved = {recipe: self._unserved(recipe) for recipe in {part.recipe for part in parts}}
        return {p.id for p in parts if "set aside" in p.problems or not unserved[p.recipe].isdisjoint(p.records)}

    def parts(self) -> list[Part]:
        """In the order in which they are applied."""
        return self._parts.of_feed(self.feed.name)

    @contextmanager
    def part(
        self, path: str, delivery: int, file: Mapping[str, Any] | None = None, id_: int = 0, amends: int | None = None
    ) -> Iterator[PartWriter]:
        """Commits the part together with `cursor`."""
        self._create_tables()
        id_, feed = id_ or self._parts.reserve(1)[0], self.feed
        with self._db.transaction():
            # A crash may lose the last parts, which are then read again. Finishing waits for the disk.
            self._db.run("SET LOCAL synchronous_commit = off")
            self._parts.add(
                Part(
                    id_,
                    feed.name,
                    path,
                    delivery,
                    self.run.id,
                    "incoming",
                    "new",
                    file or {},
                    feed.recipe_id,
                    amends=amends,
                )
            )
            writer = _Copier(self.run, id_)
            yield writer
            seen = {name: sorted(values) for name, values in writer.seen.items()}
            counts = Counts(writer.counts, writer.severities, writer.keyless, seen)
            self._parts.set_counts(id_, counts, [*writer.problems, *writer.unlisted()])
            if self.cursor and file is None:  # a file's part says itself how far the source is
                self.save_cursor()

    def save_cursor(self) -> None:
        self._feeds.save_cursor(self.feed.name, self.cursor)

    def note_file(self, part: Part, file: Mapping[str, Any]) -> None:
        if file != part.file:
            self._parts.set_file(part.id, file)

    def digests(self, folder: str) -> dict[str, str]:
        """Of the partner's files that were read from a sub-folder, for whichever feed."""
        return {part.path: content_of(part.file) for part in sorted(self._parts.in_folder(folder), key=lambda p: p.id)}

    def discard(self, parts: Collection[Part]) -> None:
        """Take back parts that are not staged yet."""
        if ids := [part.id for part in parts]:
            self._create_tables()
            with self._db.transaction():
                _delete_rows(self.run, self.feed, ids)
                self._parts.delete(ids)

    def discard_incoming(self) -> None:
        self.discard(self._parts.incoming([self.feed.name]))

    def finish(self, leaving: Collection[Part] = ()) -> None:
        """All is read. The records of the staged parts in `leaving` no longer exist."""
        with self._db.transaction():
            self._parts.set_leaving(self.feed.name, [part.id for part in leaving])
            self.save_cursor()
            self._feeds.set_finished([self.feed.name], True)

    def _unserved(self, recipe: str) -> set[str]:
        return recipes.unserved(stored_recipes.load(self._db, recipe), self.feed)

    def _start_anew(self) -> None:
        self._parts.delete_incoming(self.feed.name)
        self.run.state.assignments.delete(self.feed.name)
        drop_incoming(self.run, self.feed)

    def _create_tables(self) -> None:
        if not self._has_tables:
            create_incoming(self.run, self.feed)
            self._has_tables = True


def noted(run: Run, feed: Feed, name: str) -> Any:
    """In the feed's cursor."""
    state = run.state.feeds.get(feed.name)
    return state.cursor.get(name) if state else None


def is_finished(run: Run, feed: Feed) -> bool:
    state = run.state.feeds.get(feed.name)
    return bool(state and state.finished and _is_of(state, run, feed))


def discard_assignments(run: Run, feed: Feed) -> None:
    """With the rows that they have stored, which belong to no part. Needs a transaction."""
    if parts := run.state.assignments.delete(feed.name):
        _delete_rows(run, feed, sorted(parts))


def _is_of(state: FeedState, run: Run, feed: Feed) -> bool:
    return (state.run, state.fingerprint) == (run.id, feed.fingerprint)


def _delete_rows(run: Run, feed: Feed, parts: list[int]) -> None:
    for table in filter(run.db.exists, (run.own(incoming(each.name)) for each in feed.tables)):
        run.db.run(f"DELETE FROM {table} WHERE _record >> 32 = ANY(%s)", [parts])
