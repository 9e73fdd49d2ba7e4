"""Profiling FHIR by element, whatever the views read, since that shows what they miss."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any

from detl.authoring.drafting.tally import Tally, batches
from detl.authoring.profiling.profile import ColumnSeen, Seen, TableSeen, described
from detl.errors import DetlError, Problem
from detl.fhir.bundles import Entry, Fault
from detl.files.limits import checked_size
from detl.rules.sql.names import Names
from detl.sources.base import Source
from detl.sources.remote.fhir_queries import GONE, NOT_SUPPORTED, Queries
from detl.sources.remote.fhir_search import Search
from detl.sources.remote.fhir_server import MAY_BE_CLOSED, FhirServer
from detl.sources.remote.http import Refusal
from detl.sources.resources.fhir_entries import NotFhir, read_entries
from detl.sources.resources.fhir_files import FhirFiles
from detl.sources.resources.seen import SeenOnDisk

MOST_ELEMENTS = 500  # per resource type

_DEEPEST = 8
_MOST_PROBLEMS = 20
_NAME = re.compile(r"[a-z][A-Za-z0-9]{0,63}")
_URL = re.compile(r"[\w:/.-]{1,200}")
# Only these elements' values are shown. All else may be a name, a number of the patient's or free text.
_CODED = re.compile(
    r"(^|\.)(code|system|status|intent|gender|use|unit|comparator|priority|criticality|category|type|language|profile"
    r"|valueCode|active|\w+Boolean)$"
)
_PARTIAL_DATE = re.compile(r"(^|\.)(\w+Date|\w+DateTime|date|start|end)$")


def profile_fhir(source: Source, names: Names, limit: int | None) -> Seen:
    seen, small = Seen(), names.settings.small_cell_count
    tables: dict[str, TableSeen] = defaultdict(lambda: TableSeen(has_patients=True))
    met: Counter[str] = Counter()

    def resources() -> Iterator[tuple[Entry, list[tuple[str, str]]]]:
        for file, entry in _entries(source, limit, seen.problems):
            met[entry.type if isinstance(entry, Entry) else ""] += 1
            if isinstance(entry, Fault):
                if met[""] <= _MOST_PROBLEMS:
                    seen.problems.append(str(Problem(file, entry.line, f"{entry.message}.")))
            elif entry.resource and not (limit and met[entry.type] > limit):
                yield entry, list(_elements(entry.resource, "", 0))

    for batch in batches((entry.type, _patient(entry), elements) for entry, elements in resources()):
        cells: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
        records: Counter[tuple[str, str]] = Counter()
        for type_, patient, elements in batch:
            tables[type_].rows += 1
            records.update({(type_, path) for path, _ in elements})
            for path, text in elements:
                cells[type_, path].append((text, patient))
        for (type_, path), pairs in cells.items():
            columns = tables[type_].columns
            if path not in columns and len(columns) < MOST_ELEMENTS:
                is_coded = bool(_CODED.search(path))
                tally = Tally(keeps_values=is_coded, patients=small + 1)
                columns[path] = ColumnSeen(tally, "" if is_coded else "not a code")
            if path in columns:
                columns[path].tally.add(*zip(*pairs, strict=True))
                columns[path].records += records[type_, path]
    if met[""] > _MOST_PROBLEMS:
        seen.problems.append(f"{met[''] - _MOST_PROBLEMS:,} more resources cannot be read.")
    for type_, table in sorted(tables.items()):
        if len(table.columns) == MOST_ELEMENTS:
            seen.problems.append(f"{type_}: only the first {MOST_ELEMENTS} elements are described.")
        table.columns = dict(sorted(table.columns.items()))
        for path, column in table.columns.items():
            column.type = "date" if _PARTIAL_DATE.search(path) and not column.tally.has_times else ""
        seen.tables[type_] = described(table, names.partner.source, small)
    return seen


def _entries(source: Source, limit: int | None, problems: list[str]) -> Iterator[tuple[str, Entry | Fault]]:
    if isinstance(source, FhirFiles):
        for file, path in source.files(source.feeds["files"]).items():
            try:
                if path.is_file() and checked_size(path):
                    yield from ((file, entry) for entry in read_entries(path))
            except NotFhir:
                problems.append(f"{file}: this file holds no FHIR resource.")
    elif isinstance(source, FhirServer):
        now = source.clock()
        for type_ in source.types:
            with closing(SeenOnDisk()) as ids:
                pages = Search(Queries(source.client, type_, source.settings.page_size), now, ids, {}).pages(None, None)
                try:
                    yield from ((type_, entry) for entry in islice(chain.from_iterable(pages), limit))
                except Refusal as refusal:
                    if refusal.status == 403:
                        raise refusal.advised(MAY_BE_CLOSED) from None
                    if refusal.status not in (*GONE, *NOT_SUPPORTED):
                        raise
                    problems.append(f"{type_}: the server offers no search for this resource type.")
    else:
        raise DetlError("A gateway cannot be profiled. Export its resources as NDJSON, and profile those files.")


def _patient(entry: Entry) -> str:
    """A resource that is about no patient stands for itself."""
    for name in ("subject", "patient", "beneficiary"):
        if type(found := (entry.resource or {}).get(name)) is dict:
            return re.split("[/:]", str(found.get("reference", "")).partition("/_history")[0])[-1]
    return entry.id


def _elements(node: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, str]]:
    """Each primitive with its path. A code comes with its system, as in a FHIR search."""
    for name, value in node.items():
        if name == "resourceType" or not _NAME.fullmatch(name) or (name == "url" and prefix.endswith(").")):
            continue
        for item in value if type(value) is list else (value,):
            if type(item) is dict and depth < _DEEPEST:
                url = item.get("url") if name == "extension" else None
                step = f"extension('{url}')" if type(url) is str and _URL.fullmatch(url) else name
                yield from _elements(item, f"{prefix}{step}.", depth + 1)
            elif item not in (None, "") and type(item) not in (dict, list):
                system = f"{node['system']}|" if name == "code" and type(node.get("system")) is str else ""
                yield prefix + name, system + (str(item).lower() if type(item) is bool else str(item))
