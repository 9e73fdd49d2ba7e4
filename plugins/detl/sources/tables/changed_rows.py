"""A query that names a column of change times or versions: it is read from its watermark on."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import Field

from detl.db.sql import fingerprint, idents, literal
from detl.db.temporary import Temp, TempTable
from detl.engine.extract.intake import Intake
from detl.engine.stage.delivery_checks import CHANGES
from detl.engine.stage.staging import is_staged
from detl.errors import DetlError, suggestion
from detl.files.tabular import heading
from detl.model.partner_tables import ERASED, incoming, shadow
from detl.project.yaml_files import Section
from detl.sources.tables.columns import ColumnReader
from detl.sources.tables.database import Database, Rows, as_text, cell
from detl.sources.tables.records import RecordReader

_KEYS = TempTable("source_keys")  # the table's key columns
_WEST = timedelta(hours=12)  # how far a time without a zone can be behind UTC

Mark = datetime | int


class Query(Section):
    sql: str = Field(min_length=1)
    changed: str | None = Field(default=None, min_length=1)  # the column of change times or versions
    overlap_minutes: float = Field(default=90, ge=0, le=10**6)  # more than the hour by which clocks go back
    overlap_versions: int = Field(default=1000, ge=0)
    reconcile_days: float = Field(default=7, ge=0, le=10**5)

    @property
    def text(self) -> str:
        return self.sql.strip().rstrip(";")


class ChangedRows:
    """All is read where changes alone might not lead to what the query gives, and every `reconcile_days`."""

    def __init__(self, intake: Intake, database: Database, query: Query, reader: RecordReader, basis: str) -> None:
        """`basis` is a digest of whatever else decides what is staged."""
        self.intake, self.run, self.database, self.query, self.reader = intake, intake.run, database, query, reader
        self.table, self.memory = reader.staged, intake.memory
        self.basis, self.rows = fingerprint(basis, query.text, query.changed), f"(\n{query.text}\n) q"
        self.is_snapshot = self.run.partner.source.is_snapshot
        self.highest: Mark | None = None

    def read(self) -> None:
        intake = self.intake
        intake.discard_incoming()
        if self._can_follow() and self._read_changes():
            checked, leaving = self.memory["checked"], []
        else:
            intake.discard_incoming()
            self.highest, checked = None, self.run.window.source_time.isoformat()
            self._store(f"query {self.table.name}", 0 if self.is_snapshot else self.run.id, self.query.text)
            leaving = [part for part in intake.parts() if part.is_staged and self.is_snapshot]
        mark = self.highest.isoformat() if isinstance(self.highest, datetime) else self.highest
        intake.cursor["memory"] = {"basis": self.basis, "checked": checked, "mark": mark}
        intake.finish(leaving)

    def _can_follow(self) -> bool:
        run, memory = self.run, self.memory
        if run.window.mode == "bulk" or memory.get("basis") != self.basis or memory["mark"] is None:
            return False
        age = run.window.source_time - datetime.fromisoformat(memory["checked"])
        is_recent = timedelta(0) <= age < timedelta(days=self.query.reconcile_days)
        is_sound = is_staged(run, self.intake.feed) and not (self.intake.is_outdated or run.state.parts.any_stopped())
        return is_recent and is_sound

    def _read_changes(self) -> bool:
        """False if the source has a row that no change has brought. The keys come first, so each is among the rows."""
        mark = self.memory["mark"]
        self.highest = datetime.fromisoformat(mark) if isinstance(mark, str) else mark
        with closing(self.database.rows(f"SELECT * FROM {self.rows} WHERE 1 = 0")) as rows:
            header = next(rows)
        compares = self.is_snapshot and not any(column.delete_flag for column in self.reader.table.columns)
        with self.run.db.transaction():
            keys = self._keys(header) if compares else None
            column = self.database.column(header[self._place(header)])
            changes = f"SELECT * FROM {self.rows} WHERE {column} >= {self._since()} OR {column} IS NULL"
            self._store(f"{CHANGES}{self.table.name}", self.run.id, changes)
            return not keys or self._compare(keys)

    def _since(self) -> str:
        assert self.highest is not None
        if isinstance(self.highest, int):
            return str(self.highest - self.query.overlap_versions)
        return self.database.time(self.highest - timedelta(minutes=self.query.overlap_minutes))

    def _store(self, name: str, delivery: int, query: str) -> None:
        with closing(self.database.rows(query)) as rows, self.intake.part(name, delivery) as writer:
            self.reader.read(as_text(self._watched(rows), self.reader.how.decimal), writer)

    def _watched(self, rows: Rows) -> Iterator[Sequence[Any]]:
        """Without the column of changes, unless the layout has it. A time in the future must not move the watermark."""
        header, now = next(rows), self.run.window.source_time
        zone = self.run.partner.timezone
        local = (now.astimezone(ZoneInfo(zone)) if zone else now.astimezone(UTC) - _WEST).replace(tzinfo=None)
        place = self._place(header)
        is_read = heading(header[place]) in self.reader.headings
        yield header if is_read else [*header[:place], *header[place + 1 :]]
        for row in rows:
            mark = self._mark(row[place])
            if isinstance(mark, int) or (mark and mark <= (now if mark.tzinfo else local)):
                self.highest = self._later(mark)
            yield row if is_read else [*row[:place], *row[place + 1 :]]

    def _later(self, mark: Any) -> Mark:
        try:
            found: Mark = mark if self.highest is None else max(mark, self.highest)
        except TypeError:
            raise DetlError(f"The column {self.query.changed} has another type now. Run with --mode bulk.") from None
        return found

    def _mark(self, value: Any) -> Mark | None:
        if value is None or isinstance(value, datetime):
            return value
        if isinstance(value, date):
            return datetime.combine(value, time())
        if isinstance(value, int | Decimal):
            return int(value)
        what = f"In the query for {self.table.name}, {self.query.changed} is of the type {type(value).__name__}"
        raise DetlError(f"{what}. `changed` needs a time or a whole number: cast it in the query.")

    def _place(self, header: Sequence[str]) -> int:
        names, wanted = list(map(heading, header)), self.query.changed or ""
        if heading(wanted) not in names:
            hint = suggestion(wanted, header)
            raise DetlError(f'The query for {self.table.name} gives no column "{wanted}", which `changed` names.{hint}')
        return names.index(heading(wanted))

    def _keys(self, header: Sequence[str]) -> Temp | None:
        """All that the source has, as they would be staged. None without a key column, which the rows' check says."""
        columns = [column for column in self.reader.table.columns if column.key]
        names = [next((name for name in header if heading(name) in each.headings), "") for each in columns]
        if not all(names):
            return None
        db, readers = self.run.db, [ColumnReader(column, self.reader.how) for column in columns]
        keys = _KEYS.fill(db, f"SELECT {idents(self.table.key)} FROM {self.run.own(self.table.name)} WHERE false")
        query = f"SELECT {', '.join(map(self.database.column, names))} FROM {self.rows}"
        with closing(self.database.rows(query)) as rows, db.connection.cursor() as cursor:
            next(rows)
            with cursor.copy(f"COPY {keys} FROM STDIN (NULL '')") as copy:
                while batch := list(islice(rows, 10_000)):
                    texts = (
                        [cell(value, self.reader.how.decimal) for value in each] for each in zip(*batch, strict=True)
                    )
                    cells = (reader.read(each)[0] for reader, each in zip(readers, texts, strict=True))
                    copy.write("".join("\t".join(row) + "\n" for row in zip(*cells, strict=True) if all(row)))
        keys.analyze()
        return keys

    def _compare(self, keys: Temp) -> bool:
        """Deletes the staged records whose keys have gone. Those of patients who opted out are not staged."""
        db, own, name = self.run.db, self.run.own, self.table.name
        select = f"SELECT {idents(self.table.key)} FROM"
        staged = f"{select} {own(name)} UNION ALL {select} {own(shadow(name))} WHERE _gone = 'rejected' AND _is_needed"
        new = f"{select} {own(incoming(name))}"
        erased = (
            db.value(f"SELECT count(*) FROM {own(ERASED)} WHERE name = {literal(name)}")
            if db.exists(own(ERASED))
            else 0
        )
        if db.value(f"SELECT count(*) FROM (TABLE {keys} EXCEPT ({staged}) EXCEPT {new}) AS unknown") > erased:
            return False
        if db.has_rows(f"(SELECT FROM {keys} GROUP BY {idents(self.table.key)} HAVING count(*) > 1) AS twice"):
            return False  # the last of such rows wins, which only the whole result tells
        gone = f"(({staged}) EXCEPT TABLE {keys} EXCEPT {new}) AS gone"
        if db.has_rows(gone):
            (part,) = self.run.state.parts.reserve(1)
            with self.intake.part(f"{CHANGES}{name}, by its keys", self.run.id, id_=part) as writer:
                writer.counts[name] += db.run(
                    f"INSERT INTO {own(incoming(name))} ({idents(self.table.key)}, _record, _line, _gone) "
                    f"SELECT *, {part << 32} + row_number() OVER (), 0, 'deleted' FROM {gone}"
                )
        return True
