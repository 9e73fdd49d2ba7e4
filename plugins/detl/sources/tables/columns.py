"""A column's cells, converted and checked against its row of the layout."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

from detl.errors import Unfit
from detl.files.limits import LONGEST_KEY
from detl.model.tokens import is_token
from detl.rules.sheets.layout import BOOLEANS, NUMBERS, TEXTS, LayoutColumn
from detl.sources import values

_LISTED = 12  # allowed values in a message


class Fault(NamedTuple):
    row: int
    column: str
    message: str
    severity: str
    has_value: bool = True  # the cell can still be stored


class Reading(NamedTuple):
    """The settings that decide how cells are read, in values that a worker process can take without importing much."""

    levels: Mapping[str, str]  # by check
    spares: bool  # even under `strict`, what no database holds costs only its row
    is_text: bool  # all is staged as text
    timezone: str | None
    encoding: str
    date_format: str | None
    latest_year: int | None
    decimal: str
    missing: tuple[str, ...]
    spare_separators: int


class ColumnReader:
    def __init__(self, column: LayoutColumn, how: Reading) -> None:
        self.column, self._level = column, how.levels.__getitem__
        self._spares, self._missing = how.spares, frozenset(how.missing)
        self._keeps_text = how.is_text and column.type not in TEXTS and not column.delete_flag
        self.convert = _converter(column, how)
        self._limits = [(level, test) for check, test in _limits(column) if (level := self._level(check)) != "off"]

    def read(self, raw: Sequence[str], deleted: Sequence[bool] = ()) -> tuple[Sequence[str], list[Fault]]:
        """The cells as COPY reads them. A row that deletes needs only its key."""
        cells = list(map(str.strip, raw))
        if self._missing:
            cells = ["" if cell in self._missing else cell for cell in cells]
        converted, faults = self._typed(cells)
        faults += self._beyond_limits(cells, converted)
        if self.column.key and max(map(len, cells)) > LONGEST_KEY:
            message = f"a key has at most {LONGEST_KEY} characters."
            long = (row for row, cell in enumerate(cells) if len(cell) > LONGEST_KEY)
            faults += [Fault(row, self.column.name, message, "set aside", False) for row in long]
        level = self._level("required")
        if self.column.required and "" in converted and (level != "off" or self.column.key):
            explained = {fault.row for fault in faults if fault.severity != "warning"}
            faults += [
                Fault(row, self.column.name, "a required value is missing.", _firm(level, self.column.key), False)
                for row, cell in enumerate(converted)
                if not cell and row not in explained and (self.column.key or not (deleted and deleted[row]))
            ]
        return converted, faults

    def _typed(self, cells: list[str]) -> tuple[Sequence[str], list[Fault]]:
        converted, bad = self.convert(cells)
        level, name = self._level("type"), self.column.name
        if not bad or level in ("error", "set aside"):
            spared = {row for row in bad if self._spares and values.is_unstorable(cells[row], self.column.type)}
            return converted, [
                Fault(row, name, f"{fault}.", "set aside" if row in spared else level, False)
                for row, fault in bad.items()
            ]
        if self._keeps_text:
            as_text, unstorable = values.texts(cells)
            converted = [as_text[row] if row in bad else cell for row, cell in enumerate(converted)]
            faults = [Fault(row, name, f"{bad[row]}.", level) for row in bad if level != "off" and converted[row]]
            return converted, faults + [
                Fault(row, name, f"{why}.", "set aside", False) for row, why in unstorable.items()
            ]
        level = _firm(level, self.column.key or self.column.delete_flag or self.column.type in TEXTS)
        effect = " The cell counts as empty." if level == "warning" else ""
        return converted, [Fault(row, name, f"{fault}.{effect}", level, False) for row, fault in bad.items()]

    def _beyond_limits(self, cells: list[str], converted: Sequence[str]) -> Iterator[Fault]:
        column = self.column
        is_short = column.length and max(map(len, cells)) <= column.length
        limits = [(level, test) for level, test in self._limits if not (is_short and test is _length)]
        if not limits:
            return
        typed = self.convert(cells)[0] if self._keeps_text else converted
        distinct = {cell: value for cell, value in zip(cells, typed, strict=True) if value and not is_token(cell)}
        for level, test in limits:
            if bad := {cell: fault for cell, value in distinct.items() if (fault := test(column, cell, value))}:
                yield from (Fault(row, column.name, bad[cell], level) for row, cell in enumerate(cells) if cell in bad)


def _firm(level: str, is_needed: bool) -> str:
    """Some rows cannot be loaded, whatever the check's level."""
    return "set aside" if is_needed and level != "error" else level


def _limits(column: LayoutColumn) -> Iterator[tuple[str, Callable[[LayoutColumn, str, str], str | None]]]:
    """Each test takes a cell as it is in the file and as it is stored."""
    if column.type in TEXTS and column.length:
        yield "length", _length
    if column.type == "decimal" and column.precision:
        yield "length", _digits
    if column.allowed:
        yield "allowed", _allowed
    if column.pattern:
        yield "pattern", _pattern
    if column.minimum or column.maximum:
        yield "range", _range


def _length(column: LayoutColumn, cell: str, _: str) -> str | None:
    length = len(cell) - cell.count("\r\n")
    if length > column.length:
        return f"the text has {length:,} characters, and the layout allows {column.length:,}."
    return None


def _digits(column: LayoutColumn, _: str, value: str) -> str | None:
    digits = max(column.precision - column.scale, 0)
    if Decimal(value).copy_abs() >= 10**digits:
        return f"the number has more than the {digits} digits before its decimal mark that the layout allows."
    return None


def _allowed(column: LayoutColumn, cell: str, value: str) -> str | None:
    if Decimal(value) in map(Decimal, column.allowed) if column.type in NUMBERS else cell in column.allowed:
        return None
    listed = ", ".join(column.allowed) if len(column.allowed) <= _LISTED else "see the layout"
    return f'not one of the allowed values ({listed}): it has the shape "{values.shape(cell)}".'


def _pattern(column: LayoutColumn, cell: str, _: str) -> str | None:
    if re.fullmatch(column.pattern, cell):
        return None
    return f'it does not match the pattern {column.pattern}: it has the shape "{values.shape(cell)}".'


def _range(column: LayoutColumn, _: str, value: str) -> str | None:
    def is_before(first: str, second: str) -> bool:
        if column.type in NUMBERS:
            return Decimal(first) < Decimal(second)
        return first[:10] < second[:10]

    if column.minimum and is_before(value, column.minimum):
        return f"the value is below the layout's minimum, {column.minimum}."
    if column.maximum and is_before(column.maximum, value):
        return f"the value is above the layout's maximum, {column.maximum}."
    return None


def _converter(column: LayoutColumn, how: Reading) -> Callable[[Sequence[str]], values.Converted]:
    if column.type in TEXTS:
        return values.texts
    zone, between = ZoneInfo(how.timezone) if how.timezone else None, " " if how.is_text else "T"

    def local(text: str) -> str:
        usual = None if how.date_format else values.usual_local(text, zone)
        return usual or values.local(values.moment(text, how.date_format, how.latest_year), zone)

    by_type: dict[str, Callable[[str], str]] = {
        "integer": lambda text: values.integer(text, how.decimal),
        "decimal": lambda text: values.decimal(text, how.decimal),
        "date": lambda text: local(text)[:10],
        "timestamp": lambda text: local(text).replace("T", between),
        "boolean": _boolean,
    }
    other_mark = ("," if how.decimal == "." else ".") if column.type in NUMBERS else None
    each = partial(values.each, convert=partial(_with_hint, by_type[column.type], other_mark))
    if column.type not in NUMBERS:
        return each
    fraction = r"(?:\.[0-9]{1,18})?" if (column.type, how.decimal) == ("decimal", ".") else ""
    are_plain = re.compile(rf"(?:(?:-?[0-9]{{1,18}}{fraction})?;)*+").fullmatch

    def numbers(cells: Sequence[str]) -> values.Converted:
        text = ";".join([*cells, ""])
        return (cells, {}) if are_plain(text) and text.count(";") == len(cells) else each(cells)

    return numbers


def _with_hint(convert: Callable[[str], str], other_mark: str | None, text: str) -> str:
    """Names the setting that may settle a fault."""
    try:
        return convert(text)
    except Unfit as error:
        hint = "" if any(map(str.isdigit, text)) else ". If it stands for no value, list it in `source.missing`"
        if other_mark and values.is_number_with(text, other_mark):
            hint += f'. If "{other_mark}" is the decimal mark, set `source.decimal: "{other_mark}"`'
        raise Unfit(f"{error}{hint}") from None


def _boolean(text: str) -> str:
    if text.lower() not in BOOLEANS:
        raise Unfit(f'not true or false: it has the shape "{values.shape(text)}"')
    return "t" if BOOLEANS[text.lower()] else "f"
