"""Reading all matches of a search while others write.

Paging by offset skips resources when one before them moves or goes. So each page is asked for anew, from the last
second seen. Where that cannot be done, `next` links are followed, and again until a count or a second pass shows that
nothing was missed.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from detl.errors import DetlError, PassingError
from detl.fhir.bundles import Entry, Fault, Unpacker
from detl.fhir.values import child, items
from detl.sources import values
from detl.sources.http import Client, Refusal
from detl.sources.seen import SeenOnDisk

Page = list[Entry | Fault]

NOT_SUPPORTED = (400, 405, 413, 422, 501)
GONE = (404, 410)

_STRICT = {"Prefer": "handling=strict"}
_PASSES = 6
_SECOND = timedelta(seconds=1)  # the finest that every server indexes


@dataclass(frozen=True)
class Abilities:
    page_size: int | None
    has_dates: bool = True
    can_sort: bool = True
    has_elements: bool = True


def spelled(when: datetime) -> str:
    """With Z, since a + in a URL can turn into a space."""
    return when.astimezone(UTC).isoformat().removesuffix("+00:00") + "Z"


def updated(entry: Entry) -> datetime | None:
    with suppress(values.Unfit):
        return datetime.fromisoformat(values.instant(entry.updated)) if entry.updated else None
    return None


def is_after(entry: Entry | Fault, end: datetime | None) -> bool:
    time = updated(entry) if end and isinstance(entry, Entry) else None
    return bool(end and time and time >= end)


def _seconds(page: Page) -> list[datetime]:
    """Empty unless each resource has a time."""
    times = [updated(entry) for entry in page if isinstance(entry, Entry)]
    return [time.replace(microsecond=0) for time in times if time] if all(times) else []


def next_link(bundle: Mapping[str, Any]) -> str | None:
    links = (link for link in items(bundle.get("link")) if type(link) is dict and link.get("relation") == "next")
    return next((link["url"] for link in links if type(link.get("url")) is str), None)


def bundle_at(client: Client, url: str, what: str, params: Any = None) -> dict[str, Any]:
    bundle = client.get(url, what, params, _STRICT)
    if bundle.get("resourceType") != "Bundle":
        raise DetlError(f"The server's answer is not a Bundle ({what}). Is the address a FHIR base URL?")
    return bundle


def linked(client: Client, bundle: dict[str, Any], what: str) -> Iterator[dict[str, Any]]:
    """The bundle and those after it. One link may serve many pages, so a circle shows only in their content."""
    met = set()
    while True:
        yield bundle
        if not (link := next_link(bundle)):
            return
        names = [child(bundle.get("entry"), name) for name in ("fullUrl", "request", "response")]
        names += [child(child(bundle.get("entry"), "resource"), name) for name in ("id", "meta")]
        if (page := hash((link, repr(names)))) in met:
            raise DetlError(f"The server's links lead back to the same page ({what}).")
        met.add(page)
        bundle = bundle_at(client, link, what)


class Search:
    """`place` says how far the pages yielded so far reach. A new search with the same `place` and `seen` goes on."""

    def __init__(
        self,
        client: Client,
        type_: str,
        page_size: int,
        now: datetime,
        seen: SeenOnDisk,
        place: dict[str, Any],
        *,
        only_ids: bool = False,
    ) -> None:
        self.client, self.type, self.seen, self.place = client, type_, seen, place
        self.can = Abilities(page_size, has_elements=only_ids)
        self._what = f"a search for {type_}"
        self._settled = now.replace(microsecond=0)  # no resource can newly get a time before this
        self._was_probed = False

    def pages(self, begin: datetime | None, end: datetime | None) -> Iterator[Page]:
        """Each resource once. One that changes after it was read is left to the next run."""
        begin = begin and begin.replace(microsecond=0)
        while True:
            try:
                yield from self._pages(begin, end)
                return
            except Refusal as refusal:
                if refusal.status not in NOT_SUPPORTED or self._was_probed:
                    raise
                self._probe()

    def _pages(self, begin: datetime | None, end: datetime | None) -> Iterator[Page]:
        if self.can.has_dates and self.can.can_sort and "link" not in self.place:
            yield from self._by_time(begin, end)
            if not self.place.get("is_unsorted") and not self._has_missed(begin, end):
                return
        self.place.setdefault("link", None)
        yield from self._by_links(begin, end, self.place)

    def _by_time(self, begin: datetime | None, end: datetime | None) -> Iterator[Page]:
        start = datetime.fromisoformat(self.place["from"]) if "from" in self.place else begin
        while not (start and end and start >= end):
            bundle = self._first([*self._span(start, end), ("_sort", "_lastUpdated")])
            page = self._matches(bundle)
            if not next_link(bundle):
                yield self._unseen(page)
                return
            seconds = _seconds(page)
            if not seconds or seconds != sorted(seconds) or (start and seconds[0] < start):
                self.place["is_unsorted"] = True
                return
            start, is_crowded = seconds[-1], seconds[0] == seconds[-1]
            self.place.setdefault("first", seconds[0].isoformat())
            self.place["from"] = start.isoformat()
            yield self._unseen(page)
            if is_crowded:
                yield from self._by_links(start, min(start + _SECOND, end or start + _SECOND), {})
                start += _SECOND

    def _has_missed(self, begin: datetime | None, end: datetime | None) -> bool:
        """A server that ignores _sort can send a page that is in order by chance."""
        if "from" not in self.place:
            return False
        count = self._count(begin, end)
        if count is None or self.place["settled"] < count:
            return True
        # Writes to resources that were read lower the count, so see that the other direction gives another order.
        with suppress(Refusal):
            bundle = self._first([*self._settled_span(begin, end), ("_sort", "-_lastUpdated")])
            if seconds := _seconds(self._matches(bundle)):
                first = datetime.fromisoformat(self.place["first"])
                return seconds != sorted(seconds, reverse=True) or seconds[0] <= first
        return False

    def _by_links(self, begin: datetime | None, end: datetime | None, place: dict[str, Any]) -> Iterator[Page]:
        is_closed = bool(end and end <= self._settled)
        # Counted first: the settled resources can only become fewer.
        expected = self._count(begin, end) if self.can.has_dates and (is_closed or place is self.place) else None
        if place is self.place and not place.get("settled"):
            place["expected"] = expected  # of all tries together, so that a later one need not start from the top
        with closing(SeenOnDisk()) as met:
            total = 0
            for number in range(_PASSES):
                before, pages, is_whole = total, 0, not place.get("link")
                try:
                    for page in self._pass(begin, end, place):
                        pages += 1
                        counted = self._settled_ones(page) if expected is not None else page
                        total += sum(met.add(each.id) for each in counted if isinstance(each, Entry))
                        yield self._unseen(page)
                except Refusal as refusal:
                    if refusal.status not in GONE or not place.pop("link", None):
                        raise
                    continue  # the page has expired
                is_confirmed = (number and total == before) or (expected is not None and total >= expected > 0)
                has_all = place.get("expected") and place["settled"] >= place["expected"]
                if has_all or (is_whole and (pages == 1 or is_confirmed)):
                    return
        raise PassingError(f"The pages kept expiring or changing, {_PASSES} times over ({self._what}).")

    def _pass(self, begin: datetime | None, end: datetime | None, place: dict[str, Any]) -> Iterator[Page]:
        link = place.get("link")
        first = bundle_at(self.client, link, self._what) if link else self._first(self._span(begin, end))
        for bundle in linked(self.client, first, self._what):
            page = self._matches(bundle)
            place["link"] = next_link(bundle)
            yield page

    def _first(self, params: list[tuple[str, str]]) -> dict[str, Any]:
        size = [("_count", str(self.can.page_size))] if self.can.page_size else []
        elements = [("_elements", "id,meta")] if self.can.has_elements else []
        return bundle_at(self.client, self.type, self._what, [*params, *size, *elements])

    def _span(self, begin: datetime | None, end: datetime | None) -> list[tuple[str, str]]:
        bounds = (("ge", begin), ("lt", end)) if self.can.has_dates else ()
        return [("_lastUpdated", prefix + spelled(when)) for prefix, when in bounds if when]

    def _settled_span(self, begin: datetime | None, end: datetime | None) -> list[tuple[str, str]]:
        return self._span(begin, min(end or self._settled, self._settled))

    def _count(self, begin: datetime | None, end: datetime | None) -> int | None:
        """Of the settled resources."""
        span = self._settled_span(begin, end)
        with suppress(Refusal):
            total = bundle_at(self.client, self.type, self._what, [*span, ("_summary", "count")]).get("total")
            return total if type(total) is int else None
        return None

    def _matches(self, bundle: Mapping[str, Any]) -> Page:
        entries = [entry for entry in items(bundle.get("entry")) if type(entry) is dict]
        for resource in (entry.get("resource") for entry in entries):
            if type(resource) is dict and resource.get("resourceType") == "OperationOutcome" and failures(resource):
                raise PassingError(f"The server reports an error within its results ({self._what}).")
        found = Unpacker(None).entries(entry for entry in entries if _mode(entry) == "match")
        return [each for each in found if isinstance(each, Fault) or each.type == self.type]

    def _settled_ones(self, page: Page) -> Page:
        return [each for each in page if isinstance(each, Entry) and not is_after(each, self._settled)]

    def _unseen(self, page: Page) -> Page:
        new = [each for each in page if isinstance(each, Fault) or self.seen.add(each.id)]
        self.place["settled"] = self.place.get("settled", 0) + len(self._settled_ones(new))
        return new

    def _probe(self) -> None:
        """Find out which parameter the server refused."""

        def accepts(name: str, value: object) -> bool:
            try:
                return bool(bundle_at(self.client, self.type, self._what, [(name, str(value))]))
            except Refusal as refusal:
                if refusal.status not in NOT_SUPPORTED:
                    raise
                return False

        sizes = (size for size in (self.can.page_size, 200, 100, 50, 20) if size and size <= (self.can.page_size or 0))
        self._was_probed = True
        self.can = replace(
            self.can,
            page_size=next((size for size in sizes if accepts("_count", size)), None),
            has_dates=accepts("_lastUpdated", f"ge{spelled(self._settled)}"),
            can_sort=accepts("_sort", "_lastUpdated"),
            has_elements=self.can.has_elements and accepts("_elements", "id,meta"),
        )


def failures(outcome: Mapping[str, Any]) -> list[str]:
    """The codes of an OperationOutcome's errors. Its texts may be about a patient."""
    issues = (issue for issue in items(outcome.get("issue")) if type(issue) is dict)
    codes = (str(issue.get("code")) for issue in issues if issue.get("severity") in ("error", "fatal"))
    return [code if code.replace("-", "").isalpha() and code.islower() else "unknown" for code in codes]


def _mode(entry: Mapping[str, Any]) -> Any:
    search = entry.get("search")
    return search.get("mode", "match") if type(search) is dict else "match"
