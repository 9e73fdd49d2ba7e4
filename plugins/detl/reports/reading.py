"""Reading a CDM as it is found, which may lack tables and columns or have them in other types."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from psycopg.errors import LockNotAvailable

from detl.cdm.catalog import read_tables
from detl.cdm.tables import Column, Table, cdm_tables
from detl.db.session import Db
from detl.db.sql import ident, literal
from detl.errors import DetlError
from detl.project.settings import Settings

IS_INTEGER = r"~ '^\s*[-+]?[0-9]{1,18}(\.0*)?\s*$'"

_LOCKABLE = """
SELECT oid::regclass::text FROM unnest(%s::text[]) AS name JOIN pg_class ON oid = to_regclass(name)
WHERE relkind IN ('r', 'p')
"""


@dataclass(frozen=True)
class FoundCdm:
    schema: str
    standard: Mapping[str, Table]
    found: Mapping[str, Table]

    @classmethod
    def read(cls, db: Db, settings: Settings) -> "FoundCdm":
        standard, found = cdm_tables(settings.cdm_version), read_tables(db, settings.cdm_schema)
        if not standard.keys() & found.keys():
            raise DetlError(
                f"The schema {settings.cdm_schema} holds no CDM table. "
                "Load a partner, or check cdm_schema in detl.yaml."
            )
        return cls(settings.cdm_schema, standard, found)

    def has(self, table: str, column: str = "") -> bool:
        return table in self.found and (not column or column in self.found[table].columns)

    def is_key(self, table: str, column: str) -> bool:
        """The database itself keeps this column unique."""
        return self.has(table) and self.found[table].key == column

    def is_mistyped(self, table: str, column: str) -> bool:
        """Should hold integers, but can hold something else."""
        if not self.has(table, column) or self.standard[table].columns[column].type != "integer":
            return False
        return self.found[table].columns[column].type not in ("smallint", "integer", "bigint")

    def rows(self, table: str) -> str:
        """A FROM item with all standard columns. What is missing, or no integer where one belongs, reads as NULL.

        A mistyped column's own text is in "raw <column>".
        """
        name, columns = ident(self.schema, table), self.standard[table].columns.values()
        values = [self._value(table, column) for column in columns]
        if values == [ident(column.name) for column in columns]:
            return name
        if self.has(table, "detl_partner"):
            values.append("detl_partner")
        return f"(SELECT {', '.join(values)} {f'FROM {name}' if self.has(table) else 'WHERE false'})"

    def owned(self, table: str, partner: str | None) -> str:
        """A condition on the rows `t`: those that the partner loaded, or all."""
        if not partner:
            return "true"
        return f"t.detl_partner = {literal(partner)}" if self.has(table, "detl_partner") else "false"

    def _value(self, table: str, column: Column) -> str:
        name = ident(column.name)
        if not self.has(table, column.name):
            return f"NULL::{column.type} AS {name}"
        if self.is_mistyped(table, column.name):
            number = f"CASE WHEN {name}::text {IS_INTEGER} THEN {name}::text::numeric::bigint END"
            return f"{number} AS {name}, {name}::text AS {ident(f'raw {column.name}')}"
        return name


@contextmanager
def snapshot(
    db: Db, settings: Settings, held: Iterable[str] = ("concept", "concept_ancestor", "domain"), *, writes: bool = False
) -> Iterator[FoundCdm]:
    """All statements see the CDM of one moment, whatever is published meanwhile.

    Loading a vocabulary truncates its tables, which an older snapshot would then find empty. So it has to wait for
    the tables that are `held`.
    """
    cdm = FoundCdm.read(db, settings)
    tables = db.column(_LOCKABLE, [[ident(cdm.schema, name) for name in held]])
    with db.transaction():
        db.run(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, {'READ WRITE' if writes else 'READ ONLY'}")
        while tables and not _hold(db, tables):
            _wait_for(db, tables)
        yield cdm


def _hold(db: Db, tables: Sequence[str]) -> bool:
    """All or none: to wait for one table while holding another could deadlock with a vocabulary load."""
    try:
        with db.transaction():
            db.run(f"LOCK TABLE {', '.join(tables)} IN ACCESS SHARE MODE NOWAIT")
    except LockNotAvailable:
        return False
    return True


def _wait_for(db: Db, tables: Sequence[str]) -> None:
    for table in tables:
        with db.rolled_back():
            db.run(f"LOCK TABLE {table} IN ACCESS SHARE MODE")
