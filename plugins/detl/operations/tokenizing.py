"""Copying a partner's files with tokens in the place of its patients' identifiers. It needs nothing but the files."""

import csv
import gzip
import re
import shutil
import tempfile
import zlib
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec

from detl.errors import DetlError, Problem, Refused, Unreadable, UsageError, suggestion
from detl.fhir.json_text import NotJson, decode
from detl.files.limits import is_gzip
from detl.files.tabular import heading, read_rows
from detl.model.fhir_people import TELLING, Register
from detl.model.fhir_tokens import Replacer
from detl.model.tokens import MADE_ALREADY, is_token, token
from detl.operations.token_file_names import impersonal
from detl.sources.resources.fhir_entries import JSON_SUFFIX
from detl.sources.tables.table_files import TABLE_SUFFIX

KEPT = "kept"  # in a field's place

_encode = msgspec.json.Encoder(decimal_format="number").encode


@dataclass
class Tokenized:
    cells: Counter[str] = field(default_factory=Counter)  # by column, or in FHIR by field
    emptied: dict[str, list[str]] = field(default_factory=dict)  # by file, the columns that were not named
    withheld: int = 0  # texts in FHIR that had a patient's name, street or number
    homes: int = 0  # places in FHIR that lost their address


def tokenize(
    files: Sequence[Path],
    target: Path,
    columns: Mapping[str, str],
    secret: bytes,
    encoding: str,
    known: Sequence[Path],
    *,
    allow_unknown: bool,
) -> Tokenized:
    """`columns` has each one's field. The target appears whole or not at all, so that no half of it is sent.

    `known` are further FHIR files with patients and places, which are not copied.
    """
    if target.exists():
        raise UsageError(f"{target} exists. Name a new folder for the copies, after the files.")
    for path in files:
        if not (path.is_file() and (TABLE_SUFFIX.search(path.name) or JSON_SUFFIX.search(path.name))):
            raise UsageError(f"{path} is no CSV, Excel, Parquet or JSON file. Name those that have the identifiers.")
        if not (KEPT in columns.values() or JSON_SUFFIX.search(path.name)):
            raise UsageError(
                f"Say with --field which columns of {path.name} to replace, and with --keep which to copy, such as the "
                "patient's key and birth date. All others are emptied."
            )
    done, wanted, seen = Tokenized(), {heading(name): kind for name, kind in columns.items()}, set[str]()
    register = _register([*known, *(path for path in files if JSON_SUFFIX.search(path.name))])
    replacer = Replacer(secret, register, allow_unknown=allow_unknown)
    (parent := target.resolve().parent).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent) as draft:
        (copies := Path(draft, "copies")).mkdir()
        for path in files:
            copy = Path(draft, "copy")
            try:
                if JSON_SUFFIX.search(path.name):
                    _copy_fhir(path, copy, replacer)
                    name = impersonal(re.sub(r"(?i)\.gz$", "", path.name), secret, register.phrases, replacer.patients)
                else:
                    name = TABLE_SUFFIX.sub(".csv", path.name)
                    seen.update(_copy(_rows(path, wanted, encoding), copy, path.name, wanted, secret, done))
            except Unreadable as error:
                raise Refused([Problem(path.name, error.line, str(error))], "Nothing was written.") from None
            if (copies / name).exists():
                mend = "Rename one, or copy each folder with a command of its own."
                raise UsageError(f"{path} and another file would both become {name}. {mend}")
            copy.rename(copies / name)
        for name in (name for name in columns if heading(name) not in map(heading, seen)):
            raise DetlError(f'No file has a column "{name}", so nothing was written.{suggestion(name, seen)}')
        shutil.move(copies, target)
    done.cells.update(replacer.replaced)
    done.withheld, done.homes = replacer.withheld, replacer.homes
    return done


def _register(files: Sequence[Path]) -> Register:
    register = Register()
    for path in files:
        try:
            deque(_changed(path, register.learn, TELLING), maxlen=0)
        except Unreadable as error:
            raise Refused([Problem(str(path), error.line, str(error))], "Nothing was written.") from None
    return register


def _rows(path: Path, wanted: Collection[str], encoding: str) -> Iterator[Sequence[str]]:
    """A row that is out of step with the header would let an identifier through in another column."""

    def swallowed(first: int, _: int) -> None:
        raise Unreadable("a quote is not closed, so that one cell holds further rows.", first)

    _, header = next(rows := read_rows(path, wanted, encoding, swallowed=swallowed))
    yield header
    first, width = list(islice(rows, 2)), len(header)
    usual = max(width, min(len(cells) for _, cells in first)) if first[1:] else width  # with spare separators
    for line, cells in chain(first, rows):
        if len(cells) != usual or "".join(cells[width:]).strip():
            mend = "Quote a cell that holds a separator, and give each row one cell for each column."
            raise Unreadable(f"the row has {len(cells)} cells, and the header {width}. {mend}", line)
        yield cells[:width]


def _copy(
    rows: Iterator[Sequence[str]], to: Path, name: str, wanted: Mapping[str, str], secret: bytes, done: Tokenized
) -> Sequence[str]:
    header = next(rows)
    kinds = {place: wanted[heading(each)] for place, each in enumerate(header) if heading(each) in wanted}
    kept = {place for place in kinds if kinds[place] == KEPT}
    if emptied := [each for place, each in enumerate(header) if place not in kinds]:
        done.emptied[name] = emptied
    kinds = {place: kind for place, kind in kinds.items() if place not in kept}
    further = [place for place, kind in kinds.items() if kind == "further_names"]
    given = next((place for place, kind in kinds.items() if kind == "given_name"), None)
    with to.open("w", encoding="utf-8", newline="") as file:
        (writer := csv.writer(file)).writerow(header)
        for row in rows:
            cells = {place: row[place].strip() for place in kinds}
            copy = [cell if place in kept else "" for place, cell in enumerate(row)]
            if any(map(is_token, cells.values())):
                raise Unreadable(MADE_ALREADY)
            names = " ".join(cells[place] for place in further) if given is not None and cells[given] else ""
            for place, kind in kinds.items():
                is_made = cells[place] and not (names and place in further)
                copy[place] = token(kind, cells[place], secret, names * (place == given)) if is_made else ""
                done.cells[header[place]] += bool(cells[place])
            writer.writerow(copy)
    return header


def _copy_fhir(path: Path, to: Path, replacer: Replacer) -> None:
    replacer.resources.clear()
    replacer.patients.clear()
    with to.open("wb") as copy:
        copy.writelines(_changed(path, lambda each: _encode(replacer.copy(each)) + b"\n"))
    if to.stat().st_size and not replacer.resources:
        raise Unreadable("this holds no FHIR resource, so nothing in it could be replaced.")


def _changed(path: Path, change: Callable[[Any], Any], only: str = "") -> Iterator[Any]:
    """What `change` makes of the file's document, or of each of its lines. Those without `only` are passed over."""
    line = 1
    try:
        with (gzip.open if is_gzip(path) else open)(path, "rt", encoding="utf-8-sig") as file:
            first = file.readline()
            for text in chain([first], file) if _is_by_lines(path, first) else [first + file.read()]:
                if text.strip() and re.search(only, text):
                    yield change(decode(text))
                line += 1
    except NotJson as error:
        raise Unreadable(f"{error.reason}.", line + error.line - 1) from None
    except Unreadable as error:
        raise Unreadable(str(error), line) from None
    except (UnicodeError, EOFError, zlib.error, gzip.BadGzipFile, RecursionError):
        raise Unreadable("this is not JSON in UTF-8, or it is damaged.", line) from None
    except OSError as error:
        raise Unreadable(f"the file cannot be read: {error.strerror}.") from None


def _is_by_lines(path: Path, first: str) -> bool:
    """NDJSON may be named .json too."""
    is_whole = first.rstrip().endswith("}") and first.count("{") == first.count("}")
    return is_whole or not path.name.lower().removesuffix(".gz").endswith(".json")
