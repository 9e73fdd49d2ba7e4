"""What the sources have in common that give the tables of a layout."""

from abc import abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property

from detl.engine.extract.intake import Intake
from detl.errors import DetlError
from detl.files.tabular import Row
from detl.model.feeds import Feed, StagedTable
from detl.sources.base import Source
from detl.sources.tables.columns import ColumnReader
from detl.sources.tables.records import RecordReader
from detl.sources.tables.table_feeds import reading_of, table_feed
from detl.sources.values import Converted

# Each has a name for messages, and rows of a line number and text cells. The header comes first.
Inputs = Generator[tuple[str, Iterator[Row]], None, None]


class TableSource(Source):
    """Each table is a feed."""

    @abstractmethod
    def inputs(self, table: str) -> Inputs:
        """The files or results that hold the table."""

    def extract(self, intake: Intake) -> None:
        """Reads all inputs anew. In a snapshot they replace the staged ones."""
        table, parts, is_snapshot = intake.feed.name, intake.parts(), self.partner.source.is_snapshot
        intake.discard([part for part in parts if not part.is_staged])
        reader = RecordReader(self.rule_set.layout[table], intake.feed.tables[0], reading_of(self.partner))
        with closing(self.inputs(table)) as inputs:
            for name, rows in inputs:
                with intake.part(name, 0 if is_snapshot else intake.run.id) as writer:
                    reader.read(rows, writer)
        intake.finish([part for part in parts if part.is_staged and is_snapshot])

    @cached_property
    def feeds(self) -> Mapping[str, Feed]:
        if not self.rule_set.layout:
            raise DetlError(f'The rule set "{self.rule_set.name}" has no layout.csv, which a source of tables needs.')
        return {name: table_feed(table, self.rule_set, self.partner) for name, table in self.rule_set.layout.items()}

    def converted(self, table: StagedTable, column: str, cells: Sequence[str]) -> Converted:
        declared = next(each for each in self.rule_set.layout[table.name].columns if each.name == column)
        return ColumnReader(declared, reading_of(self.partner)).convert(cells)
