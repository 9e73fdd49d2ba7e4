"""Rows of cells, checked against a layout's table and written to a part."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from zoneinfo import ZoneInfo

from detl.errors import suggestion
from detl.project import Partner
from detl.rules.layout import BOOLEANS, LayoutColumn, LayoutTable
from detl.rules.names import uses_column
from detl.rules.ruleset import RuleSet
from detl.sources import values
from detl.sql import fingerprint
from detl.tabular import Row, Unreadable, heading
from detl.warehouse.intake import PartWriter
from detl.warehouse.model import Feed, ForeignKey, StagedTable

_BATCH = 5000
_TYPES = {"varchar": "text", "integer": "bigint", "decimal": "numeric"}


def table_feed(table: LayoutTable, rule_set: RuleSet, partner: Partner) -> Feed:
    """An identifier is staged only if a key or a rule needs it."""
    referred = {column.references for other in rule_set.layout.values() for column in other.columns}
    columns = {
        column.name: _TYPES.get(column.type, column.type)
        for column in table.columns
        if not column.identifier
        or column.key
        or column.references
        or (table.name, column.name) in referred
        or uses_column(rule_set, table.name, column.name)
    }
    key = tuple(column.name for column in table.columns if column.key)
    foreign_keys = tuple(ForeignKey(column.name, *column.references) for column in table.columns if column.references)
    source = partner.source
    reading = (source.delivery, source.encoding, source.date_format, source.decimal, source.missing, partner.timezone)
    staged = StagedTable(table.name, columns, key, foreign_keys=foreign_keys)
    return Feed(table.name, (staged,), fingerprint(staged, table.columns, reading))


class RecordReader:
    def __init__(self, table: LayoutTable, staged: StagedTable, partner: Partner) -> None:
        self.table, self.staged = table, staged
        self._missing = frozenset(partner.source.missing)
        self._converters = {column.name: _converter(column, partner) for column in table.columns}

    @property
    def headings(self) -> set[str]:
        return {name for column in self.table.columns for name in column.headings}

    def read(self, rows: Iterator[Row], writer: PartWriter) -> None:
        """The first row is the header."""
        line, header = next(rows)
        names = [heading(cell) for cell in header]
        writer.counts[self.table.name] += 0
        if fault := self._not_a_header(names):
            writer.problem("error", line, "", fault)
            return
        positions = self._positions(line, header, writer)
        nameless = {index for index, name in enumerate(names) if not name}
        for batch in _batches(rows):
            batch = _fitted(batch, len(header), writer)
            for index in sorted(nameless):
                if any(cells[index].strip() for _, cells in batch):
                    nameless.remove(index)
                    writer.problem("warning", line, f"column {index + 1}", "it has no heading, so it is not read.")
            self._batch(batch, positions, writer)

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
                writer.problem("error", line, column.name, "the header has this column more than once.")
            elif found:
                positions[column.name] = found[0]
            elif column.required:
                hint = suggestion(column.headings[0], extra if can_quote else ())
                writer.problem("error", line, column.name, f"the header lacks this required column.{hint}")
            elif not column.optional:
                writer.problem("warning", line, column.name, "the header lacks this column, so it counts as empty.")
        for index in extra.values():
            place = " ".join(header[index].replace("\0", "").split())[:60] if can_quote else f"column {index + 1}"
            writer.problem("warning", line, place, "the layout has no such column, so it is not read.")
        return positions

    def _batch(self, batch: list[Row], positions: dict[str, int], writer: PartWriter) -> None:
        lines, rows = zip(*batch, strict=True)
        columns = list(zip(*rows, strict=True))
        cells = {name: self._cleaned(columns[index]) for name, index in positions.items()}
        results = {name: self._converters[name](column) for name, column in cells.items()}
        flags = [
            results[column.name][0] for column in self.table.columns if column.delete_flag and column.name in cells
        ]
        gone = ["deleted" * (flag == "t") for flag in flags[0]] if flags else None
        faults = [(row, name, fault) for name, (_, bad) in results.items() for row, fault in bad.items()]
        for column in self.table.columns:
            if column.required and "" in cells.get(column.name, ()):
                empty = (row for row, cell in enumerate(cells[column.name]) if not cell)
                needed = (row for row in empty if column.key or not (gone and gone[row]))
                faults += [(row, column.name, "a required value is missing") for row in needed]
        for row, name, fault in sorted(faults):
            writer.problem("error", lines[row], name, f"{fault}.")
        writer.counts[self.table.name] += len(rows)
        if not writer.severities["error"]:
            staged = {name: results[name][0] for name in self.staged.columns if name in results}
            place = {"_record": list(map(str, writer.records(len(rows)))), "_line": list(map(str, lines))}
            writer.write(self.staged, {**staged, **place, **({"_gone": gone} if gone else {})})

    def _cleaned(self, cells: Sequence[str]) -> list[str]:
        stripped = list(map(str.strip, cells))
        return ["" if cell in self._missing else cell for cell in stripped] if self._missing else stripped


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


def _fitted(batch: list[Row], width: int, writer: PartWriter) -> list[Row]:
    """Surplus cells mean that the others may be in the wrong columns, unless every row ends in the same empty ones."""
    widths = {len(cells) for _, cells in batch}
    if widths == {width}:
        return batch
    usual = max(width, min(widths))
    for line, cells in batch:
        counts = f"the row has {len(cells)} cells and the header {width}."
        has_surplus = bool("".join(cells[width:]).strip())
        if len(cells) < width:
            writer.problem("warning", line, "", f"{counts} The missing ones count as empty.")
        elif has_surplus or len(cells) > usual:
            message = f"{counts} A cell that holds the separator needs quotes."
            writer.problem("error" if has_surplus else "warning", line, "", message)
    return [(line, (cells + [""] * width)[:width]) for line, cells in batch]


def _converter(column: LayoutColumn, partner: Partner) -> Callable[[Sequence[str]], values.Converted]:
    if column.type in ("varchar", "text"):
        return partial(values.texts, length=column.length)
    zone, source = ZoneInfo(partner.timezone), partner.source
    digits = max(column.precision - column.scale, 0) if column.precision else None
    by_type: dict[str, Callable[[str], str]] = {
        "integer": lambda text: values.integer(text, source.decimal),
        "decimal": lambda text: values.decimal(text, source.decimal, digits),
        "date": lambda text: values.local(values.moment(text, source.date_format), zone)[:10],
        "timestamp": lambda text: values.local(values.moment(text, source.date_format), zone),
        "boolean": _boolean,
    }
    return partial(values.each, convert=partial(_typed, by_type[column.type]))


def _typed(convert: Callable[[str], str], text: str) -> str:
    try:
        return convert(text)
    except values.Unfit as error:
        hint = ". If it stands for no value, list it in `source.missing`" * (not any(map(str.isdigit, text)))
        raise values.Unfit(f"{error}{hint}") from None


def _boolean(text: str) -> str:
    if text.lower() not in BOOLEANS:
        raise values.Unfit(f'not true or false: it has the shape "{values.shape(text)}"')
    return "t" if BOOLEANS[text.lower()] else "f"
