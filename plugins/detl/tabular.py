"""Delimited text as people save it: any common separator, any line end, a title above the header."""

import csv
import gzip
import itertools
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30
LONGEST_CELL = 10_000_000

Row = tuple[int, list[str]]


class Unreadable(Exception):
    """The rest of a file cannot be read."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def heading(text: str) -> str:
    """A column's name without what differs between savings: case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def read_rows(path: Path, known: Collection[str] | None, encoding: str = "utf-8-sig") -> Iterator[Row]:
    """The header, then every row that is not blank, each with the line it starts on.

    The header is the line near the top that holds the most `known` headings; if none are known, the first.
    """
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding, newline="") as lines:
            yield from _rows(iter(lines), known)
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


def _rows(lines: Iterator[str], known: Collection[str] | None) -> Iterator[Row]:
    csv.field_size_limit(LONGEST_CELL)
    top = list(itertools.islice(lines, HEADER_WITHIN))
    if not any(line.strip() for line in top):
        raise Unreadable("the file is empty: it needs at least a header line.")
    first = next(filter(str.strip, top))
    if "\0" in first:  # no text has it, but UTF-16 read in another encoding is full of it
        raise UnicodeError
    skipped, separator = _find_header(top, known) if known else (0, max(SEPARATORS, key=first.count))
    reader = csv.reader(itertools.chain(top[skipped:], lines), delimiter=separator, skipinitialspace=True, strict=True)
    line, header = skipped + 1, None
    try:
        for cells in reader:
            if any(map(str.strip, cells)) and not (header and _repeats(header, cells)):
                header = header or cells
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise Unreadable(f"a cell is longer than {LONGEST_CELL:,} characters, or a quote is open.", line) from None
        raise Unreadable('a quoted cell does not end properly. A " inside a cell is written "".', line) from None


def _repeats(header: list[str], cells: list[str]) -> bool:
    """Files that were joined repeat their header, with each one's byte-order mark in its first cell."""
    return cells[-1] == header[-1] and cells[1:] == header[1:] and heading(cells[0]) == heading(header[0])


def _find_header(top: list[str], known: Collection[str]) -> tuple[int, str]:
    def cells(index: int, separator: str) -> list[str]:
        try:
            return next(csv.reader(top[index:], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return []

    def matches(place: tuple[int, str]) -> int:
        return len(set(map(heading, cells(*place))).intersection(known))

    index, separator = max(itertools.product(range(len(top)), SEPARATORS), key=matches)
    if not matches((index, separator)):
        raise Unreadable(
            f"none of the first {HEADER_WITHIN} lines is a header with the expected column names, "
            "separated by commas, semicolons, tabs or |.",
            1,
        )
    width = len(cells(index, separator))
    for above in range(index):
        # A title fills one cell, or two as in "Exported,today". A row of data can have gaps.
        if sum(bool(cell.strip()) for cell in cells(above, separator)) > max(2, width // 2):
            raise Unreadable(f"this line looks like data, but the header is below it, on line {index + 1}.", above + 1)
    return index, separator
