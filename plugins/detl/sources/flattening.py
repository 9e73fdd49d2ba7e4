"""Resources through a rule set's views, into a part."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from detl.errors import DetlError, Problem, Refused
from detl.fhir.bundles import Entry, Fault
from detl.fhir.references import Digest, other_keys
from detl.fhir.views import RowError, View, ViewColumn, ViewError, compile_view
from detl.project import Partner
from detl.rules.layout import LONGEST_NAME
from detl.rules.marks import tagged, without_columns
from detl.rules.ruleset import RuleSet
from detl.rules.usage import uses_column
from detl.sources import conformance, values
from detl.sql import fingerprint
from detl.warehouse.intake import PartWriter
from detl.warehouse.model import Feed, StagedTable
from detl.warehouse.runs import Run

LONGEST_ID = 500

_BATCH = 2000
_SAMPLE = 100  # of each type the first hundred, then every hundredth
_NOT_PRIMITIVE = "expected a string, number or boolean, but found an object"
_TYPES = {
    **dict.fromkeys(("integer", "positiveInt", "unsignedInt", "integer64"), "bigint"),
    **dict.fromkeys(("dateTime", "instant"), "timestamp"),
    **{"decimal": "numeric", "boolean": "boolean", "date": "date"},
}


@dataclass(frozen=True)
class FlatView:
    view: View
    table: StagedTable
    definition: Any


def flat_views(rule_set: RuleSet, digest: Digest = str) -> dict[str, list[FlatView]]:
    """By resource type. An identifier is flattened only if a rule needs it."""
    if not rule_set.views:
        raise DetlError(f'The rule set "{rule_set.name}" has no views/*.json, which a FHIR source needs.')
    views, problems = defaultdict(list), []
    for name, file in rule_set.views.items():
        try:
            definition, view = file.definition, compile_view(file.definition, digest=digest)
            if unused := [column for column in tagged(file) if not uses_column(rule_set, name, column)]:
                view = compile_view(definition := without_columns(definition, unused), digest=digest)
            views[view.resource].append(FlatView(view, _table(name, view, rule_set), definition))
        except ViewError as error:
            problems.append(Problem(file.file, None, str(error) + "." * (not str(error).endswith("?"))))
    if problems:
        raise Refused(problems)
    return dict(views)


def view_feed(name: str, views: Iterable[FlatView], partner: Partner, *origin: object) -> Feed:
    """`origin` is whatever else makes the staged rows worthless when it changes."""
    made_by = [(each.table, each.definition) for each in views]
    reading = (partner.source.type, partner.source.delivery, partner.timezone, partner.conformance == "all", origin)
    return Feed(name, tuple(table for table, _ in made_by), fingerprint(made_by, reading))


class Flattener:
    def __init__(self, run: Run, rule_set: RuleSet) -> None:
        key = run.db.value("SELECT sha256(inner_key || 'identifier'::bytea) FROM detl.secret")
        self._digest: Digest = lambda text: hashlib.blake2b(
            text.encode(errors="replace"), key=key, digest_size=16
        ).hexdigest()
        self._views = flat_views(rule_set, self._digest)
        self._conformance = run.partner.conformance
        self._met: Counter[str] = Counter()
        self._zone = ZoneInfo(run.partner.timezone)

    def read(self, entries: Iterable[Entry | Fault], writer: PartWriter) -> None:
        batches: dict[str, list[tuple[int, Entry]]] = {name: [] for name in self._views}
        for entry in entries:
            if isinstance(entry, Fault):
                writer.problem("error" if entry.fatal else "set aside", entry.line, _place(entry), f"{entry.message}.")
                continue
            writer.counts[entry.type] += 1
            if (batch := batches.get(entry.type)) is not None:
                batch.append((writer.records(1)[0], entry))
                if len(batch) >= _BATCH:
                    self._flush(batch, writer)
        for batch in filter(None, batches.values()):
            self._flush(batch, writer)

    def _flush(self, batch: list[tuple[int, Entry]], writer: PartWriter) -> None:
        """A resource that one view cannot take gives no row in any."""
        records, entries = [str(record) for record, _ in batch], [entry for _, entry in batch]
        batch.clear()
        ids, bad_ids = values.texts([entry.id for entry in entries], LONGEST_ID)
        updated, bad_times = values.each([entry.updated or "" for entry in entries], values.instant)
        faults = {index: ("meta.lastUpdated", fault) for index, fault in bad_times.items()}
        faults |= dict.fromkeys(bad_ids, ("id", f"not an id of up to {LONGEST_ID} characters"))
        self._check(entries, faults, writer)
        own = {"_id": ids, "_updated": updated, "_record": records, "_line": [str(entry.line) for entry in entries]}
        flattened = [(each.table, *self._rows(each, entries, faults)) for each in self._views[entries[0].type]]
        for table, owners, columns in flattened:
            if faults:
                kept = [row for row, index in enumerate(owners) if index not in faults]
                owners, columns = _picked(owners, kept), {name: _picked(cells, kept) for name, cells in columns.items()}
            writer.write(table, {**columns, **{name: _picked(cells, owners) for name, cells in own.items()}})
            # A version without rows must still replace the one before it.
            empty = sorted(set(range(len(entries))).difference(owners, bad_ids))
            gone = ["rejected" if i in faults else "filtered" if entries[i].resource else "deleted" for i in empty]
            writer.write(table, {"_gone": gone, **{name: _picked(cells, empty) for name, cells in own.items()}})
        for index, (column, fault) in sorted(faults.items()):
            place = ", ".join(filter(None, [_place(entries[index]), entries[index].type, column]))
            writer.problem("set aside", entries[index].line, place, f"{fault}.")

    def _check(self, entries: list[Entry], faults: dict[int, tuple[str, str]], writer: PartWriter) -> None:
        """A sample only warns: which resources are in it must not decide which are loaded."""
        for index, entry in enumerate(entries if self._conformance != "off" else ()):
            self._met[entry.type] += 1
            is_sampled = self._met[entry.type] <= _SAMPLE or not self._met[entry.type] % _SAMPLE
            is_due = entry.resource and (is_sampled or self._conformance == "all")
            if is_due and (found := conformance.violation(entry.resource or {})):
                if self._conformance == "all":
                    faults.setdefault(index, found)
                else:
                    writer.problem("warning", entry.line, f"{entry.type}, {found[0]}", f"{found[1]}.")

    def _rows(
        self, flat: FlatView, entries: list[Entry], faults: dict[int, tuple[str, str]]
    ) -> tuple[list[int], dict[str, Sequence[str]]]:
        """For each row the index of its entry, and the columns."""
        rows: list[tuple[Any, ...]] = []
        owners: list[int] = []
        for index, entry in enumerate(entries):
            try:
                found = flat.view.rows(entry.resource) if entry.resource else []
            except RowError as error:
                faults.setdefault(index, ("", f"view {flat.table.name}, {error}"))
                continue
            rows += found
            owners += [index] * len(found)
        types = [(column.name.lower(), _type(column)) for column in flat.view.columns]
        raw: list[Sequence[Any]] = list(zip(*rows, strict=True)) or [()] * len(types)
        if "_keys" in flat.table.columns:
            types.append(("_keys", "text[]"))
            raw.append([other_keys(entries[i].resource or {}, entries[i].full_url, self._digest) for i in owners])
        columns = {}
        for (name, type_), cells in zip(types, raw, strict=True):
            columns[name], bad = self._converted(cells, type_)
            for row, fault in bad.items():
                faults.setdefault(owners[row], (f"{flat.table.name}.{name}", fault))
        return owners, columns

    def _converted(self, cells: Sequence[Any], type_: str) -> values.Converted:
        odd = {}
        if type_ == "text[]":
            odd = {row: _NOT_PRIMITIVE for row, cell in enumerate(cells) if dict in map(type, cell or ())}
            texts = [_array(cell) if cell else "" for cell in cells]
        elif set(map(type, cells)) <= {str, type(None)}:
            texts = [cell or "" for cell in cells]
        else:
            odd = {row: _NOT_PRIMITIVE for row, cell in enumerate(cells) if type(cell) is dict}
            texts = [_text(cell) for cell in cells]
        convert: Mapping[str, Callable[[str], str]] = {
            "bigint": values.integer,
            "numeric": values.decimal,
            "boolean": _boolean,
            "date": partial(_local, self._zone, 10),
            "timestamp": partial(_local, self._zone, None),
        }
        converted, bad = values.each(texts, convert[type_]) if type_ in convert else values.texts(texts)
        return converted, bad | odd


def _table(name: str, view: View, rule_set: RuleSet) -> StagedTable:
    columns = {column.name.lower(): _type(column) for column in view.columns}
    if len(columns) < len(view.columns):
        raise ViewError("two columns' names differ only in case")
    if not name or max(len(each.encode()) for each in (name, *columns)) > LONGEST_NAME:
        raise ViewError(f"a view and its columns need names of 1 to {LONGEST_NAME} characters")
    keys = {"_keys": "text[]"} if uses_column(rule_set, name, "_keys") else {}
    return StagedTable(name, {**columns, **keys, "_id": "text"}, ("_id",), versioned=True)


def _type(column: ViewColumn) -> str:
    return "text[]" if column.collection else _TYPES.get((column.type or "").rpartition("/")[2], "text")


def _picked(cells: Sequence[Any], rows: Sequence[int]) -> list[Any]:
    return list(map(cells.__getitem__, rows))


def _place(found: Entry | Fault) -> str:
    return f"entry {found.entry}" if found.entry else ""


def _text(cell: Any) -> str:
    if type(cell) is Decimal and abs(cell.adjusted()) < 100:
        return format(cell, "f")
    return "" if cell is None or type(cell) is dict else str(cell).lower() if type(cell) is bool else str(cell)


def _array(items: list[Any]) -> str:
    return "{" + ",".join('"' + _text(item).replace("\\", "\\\\").replace('"', '\\"') + '"' for item in items) + "}"


def _boolean(text: str) -> str:
    if text not in ("true", "false"):
        raise values.Unfit("not true or false")
    return text


def _local(zone: ZoneInfo, length: int | None, text: str) -> str:
    return values.local(values.fhir_moment(text), zone)[:length]
