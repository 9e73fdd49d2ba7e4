"""The source `fhir-files`: a folder of NDJSON files and Bundles."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby, islice
from pathlib import Path

from detl.db.session import Db
from detl.engine.extract.intake import OTHER_FILES
from detl.engine.extract.part_writer import PartWriter
from detl.engine.runs.run import Run
from detl.engine.stage import staging
from detl.fhir.bundles import Entry, Fault
from detl.fhir.references import spelled
from detl.files import file_names
from detl.model.feeds import Feed, StagedTable
from detl.project.source_settings import FolderSettings, ResourceSettings
from detl.sources import values
from detl.sources.base import Source
from detl.sources.folders.folder import FolderSource
from detl.sources.folders.pieces import Piece
from detl.sources.resources.entry_keys import EntryKeys
from detl.sources.resources.fhir_entries import NotFhir, is_small, read_pieces
from detl.sources.resources.flat_views import FlatView, compiled, flat_views, view_feed
from detl.sources.resources.flattening import Flattener, converters, identifier_key
from detl.sources.resources.ndjson import Lines, expanded

_ENTRIES = 500  # of a large Bundle, in a piece


class FhirSource(Source):
    @cached_property
    def views(self) -> Mapping[str, list[FlatView]]:
        return flat_views(self.rule_set)

    def flattener(self, run: Run, feed: Feed) -> Flattener:
        """Views that are new must compile, also those of types that the source does not have yet."""
        if not staging.is_staged(run, feed):
            compiled(view for views in self.views.values() for view in views if view.table.name in feed.recipe)
        return Flattener(self.views, self.partner, identifier_key(run.db), self.servers)

    @property
    def servers(self) -> list[str]:
        """The addresses that it reads resources from."""
        return []

    def converted(self, table: StagedTable, column: str, cells: Sequence[str]) -> values.Converted:
        return values.each(cells, converters(self.partner)[table.columns[column]])

    def other_keys(self, db: Db) -> Callable[[str], list[str]]:
        """Any identifier with this value, or one that is written as `system|value`."""
        digest = EntryKeys(identifier_key(db), self.partner.source, ()).digest
        return lambda text: [digest(spelled(*each)) for each in {("", text), text.rpartition("|")[::2]}]

    def tables_of(self, input_name: str) -> list[str]:
        return [each.table.name for each in self.views.get(input_name, ())]


class FhirFileSettings(ResourceSettings, FolderSettings):
    def source_class(self) -> type[Source]:
        return FhirFiles


class FhirFiles(FhirSource, FolderSource):
    @cached_property
    def feeds(self) -> Mapping[str, Feed]:
        """One for all types, since any file may hold any."""
        return {"files": view_feed("files", chain(*self.views.values()), self.partner)}

    @property
    def types(self) -> list[str]:
        return []

    def feed_of(self, name: str, path: Path) -> str:
        return "files"

    def kind_of(self, name: str, path: Path) -> str:
        return file_names.undated(name)  # numbers tell the parts of an export apart

    def reader(self, run: Run, feed: Feed) -> "_Reader":
        return _Reader(self.flattener(run, feed), self.settings.delivery)


@dataclass(frozen=True)
class _Reader:
    flattener: Flattener
    checks: str

    def can_cut(self, path: Path) -> bool:
        return path.name.lower().removesuffix(".gz").endswith((".ndjson", ".jsonl"))

    def split(self, path: Path) -> Iterator[Piece]:
        if is_small(path):
            yield Piece(path)
            return
        try:
            for is_lines, group in groupby(read_pieces(path), lambda found: type(found) is Lines):
                while found := list(islice(group, 1 if is_lines else _ENTRIES)):
                    if isinstance(found[0], Lines):
                        yield Piece(found, found[0].most_entries, found[0].size)
                    else:
                        yield Piece(found, len(found), is_parsed=True)
        except NotFhir:
            yield Piece(None)

    def read(self, content: Path | list[Entry | Fault | Lines] | None, writer: PartWriter) -> None:
        try:
            if content is None:
                raise NotFhir
            found = read_pieces(content) if isinstance(content, Path) else content
            self.flattener.read(expanded(found, self.flattener.types), writer)
        except NotFhir:
            writer.counts[OTHER_FILES] += 1

    def finish(self, writer: PartWriter) -> None:
        if not (writer.counts or writer.severities):
            writer.problem("warning", None, "", "the file holds no resource. Did its export fail?")
