"""load.sql, with which psql loads the CSV files while every key and foreign key stays on.

PostgreSQL checks foreign keys at the end of a statement. So one COPY serves a table that refers to itself, and one
INSERT with several targets serves tables that refer to each other.
"""

from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter
from pathlib import Path

from detl.cdm.tables import VOCABULARY, Table
from detl.db.sql import ident, idents, literal, template
from detl.operations.export import csv_files
from detl.operations.export.manifest import Manifest
from detl.operations.export.plain import foreign_keys

_CIRCLE = ("concept", "concept_class", "domain", "vocabulary")

# Before version 18, psql takes a line of only \. for the end of the file, even within quotes. To PostgreSQL \"." is
# the same text.
_END_MARK = b"\\."
_HIDE_END_MARKS = r"""sed 's/^\\[.]/\\"."/'"""


def text(standard: Mapping[str, Table], manifest: Manifest, folder: Path) -> str:
    filled = {name: each for name, each in manifest.tables.items() if each.rows}
    sources = {name: _source(folder / each.file) for name, each in filled.items()}
    circle = [standard[name] for name in _CIRCLE if name in filled]
    others = [standard[name] for name in _parents_first(standard) if name in filled]
    # Local concepts and mappings join the receiver's own.
    added = () if manifest.with_vocabulary else (*VOCABULARY, "source_to_concept_map")
    statements = list(_load_together(circle, sources, is_added=bool(added)))
    for table in others:
        if table.name in added or csv_files.may_have_guards(folder / filled[table.name].file):
            statements += _load_together([table], sources, is_added=table.name in added)
        else:
            statements.append(_copy(table, table.name, sources))
    return template(
        "operations/export_load",
        version=manifest.cdm_version,
        counts=",".join(f'\n    "{name}": {each.rows}' for name, each in filled.items() if name not in added),
        statements="\n".join(statements),
    )


def _parents_first(standard: Mapping[str, Table]) -> Iterator[str]:
    parents = {
        name: [target for target in foreign_keys(standard[name]).values() if target not in (name, *_CIRCLE)]
        for name in sorted(standard)
        if name not in _CIRCLE
    }
    yield from TopologicalSorter(parents).static_order()


def _load_together(tables: list[Table], sources: Mapping[str, str], *, is_added: bool) -> Iterator[str]:
    """By way of temporary tables, in which a text may be longer than its column by its apostrophes."""
    inserts = []
    for table in tables:
        name, held, columns = ident(table.name), f"new_{table.name}", idents(table.columns)
        wide = ", ".join(
            f"{ident(c.name)}::text" if c.base_type == "text" else ident(c.name) for c in table.columns.values()
        )
        yield f"CREATE TEMP TABLE {ident(held)} ON COMMIT DROP AS SELECT {wide} FROM {name} WITH NO DATA;"
        yield _copy(table, held, sources)
        values = ", ".join(map(csv_files.unguarded, table.columns.values()))
        rows = f"SELECT {values} FROM {ident(held)}"
        if is_added and table.name in ("vocabulary", "concept_class"):
            rows += f" WHERE {table.name}_id NOT IN (SELECT {table.name}_id FROM {name})"
        elif is_added:  # another concept under the same id is refused by its key
            rows += f" EXCEPT SELECT {columns} FROM {name}"
        inserts.append(f"into_{table.name} AS (INSERT INTO {name} ({columns}) {rows})")
    if inserts:
        yield "WITH " + ",\n     ".join(inserts) + "\nSELECT;\n"


def _copy(table: Table, into: str, sources: Mapping[str, str]) -> str:
    return f"\\copy {ident(into)} ({idents(table.columns)}) FROM {sources[table.name]} (FORMAT csv, HEADER)"


def _source(path: Path) -> str:
    with path.open("rb") as file:
        has_end_mark = any(line.startswith(_END_MARK) for line in file)
    return f"PROGRAM {literal(f'{_HIDE_END_MARKS} {path.name}')}" if has_end_mark else literal(path.name)
