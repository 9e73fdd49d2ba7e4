"""The source `csv`: a folder with one or more files for each table of the layout."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from detl.engine.extract.part_writer import PartWriter
from detl.engine.runs.run import Run
from detl.engine.stage.delivery_checks import UNMATCHED
from detl.errors import Unreadable
from detl.files.limits import checked_size
from detl.files.tabular import Lines, is_workbook, read_pieces, read_rows
from detl.model.feeds import Feed, StagedTable
from detl.project.partner import Partner
from detl.project.source_settings import FolderSettings, TableSettings
from detl.rules.sheets.layout import LayoutTable
from detl.sources.base import Source
from detl.sources.folders import pieces
from detl.sources.folders.folder import FolderSource
from detl.sources.folders.pieces import Piece
from detl.sources.tables.csv_queries import CsvQueries, QuerySettings
from detl.sources.tables.records import RecordReader
from detl.sources.tables.table_files import table_of
from detl.sources.tables.table_source import Inputs, TableSource

_HALVES = "surrogatepass"  # half a Unicode character costs its row, and not the file
_LINES = 10_000  # in a piece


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

    def reader(self, run: Run, feed: Feed) -> "CsvReader":
        return CsvReader(self.rule_set.layout[feed.name], feed.tables[0], self.partner)

    def other_files(self) -> dict[str, str]:
        unmatched = (name for name, path in self.listed().items() if not self.feed_of(name, path))
        return dict.fromkeys(unmatched, UNMATCHED) | super().other_files()


@dataclass(frozen=True)
class CsvReader:
    table: LayoutTable
    staged: StagedTable
    partner: Partner

    @cached_property
    def records(self) -> RecordReader:
        return RecordReader(self.table, self.staged, self.partner)

    def __reduce__(self) -> tuple[Any, ...]:
        return CsvReader, (self.table, self.staged, self.partner)

    @property
    def checks(self) -> str:
        return self.records.checks

    def can_cut(self, path: Path) -> bool:
        return not is_workbook(path)

    def split(self, path: Path) -> Iterator[Piece]:
        is_small = path.stat().st_size <= pieces.PIECE and path.suffix.lower() != ".gz"
        if is_small or is_workbook(path):
            yield Piece(path)
            return
        try:
            for piece in read_pieces(
                path, self.records.headings, self.partner.source.of(TableSettings).encoding, _HALVES, _LINES
            ):
                yield Piece(piece, len(piece.lines), sum(map(len, piece.lines)))
        except Unreadable as error:
            yield Piece(error)

    def read(self, content: Path | Lines | Unreadable, writer: PartWriter) -> None:
        source, records = self.partner.source.of(TableSettings), self.records
        warn, swallowed = partial(writer.problem, "warning", None, ""), partial(records.swallowed, writer)
        try:
            if isinstance(content, Unreadable):
                raise content
            if isinstance(content, Lines):
                records.read(content.rows(swallowed), writer, first_width=content.first_width, is_last=content.is_last)
            else:
                rows = read_rows(
                    content, records.headings, source.encoding, source.decimal, warn, swallowed, errors=_HALVES
                )
                records.read(rows, writer, is_workbook=is_workbook(content))
        except Unreadable as error:
            writer.stop(error.line, "", str(error))

    def finish(self, writer: PartWriter) -> None:
        pass
