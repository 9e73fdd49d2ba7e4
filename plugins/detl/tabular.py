"""Delimited text and xlsx as people save them: any common separator, any line end, a title above the header."""

import csv
import gzip
import itertools
import re
import unicodedata
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from detl.workbook import BadWorkbook, Sheet, visible_sheets

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30
LONGEST_CELL = 10_000_000

_EMPTY = "the file is empty: it needs at least a header line."

Row = tuple[int, list[str]]


class Unreadable(Exception):
    """The rest of a file cannot be read."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def heading(text: str) -> str:
    """A column's name without what differs between savings: case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def read_rows(
    path: Path,
    known: Collection[str] | None,
    encoding: str = "utf-8-sig",
    decimal_mark: str = ".",
    warn: Callable[[str], None] = lambda _: None,
    swallowed: Callable[[int, int], None] = lambda *_: None,
    backslashes: bool = False,
) -> Iterator[Row]:
    """The header, then every row that is not blank, each with the line it starts on.

    The header is the line near the top that holds the most `known` headings; if none are known, the first.
    A workbook's numbers are written with `decimal_mark`, and `warn` hears of its sheets that are not read.
    `swallowed` hears the first and last line of a row whose quoted cell seems to hold further rows.
    With `backslashes`, a backslash escapes a quote or another backslash.
    """
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        if is_workbook(path):
            yield from _sheet_rows(_chosen(visible_sheets(path), known, warn), known, decimal_mark)
        else:
            with opener(path, "rt", encoding=encoding, newline="") as lines:
                yield from _rows(map(_unescaped, lines) if backslashes else iter(lines), known, swallowed)
    except BadWorkbook as error:
        raise Unreadable(str(error), error.line) from None
    except UnicodeError:
        name = encoding.removesuffix("-sig").upper()
        raise Unreadable(
            f"the file is not {name} text. Save it as UTF-8; for a partner's data, `source.encoding` can name another "
            "encoding, such as cp1252 or utf-16."
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise Unreadable("the gzip file is damaged or cut short.") from None
    except OSError as error:
        raise Unreadable(f"the file cannot be read: {error.strerror}.") from None


def _unescaped(line: str) -> str:
    return re.sub(r'\\(["\\])', lambda found: found[1].replace('"', '""'), line)


def _rows(lines: Iterator[str], known: Collection[str] | None, swallowed: Callable[[int, int], None]) -> Iterator[Row]:
    csv.field_size_limit(LONGEST_CELL)
    top = list(itertools.islice(lines, HEADER_WITHIN))
    if not any(line.strip() for line in top):
        raise Unreadable(_EMPTY)
    first = next(filter(str.strip, top))
    if "\0" in first:  # no text has it, but UTF-16 read in another encoding is full of it
        raise UnicodeError
    skipped, separator = _find_header(top, known) if known else (0, max(SEPARATORS, key=first.count))
    reader = csv.reader(itertools.chain(top[skipped:], lines), delimiter=separator, skipinitialspace=True, strict=True)
    line, header = skipped + 1, None
    try:
        for cells in reader:
            last = skipped + reader.line_num
            if last > line and header and _holds_rows(cells, separator, len(header)):
                swallowed(line, last)
            if any(map(str.strip, cells)) and not (header and _repeats(header, cells)):
                header = header or cells
                yield line, cells
            line = last + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise Unreadable(f"a cell is longer than {LONGEST_CELL:,} characters, or a quote is open.", line) from None
        raise Unreadable('a quoted cell does not end properly. A " inside a cell is written "".', line) from None


def _holds_rows(cells: list[str], separator: str, width: int) -> bool:
    """Whether each of the row's lines would be a row without the quotes. Prose has a space after its commas."""
    lines = [line for line in re.split("[\r\n]", separator.join(cells)) if line.strip()]
    inside = "".join(cell for cell in cells if "\n" in cell or "\r" in cell)
    has_cells = re.search(f"{re.escape(separator)}(?! )", inside)
    return bool(has_cells) and len(lines) > 1 and all(line.count(separator) == width - 1 for line in lines)


def _repeats(header: list[str], cells: list[str]) -> bool:
    """Files that were joined repeat their header, with each one's byte-order mark in its first cell."""
    return cells[-1] == header[-1] and cells[1:] == header[1:] and heading(cells[0]) == heading(header[0])


def _find_header(top: list[str], known: Collection[str]) -> tuple[int, str]:
    def cells(index: int, separator: str) -> list[str]:
        try:
            return next(csv.reader(top[index:], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return []

    tops = {separator: [cells(index, separator) for index in range(len(top))] for separator in SEPARATORS}
    index, separator = max(
        itertools.product(range(len(top)), SEPARATORS), key=lambda place: _matches(tops[place[1]][place[0]], known)
    )
    _check_header(tops[separator], index, known, ", separated by commas, semicolons, tabs or |")
    return index, separator


def _matches(cells: list[str], known: Collection[str]) -> int:
    return len(set(map(heading, cells)).intersection(known))


def _check_header(top: list[list[str]], index: int, known: Collection[str], form: str = "") -> None:
    if not _matches(top[index], known):
        raise Unreadable(
            f"none of the first {HEADER_WITHIN} lines is a header with the expected column names{form}.", 1
        )
    for above, cells in enumerate(top[:index]):
        # A title fills one cell, or two as in "Exported,today". A row of data can have gaps.
        if sum(bool(cell.strip()) for cell in cells) > max(2, len(top[index]) // 2):
            raise Unreadable(f"this line looks like data, but the header is below it, on line {index + 1}.", above + 1)


def _top(sheet: Sheet) -> list[list[str]]:
    return list(itertools.islice(sheet.rows(), HEADER_WITHIN))


def _chosen(sheets: list[Sheet], known: Collection[str] | None, warn: Callable[[str], None]) -> Sheet:
    """The sheet that has the known headings; if none are known, the first."""
    if not sheets:
        raise Unreadable(_EMPTY)
    scores = [max(_matches(cells, known or ()) for cells in _top(sheet)) for sheet in sheets]
    rivals = [str(sheet.number) for sheet, score in zip(sheets, scores, strict=True) if 2 * score > max(scores)]
    if len(rivals) > 1:
        raise Unreadable(
            f"sheets {' and '.join(rivals)} have the expected columns. "
            "Save each as a file of its own, or hide those that are not to be read."
        )
    best = sheets[scores.index(max(scores))]
    for sheet in sheets:
        if sheet is not best:
            advice = "Save it as a file of its own, or hide it."
            warn(f"sheet {sheet.number} lacks the expected columns, so it is not read. {advice}")
    return best


def _sheet_rows(sheet: Sheet, known: Collection[str] | None, decimal_mark: str) -> Iterator[Row]:
    skipped, header = 0, None
    if known:
        top = _top(sheet)
        skipped = max(range(len(top)), key=lambda index: _matches(top[index], known))
        _check_header(top, skipped, known)
    for line, cells in itertools.islice(enumerate(sheet.rows(decimal_mark), 1), skipped, None):
        if any(map(str.strip, cells)) and not (header and _repeats(header, cells)):
            header = header or cells
            yield line, cells
    if not header:
        raise Unreadable(_EMPTY)
