"""Finding what a FHIR server no longer has: from its history, or by comparing its ids with staging."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime
from itertools import islice
from typing import Any
from urllib.parse import quote

from detl.errors import PassingError
from detl.fhir.bundles import Entry, Unpacker, unpack
from detl.fhir.values import items
from detl.sources.fhir_search import GONE, NOT_SUPPORTED, Page, Search, bundle_at, is_after, linked, spelled, updated
from detl.sources.http import Client, Refusal
from detl.sources.seen import SeenOnDisk
from detl.warehouse.runs import Run
from detl.warehouse.staged_ids import StagedIds

_CONFIRMED = 1000  # missing ids that are each asked for once more
_TRIES = 4
_CLOSED = (403, *GONE, *NOT_SUPPORTED)


class NoHistory(Exception):
    pass


def history_deletes(
    client: Client, type_: str, since: datetime, end: datetime | None, page_size: int
) -> Iterator[Page]:
    """The ids whose newest entry is a delete. New entries push the others back, so paging skips none."""
    with closing(SeenOnDisk()) as seen:
        for page in _history(client, type_, since.replace(microsecond=0), page_size):
            newest = (entry for entry in page if entry.type == type_ and seen.add(entry.id))
            yield [entry for entry in newest if not entry.resource and not is_after(entry, end)]


def _history(client: Client, type_: str, since: datetime, page_size: int) -> Iterator[list[Entry]]:
    what = f"the history of {type_}"
    for _ in range(_TRIES):
        try:
            for bundle in linked(client, _newest(client, type_, since, page_size, what), what):
                page = [each for each in Unpacker(None).entries(items(bundle.get("entry"))) if isinstance(each, Entry)]
                yield page
                if page and all((updated(entry) or since) < since for entry in page):
                    break  # some servers lose _since in their links
            return
        except Refusal as refusal:
            if refusal.status not in GONE:
                raise
    raise PassingError(f"The pages kept expiring ({what}).")


def _newest(client: Client, type_: str, since: datetime, page_size: int, what: str) -> dict[str, Any]:
    for size in (page_size, None):
        try:
            return bundle_at(client, f"{type_}/_history", what, {"_since": spelled(since), "_count": size})
        except Refusal as refusal:
            if refusal.status not in _CLOSED:
                raise
    raise NoHistory


def reconciled(client: Client, run: Run, type_: str, ids: StagedIds, *, fetch_missed: bool) -> Iterator[Page]:
    """Deletes for what staging has and the server does not list, and the resources that staging has missed."""
    size = run.partner.source.page_size
    with closing(SeenOnDisk()) as seen:
        for page in Search(client, type_, size, run.window.source_time, seen, {}, only_ids=True).pages(None, None):
            ids.add_listed((entry.id, updated(entry)) for entry in page if isinstance(entry, Entry))
    yield from confirmed(client, type_, ids.unlisted())
    if fetch_missed:
        yield from (_read(client, type_, id_) or [] for id_ in ids.missed(run.window.source_time))


def confirmed(client: Client, type_: str, missing: Iterable[str]) -> Iterator[Page]:
    """One that was being written during the search is still there when it is asked for by its id."""
    missing = iter(missing)
    for id_ in islice(missing, _CONFIRMED):
        yield _read(client, type_, id_) or [_delete(type_, id_)]
    for id_ in missing:
        yield [_delete(type_, id_)]


def _delete(type_: str, id_: str) -> Entry:
    return Entry(0, None, type_, id_, None, None, None)


def _read(client: Client, type_: str, id_: str) -> Page | None:
    try:
        resource = client.get(f"{type_}/{quote(id_, safe='')}", f"one {type_}")
    except Refusal as refusal:
        if refusal.status not in _CLOSED:
            raise
        return None
    return list(unpack(resource, 1)) if (resource.get("resourceType"), resource.get("id")) == (type_, id_) else None
