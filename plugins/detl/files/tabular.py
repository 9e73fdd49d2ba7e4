"""Delimited text and xlsx as people save them: any common separator, any line end, a title above the header."""

import csv
import gzip
import itertools
import re
import unicodedata
import zlib
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, NamedTuple

from detl.errors import Unreadable
from detl.files.limits import LONGEST_CELL, LONGEST_LINE
from detl.files.workbook import Sheet, visible_sheets

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30
_LARGEST_BLOCK = 2**23  # characters

UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_BLANKS = '"' + "".join(filter(str.isspace, map(chr, range(0x3001))))
NO_PARQUET = 'Parquet needs the extra "parquet". Install it with: pip install pyarrow'
_EMPTY = "the file is empty: it needs at least a header line."

Row = tuple[int, list[str]]


class NoHeader(Unreadable):
    """No line has any of the expected column names."""


class Block(NamedTuple):
    """Rows of one width, by column."""

    lines: Sequence[int]
    columns: Sequence[Sequence[str]]


class Lines(NamedTuple):
    """Whole rows of a file, not yet parsed."""

    lines: list[str]
    lines_before: int
    separator: str
    header: Row
    first_width: int  # the cells in the file's first row. 0 if that is all that it has
    is_last: bool = False  # of those that hold rows

    def span(self, index: int) -> int:
        """The number of lines in the row that starts at this index. After a fault, all that are left."""
        if '"' not in self.lines[index]:
            return 1
        reader = _reader(map(self.lines.__getitem__, range(index, len(self.lines))), self.separator)
        try:
            next(reader)
        except csv.Error:
            return len(self.lines) - index
        return int(reader.line_num)

    def parsed(
        self, swallowed: Callable[[int, int], None], only: Sequence[int] | None = None, apart: int = 0
    ) -> tuple[Block | None, Iterator[Row]]:
        """A block if all lines make one, and the header with the other rows, among them the last `apart`.

        `only` are the indexes of the lines to read, which must make whole rows.
        """
        block = None if only is not None or len(self.lines) <= apart else self._block(self.lines)
        if block and apart:
            block = Block(block.lines[:-apart], [cells[:-apart] for cells in block.columns])
        runs = _runs(only) if only is not None else [(len(block.lines) if block else 0, len(self.lines))]
        bodies = (
            _body(_reader(self.lines[start:end], self.separator), self.lines_before + start, self.header[1], swallowed)
            for start, end in runs
        )
        return block, itertools.chain([self.header], itertools.chain.from_iterable(bodies))

    def _block(self, lines: list[str]) -> Block | None:
        """If each line is a row as wide as the header, none is blank and none repeats the header."""
        separator, width, text = self.separator, len(self.header[1]), "".join(lines)
        if not (0 < len(text) <= LONGEST_CELL and all(map(str.strip, lines, itertools.repeat(_BLANKS + separator)))):
            return None
        columns: list[Sequence[str]] = []
        if '"' in text:
            with suppress(csv.Error):
                if len(rows := list(_reader(lines, separator))) == len(lines) and set(map(len, rows)) == {width}:
                    columns = list(zip(*rows, strict=True))
        elif set(map(str.count, lines, itertools.repeat(separator))) == {width - 1}:
            cells = separator.join(lines).split(separator)  # they keep the spaces and line ends around them
            columns = [cells[index::width] for index in range(width)]
        if not columns or (self.header[1][-1].strip() in map(str.strip, columns[-1]) and self._repeats_header(lines)):
            return None
        return Block(range(self.lines_before + 1, self.lines_before + 1 + len(lines)), columns)

    def _repeats_header(self, lines: list[str]) -> bool:
        return any(_repeats(self.header[1], cells) for cells in _reader(lines, self.separator))


def heading(text: str) -> str:
    """A column's name without what differs between savings: case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def is_delimited(path: Path) -> bool:
    return path.suffix.lower() not in (".xlsx", ".parquet")


def read_rows(
    path: Path,
    known: Collection[str] | None,
    encoding: str = "utf-8-sig",
    decimal_mark: str = ".",
    warn: Callable[[str], None] = lambda _: None,
    swallowed: Callable[[int, int], None] = lambda *_: None,
    backslashes: bool = False,
    errors: str = "strict",
) -> Iterator[Row]:
    """The header, then every row that is not blank, each with the line it starts on.

    The header is the line near the top that holds the most `known` headings; if none are known, the first.
    A workbook's numbers are written with `decimal_mark`, and `warn` hears of its sheets that are not read.
    `swallowed` hears the first and last line of a row whose quoted cell seems to hold further rows.
    With `backslashes`, a backslash escapes a quote or another backslash.
    """
    if path.suffix.lower() == ".parquet":
        if not find_spec("pyarrow"):
            raise Unreadable(NO_PARQUET)
        from detl.files.parquet import parquet_rows

        yield from parquet_rows(path, lambda name: heading(name) in (known or ()), decimal_mark)
        return
    with _reading(encoding):
        if is_workbook(path):
            yield from _sheet_rows(_chosen(visible_sheets(path), known, warn), known, decimal_mark)
            return
        with _open(path, encoding, errors) as file:
            lines, skipped, separator = _start(map(_unescaped, _lines(file)) if backslashes else _lines(file), known)
            yield from _body(_reader(lines, separator), skipped, None, swallowed)


def read_pieces(
    path: Path, known: Collection[str], encoding: str, errors: str, size: int, fewest: int
) -> Iterator[Lines]:
    """Delimited text in pieces of about `size` lines. There is at least one.

    One with less than `fewest` filled lines is joined to the one before it, so that the file's last rows are together.
    """
    with _reading(encoding), _open(path, encoding, errors) as file:
        lines, before, separator = _start(_lines(file), known)
        reader = _reader(lines, separator)
        header = next(_body(reader, before, None, lambda *_: None))
        before, width = before + reader.line_num, 0
        held: Lines | None = None
        while (piece := _taken(lines, size)) or not held:
            if '"' in "".join(piece):
                _complete_last_row(piece, lines, separator)
            if not held:
                first = next(_body(_reader(piece, separator), before, header[1], lambda *_: None), header)
                is_alone = len(piece) < size and sum(bool(line.strip()) for line in piece[:HEADER_WITHIN]) == 1
                width = 0 if is_alone else len(first[1])
            filled = [*itertools.islice((line for line in piece if line.strip(f'{separator}" \r\n')), fewest)]
            if held and 0 < len(filled) < min(fewest, size) and _can_grow(held, before):
                held.lines.extend(piece)
            elif not held or filled:
                yield from filter(None, [held])
                held = Lines(piece, before, separator, header, width)
            before += len(piece)
        assert held
        yield held._replace(is_last=True)


def _can_grow(piece: Lines, lines_before: int) -> bool:
    return piece.lines_before + len(piece.lines) == lines_before and sum(map(len, piece.lines)) <= _LARGEST_BLOCK


def _runs(indexes: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Each stretch without a gap, as its start and end."""
    for _, run in itertools.groupby(enumerate(indexes), lambda pair: pair[1] - pair[0]):
        found = [index for _, index in run]
        yield found[0], found[-1] + 1


def _taken(lines: Iterator[str], most: int) -> list[str]:
    piece, size = [], 0
    for line in itertools.islice(lines, most):
        piece.append(line)
        if (size := size + len(line)) > _LARGEST_BLOCK:
            break
    return piece


def _lines(file: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, LONGEST_LINE + 1), ""), 1):
        if len(line) > LONGEST_LINE:
            raise Unreadable(f"the line is longer than {LONGEST_LINE:,} characters.", number)
        yield line


def _complete_last_row(piece: list[str], lines: Iterator[str], separator: str) -> None:
    """A quoted cell may go on in the next lines. A fault is left for whoever parses the piece."""

    def more() -> Iterator[str]:
        for line in lines:
            piece.append(line)
            yield line

    count, reader = len(piece), _reader(itertools.chain(piece[:], more()), separator)
    with suppress(csv.Error):
        deque(itertools.takewhile(lambda _: reader.line_num < count, reader), maxlen=0)


def _open(path: Path, encoding: str, errors: str) -> IO[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding=encoding, errors=errors, newline="")


@contextmanager
def _reading(encoding: str) -> Iterator[None]:
    try:
        yield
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


def _start(lines: Iterator[str], known: Collection[str] | None) -> tuple[Iterator[str], int, str]:
    """The lines from the header on, the number of those before it, and the separator."""
    csv.field_size_limit(LONGEST_CELL)
    top = list(itertools.islice(lines, HEADER_WITHIN))
    if not any(line.strip() for line in top):
        raise Unreadable(_EMPTY)
    first = next(filter(str.strip, top))
    if "\0" in first:  # no text has it, but UTF-16 read in another encoding is full of it
        raise UnicodeError
    skipped, separator = _find_header(top, known) if known else (0, max(SEPARATORS, key=first.count))
    return _tidied(itertools.chain(top[skipped:], lines), separator), skipped, separator


def _tidied(lines: Iterator[str], separator: str) -> Iterator[str]:
    """Without spaces between a cell's closing quote and its separator, for which the csv module has no setting."""
    end, space, is_open = re.escape(separator), " " if separator == "\t" else "[ \t]", False
    spaced = re.compile(rf'"{space}+(?:{end}|[\r\n]|$)')
    inside = '[^"]*+(?:""[^"]*+)*+'
    cell = re.compile(rf'(?:^|(?<={end})) *"{inside}(?:(?P<close>")(?P<spaces>{space}*))?')
    for line in lines:
        if not (is_open or ('"' in line and (line.count('"') % 2 or spaced.search(line)))):
            yield line
        else:
            start = '"' if is_open else ""
            kept, position, text, is_open = [], len(start), start + line, False
            for match in cell.finditer(text):
                is_open = not match["close"]
                if match["spaces"]:
                    kept.append(text[position : match.start("spaces")])
                    position = match.end()
            yield "".join(kept) + text[position:]


def _reader(lines: Iterable[str], separator: str) -> Any:
    csv.field_size_limit(LONGEST_CELL)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _body(reader: Any, skipped: int, header: list[str] | None, swallowed: Callable[[int, int], None]) -> Iterator[Row]:
    line = skipped + 1
    try:
        for cells in reader:
            last = skipped + reader.line_num
            if last > line and header and _holds_rows(cells, reader.dialect.delimiter, len(header)):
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
        raise NoHeader(f"none of the first {HEADER_WITHIN} lines is a header with the expected column names{form}.", 1)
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
