"""The source `csv`: a folder with one or more files for each table of the layout."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from detl.errors import DetlError
from detl.rules.sheet import sql_name
from detl.sources.base import Source
from detl.sources.folder import list_files, read_deliveries, read_snapshot
from detl.sources.records import RecordReader, table_feed
from detl.tabular import Unreadable, is_workbook, read_rows
from detl.warehouse.intake import Intake, PartWriter
from detl.warehouse.model import Feed

_SUFFIX = re.compile(r"\.([ct]sv(\.gz)?|xlsx)$", re.IGNORECASE)


class CsvFiles(Source):
    @cached_property
    def feeds(self) -> Mapping[str, Feed]:
        if not self.rule_set.layout:
            raise DetlError(f'The rule set "{self.rule_set.name}" has no layout.csv, which a CSV source needs.')
        return {name: table_feed(table, self.rule_set, self.partner) for name, table in self.rule_set.layout.items()}

    def extract(self, intake: Intake) -> None:
        reader = RecordReader(self.rule_set.layout[intake.feed.name], intake.feed.tables[0], self.partner)
        files = {name: path for name, path in list_files(self.folder).items() if self._table(name) == intake.feed.name}
        read_folder = read_snapshot if self.is_snapshot else read_deliveries
        read_folder(intake, files, partial(self._read, reader), reader.checks)

    def other_files(self) -> list[str]:
        return [name for name in list_files(self.folder) if not self._table(name)]

    def _table(self, file: str) -> str | None:
        tables, name = self.rule_set.layout.values(), PurePosixPath(file).name
        for table in tables:
            pattern, text = table.file_pattern.lower(), (file if "/" in table.file_pattern else name).lower()
            if pattern and (fnmatchcase(text, pattern) or fnmatchcase(text, f"{pattern}.gz")):
                return table.name
        plain = (table.name for table in tables if not table.file_pattern and _SUFFIX.search(name))
        return max((table for table in plain if sql_name(name).startswith(table)), key=len, default=None)

    def _read(self, reader: RecordReader, path: Path, writer: PartWriter) -> None:
        source, warn = self.partner.source, partial(writer.problem, "warning", None, "")
        try:
            rows = read_rows(
                path, reader.headings, source.encoding, source.decimal, warn, partial(reader.swallowed, writer)
            )
            reader.read(rows, writer, is_workbook=is_workbook(path))
        except Unreadable as error:
            writer.problem("error", error.line, "", str(error))
