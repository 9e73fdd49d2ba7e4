"""Rows of cells, checked against a layout's table and written to a part."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from detl.engine.extract.part_writer import ABSENT, FILLED, RENAMED, PartWriter
from detl.errors import Unreadable, suggestion
from detl.files.tabular import UNSTORABLE, Block, Row, heading
from detl.files.workbook import ROUNDED, Rounded, Stored
from detl.model.feeds import StagedTable
from detl.rules.sheets.layout import TEXTS, LayoutTable
from detl.sources.tables.columns import ColumnReader, Fault, Reading
from detl.sources.tables.totals import without_totals

_BATCH = 5000
_TOTAL = "this row is a total and no record, so it is not read."
_SHORT = (
    " Its values may be in the wrong columns. If only empty last cells are left out, set "
    "`validation.missing_cells: off`."
)
_LONG = " A cell that holds the separator needs quotes."
_SPARE = " If the program that writes the files ends each row in spare ones, set `source.spare_separators: {}`."
_STORED = (
    "the workbook holds numbers or dates in this text column, so leading and trailing zeros may be lost. "
    "Format the column as text before filling it, or set `validation.number_as_text: off`."
)


class RecordReader:
    def __init__(self, table: LayoutTable, staged: StagedTable, how: Reading) -> None:
        self.table, self.staged, self.how = table, staged, how
        self._level = how.levels.__getitem__
        self._readers = {column.name: ColumnReader(column, how) for column in table.columns}

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordReader, (self.table, self.staged, self.how)

    @property
    def headings(self) -> set[str]:
        return {name for column in self.table.columns for name in column.headings}

    def read(
        self,
        rows: Iterator[Row],
        writer: PartWriter,
        *,
        is_workbook: bool = False,
        block: Block | None = None,
        numbered: Callable[[Sequence[int]], Iterable[int]] | None = None,
        first_width: int = 0,
        is_last: bool = True,
        is_unended: bool = False,
    ) -> list[int]:
        """The first row is the header. Returns the lines of the rows that are staged with nothing to say of them.

        For a piece of a file: a `block` that comes before the other rows, the record numbers for some lines, the
        width of the file's first row, and whether the piece is its last.
        `is_unended` says that no line break follows the last row.
        """
        line, header = next(rows)
        names = [heading(cell) for cell in header]
        writer.counts[self.table.name] += 0
        if fault := self._not_a_header(names):
            writer.file_problem("error", line, "", fault)
            return []
        positions = self._positions(line, header, writer)
        writer.seen[ABSENT].update(self.staged.columns.keys() - positions)
        if is_last:
            placed = {index: self._readers[name].column for name, index in positions.items()}
            rows = without_totals(rows, placed, lambda line: writer.problem("warning", line, "", _TOTAL))
        if is_unended and self._level("missing_cells") != "off":
            rows = _unless_cut_off(rows, len(header))
        nameless = {index for index, name in enumerate(names) if not name}
        texts = [name for name in positions if is_workbook and self._readers[name].column.type in TEXTS]
        unwarned, plain, blank = list(texts), list[int](), len(nameless)
        blocks = self._blocks(rows, len(header), first_width)
        for (lines, columns), faults in chain([(block, list[Fault]())] if block else (), blocks):
            for index in sorted(nameless):
                if any(map(str.strip, columns[index])):
                    nameless.remove(index)
                    message = "it has no heading, so it is not read."
                    self._report("unknown_column", writer, line, f"column {index + 1}", message)
            named = {name: columns[index] for name, index in positions.items()}
            for name in texts:
                stored = [row for row, cell in enumerate(named[name]) if isinstance(cell, Stored)]
                if stored and name in unwarned:
                    unwarned.remove(name)
                    self._report("number_as_text", writer, lines[stored[0]], name, _STORED)
                level = "error" if self._level("type") == "error" else "set aside"
                faults += [
                    Fault(row, name, ROUNDED, level, False) for row in stored if type(named[name][row]) is Rounded
                ]
            records = numbered(lines) if numbered else writer.records(len(lines))
            odd = self._batch(lines, records, named, faults, writer)
            if numbered:
                plain += [line for row, line in enumerate(lines) if row not in odd] if odd else lines
        return plain if len(nameless) == blank else []

    def swallowed(self, writer: PartWriter, first: int, last: int) -> None:
        message = (
            f"a quote here and one on line {last} make one cell of what looks like several rows. "
            'Put a cell that holds a " in quotes, and write the " twice. If it is one cell, set '
            "`validation.stray_quote: off`."
        )
        if (level := self._level("stray_quote")) != "off":
            writer.problem(level, first, "", message)

    def _report(self, check: str, writer: PartWriter, line: int, place: str, message: str) -> None:
        if (level := self._level(check)) != "off":
            writer.file_problem(level, line, place, message)

    def _not_a_header(self, names: list[str]) -> str | None:
        """In a file without a header, a cell can happen to spell a column's name."""
        found = len(self.headings.intersection(names))
        expected = sum(not column.optional for column in self.table.columns)
        if 2 * found >= min(expected, sum(map(bool, names))):
            return None
        return f"this line names only {found} of the {expected} columns of {self.table.name}. Is the header missing?"

    def _positions(self, line: int, header: list[str], writer: PartWriter) -> dict[str, int]:
        names = [heading(cell) for cell in header]
        extra = {name: index for index, name in enumerate(names) if name and name not in self.headings}
        can_quote = len(self.headings.intersection(names)) > 1  # else the line may still be data
        positions = {}
        for column in self.table.columns:
            found = [index for index, name in enumerate(names) if name in column.headings]
            if len(found) > 1:
                writer.file_problem("error", line, column.name, "the header has this column more than once.")
            elif found:
                positions[column.name] = found[0]
            elif column.key or (column.required and self._level("required") in ("error", "set aside")):
                hint = suggestion(column.headings[0], extra if can_quote else ())
                writer.file_problem("error", line, column.name, f"the header lacks this required column.{hint}")
            elif not column.optional:
                message = "the header lacks this column, so it counts as empty."
                self._report("missing_column", writer, line, column.name, message)
        if extra:
            writer.seen[RENAMED].update(column.name for column in self.table.columns if column.name not in positions)
        for index in extra.values():
            place = " ".join(UNSTORABLE.sub("", header[index]).split())[:60] if can_quote else f"column {index + 1}"
            self._report("unknown_column", writer, line, place, "the layout has no such column, so it is not read.")
        return positions

    def _blocks(self, rows: Iterator[Row], width: int, first_width: int) -> Iterator[tuple[Block, list[Fault]]]:
        for batch in _batches(rows):
            first_width = first_width or (len(batch[0][1]) if batch[1:] else 0)
            batch, faults = self._fitted(batch, width, first_width)
            lines, cells = zip(*batch, strict=True)
            yield Block(lines, list(zip(*cells, strict=True))), faults

    def _fitted(self, batch: list[Row], width: int, first_width: int) -> tuple[list[Row], list[Fault]]:
        """Surplus cells mean that others may be shifted, unless several rows all end in the same empty ones.

        Without a `first_width`, the row is its file's only one.
        """
        widths = {len(cells) for _, cells in batch}
        if widths == {width}:
            return batch, []
        usual, faults = max(width, min(first_width, *widths)) if first_width else width + self.how.spare_separators, []
        for row, (_, cells) in enumerate(batch):
            if len(cells) < width:
                level = self._level("missing_cells")
                advice = " The missing ones count as empty." if level == "warning" else _SHORT
            elif "".join(cells[width:]).strip():
                level, advice = self._level("extra_cells"), _LONG
            elif len(cells) > usual:
                level, advice = (
                    self._level("extra_cells"),
                    _LONG + ("" if first_width else _SPARE.format(len(cells) - width)),
                )
            else:
                continue
            if level != "off":
                message = f"the row has {len(cells)} cells and the header {width}.{advice}"
                faults.append(Fault(row, "", message, level, has_value=level == "warning"))
        return [(line, (cells + [""] * width)[:width]) for line, cells in batch], faults

    def _batch(
        self,
        lines: Sequence[int],
        records: Iterable[int],
        cells: Mapping[str, Sequence[str]],
        faults: list[Fault],
        writer: PartWriter,
    ) -> set[int]:
        """Returns the rows that have a fault, or delete."""
        columns: dict[str, Sequence[str]] = {}
        deleted: list[bool] = []
        for name in sorted(cells, key=lambda name: not self._readers[name].column.delete_flag):
            columns[name], found = self._readers[name].read(cells[name], deleted)
            faults += found
            if self._readers[name].column.delete_flag:
                deleted = [flag == "t" for flag in columns[name]]
        aside = {fault.row for fault in faults if fault.severity == "set aside"}
        # Without a key that can be trusted, a row must not displace any record.
        unknown = {fault.row for fault in faults if not fault.has_value and fault.column in ("", *self.staged.key)}
        keyless = aside & unknown if self.staged.key else aside
        uncounted = set(aside)
        for fault in sorted(faults):
            if fault.severity != "set aside":
                writer.problem(fault.severity, lines[fault.row], fault.column, fault.message)
            else:
                writer.problem("set aside", lines[fault.row], fault.column, fault.message, fault.row in uncounted)
                uncounted.discard(fault.row)
        if keyless:
            writer.keyless += len(keyless)
        writer.counts[self.table.name] += len(lines)
        gone = {row: "deleted" for row, flag in enumerate(deleted) if flag} | dict.fromkeys(aside, "rejected")
        if not writer.severities["error"]:
            self._write({"_record": [*map(str, records)], "_line": [*map(str, lines)]}, columns, gone, keyless, writer)
        return {*gone, *(fault.row for fault in faults)}

    def _write(
        self,
        place: Mapping[str, Sequence[str]],
        columns: Mapping[str, Sequence[str]],
        gone: Mapping[int, str],
        keyless: set[int],
        writer: PartWriter,
    ) -> None:
        """Of a row that is gone only the key is kept, so that it replaces the version before it."""
        empty = [""] * len(place["_line"])
        names = [name for name in self.staged.columns if name in columns or self.how.is_text]
        rows: dict[str, Sequence[str]] = {**{name: columns.get(name) or empty for name in names}, **place}
        if gone:
            marks = sorted(set(gone) - keyless)
            keys = {name: [rows[name][row] for row in marks] for name in (*self.staged.key, *place)}
            self._store({**keys, "_gone": [gone[row] for row in marks]}, writer)
            rows = {name: [cell for row, cell in enumerate(cells) if row not in gone] for name, cells in rows.items()}
        writer.seen[FILLED].update(name for name in names if any(rows[name]))
        self._store(rows, writer, null="\\N" if self.how.is_text else "")

    def _store(self, columns: Mapping[str, Sequence[str]], writer: PartWriter, null: str = "") -> None:
        writer.write(self.staged, columns, map("\t".join, zip(*columns.values(), strict=True)), null)


def _unless_cut_off(rows: Iterator[Row], width: int) -> Iterator[Row]:
    """Half a row may end in half a number. A program that leaves out empty cells does so in other rows too."""
    short, line = list[int](), 0
    for line, cells in rows:
        if len(cells) < width and len(short) < 2:
            short.append(line)
        yield line, cells
    if short == [line]:
        raise Unreadable("the file ends in the middle of this row. If it is not cut off, add a line break.", line)


def _batches(rows: Iterator[Row]) -> Iterator[list[Row]]:
    """The rows before a place that cannot be read are still checked."""
    batch: list[Row] = []
    try:
        for row in rows:
            batch.append(row)
            if len(batch) == _BATCH:
                yield batch
                batch = []
    except Unreadable:
        yield from filter(None, [batch])
        raise
    yield from filter(None, [batch])
