"""A folder of unknown files: where each one's header is, and which files are one table."""

import csv
import glob
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice, takewhile
from pathlib import Path, PurePosixPath

from detl.authoring.drafting.tally import MARKERS, Tally
from detl.errors import DetlError, Problem, Refused, Unreadable
from detl.files.limits import checked_size
from detl.files.tabular import HEADER_WITHIN, SEPARATORS, Row, heading, is_delimited, read_rows
from detl.rules.sheets.layout import LONGEST_NAME
from detl.rules.sheets.sheet import sql_name
from detl.rules.sheets.wording import words
from detl.sources.folders.folder import list_files
from detl.sources.tables.table_files import TABLE_SUFFIX, named_table

MOST_COLUMNS = 1500  # PostgreSQL allows 1,600, and staging adds some

_PERHAPS_TABLE = re.compile(r"\.(txt|psv|dat|tab)(\.gz)?$", re.IGNORECASE)
_DATA = re.compile(r"^(?!(19|20)\d\d$)[\d.,+-]*\d$|\d{5}|\w@\w|\d[/.-]\w+[/.-]\d|[0-9a-f]{8}-[0-9a-f]{4}-")
_FILLERS = re.compile(r"\d+|to|file|part|q|v|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")


@dataclass(eq=False)
class File:
    name: str  # within the folder
    path: Path
    header: list[str]

    @property
    def stem(self) -> str:
        return re.sub(r"\.\w+(\.gz)?$", "", self.path.name, flags=re.IGNORECASE)

    @property
    def headings(self) -> set[str]:
        return set(map(heading, self.header)) - {""}

    def rows(self, encoding: str, warn: Callable[[str], None]) -> Iterator[Row]:
        return islice(read_rows(self.path, self.headings, encoding, warn=warn), 1, None)


@dataclass(eq=False)
class Column:
    name: str
    heading: str  # as a file spells it
    tally: Tally
    is_optional: bool = False
    type: str = "varchar"
    references: tuple[str, str] | None = None
    sample: list[str] = field(default_factory=list)  # its cells in the table's first rows
    is_harmless: bool = False  # whatever its name suggests

    def share(self, pattern: str, *, of_rows: bool = False) -> float:
        """Of its commonest values, or of the rows that have those, the part that matches whole."""
        counts = {text: count if of_rows else 1 for text, count in self.tally.values.items() if text not in MARKERS}
        matching = sum(count for text, count in counts.items() if re.fullmatch(pattern, text, re.IGNORECASE))
        return matching / (sum(counts.values()) or 1)


@dataclass(eq=False)
class Table:
    name: str
    files: list[File]
    pattern: str = ""
    rows: int = 0
    columns: dict[str, Column] = field(default_factory=dict)
    key: tuple[str, ...] = ()
    dictionaries: list["Table"] = field(default_factory=list)  # those whose key of two parts it has


def is_data(cell: str) -> bool:
    """Whether a cell of what should be a header looks like a value."""
    return bool(_DATA.search(cell.strip()))


def find_tables(folder: Path, encoding: str, only: Collection[str] | None = None) -> tuple[list[Table], list[str]]:
    """The tables, still without columns, and the files that are none."""
    files, others, problems = [], [], []
    for name, path in list_files(folder).items():
        try:
            if (
                name in (only or [name])
                and path.is_file()
                and (TABLE_SUFFIX.search(name) or _PERHAPS_TABLE.search(name))
            ):
                checked_size(path)
                files.append(File(name, path, _header(path, encoding, is_sure=bool(TABLE_SUFFIX.search(name)))))
            else:
                others.append(name)
        except Unreadable as error:
            if TABLE_SUFFIX.search(name):
                problems.append(problem(name, error))
            others.append(name)
    if problems:
        raise Refused(problems, "Nothing was drafted. Mend these files, or move them out of the folder.")
    if not files:
        raise DetlError(f"{folder} holds no CSV file. FHIR needs no draft: start with `rules: fhir-r4`.")
    tables = _grouped(files)
    for table in tables:
        table.pattern = _pattern(table, tables, others)
    return tables, others


def problem(file: str, error: Unreadable) -> Problem:
    return Problem(file, error.line, str(error).replace("`source.encoding`", "--encoding"))


def _header(path: Path, encoding: str, *, is_sure: bool) -> list[str]:
    """The first line that is too full for a title. A value must not be taken for a name, and so reach the drafts."""
    rows = max((_top(path, encoding, separator) for separator in SEPARATORS), key=_fit)
    width = _usual_width(rows)
    if not is_sure and (width < 2 or len(set(map(len, rows[1:]))) != 1):
        raise Unreadable("this is no table.")
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    least = min(max(2, width // 2) + 1, max(filled, default=0))
    first = next((cells for cells, count in zip(rows, filled, strict=True) if count >= least), [])
    line, header = next(read_rows(path, set(map(heading, first)) - {""}, encoding))
    names = Counter(filter(None, map(heading, header)))
    if not names or any(map(is_data, header)) or _is_like_the_rest(header, rows):
        raise Unreadable("this line looks like data. The file needs a header with the columns' names.", line)
    if len(names) > MOST_COLUMNS:
        raise Unreadable(f"a table can have at most {MOST_COLUMNS:,} columns.", line)
    if twice := [str(index) for index, cell in enumerate(header, 1) if names[heading(cell)] > 1]:
        raise Unreadable(f"columns {', '.join(twice)} repeat a name.", line)
    return header


def _is_like_the_rest(header: list[str], rows: list[list[str]]) -> bool:
    """As P001 is above P002 and P003."""
    below = [cells for cells in rows if len(cells) == len(header) and cells != header]
    for index, cell in enumerate(header):
        form = re.sub(r"\d+", "0", cell.strip())
        alike = sum(re.sub(r"\d+", "0", cells[index].strip()) == form for cells in below)
        if "0" in form and form != "0" and 2 * alike > len(below):
            return True
    return False


def _top(path: Path, encoding: str, separator: str) -> list[list[str]]:
    """What is wrong with a file is left for `read_rows` to say."""
    if not is_delimited(path):
        return [cells for _, cells in islice(read_rows(path, None), HEADER_WITHIN)]
    rows: list[list[str]] = []
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with (
        suppress(csv.Error, UnicodeError, OSError, EOFError, zlib.error),
        opener(path, "rt", encoding=encoding, newline="") as lines,
    ):
        rows.extend(csv.reader(islice(lines, 2 * HEADER_WITHIN), delimiter=separator, skipinitialspace=True))
    return [cells for cells in rows if "".join(cells).strip()]


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width] if width > 1 else 0, width), default=0)


def _fit(rows: list[list[str]]) -> tuple[int, int]:
    """A wrong separator, such as the decimal comma, may split every row of data alike, but not the header too."""
    width = _usual_width(rows)
    first = next((cells for cells in rows if len(cells) >= width), [])
    return 0 if any(map(is_data, first)) else sum(len(cells) == width > 1 for cells in rows), width


def _grouped(files: list[File]) -> list[Table]:
    spelled = {file.name: [word for word in sql_name(file.stem).split("_") if word] for file in files}
    plain = {name: [w for word in each if (w := word.strip("0123456789"))] for name, each in spelled.items()}
    plain = {name: [word for word in each if not _FILLERS.fullmatch(word)] for name, each in plain.items()}
    groups: list[list[File]] = []
    for file in files:
        group = next((each for each in groups if _is_same(each[0], file, plain[each[0].name], plain[file.name])), None)
        if group:
            group.append(file)
        else:
            groups.append([file])
    tables: dict[str, Table] = {}
    for group in groups:
        own = [word for word in plain[group[0].name] if all(word in plain[file.name] for file in group)]
        telling = [word for word in own if not _is_everywhere(word, list(plain.values()))] if len(groups) > 1 else own
        folder = words(PurePosixPath(group[0].name).parent.name).split()
        name = short_name("_".join(telling or own or folder or ["table", *spelled[group[0].name]]), tables)
        tables[name] = Table(name, group)
    return list(tables.values())


def _is_same(one: File, other: File, one_words: list[str], other_words: list[str]) -> bool:
    """Names that differ by numbers and much the same columns, or names that end differently and the very same."""
    if one_words == other_words:
        return 2 * len(one.headings & other.headings) > len(one.headings | other.headings)
    is_near = len(one_words) > 1 and one_words[:-1] == other_words[:-1] and one.headings == other.headings
    # export_diagnoses and export_procedures are two tables; sample_ba and sample_bb are one.
    return is_near and one_words[-1][:-1] == other_words[-1][:-1]


def _is_everywhere(word: str, names: list[list[str]]) -> bool:
    return all(any(each[: len(word)] == word and len(each) < len(word) + 2 for each in name) for name in names)


def short_name(text: str, taken: Iterable[str]) -> str:
    """Within the layout's limit, and unlike those that are taken."""
    stem = text.encode()[:LONGEST_NAME].decode(errors="ignore").strip("_")
    others = (f"{stem.encode()[: LONGEST_NAME - 5].decode(errors='ignore').strip('_')}_{n}" for n in range(2, 9999))
    used = set(map(heading, taken))
    return stem if heading(stem) not in used else next(name for name in others if heading(name) not in used)


def _pattern(table: Table, tables: list[Table], others: list[str]) -> str:
    """Empty if the table's name finds its files, and no others."""
    own = {file.name for file in table.files}
    every = [*(file.name for each in tables for file in each.files), *others]

    named = {file: named_table(file, [each.name for each in tables]) for file in every}
    if own == {file for file, (name, _) in named.items() if name == table.name}:
        return ""
    first, names = table.files[0], [file.path.name.lower().removesuffix(".gz") for file in table.files]
    around = f"*{'*'.join(table.name.split('_'))}*{PurePosixPath(names[0]).suffix}"
    alike = f"{glob.escape(_shared(names))}*{glob.escape(_shared([name[::-1] for name in names])[::-1])}"
    folder = glob.escape(str(PurePosixPath(first.name).parent))
    for pattern in (around, alike, glob.escape(names[0]), f"{folder}/{around}", f"{folder}/{alike}", f"{folder}/*"):
        texts = {file: (file if "/" in pattern else PurePosixPath(file).name).lower() for file in every}
        found = {file for file, text in texts.items() if fnmatchcase(text.removesuffix(".gz"), pattern.lower())}
        if found == own and pattern[0] not in "=+-@":  # a spreadsheet would take that for a formula
            return pattern
    raise DetlError(f"No file pattern tells {first.name} from the files of other tables. Give it a name of its own.")


def _shared(names: list[str]) -> str:
    return "".join(each[0] for each in takewhile(lambda each: len(set(each)) == 1, zip(*names, strict=False)))
