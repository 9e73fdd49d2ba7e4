"""A spreadsheet of a rule set, read into rows by heading."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from detl.errors import Problem, Refused, Unreadable, refuse, suggestion
from detl.files.tabular import Row, heading, read_rows
from detl.files.workbook import ROUNDED, Rounded, Stored


@dataclass(frozen=True)
class SheetRow:
    file: str
    line: int
    cells: Mapping[str, str]  # a workbook's numbers and dates are `Stored`

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def problem(self, message: str, where: str = "") -> Problem:
        return Problem(self.file, self.line, message, where)


def sql_name(text: str) -> str:
    """The name by which rules know a table or column: "Birth Date" is birth_date."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFC", text).lower()).strip("_")


def lines_of(path: Path, file: str, known: Collection[str] | None, *, backslashes: bool = False) -> Iterator[Row]:
    """The header first, which is found by the `known` headings. Raises Refused."""
    try:
        yield from read_rows(path, known, backslashes=backslashes)
    except Unreadable as error:
        raise Refused([Problem(file, error.line, str(error))]) from None


def read_sheet(
    path: Path, file: str, required: Sequence[str] = (), optional: Sequence[str] = (), *, backslashes: bool = False
) -> list[SheetRow]:
    """The rows of a sheet. Other columns are the author's notes, unless they look like a misspelt known one."""
    known = {heading(name): name for name in (*required, *optional)}
    (line, header), *rows = lines_of(path, file, known, backslashes=backslashes)
    names = [known.get(heading(cell)) or sql_name(cell) for cell in header]
    problems = [Problem(file, line, message) for message in _header_faults(names, required, optional)]
    # Without known headings the first line is taken for the header, and it may be a title.
    read = range(len(names)) if known else [index for index, name in enumerate(names) if name]
    refuse([*problems, *row_faults(file, line, rows, read, "" if known else " The header must be the first line.")])
    return [SheetRow(file, number, by_name(names, cells)) for number, cells in rows]


def row_faults(file: str, header: int, rows: list[Row], read: Collection[int], hint: str = "") -> Iterator[Problem]:
    """`read` are the places of the cells that the header on that line names."""
    for number, cells in rows:
        if any(cell.strip() for index, cell in enumerate(cells) if index not in read):
            advice = f"A cell that holds the separator needs quotes.{hint}"
            yield Problem(file, number, f"this row has more cells than the header on line {header}. {advice}")
        elif "\0" in "".join(cells):
            yield Problem(file, number, "this row holds a NUL character, which PostgreSQL cannot store.")
        elif any(isinstance(cell, Rounded) for cell in cells):
            yield Problem(file, number, ROUNDED)


def by_name(names: list[str], cells: list[str]) -> dict[str, str]:
    pairs = zip_longest(names, cells, fillvalue="")
    return {name: cell if isinstance(cell, Stored) else cell.strip() for name, cell in pairs if name}


def _header_faults(names: list[str], required: Sequence[str], optional: Sequence[str]) -> list[str]:
    absent = [name for name in optional if name not in names]
    others = [name for name in names if name and name not in (*required, *optional)]
    return [
        *(f'the column "{name}" is missing.' for name in required if name not in names),
        *(f'the column "{name}" is there twice.' for name in sorted(set(names)) if name and names.count(name) > 1),
        *(f'unknown column "{name}".{hint}' for name in others if (hint := suggestion(name, absent, 0.88))),
    ]
