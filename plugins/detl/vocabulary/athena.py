"""Loading an Athena download: all of it or, after any fault, none."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO

import psycopg

from detl.cdm.indexes import standard_indexes
from detl.cdm.tables import VOCABULARY, Table, cdm_tables
from detl.db.session import Db, described, is_passing
from detl.db.sql import ident, idents, template
from detl.db.temporary import TempTable
from detl.errors import DetlError, Problem, Refused, UsageError, refuse
from detl.files import limits
from detl.project.settings import Settings
from detl.vocabulary import codes, local
from detl.vocabulary.local import LocalConcept

# The bytes read, their total, and what is being done.
Progress = Callable[[int, int, str], None]

_NEEDED = ("concept", "concept_relationship", "concept_ancestor", "vocabulary")
_CPT4 = "concept_cpt4"
_CPT4_ROWS = TempTable("cpt4", concept_id="integer")  # and the other columns of concept
_CHUNK = 2**20


@dataclass(frozen=True)
class _File:
    name: str
    size: int
    open: Callable[[], IO[bytes]]


def load(
    db: Db,
    settings: Settings,
    path: Path,
    progress: Progress = lambda *_: None,
    concepts: Sequence[LocalConcept] | None = None,
) -> dict[str, int]:
    """Replace the vocabulary. The local concepts become `concepts`, or stay. Returns the rows of each table."""
    cdm, tables = settings.cdm_schema, cdm_tables(settings.cdm_version)
    with ExitStack() as stack, db.transaction():
        files = _files(path, stack)
        done, total = 0, sum(file.size for file in files.values())

        def report(what: str, read: int = 0) -> None:
            nonlocal done
            progress(done := done + read, total, what)

        db.lock("publish")
        was_sample = _is_sample(db, cdm)
        restore = _drop_indexes(db, cdm)
        db.run(f"TRUNCATE {', '.join(ident(cdm, name) for name in VOCABULARY)}")
        rows = {
            name: _copy(db, files[name], ident(cdm, name), tables[name], report) if name in files else 0
            for name in VOCABULARY
        }
        if _CPT4 in files:
            rows["concept"] += _add_cpt4(db, cdm, files[_CPT4], tables["concept"], report)
        if not rows["concept"]:
            raise Refused([Problem(files["concept"].name, None, "the file holds no concept.")])
        if was_sample is False and _is_sample(db, cdm):
            raise DetlError("This is the demo's vocabulary, and the warehouse has a real one. Nothing was changed.")
        report("indexes")
        local.restore(db, cdm)
        _index(db, cdm, restore)
        if concepts is not None:
            headline = "The local concepts do not fit this vocabulary. Nothing was changed."
            refuse(local.faults(db, cdm, concepts), headline)
            local.sync(db, cdm, concepts)
        report("code lookup")
        codes.refresh(db, cdm)
    return rows


def _is_sample(db: Db, cdm: str) -> bool | None:
    return codes.release(db, cdm) == codes.SAMPLE_RELEASE if db.has_rows(ident(cdm, "concept")) else None


def _files(path: Path, stack: ExitStack) -> dict[str, _File]:
    if not path.exists():
        raise UsageError(f"{path} does not exist. Give the zip from Athena, or the folder that it unpacks to.")
    files: dict[str, _File] = {}
    for file in _listing(path, stack):
        name, _, suffix = PurePath(file.name).name.lower().partition(".")
        if suffix == "csv" and name in (*VOCABULARY, _CPT4) and files.setdefault(name, file) is not file:
            raise DetlError(f"{path} holds both {files[name].name} and {file.name}. Give one download.")
    if missing := [f"{name.upper()}.csv" for name in _NEEDED if name not in files]:
        raise DetlError(f"{path} is not an Athena download: it has no {', '.join(missing)}.")
    return files


def _listing(path: Path, stack: ExitStack) -> list[_File]:
    try:
        if path.is_dir():
            found = sorted(each for each in path.rglob("*") if each.is_file())
            return [_File(str(f.relative_to(path)), f.stat().st_size, partial(io.FileIO, f)) for f in found]
        archive = stack.enter_context(zipfile.ZipFile(path))
    except zipfile.BadZipFile:
        raise DetlError(f"{path} is not a zip file, or its download was cut short.") from None
    except OSError as error:
        raise DetlError(f"{path} cannot be read: {error.strerror}.") from None
    limits.check_size(path.name, path.stat().st_size, sum(info.file_size for info in archive.infolist()))
    return [_File(info.filename, info.file_size, partial(archive.open, info)) for info in archive.infolist()]


def _copy(db: Db, file: _File, into: str, table: Table, report: Callable[[str, int], None]) -> int:
    try:
        with io.TextIOWrapper(file.open(), encoding="utf-8-sig") as text, db.connection.cursor() as cursor:
            columns = _columns(file, text.readline(_CHUNK), table)
            # Athena never quotes, so the quote is a character that no name holds. A CPT4 name may be empty.
            named = [name for name in columns if table.columns[name].required and table.columns[name].length]
            options = "FORMAT csv, DELIMITER E'\\t', QUOTE E'\\b'"
            if named:
                options += f", FORCE_NOT_NULL ({idents(named)})"
            with cursor.copy(f"COPY {into} ({idents(columns)}) FROM STDIN ({options})") as copy:
                for chunk in _chunks(text):
                    copy.write(chunk)
                    report(file.name, len(chunk))
            return cursor.rowcount
    except UnicodeError:
        raise Refused([Problem(file.name, None, "the file is not UTF-8 text. Load it as Athena made it.")]) from None
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise Refused([Problem(file.name, None, "the file is damaged or cannot be read.")]) from None
    except (psycopg.DataError, psycopg.IntegrityError) as error:
        place = re.search(r", line (\d+)(?:, column (\w+))?", error.diag.context or "")
        line, column = (int(place[1]) + 1, place[2] or "") if place else (None, "")
        message = error.diag.message_primary or ""
        if column:  # a cell's fault, where PostgreSQL quotes the cell
            message = re.sub(r':? ".*"', "", message, flags=re.DOTALL)
        raise Refused([Problem(file.name, line, f"{message}.", column)]) from None


def _chunks(text: IO[str]) -> Iterator[str]:
    """Without the blank lines at the end, which COPY would take for rows."""
    held = ""
    while chunk := text.read(_CHUNK):
        body = (held + chunk).rstrip("\n")
        held = (held + chunk)[len(body) :]
        yield body


def _columns(file: _File, header: str, table: Table) -> list[str]:
    columns = [name.strip().lower() for name in header.split("\t")]
    if sorted(columns) != sorted(table.columns):
        expected = ", ".join(table.columns)
        message = f"expected the tab-separated columns {expected}. Load the file as Athena made it."
        raise Refused([Problem(file.name, 1, message)])
    return columns


def _add_cpt4(db: Db, cdm: str, file: _File, table: Table, report: Callable[[str, int], None]) -> int:
    """Athena's tool for CPT4 adds these to CONCEPT.csv. Where it was never run, their codes still map."""
    concept = ident(cdm, "concept")
    rows = _CPT4_ROWS.fill(db, f"SELECT * FROM {concept} LIMIT 0")
    _copy(db, file, str(rows), table, report)
    rows.analyze()
    return db.run(
        f"INSERT INTO {concept} SELECT * FROM {rows} AS new "
        f"WHERE NOT EXISTS (SELECT FROM {concept} AS c WHERE c.concept_id = new.concept_id)"
    )


def _drop_indexes(db: Db, cdm: str) -> list[str]:
    """Filling bare tables is several times faster. Returns the statements that bring back all that was dropped."""
    found = db.all(template("vocabulary/indexes"), [[ident(cdm, name) for name in VOCABULARY]])
    for row in reversed(found):
        db.run(row.to_drop)
    return [row.to_create for row in found]


def _index(db: Db, cdm: str, restore: list[str]) -> None:
    try:
        for statement in restore:
            db.run(statement)
        for name in VOCABULARY:
            for statement in standard_indexes(db, cdm, name):
                db.run(statement)
            db.analyze(ident(cdm, name))
    except psycopg.Error as error:
        if is_passing(error):
            raise
        raise DetlError(f"The vocabulary does not fit the tables' keys: {described(error)}.") from None
