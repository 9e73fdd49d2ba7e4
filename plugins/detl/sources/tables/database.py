"""A partner's SQL database, which is only ever read."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import psycopg

from detl.db.connections import Connection
from detl.db.session import described, is_passing, open_connection
from detl.db.sql import ident
from detl.errors import DetlError, PassingError
from detl.files.tabular import Row

_BATCH = 5000

Rows = Generator[Sequence[Any], None, None]  # the columns' names come first


@dataclass(frozen=True)
class Database:
    connection: Connection
    table: str  # that the queries are for, in messages

    def connect(self) -> None:
        with self._errors(), self._cursor():
            pass

    def rows(self, query: str) -> Rows:
        with self._errors(), self._cursor() as cursor:
            cursor.execute(query)
            batch = cursor.fetchmany(_BATCH)
            yield [column[0] for column in cursor.description]
            while batch:
                yield from batch
                batch = cursor.fetchmany(_BATCH)

    def column(self, name: str) -> str:
        return f"`{name.replace('`', '``')}`" if self.connection.type in ("mysql", "mariadb") else ident(name)

    def time(self, value: datetime) -> str:
        """As a constant."""
        if self.connection.type == "oracle":
            return f"TIMESTAMP '{value.isoformat(' ', 'seconds')}'"
        return f"'{value.isoformat('T', 'seconds')}'"

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        found = self.connection
        if found.is_postgres:
            with open_connection(found.postgres_url(), f'The database of "{found.name}"') as connection:
                connection.read_only = True
                with connection.transaction(), connection.cursor("rows") as cursor:
                    connection.execute("SET LOCAL DateStyle = 'ISO'")  # the connection may be a pool's
                    yield cursor
        else:
            assert found.open
            with closing(found.open()) as other, closing(other.cursor()) as cursor:
                yield cursor

    @contextmanager
    def _errors(self) -> Iterator[None]:
        """A driver's own text may quote a value or a password."""
        try:
            yield
        except DetlError:
            raise
        except psycopg.Error as error:
            kind = PassingError if is_passing(error) else DetlError
            raise kind(f"The query for {self.table} failed: {described(error)}.") from None
        except Exception as error:
            name = type(error).__name__
            may_pass = name in ("OperationalError", "InterfaceError") or isinstance(error, OSError)
            has_no_driver = isinstance(error, ImportError) or name.startswith("Airflow")
            hint = "Is the connection's Airflow provider installed?" if has_no_driver else "Try it in an SQL client."
            raise (PassingError if may_pass else DetlError)(
                f"The query for {self.table} failed with {name}. {hint}"
            ) from None


def as_text(rows: Iterator[Sequence[Any]], decimal_mark: str) -> Iterator[Row]:
    """A line in a message is a row's number in the result."""
    return ((number, [cell(value, decimal_mark) for value in row]) for number, row in enumerate(rows))


def cell(value: Any, decimal_mark: str) -> str:
    if isinstance(value, float | Decimal):
        return str(value).replace(".", decimal_mark)
    if isinstance(value, bytes) and value in (b"\0", b"\1"):  # MySQL's BIT
        return str(value[0])
    return "" if value is None else value.isoformat() if isinstance(value, date) else str(value)
