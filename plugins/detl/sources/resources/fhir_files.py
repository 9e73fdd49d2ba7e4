"""The source `fhir-files`: a folder of NDJSON files and Bundles."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

from detl.db.session import Db
from detl.engine.runs.run import Run
from detl.engine.stage import staging
from detl.fhir.references import spelled
from detl.files import file_names
from detl.model.feeds import Feed, StagedTable
from detl.project.source_settings import FolderSettings, ResourceSettings
from detl.sources import values
from detl.sources.base import Source
from detl.sources.folders.folder import FolderSource
from detl.sources.resources.cells import converters
from detl.sources.resources.entry_keys import EntryKeys, Naming
from detl.sources.resources.fhir_reader import FhirReader
from detl.sources.resources.flat_views import FlatView, compiled, flat_views, view_feed
from detl.sources.resources.flattening import Flattener, Flattening
from detl.state.pseudonym_key import derived_key


class FhirSource(Source):
    @cached_property
    def views(self) -> Mapping[str, list[FlatView]]:
        return flat_views(self.rule_set)

    def flattener(self, run: Run, feed: Feed) -> Flattener:
        """Views that are new must compile, also those of types that the source does not have yet."""
        if not staging.is_staged(run, feed):
            compiled(view for views in self.views.values() for view in views if view.table.name in feed.recipe)
        views = {type_: [(each.table, each.definition) for each in views] for type_, views in self.views.items()}
        return Flattener(Flattening(views, self._naming(run.db), self.partner.timezone, self.partner.conformance))

    def _naming(self, db: Db) -> Naming:
        servers = (*self.settings.base_url, *self.servers)
        return Naming(derived_key(db, "identifier"), servers, self.settings.reads_folder)

    @property
    def servers(self) -> list[str]:
        """The addresses that it reads resources from."""
        return []

    def converted(self, table: StagedTable, column: str, cells: Sequence[str]) -> values.Converted:
        return values.each(cells, converters(self.partner.timezone)[table.columns[column]])

    def other_keys(self, db: Db) -> Callable[[str], list[str]]:
        """Any identifier with this value, or one that is written as `system|value`."""
        digest = EntryKeys(Naming(derived_key(db, "identifier"), (), True)).digest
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

    def reader(self, run: Run, feed: Feed) -> FhirReader:
        return FhirReader(self.flattener(run, feed), self.settings.delivery)
