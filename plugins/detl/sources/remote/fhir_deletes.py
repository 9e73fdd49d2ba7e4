"""Finding what a FHIR server no longer has: from its history, or by comparing its ids with staging."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime
from itertools import islice
from typing import Any

from detl.engine.extract.staged_ids import StagedIds
from detl.engine.runs.run import Run
from detl.fhir.bundles import Entry, Unpacker
from detl.fhir.values import items
from detl.sources.remote.fhir_links import Circle, bundle_at, linked, next_link, total
from detl.sources.remote.fhir_queries import CLOSED, GONE, Page, Queries, is_after, read_one, spelled, updated
from detl.sources.remote.fhir_search import MOST_BY_ID, Search
from detl.sources.remote.http import Client, tolerating
from detl.sources.resources.seen import SeenOnDisk

_TRIES = 4


class NoHistory(Exception):
    """The server has none, or did not give all of it."""


def history_deletes(
    client: Client, type_: str, since: datetime, end: datetime | None, page_size: int, ids: StagedIds
) -> Iterator[Page]:
    """The ids whose newest entry is a delete. New entries push the others back, so paging skips none.

    A history that lacks a change which the run has read is cut short.
    """
    with closing(SeenOnDisk()) as seen, tolerating(*CLOSED):
        for _ in range(_TRIES):
            with tolerating(*GONE):  # a page has expired
                for page in _history(client, type_, since.replace(microsecond=0), page_size):
                    newest = (entry for entry in page if entry.type == type_ and seen.add(entry.id))
                    yield [entry for entry in newest if not entry.resource and not is_after(entry, end)]
                if all(id_ in seen for id_ in ids.read()):
                    return
                break
    raise NoHistory


def _history(client: Client, type_: str, since: datetime, page_size: int) -> Iterator[list[Entry]]:
    what, sizes, met = f"the history of {type_}", [], 0
    first = _newest(client, type_, since, page_size, what)
    counted = total(first)
    with closing(SeenOnDisk()) as versions:
        try:
            for bundle, _ in linked(client, type_, f"{type_}/_history", first, what):
                entries = items(bundle.get("entry"))
                page = [each for each in Unpacker(None).entries(entries) if isinstance(each, Entry)]
                yield page
                if page and all((updated(entry) or since) < since for entry in page):
                    return  # some servers lose _since in their links
                counted = total(bundle) if counted is None else counted
                met += sum(versions.add(repr(entry)) for entry in entries)
                sizes.append(len(entries))
                if not entries and met == counted:
                    return
        except Circle:
            if met != counted:
                raise NoHistory from None
    if counted is not None:
        is_short = met < counted
    elif len(sizes) > 1:
        is_short = sizes[-1] >= sizes[0]  # a full page may not have been the last
    else:
        is_short = met >= page_size or (met > 1 and _lacks_links(client, type_, since, what))
    if is_short:
        raise NoHistory


def _lacks_links(client: Client, type_: str, since: datetime, what: str) -> bool:
    bundle = _newest(client, type_, since, 1, what)
    return len(items(bundle.get("entry"))) == 1 and not next_link(bundle)


def _newest(client: Client, type_: str, since: datetime, page_size: int, what: str) -> dict[str, Any]:
    for size in (page_size, None):
        with tolerating(*CLOSED):
            return bundle_at(client, f"{type_}/_history", what, {"_since": spelled(since), "_count": size})
    raise NoHistory


def reconciled(
    client: Client, run: Run, type_: str, size: int, ids: StagedIds, *, fetch_missed: bool
) -> Iterator[Page]:
    """Deletes for what staging has and the server does not list, and the resources that staging has missed."""
    with closing(SeenOnDisk()) as seen:
        search = Search(Queries(client, type_, size, only_ids=True), run.window.source_time, seen, {})
        for page in search.pages(None, None, ids.unlisted):
            ids.add_listed((entry.id, updated(entry), entry.version) for entry in page if isinstance(entry, Entry))
    yield from confirmed(client, type_, ids.unlisted())
    if fetch_missed:
        yield from (read_one(client, type_, id_) for id_ in ids.missed(run.window.source_time))


def confirmed(client: Client, type_: str, missing: Iterable[str]) -> Iterator[Page]:
    """One that was being written during the search is still there when it is asked for by its id."""
    missing = iter(missing)
    for id_ in islice(missing, MOST_BY_ID):
        yield read_one(client, type_, id_) or [Entry(0, None, type_, id_)]
    for id_ in missing:
        yield [Entry(0, None, type_, id_)]
