"""Resources through a rule set's views, into a part."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from detl.db.session import Db
from detl.engine.extract.part_writer import PartWriter
from detl.errors import Unfit
from detl.fhir.bundles import Entry, Fault
from detl.fhir.modifiers import modifiers
from detl.fhir.views import RowError
from detl.files.limits import LONGEST_KEY, MOST_ROWS
from detl.model.feeds import SEALED, StagedTable
from detl.project.partner import Partner
from detl.sources import values
from detl.sources.resources import conformance
from detl.sources.resources.entry_keys import EntryKeys
from detl.sources.resources.flat_views import FlatView, compiled
from detl.state.pseudonym_key import derived_key

_BATCH = 3000
_SAMPLE = 100  # of each type the first hundred, then every hundredth
_NOT_PRIMITIVE = "expected a string, number or boolean, but found an object"
_NONE = type(None)

_Rows = Callable[[dict[str, Any]], list[tuple[Any, ...]]]


@dataclass
class _Output:
    """A view's rows, and for each the index of its entry."""

    table: StagedTable
    rows_of: _Rows
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)


@dataclass
class _Batch:
    """Entries of one type. It holds no resource: each is flattened at once, while it is in the CPU's cache."""

    type: str
    outputs: list[_Output]
    # The id, time, version, record, line and entry number of each, and whether it is a delete.
    heads: list[tuple[str, str, str, int, int, int | None, bool]] = field(default_factory=list)
    origins: dict[int, list[str]] = field(default_factory=dict)
    rows: int = 0
    keys: list[list[str]] | None = None
    modifiers: dict[int, list[str]] = field(default_factory=dict)
    faults: dict[int, tuple[str, str]] = field(default_factory=dict)


def identifier_key(db: Db) -> bytes:
    return derived_key(db, "identifier")


def converters(partner: Partner) -> Mapping[str, Callable[[str], str]]:
    """For each type of column but text."""
    zone = ZoneInfo(partner.timezone) if partner.timezone else None
    return {
        "bigint": values.integer,
        "numeric": values.decimal,
        "boolean": _boolean,
        "date": partial(_local, zone, 10),
        "timestamp": partial(_local, zone, None),
    }


class Flattener:
    def __init__(
        self, views: Mapping[str, Sequence[FlatView]], partner: Partner, key: bytes, servers: Sequence[str] = ()
    ) -> None:
        """`servers` are the addresses that the resources are read from."""
        self.types = frozenset(views)
        self._views, self._partner, self._made_of = views, partner, (views, partner, key, servers)
        self._keys = EntryKeys(key, partner.source, servers)
        self._compiled: dict[str, list[_Rows]] = {}
        self._met: Counter[str] = Counter()
        self._converters = converters(partner)

    def __reduce__(self) -> tuple[Any, ...]:
        return Flattener, self._made_of

    def read(self, entries: Iterable[Entry | Fault], writer: PartWriter) -> None:
        batches: dict[str, _Batch] = {}
        self._keys.writer = writer
        for entry in entries:
            if isinstance(entry, Fault):
                report = writer.stop if entry.fatal else partial(writer.problem, "set aside")
                report(entry.line, _place(entry.entry), f"{entry.message}.")
            elif entry.type not in self.types:
                writer.counts[entry.type] += 1
            else:
                batch = batches.get(entry.type) or batches.setdefault(entry.type, self._batch(entry.type))
                self._add(batch, entry, writer)
                if len(batch.heads) >= _BATCH or batch.rows >= MOST_ROWS:
                    self._flush(batches.pop(entry.type), writer)
        for batch in batches.values():
            self._flush(batch, writer)

    def _batch(self, type_: str) -> _Batch:
        views = self._views[type_]
        if type_ not in self._compiled:
            self._compiled[type_] = [view.rows for view in compiled(views, self._keys)]
        has_keys = any("_keys" in each.table.columns for each in views)
        outputs = [_Output(view.table, rows) for view, rows in zip(views, self._compiled[type_], strict=True)]
        return _Batch(type_, outputs, keys=[] if has_keys else None)

    def _add(self, batch: _Batch, entry: Entry, writer: PartWriter) -> None:
        entry = self._keys.turn_to(entry)
        index, resource = len(batch.heads), entry.resource
        batch.heads.append(
            (entry.id, entry.updated or "", entry.version or "", writer.record(), entry.line, entry.entry, not resource)
        )
        if batch.keys is not None:
            batch.keys.append(self._keys.others())
        if (entry.address or entry.type == "Patient") and (origin := self._keys.origin()):
            batch.origins[index] = origin
        if not resource:
            return
        if urls := modifiers(resource, entry.is_plain):
            batch.modifiers[index] = urls
        met = self._met[batch.type] = self._met[batch.type] + 1
        if met <= _SAMPLE or not met % _SAMPLE or self._partner.conformance == "all":
            self._check(batch, entry, writer)
        for output in batch.outputs:
            try:
                found = output.rows_of(resource)
            except RowError as error:
                batch.faults.setdefault(index, ("", f"view {output.table.name}, {error}"))
            else:
                batch.rows += len(found)
                output.rows += found
                output.owners += [index] * len(found)

    def _check(self, batch: _Batch, entry: Entry, writer: PartWriter) -> None:
        """A sample only warns: which resources are in it must not decide which are loaded."""
        if self._partner.conformance != "off" and (found := conformance.violation(entry.resource or {})):
            if self._partner.conformance == "all":
                batch.faults[len(batch.heads) - 1] = found
            else:
                writer.problem("warning", entry.line, f"{entry.type}, {found[0]}", f"{found[1]}.")

    def _flush(self, batch: _Batch, writer: PartWriter) -> None:
        """A resource that one view cannot take gives no row in any."""
        given_ids, times, versions, records, lines, numbers, is_delete = zip(*batch.heads, strict=True)
        writer.counts[batch.type] += len(records)
        ids, bad_ids = values.texts(given_ids, LONGEST_KEY)
        updated, bad_times = values.each(times, values.instant)
        faults = batch.faults | {index: ("meta.lastUpdated", fault) for index, fault in bad_times.items()}
        faults |= dict.fromkeys(bad_ids, ("id", f"not an id of up to {LONGEST_KEY} characters"))
        own = {"_id": ids, "_updated": updated, "_record": [*map(str, records)], "_line": [*map(str, lines)]}
        if any(versions):
            own["_version"] = values.texts(versions, LONGEST_KEY)[0]
        if batch.origins:
            own["_origin"] = [_array(each) if each else "" for each in map(batch.origins.get, range(len(records)))]
        flattened = [(each.table, each.owners, self._columns(each, batch, faults)) for each in batch.outputs]
        for table, owners, columns in flattened:
            if faults:
                kept = [row for row, index in enumerate(owners) if index not in faults]
                owners, columns = _picked(owners, kept), {name: _picked(cells, kept) for name, cells in columns.items()}
            writer.write(table, {**columns, **{name: _picked(cells, owners) for name, cells in own.items()}})
            # A version without rows must still replace the one before it.
            empty = sorted(set(range(len(records))).difference(owners, bad_ids))
            gone = ["rejected" if i in faults else "deleted" if is_delete[i] else "filtered" for i in empty]
            writer.write(table, {"_gone": gone, **{name: _picked(cells, empty) for name, cells in own.items()}})
        for index, (column, fault) in sorted(faults.items()):
            place = ", ".join(filter(None, [_place(numbers[index]), batch.type, column]))
            writer.problem("set aside", lines[index], place, f"{fault}.")

    def _columns(self, output: _Output, batch: _Batch, faults: dict[int, tuple[str, str]]) -> dict[str, Sequence[str]]:
        """Without those that are empty."""
        raw: dict[str, Sequence[Any]] = dict(zip(output.table.columns, zip(*output.rows, strict=True), strict=False))
        if batch.keys and "_keys" in output.table.columns:
            raw["_keys"] = _picked(batch.keys, output.owners)
        if batch.modifiers:
            raw["_modifiers"] = list(map(batch.modifiers.get, output.owners))
        columns = {}
        for name, cells in raw.items():
            if (kinds := set(map(type, cells))) - {_NONE}:
                columns[name], bad = self._converted(cells, kinds, output.table.columns[name])
                for row, fault in bad.items():
                    faults.setdefault(output.owners[row], (f"{output.table.name}.{name}", fault))
        return columns

    def _converted(self, cells: Sequence[Any], kinds: set[type], type_: str) -> values.Converted:
        odd = {}
        if type_ == "text[]":
            odd = {row: _NOT_PRIMITIVE for row, cell in enumerate(cells) if cell and dict in map(type, cell)}
            cells = [_array(cell) if cell else "" for cell in cells]
        elif type_ == SEALED:
            cells = ["\n".join(map(_text, cell)) if type(cell) is list else _text(cell) for cell in cells]
        elif kinds == {str, _NONE}:
            cells = [cell or "" for cell in cells]
        elif kinds <= {int, _NONE} or kinds <= {bool, _NONE}:  # few differ, and equal ones are spelled alike
            cells = _picked({cell: _text(cell) for cell in set(cells)}, cells)
        elif kinds != {str}:
            odd = {row: _NOT_PRIMITIVE for row, cell in enumerate(cells) if type(cell) is dict}
            cells = list(map(_text, cells))
        convert = self._converters.get(type_)
        converted, bad = values.each(cells, convert) if convert else values.texts(cells)
        return converted, bad | odd


def _picked(cells: Sequence[Any] | Mapping[Any, Any], rows: Sequence[Any]) -> list[Any]:
    return list(map(cells.__getitem__, rows))


def _place(entry: int | None) -> str:
    return f"entry {entry}" if entry else ""


def _text(cell: Any) -> str:
    if type(cell) is Decimal and abs(cell.adjusted()) < 100:
        return format(cell, "f")
    return "" if cell is None or type(cell) is dict else str(cell).lower() if type(cell) is bool else str(cell)


def _array(items: list[Any]) -> str:
    return "{" + ",".join('"' + _text(item).replace("\\", "\\\\").replace('"', '\\"') + '"' for item in items) + "}"


def _boolean(text: str) -> str:
    if text not in ("true", "false"):
        raise Unfit("not true or false")
    return text


def _local(zone: ZoneInfo | None, length: int | None, text: str) -> str:
    return values.fhir_local(text, zone)[:length]
