"""Writes charts, or the day's differences in them, as NDJSON."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec import json

from detl.sample.edits import Before
from detl.sample.fhir import RESOURCE_TYPES, Json, resource, resource_type
from detl.sample.records import Chart


class Changes(NamedTuple):
    """Numbers of resources. One that is cancelled counts as updated, and one that comes back as created."""

    created: int
    updated: int
    deleted: int


class Difference(NamedTuple):
    created: list[Json]
    updated: list[Json]
    deleted: list[tuple[str, str]]
    saved_at: datetime


def chart_resources(chart: Chart) -> Iterator[Json]:
    saved_at = cache(chart.saved_at)
    for record in chart.records().values():
        if found := resource(record, saved_at(chart.changed_on.get(record.id, 0))):
            yield found


def difference(before: Before, chart: Chart, day: int) -> Difference:
    after, saved_at = chart.records(), chart.saved_at(day)
    changed = (resource(record, saved_at) for key, record in after.items() if chart.changed_on.get(key) == day)
    upserts = list(filter(None, changed))
    return Difference(
        created=[upsert for upsert in upserts if upsert["id"] not in before],
        updated=[upsert for upsert in upserts if upsert["id"] in before],
        deleted=[(name, key) for key, record in before.items() if key not in after and (name := resource_type(record))],
        saved_at=saved_at,
    )


def write_resources(folder: Path, resources: Iterable[Json]) -> dict[str, int]:
    return _write(folder, {name: f"{name}.ndjson" for name in RESOURCE_TYPES}, resources)


def write_differences(folder: Path, differences: Iterable[Difference]) -> Changes:
    totals: Counter[str] = Counter()

    def resources() -> Iterator[Json]:
        for created, updated, deleted, saved_at in differences:
            totals.update(created=len(created), updated=len(updated), deleted=len(deleted))
            yield from created + updated
            if deleted:
                yield _deletion(deleted, saved_at)

    _write(folder, {name: f"{name}.ndjson" for name in RESOURCE_TYPES} | {"Bundle": "deleted.ndjson"}, resources())
    return Changes(totals["created"], totals["updated"], totals["deleted"])


def _deletion(deleted: Iterable[tuple[str, str]], when: datetime) -> Json:
    response = {"status": "204 No Content", "lastModified": when}
    entries = [{"request": {"method": "DELETE", "url": f"{name}/{key}"}, "response": response} for name, key in deleted]
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


def _write(folder: Path, file_names: dict[str, str], resources: Iterable[Json]) -> dict[str, int]:
    """As in a Bulk Data export, a type without resources has no file."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = {name: folder / file_name for name, file_name in file_names.items()}
    counts = dict.fromkeys(paths, 0)
    encode = json.Encoder().encode
    with ExitStack() as stack:
        files = {name: stack.enter_context(path.open("wb", buffering=1 << 18)) for name, path in paths.items()}
        for each in resources:
            files[each["resourceType"]].write(encode(each) + b"\n")
            counts[each["resourceType"]] += 1
    for name, path in paths.items():
        if not counts[name]:
            path.unlink()
    return {name: count for name, count in counts.items() if count}
