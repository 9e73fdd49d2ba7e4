"""Reading all matches of a search while others write.

A span of time is read by the server's own links, which costs the server least. But links can stop early, and paging by
offset skips a resource when one before it moves. So a span counts as read only if it fits one page or gave as many
resources as the server counts. If not, it is cut into shorter spans. One that cannot be cut is read in other ways.

A resource is settled if its time is before the run's start. The settled ones can only become fewer, so whoever has met
as many as were counted before has missed none.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, Literal

from detl.errors import PassingError
from detl.fhir.bundles import Entry, Fault
from detl.sources.remote.fhir_links import Circle, Params, bundle_at, linked, next_link, total
from detl.sources.remote.fhir_queries import GONE, NOT_SUPPORTED, Page, Queries, Span, is_after, read_one, updated
from detl.sources.remote.http import Refusal
from detl.sources.resources.seen import SeenOnDisk

MOST_BY_ID = 1000  # resources that a search lacks, and that are each asked for

_SECOND = timedelta(seconds=1)  # the finest that every server indexes
_MOST_CUTS = 32


@dataclass(frozen=True)
class _Way:
    size: Literal["usual", "larger", "smaller"]
    order: str | None = None
    restores: bool = False  # puts the search's parameters back into links


_USUAL = _Way("usual")
_WAYS = (
    _USUAL,
    _Way("larger", restores=True),
    _Way("smaller"),
    *(_Way("larger", order, restores=True) for order in ("_id", "-_id", "_lastUpdated", "-_lastUpdated")),
    _Way("smaller", restores=True),
    _Way("larger"),
)


@dataclass
class _Tally:
    """The resources of one span: how many the server counts, and how many were met."""

    counted: int | None
    counted_settled: int | None
    met: int = 0
    met_settled: int = 0

    @property
    def is_proven(self) -> bool:
        is_counted = self.counted_settled is not None
        return is_counted and self.met_settled >= (self.counted_settled or 0) and self.met >= (self.counted or 0)


@dataclass
class _Walk:
    """What one way through a span's links gave."""

    sizes: list[int] = field(default_factory=list)  # of the pages that held anything
    times: list[datetime | None] = field(default_factory=list)  # a sample
    total: int | None = None
    has_links: bool = False
    has_ended: bool = False  # on a page without a link
    is_circle: bool = False


class _DatesIgnored(Exception):
    pass


class Search:
    """`place` says how far the pages yielded so far reach. A new search with the same `place` and `seen` goes on."""

    def __init__(self, ask: Queries, now: datetime, seen: SeenOnDisk, place: dict[str, Any]) -> None:
        self.ask, self.seen, self.place = ask, seen, place
        self.ask.has_dates = not place.get("lacks_dates")
        self._settled = now.replace(microsecond=0)
        self._largest = 0  # of the pages so far
        self._takes_larger = True

    def pages(
        self, begin: datetime | None, end: datetime | None, known: Callable[[], Iterable[str]] = tuple
    ) -> Iterator[Page]:
        """Each resource once. One that changes after it was read is left to the next run.

        `known` gives ids to ask for one by one, if the search falls short in every way.
        """
        whole = Span(begin and begin.replace(microsecond=0), end)
        spans = self.place.setdefault("spans", [whole.saved()])
        while spans:
            try:
                parts = yield from self._read(Span.of(spans[-1]), known)
                spans[-1:] = [part.saved() for part in reversed(parts)]
            except Refusal as refusal:
                if refusal.status not in NOT_SUPPORTED or self.ask.was_probed:
                    raise
                self.ask.probe(self._settled)
            except _DatesIgnored:
                self.ask.has_dates = False
            self.place.pop("walk", None)
            if not (self.ask.has_dates or self.place.get("lacks_dates")):
                self.place["lacks_dates"], spans[:] = True, [Span().saved()]
        # A server whose index of times is faulty has less in the parts than in the whole.
        if (met := self.seen.count()) < (counted := self.place.get("uncut") or 0):
            counted = min(counted, self.ask.count(whole.before(self._settled)) or 0)
            if met < counted:
                raise self._shortfall(met, counted)

    def _read(self, span: Span, known: Callable[[], Iterable[str]]) -> Generator[Page, None, list[Span]]:
        """Returns the spans to read in its place, if any."""
        if "walk" in self.place:
            link, saved = self.place.pop("walk")
            yield from self._walk(span, link, None, resumed := _Tally(**saved), None)
            if resumed.is_proven:
                return []
        tally = None
        with closing(SeenOnDisk()) as met:
            for way in _WAYS:
                if not (opened := self._open(span, way)):
                    continue
                params, bundle, latest = opened
                tally = tally or latest
                before = tally.met_settled
                walk = yield from self._walk(span, self.ask.type, bundle, tally, met, params if way.restores else ())
                if tally.is_proven or (tally.counted is None and way is _USUAL and self._is_one_page(walk)):
                    return []
                if len(parts := self._parts(span, walk)) > 1:
                    self.place.setdefault("uncut", tally.counted_settled)
                    return parts
                is_idle = way is not _USUAL and tally.met_settled == before
                if is_idle and self._confirms(span, way, walk, tally, latest.counted):
                    return []
            assert tally
            yield from self._by_ids(span, known, tally)
            if not tally.is_proven:
                raise self._shortfall(tally.met, tally.counted)
        return []

    def _open(self, span: Span, way: _Way) -> tuple[Params, dict[str, Any], _Tally] | None:
        """The first page and the counts. None if the server refuses this way."""
        sizes = {"usual": self.ask.page_size, "larger": self.ask.page_size, "smaller": max(self._largest - 1, 1)}
        if self._takes_larger:
            sizes["larger"] = max(10 * (self.ask.page_size or 0), 1000)
        params = self.ask.params(span, sizes[way.size], way.order)
        recent = self.ask.count(span.since(self._settled)) if self.ask.has_dates else 0
        try:
            bundle = self.ask.search(params)
        except Refusal as refusal:
            if way is _USUAL or refusal.status not in NOT_SUPPORTED:
                raise
            self._takes_larger = self._takes_larger and bool(way.order)
            return None
        if self._has_strays(span.widened(_SECOND), self.ask.matches(bundle)):
            raise _DatesIgnored
        # A server that pages through a snapshot takes it at the first page, so a count from before could be too high.
        # One from after proves nothing if a resource of that page has moved meanwhile. Then the page is taken anew.
        for _ in range(3):
            settled = self.ask.count(span.before(self._settled))
            if settled is None or not next_link(bundle):
                break
            again = self.ask.search(params)
            if self._settled_ids(bundle) <= self._settled_ids(again):
                break
            bundle = again
        return params, bundle, _Tally(None if settled is None else settled + (recent or 0), settled)

    def _walk(
        self,
        span: Span,
        url: str,
        first: dict[str, Any] | None,
        tally: _Tally,
        met: SeenOnDisk | None,
        restored: Params = (),
    ) -> Generator[Page, None, _Walk]:
        """As far as the links work. Without `met`, it goes on from an earlier try, and only unseen resources count."""
        walk, ask = _Walk(), self.ask
        try:
            first = first or bundle_at(ask.client, url, ask.what)
            for bundle, link in linked(ask.client, ask.type, url, first, ask.what, restored):
                page = ask.matches(bundle)
                if self._has_strays(span, page):
                    if bundle is not first or not met:
                        break  # the link has lost the search's parameters
                    span = span.widened(_SECOND)  # the server rounds its bounds
                unseen = [each for key, each in page.items() if self.seen.add(key)]
                self._note(tally, [each for key, each in page.items() if met.add(key)] if met else unseen)
                if walk.total is None and (stated := total(bundle)) is not None:
                    walk.total, tally.counted = stated, max(stated, tally.counted or 0)
                if page:
                    times = list(map(updated, page.values()))
                    walk.times += times[:: max(len(page) // 2, 1)] if all(times) else [None]
                    walk.sizes.append(len(page))
                    self._largest = max(self._largest, len(page))
                walk.has_ended = not link
                self.place.pop("walk", None)
                if link:
                    walk.has_links = True
                    self.place["walk"] = [link, asdict(tally)]
                yield unseen
                if not page and tally.is_proven:
                    break
        except Circle:
            walk.is_circle = True
        except Refusal as refusal:
            if refusal.status not in (*GONE, *NOT_SUPPORTED):  # the page has expired, or the link is of no use
                raise
        return walk

    def _by_ids(self, span: Span, known: Callable[[], Iterable[str]], tally: _Tally) -> Iterator[Page]:
        for id_ in list(islice((id_ for id_ in known() if id_ not in self.seen), MOST_BY_ID)):
            if tally.is_proven or tally.counted is None:
                return
            for each in read_one(self.ask.client, self.ask.type, id_):
                if span.holds(updated(each) or self._settled) and self.seen.add(id_):
                    self._note(tally, [each])
                    yield [each]

    def _note(self, tally: _Tally, new: Page) -> None:
        tally.met += len(new)
        tally.met_settled += sum(not is_after(each, self._settled) for each in new)

    def _is_one_page(self, walk: _Walk) -> bool:
        """A full page may have been cut, even if it has no link."""
        room = self.ask.page_size or self._largest + 1
        if walk.has_links:  # some servers give one on every page
            room = min(room, self._largest)
        return (walk.has_ended or walk.is_circle) and len(walk.sizes) <= 1 and sum(walk.sizes) < room

    def _confirms(self, span: Span, way: _Way, walk: _Walk, tally: _Tally, counted: int | None) -> bool:
        """Whether a walk that found nothing new shows that writes, not faults, are why the count was not reached."""
        given = sum(walk.sizes)
        if counts := [count for count in (counted, walk.total) if count is not None]:
            if counted is not None and (now := self.ask.count(span)) is not None:
                counts[0] = min(now, counted)
            # What earlier walks met may be gone, and would then stand in for what none has met.
            return tally.met >= max(counts) and given >= min(counts)
        # Links that are stuck give less with smaller pages, or a full page last.
        has_moved = way.size == "smaller" and given == tally.met > 0 and walk.sizes[-1] < walk.sizes[0]
        return tally.counted is None and (walk.has_ended or has_moved)

    def _parts(self, span: Span, walk: _Walk) -> list[Span]:
        seconds = sorted(time.replace(microsecond=0) for time in walk.times if time)
        if not (self.ask.has_dates and seconds and all(walk.times)):
            return [span]
        return span.cut({*seconds[:: len(seconds) // _MOST_CUTS + 1], seconds[-1] + _SECOND})

    def _has_strays(self, span: Span, page: Mapping[str, Entry | Fault]) -> bool:
        """A resource that was written during the run is none: a server may give its newest version."""
        times = (time.replace(microsecond=0) for time in map(updated, page.values()) if time)
        return self.ask.has_dates and any(time < self._settled and not span.holds(time) for time in times)

    def _settled_ids(self, bundle: Mapping[str, Any]) -> set[str]:
        return {key for key, each in self.ask.matches(bundle).items() if not is_after(each, self._settled)}

    def _shortfall(self, met: int, counted: int | None) -> PassingError:
        fault = "gives pages that keep expiring, changing or repeating"
        if counted is not None and met < counted:
            fault = f"counts {counted:,} resources, but gives only {met:,}"
        return PassingError(
            f"The server {fault} ({self.ask.what}). Shorter spans of time, other orders and other page sizes did not "
            "help, so nothing is loaded. Have its paging mended or its limit on results raised, or use `fhir-export`."
        )
