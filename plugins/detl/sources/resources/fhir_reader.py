"""A FHIR file in pieces. Worker processes import this module, so it must not import much."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

from detl.engine.extract.part_writer import OTHER_FILES, PartWriter
from detl.fhir.bundles import Entry, Fault
from detl.sources.folders.pieces import Piece
from detl.sources.resources.fhir_entries import NotFhir, is_small, read_pieces
from detl.sources.resources.flattening import Flattener
from detl.sources.resources.ndjson import Lines

_ENTRIES = 500  # of a large Bundle, in a piece


@dataclass(frozen=True)
class FhirReader:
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
            self.flattener.read(found, writer)
        except NotFhir:
            writer.counts[OTHER_FILES] += 1

    def finish(self, writer: PartWriter) -> None:
        if not (writer.counts or writer.severities):
            writer.problem("warning", None, "", "the file holds no resource. Did its export fail?")
