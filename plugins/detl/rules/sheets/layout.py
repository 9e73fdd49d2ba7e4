"""layout.csv: the tables and columns of a partner's CSV extract."""

import csv
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from detl.errors import Problem, refuse, suggestion
from detl.files import dates
from detl.files.tabular import heading
from detl.rules.sheets.sheet import SheetRow, read_sheet, sql_name

LONGEST_NAME = 50
TEXTS = ("varchar", "text")
NUMBERS = ("integer", "decimal")

_OPTIONAL = (
    *("length", "precision", "scale", "required", "key", "references", "identifier"),
    *("optional", "delete_flag", "also_named", "file_pattern", "description"),
    *("allowed", "allowed_values", "pattern", "min", "minimum", "max", "maximum"),
)
HEADINGS = ("table", "column", "type", *_OPTIONAL)
_SPELLINGS = {
    "varchar": ("varchar", "char", "string", "character varying"),
    "text": ("text",),
    "integer": ("integer", "int", "bigint", "smallint"),
    "decimal": ("decimal", "numeric", "number", "float"),
    "date": ("date",),
    "timestamp": ("timestamp", "datetime"),
    "boolean": ("boolean", "bool"),
}
_TYPES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "x"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}


@dataclass(frozen=True)
class LayoutColumn:
    name: str
    type: str
    length: int = 0  # 0: not given
    precision: int = 0
    scale: int = 0
    required: bool = False
    key: bool = False
    references: tuple[str, str] | None = None
    identifier: bool = False
    optional: bool = False  # files may lack the column
    delete_flag: bool = False  # true in this column deletes the row's key
    headings: tuple[str, ...] = ()
    allowed: tuple[str, ...] = ()
    pattern: str = ""
    minimum: str = ""  # a number, or a day in ISO form
    maximum: str = ""
    unstated: Problem | None = field(default=None, repr=False, compare=False)  # its row, if `identifier` is empty


@dataclass(frozen=True)
class LayoutTable:
    name: str
    columns: tuple[LayoutColumn, ...]
    file_pattern: str = ""
    warnings: tuple[Problem, ...] = field(default=(), repr=False)


def read_layout(path: Path, file: str) -> dict[str, LayoutTable]:
    problems: list[Problem] = []
    rows: dict[str, list[SheetRow]] = {}
    for row in read_sheet(path, file, HEADINGS[:3], _OPTIONAL):
        rows.setdefault(sql_name(row["table"]), []).append(row)
    tables = {name: _table(name, table_rows, problems) for name, table_rows in rows.items()}
    refuse(sorted(problems, key=lambda problem: problem.line or 0))
    return tables


def broken_references(tables: Mapping[str, LayoutTable]) -> Iterator[Problem]:
    known = [f"{table.name}.{column.name}" for table in tables.values() for column in table.columns]
    for table in tables.values():
        for column in table.columns:
            if column.references and (name := ".".join(column.references)) not in known:
                message = f'references "{name}", which is not a table.column of the layout.{suggestion(name, known)}'
                yield Problem("layout", None, message, f"{table.name}.{column.name}")


def _table(name: str, rows: list[SheetRow], problems: list[Problem]) -> LayoutTable:
    columns: dict[str, LayoutColumn] = {}
    warnings = []
    for row in rows:
        where = f"{name}.{sql_name(row['column'])}"
        try:
            column = _column(row)
        except ValueError as error:
            problems.append(row.problem(str(error), where))
            continue
        if columns.setdefault(heading(column.name), column) is not column:
            problems.append(row.problem("the table has this column already.", where))
        if column.type == "varchar" and not column.length:
            warnings.append(row.problem("no length is given, so any is allowed.", where))
        if column.type == "decimal" and not column.precision:
            warnings.append(row.problem("no precision and scale are given, so any are allowed.", where))
    flags = sum(column.delete_flag for column in columns.values())
    if flags > 1 or (flags and not any(column.key for column in columns.values())):
        problems.append(rows[0].problem("a table with a delete flag has one such column, and needs a key.", name))
    pattern = next((row["file_pattern"] for row in rows if row["file_pattern"]), "")
    return LayoutTable(name, tuple(columns.values()), pattern, tuple(warnings))


def _column(row: SheetRow) -> LayoutColumn:
    for cell in ("table", "column"):
        if not 0 < len(sql_name(row[cell]).encode()) <= LONGEST_NAME:
            raise ValueError(f"the {cell} needs a name of 1 to {LONGEST_NAME} characters.")
    if row["type"].lower() not in _TYPES:
        raise ValueError(f'unknown type "{row["type"]}". The types are {", ".join(_SPELLINGS)}.')
    table, _, column = row["references"].partition(".")
    names = (row["column"], *row["also_named"].split(","))
    type_ = "boolean" if _flag(row, "delete_flag") else _TYPES[row["type"].lower()]
    minimum, maximum = _range(row, type_)
    return LayoutColumn(
        name=sql_name(row["column"]),
        type=type_,
        length=_number(row, "length"),
        precision=_number(row, "precision"),
        scale=_number(row, "scale"),
        required=_flag(row, "required") or _flag(row, "key"),
        key=_flag(row, "key"),
        references=(sql_name(table), sql_name(column)) if table else None,
        identifier=_flag(row, "identifier"),
        optional=_flag(row, "optional"),
        delete_flag=_flag(row, "delete_flag"),
        headings=tuple(heading(name) for name in names if heading(name)),
        allowed=_allowed(row["allowed"] or row["allowed_values"], type_),
        pattern=_pattern(row["pattern"]),
        minimum=minimum,
        maximum=maximum,
        unstated=None if row["identifier"] else row.problem(""),
    )


def _allowed(text: str, type_: str) -> tuple[str, ...]:
    lines = csv.reader(text.splitlines(), skipinitialspace=True)
    allowed = tuple(value.strip() for line in lines for value in line if value.strip())
    if allowed and type_ not in (*TEXTS, *NUMBERS):
        raise ValueError(f"allowed values are for text and numbers, and this is a {type_}.")
    if type_ in NUMBERS and not all(map(_NUMBER.fullmatch, allowed)):
        raise ValueError(f'allowed is "{text}". Expected numbers, separated by commas.')
    return allowed


def _pattern(text: str) -> str:
    try:
        with warnings.catch_warnings(action="error", category=FutureWarning):
            return re.compile(text).pattern
    except FutureWarning:  # Python would read it as another pattern than grep or PostgreSQL do
        raise ValueError("the pattern is ambiguous. Write [0-9] for [[:digit:]], and escape signs in a set.") from None
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"the pattern is not a regular expression: {error}.") from None


def _range(row: SheetRow, type_: str) -> tuple[str, str]:
    low, high = row["min"] or row["minimum"], row["max"] or row["maximum"]
    if (low or high) and type_ not in (*NUMBERS, "date", "timestamp"):
        raise ValueError(f"min and max are for numbers and dates, and this is a {type_}.")
    low, high = (text and _bound(text, type_) for text in (low, high))
    if low and high and (float(low) > float(high) if type_ in NUMBERS else low > high):
        raise ValueError("min is above max.")
    return low, high


def _bound(text: str, type_: str) -> str:
    if type_ in NUMBERS:
        if _NUMBER.fullmatch(text):
            return text
        raise ValueError(f'min or max is "{text}". Expected a number such as 1.5, or nothing.')
    for read in (dates.iso, dates.spelled):
        with suppress(ValueError):
            return read(text).date().isoformat()
    raise ValueError(f'min or max is "{text}". Expected a day such as 1900-01-31, which can be read in only one way.')


def _number(row: SheetRow, cell: str) -> int:
    text = row[cell].removesuffix(".0") or "0"
    if not (text.isascii() and text.isdigit()):
        raise ValueError(f'{cell} is "{row[cell]}". Expected a whole number, or nothing.')
    return int(text)


def _flag(row: SheetRow, cell: str) -> bool:
    text = row[cell].lower() or "no"
    if text not in BOOLEANS:
        raise ValueError(f'{cell} is "{row[cell]}". Expected yes, no or nothing.')
    return BOOLEANS[text]
