"""The source `csv` with a connection: one query for each table of the layout, in place of its files."""

from collections.abc import Mapping
from contextlib import closing
from functools import cached_property
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from detl.db.sql import fingerprint
from detl.engine.extract.intake import Intake
from detl.errors import DetlError, suggestion
from detl.model.feeds import Feed
from detl.project.source_settings import TableSettings
from detl.rules.sheets.sheet import sql_name
from detl.sources.tables.changed_rows import ChangedRows, Query
from detl.sources.tables.database import Database, as_text
from detl.sources.tables.records import RecordReader
from detl.sources.tables.table_feeds import checks_of, reading_of
from detl.sources.tables.table_source import Inputs, TableSource


class QuerySettings(TableSettings):
    connection: str | None = None
    queries: dict[str, Annotated[Query, BeforeValidator(lambda q: {"sql": q} if isinstance(q, str) else q)]] = Field(
        default_factory=dict
    )

    @model_validator(mode="after")
    def _has_both(self) -> Self:
        if bool(self.connection) != bool(self.queries):
            raise ValueError("`connection` and `queries` go together")
        return self


class CsvQueries(TableSource):
    settings: QuerySettings

    @cached_property
    def queries(self) -> Mapping[str, Query]:
        queries = {sql_name(table): query for table, query in self.settings.queries.items()}
        for table in queries:
            if table not in self.rule_set.layout:
                hint = suggestion(table, self.rule_set.layout)
                raise DetlError(f'`source.queries` names "{table}", which is no table of the layout.{hint}')
            if queries[table].changed and not any(column.key for column in self.rule_set.layout[table].columns):
                raise DetlError(f"The query for {table} names `changed`, so the layout must give that table a key.")
        return queries

    def probe(self) -> str:
        self._database("a test").connect()
        return f"the database takes the login, for {len(self.queries)} queries"

    def keeps_beaten(self, feed: Feed) -> bool:
        return super().keeps_beaten(feed) and not self._is_followed(feed)

    def inputs(self, table: str) -> Inputs:
        if table in self.queries:
            with closing(self._database(table).rows(self.queries[table].text)) as rows:
                yield f"query {table}", as_text(rows, self.settings.decimal)

    def extract(self, intake: Intake) -> None:
        if not self._is_followed(feed := intake.feed):
            return super().extract(intake)
        layout = self.rule_set.layout[feed.name]
        reader = RecordReader(layout, feed.tables[0], reading_of(self.partner))
        basis = fingerprint(self.settings.connection, checks_of(layout, self.partner))
        return ChangedRows(intake, self._database(feed.name), self.queries[feed.name], reader, basis).read()

    def _is_followed(self, feed: Feed) -> bool:
        return feed.name in self.queries and bool(self.queries[feed.name].changed)

    def _database(self, table: str) -> Database:
        return Database(self.connections(self.settings.connection or ""), table)
