"""Which table of a layout a file belongs to."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePosixPath

from detl.errors import Unreadable
from detl.files import file_names
from detl.files.tabular import NoHeader, heading, read_rows
from detl.rules.sheets.layout import LayoutTable
from detl.rules.sheets.sheet import sql_name

TABLE_SUFFIX = re.compile(r"\.([ct]sv(\.gz)?|xlsx|parquet)$", re.IGNORECASE)


def table_of(file: str, path: Path, tables: Collection[LayoutTable], encoding: str) -> str | None:
    """Where the name has more words than the table's, the header decides."""
    for table in tables:
        pattern, text = table.file_pattern.lower(), (file if "/" in table.file_pattern else path.name).lower()
        if pattern and (fnmatchcase(text, pattern) or fnmatchcase(text, f"{pattern}.gz")):
            return table.name
    plain = {table.name: table for table in tables if not table.file_pattern}
    name, is_sure = named_table(file, plain)
    if not name or is_sure or not path.is_file():
        return name
    found = path.stat()
    return name if _has_columns(path, (found.st_size, found.st_ctime_ns), plain[name], encoding) else None


def named_table(file: str, tables: Iterable[str]) -> tuple[str | None, bool]:
    """The longest name that the file's starts with, after any date or number; and whether only such marks follow it."""
    own, folder = PurePosixPath(file).name, PurePosixPath(file).parent.name
    if not TABLE_SUFFIX.search(own):
        return None, False
    own = folder if folder.lower().endswith(".parquet") else own  # as Spark writes a table
    spelled, bare = sql_name(TABLE_SUFFIX.sub("", own)), sql_name(file_names.bare(own))
    unstamped = re.sub(r"^(?:[0-9tz]*[0-9]z?_?)*", "", sql_name(file_names.stamp(own).rest))
    fitting = (name for name in tables if any(each.startswith(name) for each in (spelled, unstamped, bare)))
    name = max(fitting, key=len, default=None)
    return name, name in (spelled, bare)


@lru_cache(maxsize=4096)
def _has_columns(path: Path, _version: tuple[int, int], table: LayoutTable, encoding: str) -> bool:
    """Whether the header is more like the table's than not. A file that cannot be read must say so itself."""
    columns = {name: column.name for column in table.columns for name in column.headings}
    try:
        _, header = next(read_rows(path, columns, encoding, errors="replace"))
    except Unreadable as error:
        return not isinstance(error, NoHeader)
    names = {heading(cell) for cell in header} - {""}
    found, unknown = {columns[name] for name in names & {*columns}}, names - {*columns}
    lacking = {column.name for column in table.columns if not column.optional} - found
    return not (unknown and lacking) or len(found) > len(unknown) + len(lacking)
