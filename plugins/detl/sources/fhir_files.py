"""The source `fhir-files`: a folder of NDJSON files and Bundles."""

from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path

from detl.sources.base import Source
from detl.sources.fhir_entries import NotFhir, read_entries
from detl.sources.flattening import Flattener, FlatView, flat_views, view_feed
from detl.sources.folder import list_files, read_deliveries, read_snapshot
from detl.warehouse.intake import OTHER_FILES, Intake, PartWriter
from detl.warehouse.model import Feed


class FhirSource(Source):
    @cached_property
    def views(self) -> Mapping[str, list[FlatView]]:
        return flat_views(self.rule_set)

    def tables_of(self, input_name: str) -> list[str]:
        return [each.table.name for each in self.views.get(input_name, ())]


class FhirFiles(FhirSource):
    @cached_property
    def feeds(self) -> Mapping[str, Feed]:
        """One for all types, since any file may hold any."""
        views = [view for of_type in self.views.values() for view in of_type]
        return {"files": view_feed("files", views, self.partner)}

    @property
    def types(self) -> list[str]:
        return []

    def extract(self, intake: Intake) -> None:
        read = partial(_read, Flattener(intake.run, self.rule_set))
        (read_snapshot if self.is_snapshot else read_deliveries)(intake, list_files(self.folder), read)


def _read(flattener: Flattener, path: Path, writer: PartWriter) -> None:
    try:
        flattener.read(read_entries(path), writer)
    except NotFhir:
        writer.counts[OTHER_FILES] += 1
    if not (writer.counts or writer.severities):
        writer.problem("warning", None, "", "the file holds no resource. Did its export fail?")
