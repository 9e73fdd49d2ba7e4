"""Resources through a rule set's views, into a part."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from detl.engine.extract.part_writer import UNAPPLIED, PartWriter
from detl.errors import Unfit
from detl.fhir.bundles import Entry, Fault
from detl.fhir.json_text import TOO_DEEP
from detl.fhir.modifiers import modifiers
from detl.fhir.resource_types import reported
from detl.fhir.views import RowError
from detl.files.limits import LONGEST_KEY
from detl.model.feeds import StagedTable
from detl.sources.resources import cells, conformance
from detl.sources.resources.entry_keys import EntryKeys, Naming
from detl.sources.resources.ndjson import Texts
from detl.sources.resources.outputs import Output
from detl.sources.resources.shapes import Shapes

_BATCH = 10_000  # rows
_SAMPLE = 100  # of each type the first hundred, then every hundredth


@dataclass(frozen=True)
class Flattening:
    """All that decides the rows, in values that a worker process can take without importing much."""

    views: Mapping[str, Sequence[tuple[StagedTable, Any]]]  # by resource type, each table with its ViewDefinition
    naming: Naming
    timezone: str | None
    conformance: str


class _Rejected(Exception):
    """With the column at fault, and the reason."""


class Flattener:
    def __init__(self, how: Flattening) -> None:
        self._how, self._keys = how, EntryKeys(how.naming)
        self._converters = cells.converters(how.timezone)
        self._outputs: dict[str, list[Output]] = {}
        self._shapes = Shapes(self._outputs_of, how.naming)
        self._met: Counter[str] = Counter()
        self._held = 0  # rows

    def __reduce__(self) -> tuple[Any, ...]:
        return Flattener, (self._how,)

    def read(self, everything: Iterable[Entry | Fault | Texts], writer: PartWriter) -> None:
        self._keys.writer = writer
        for output in chain(*self._outputs.values()):
            output.clear()  # of a part that has failed
        for found in everything:
            if not isinstance(found, Texts):
                self._take(found, writer)
            elif not self._take_lines(found, writer):
                break
        self._flush(writer)

    def _take_lines(self, piece: Texts, writer: PartWriter) -> bool:
        """Returns whether the file can be read on."""
        is_checked = self._how.conformance != "off"
        for line, text in piece.numbered() if is_checked else self._shapes.unusual(piece, writer):
            for entry in piece.entries(text, line):
                self._take(entry, writer)
                if isinstance(entry, Fault) and entry.fatal:
                    return False
        self._flush(writer)
        return True

    def _outputs_of(self, type_: str) -> list[Output]:
        """Empty for a type that no view reads."""
        if type_ in self._how.views and type_ not in self._outputs:
            self._outputs[type_] = [Output(*view, self._keys, self._converters) for view in self._how.views[type_]]
        return self._outputs.get(type_, [])

    def _flush(self, writer: PartWriter) -> None:
        self._held = 0
        for output in chain(*self._outputs.values()):
            output.flush(writer)

    def _take(self, entry: Entry | Fault, writer: PartWriter) -> None:
        if isinstance(entry, Fault):
            report = writer.stop if entry.fatal else partial(writer.problem, "set aside")
            report(entry.line, _place(entry.entry), f"{entry.message}.")
            if entry.changes and entry.changes in self._how.views:
                writer.seen[UNAPPLIED].add(entry.changes)
            return
        if outputs := self._outputs_of(entry.type):
            try:
                self._add(self._keys.turn_to(entry), outputs, writer)
            except RecursionError:  # it could just be parsed
                self._take(Fault(entry.line, entry.entry, TOO_DEEP), writer)
                return
        writer.counts[entry.type if outputs else reported(entry.type)] += 1
        if self._held >= _BATCH:
            self._flush(writer)

    def _add(self, entry: Entry, outputs: list[Output], writer: PartWriter) -> None:
        """A resource that one view cannot take gives no row in any."""
        origin = self._keys.origin() if entry.address or entry.type == "Patient" else []
        rows: Sequence[Sequence[str]] = [()] * len(outputs)
        fault, gone = None, "filtered" if entry.resource else "deleted"
        try:
            rows = self._rows(entry, entry.resource, outputs, writer) if entry.resource else rows
        except _Rejected as error:
            fault = error.args
        try:
            stamp = cells.stamp(entry.updated, entry.version)
        except Unfit as error:
            stamp, fault = cells.stamp(None, entry.version), ("meta.lastUpdated", str(error))
        if not (id_ := cells.key(entry.id)) and entry.id:
            outputs, fault = [], ("id", f"not an id of up to {LONGEST_KEY} characters")
        if fault:
            rows, gone = [()] * len(outputs), "rejected"
            place = ", ".join(filter(None, [_place(entry.entry), entry.type, fault[0]]))
            writer.problem("set aside", entry.line, place, f"{fault[1]}.")
        own = f"\t{id_}\t{stamp}\t{cells.array(origin) if origin else ''}\t{writer.record()}\t{entry.line}"
        for output, texts in zip(outputs, rows, strict=True):
            self._held += len(texts) or 1
            for text in texts:
                output.rows.append(text + own)
            if not texts:
                output.gone.append(gone + own)

    def _rows(
        self, entry: Entry, resource: dict[str, Any], outputs: list[Output], writer: PartWriter
    ) -> list[list[str]]:
        """For each view, without the cells that all rows of a resource have."""
        faults, found = self._violations(entry, writer), []
        for output in outputs:
            try:
                found.append(output.rows_of(resource))
            except RowError as error:
                faults.append(("", f"view {output.table.name}, {error}"))
        if faults:
            raise _Rejected(*faults[0])
        urls = modifiers(resource, entry.is_plain) or None
        return [
            _texts(output, rows, (self._keys.others(), urls) if output.has_keys else (urls,))
            for output, rows in zip(outputs, found, strict=True)
        ]

    def _violations(self, entry: Entry, writer: PartWriter) -> list[tuple[str, str]]:
        """A sample only warns: which resources are in it must not decide which are loaded."""
        if self._how.conformance == "off":
            return []
        met = self._met[entry.type] = self._met[entry.type] + 1
        is_all = self._how.conformance == "all"
        if (is_all or met <= _SAMPLE or not met % _SAMPLE) and (found := conformance.violation(entry.resource or {})):
            if is_all:
                return [found]
            writer.problem("warning", entry.line, f"{entry.type}, {found[0]}", f"{found[1]}.")
        return []


def _texts(output: Output, rows: list[tuple[Any, ...]], more: tuple[Any, ...]) -> list[str]:
    try:
        return [output.text_of(row + more) for row in rows]
    except Unfit:
        columns = zip(*(row + more for row in rows), strict=True)
        for name, convert, column in zip(output.columns, output.converts, columns, strict=True):
            try:
                for value in (value for value in column if value is not None):
                    convert(value)
            except Unfit as error:
                raise _Rejected(f"{output.table.name}.{name}", str(error)) from None
        raise


def _place(entry: int | None) -> str:
    return f"entry {entry}" if entry else ""
