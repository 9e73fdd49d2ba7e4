"""Temporary tables. The module that makes one declares it, and hands it to those that read it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from detl.db.session import Db
from detl.db.sql import ident, idents

SCHEMA = "pg_temp"

_MOST_REUSED = 2000  # rows, since nothing vacuums a temporary table


@dataclass(frozen=True)
class Temp:
    """A table that exists until the transaction ends. In SQL text it stands for its name."""

    db: Db
    name: str
    rows: int = 0  # when it was made

    def __str__(self) -> str:
        return f"pg_temp.{ident(self.name)}"

    def add(self, select: str) -> int:
        return self.db.run(f"INSERT INTO {self} {select}")

    def copy(self, rows: Iterable[Sequence[object]]) -> None:
        self.db.copy(str(self), rows)

    def analyze(self) -> None:
        self.db.run(f"ANALYZE {self}")


class TempTable:
    """A name and columns, each with its type. Making the table replaces an earlier one of that name."""

    def __init__(self, name: str, /, **columns: str) -> None:
        self.name, self.columns = name, columns
        self.definition = ", ".join(f"{ident(name)} {type_}" for name, type_ in columns.items())

    def numbered(self, number: int) -> "TempTable":
        """For several that exist at the same time."""
        return TempTable(f"{self.name}{number}", **self.columns)

    def create(self, db: Db, *, lasts: bool = False) -> Temp:
        """`lasts`: beyond the transaction, until the connection ends."""
        table = Temp(db, self.name)
        ending = "" if lasts else "ON COMMIT DROP"
        db.run(f"DROP TABLE IF EXISTS {table}; CREATE TEMP TABLE {table} ({self.definition}) {ending}")
        return table

    def fill(self, db: Db, select: str) -> Temp:
        """The query must give the declared columns. It may give more, such as those of a rule or a table's key."""
        table = Temp(db, self.name)
        cursor = db.connection.execute(
            f"DROP TABLE IF EXISTS {table}; CREATE TEMP TABLE {table} ON COMMIT DROP AS {select}\n; "
            f"SELECT {idents(self.columns)} FROM {table} WHERE false; ANALYZE {table}"
        )
        cursor.nextset()
        return Temp(db, self.name, cursor.rowcount)


class KeyTable(TempTable):
    """It has only its declared columns, and no patient's values. For few rows it is kept and refilled."""

    def __init__(self, name: str, /, **columns: str) -> None:
        super().__init__(f"{name}$", **columns)  # else it would hide a site's table of that name from a cohort's query

    def fill(self, db: Db, select: str) -> Temp:
        if not db.expects_few_rows:
            return super().fill(db, select)
        table, is_worn = Temp(db, self.name), db.reused[self.name] > _MOST_REUSED
        cursor = db.connection.execute(
            f"CREATE TEMP TABLE IF NOT EXISTS {table} ({self.definition}); "
            f"{'TRUNCATE' if is_worn else 'DELETE FROM'} {table}; INSERT INTO {table} {select}\n; ANALYZE {table}"
        )
        cursor.nextset()
        cursor.nextset()
        rows = cursor.rowcount
        db.reused[self.name] = rows + (0 if is_worn else db.reused[self.name])
        return Temp(db, self.name, rows)


def view(db: Db, name: str, select: str) -> Temp:
    """To be made in a transaction that is rolled back. The server refuses a text of several statements."""
    db.run_one(view_head(name) + select)
    return Temp(db, name)


def view_head(name: str) -> str:
    return f"CREATE TEMP VIEW {ident(name)} AS "
