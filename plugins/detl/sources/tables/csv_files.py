"""The source `csv`: a folder with one or more files for each table of the layout."""

import re
from dataclasses import replace
from pathlib import Path

from detl.engine.extract.intake import Intake
from detl.engine.runs.run import Run
from detl.engine.stage.delivery_checks import UNMATCHED
from detl.files.limits import checked_size
from detl.files.tabular import read_rows
from detl.model.feeds import Feed
from detl.project.source_settings import FolderSettings
from detl.sources.base import Source
from detl.sources.folders.folder import FolderSource
from detl.sources.folders.pieces import NewFile
from detl.sources.tables import amending
from detl.sources.tables.csv_queries import CsvQueries, QuerySettings
from detl.sources.tables.csv_reader import CsvReader
from detl.sources.tables.records import RecordReader
from detl.sources.tables.table_feeds import checks_of, reading_of
from detl.sources.tables.table_files import table_of
from detl.sources.tables.table_source import Inputs, TableSource
from detl.state.parts import Part
from detl.state.pseudonym_key import derived_key


class CsvSettings(QuerySettings, FolderSettings):
    places = ("path", "connection")

    def source_class(self) -> type[Source]:
        return CsvFiles if self.path else CsvQueries


class CsvFiles(FolderSource, TableSource):
    settings: CsvSettings

    def inputs(self, table: str) -> Inputs:
        known = {name for column in self.rule_set.layout[table].columns for name in column.headings}
        for name, path in self.files(self.feeds[table]).items():
            if path.is_file():
                checked_size(path)
                yield name, read_rows(path, known, self.settings.encoding)

    def feed_of(self, name: str, path: Path) -> str | None:
        return table_of(name, path, self.rule_set.layout.values(), self.settings.encoding)

    def kind_of(self, name: str, path: Path) -> str:
        return self.feed_of(name, path) or ""

    def reader(self, run: Run, feed: Feed) -> CsvReader:
        """The rows that an amendment keeps have the `_line` at which they were read, so no rule may read that."""
        reader = self.plain_reader(feed)
        if not self.settings.is_snapshot:
            return reader
        if self._is_read("_line"):
            return replace(reader, checks=f"{reader.checks} lines")
        return replace(reader, salt=derived_key(run.db, "lines"))

    def plain_reader(self, feed: Feed) -> CsvReader:
        table = self.rule_set.layout[feed.name]
        return CsvReader(RecordReader(table, feed.tables[0], reading_of(self.partner)), checks_of(table, self.partner))

    def amended(self, intake: Intake, file: NewFile, staged: Part) -> bool:
        if file.name != staged.path and self._is_read("_file"):  # then the rows that are kept change too
            return False
        return amending.amended(intake, self.reader(intake.run, intake.feed), file, staged)

    def _is_read(self, column: str) -> bool:
        word, rules = re.compile(rf"\b{column}\b", re.IGNORECASE), self.rule_set.rules.values()
        return any(word.search(f"{row.table} {row.value}") for rule in rules for row in rule.rows)

    def other_files(self) -> dict[str, str]:
        unmatched = (name for name, path in self.listed().items() if not self.feed_of(name, path))
        return dict.fromkeys(unmatched, UNMATCHED) | super().other_files()
