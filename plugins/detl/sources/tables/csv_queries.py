"""The source `csv` with a connection: one query for each table of the layout, in place of its files."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import psycopg
from pydantic import Field, model_validator

from detl.db.session import described, is_passing, open_connection
from detl.errors import DetlError, PassingError, suggestion
from detl.files.tabular import Row
from detl.project.source_settings import TableSettings
from detl.rules.sheets.sheet import sql_name
from detl.sources.tables.table_source import Inputs, TableSource

_BATCH = 5000


class QuerySettings(TableSettings):
    connection: str | None = None
    queries: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_both(self) -> Self:
        if bool(self.connection) != bool(self.queries):
            raise ValueError("`connection` and `queries` go together")
        return self


class CsvQueries(TableSource):
    settings: QuerySettings

    @cached_property
    def queries(self) -> Mapping[str, str]:
        queries = {sql_name(table): query for table, query in self.settings.queries.items()}
        for table in queries:
            if table not in self.rule_set.layout:
                hint = suggestion(table, self.rule_set.layout)
                raise DetlError(f'`source.queries` names "{table}", which is no table of the layout.{hint}')
        return queries

    def probe(self) -> str:
        with _errors("a test"), self._cursor():
            return f"the database takes the login, for {len(self.queries)} queries"

    def inputs(self, table: str) -> Inputs:
        if table in self.queries:
            with closing(self._rows(table)) as rows:
                yield f"query {table}", rows

    def _rows(self, table: str) -> Generator[Row, None, None]:
        """A line in a message is a row's number in the result."""
        with _errors(table), self._cursor() as cursor:
            cursor.execute(self.queries[table].strip().rstrip(";"))
            batch, number = cursor.fetchmany(_BATCH), 0
            mark = self.settings.decimal
            yield 0, [column[0] for column in cursor.description]
            while batch:
                for number, row in enumerate(batch, number + 1):  # noqa: B020
                    yield number, [_cell(value, mark) for value in row]
                batch = cursor.fetchmany(_BATCH)

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        found = self.connections(self.settings.connection or "")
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
def _errors(table: str) -> Iterator[None]:
    """A driver's own text may quote a value or a password."""
    try:
        yield
    except DetlError:
        raise
    except psycopg.Error as error:
        kind = PassingError if is_passing(error) else DetlError
        raise kind(f"The query for {table} failed: {described(error)}.") from None
    except Exception as error:
        name = type(error).__name__
        kind = (
            PassingError if name in ("OperationalError", "InterfaceError") or isinstance(error, OSError) else DetlError
        )
        has_no_driver = isinstance(error, ImportError) or name.startswith("Airflow")
        hint = "Is the connection's Airflow provider installed?" if has_no_driver else "Try it in an SQL client."
        raise kind(f"The query for {table} failed with {name}. {hint}") from None


def _cell(value: Any, decimal_mark: str) -> str:
    if isinstance(value, float | Decimal):
        return str(value).replace(".", decimal_mark)
    return "" if value is None else value.isoformat() if isinstance(value, date) else str(value)
