"""The single requests about one resource type, in the forms that the server takes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any
from urllib.parse import quote

from detl.errors import PassingError, Unfit
from detl.fhir.bundles import Entry, Fault, Unpacker, unpack
from detl.fhir.values import items
from detl.sources import values
from detl.sources.remote.fhir_links import Params, bundle_at, next_link, total
from detl.sources.remote.http import Client, Refusal, tolerating

Page = list[Entry | Fault]

NOT_SUPPORTED = (400, 405, 413, 422, 501)
GONE = (404, 410)
CLOSED = (403, *GONE, *NOT_SUPPORTED)


def spelled(when: datetime) -> str:
    """With Z, since a + in a URL can turn into a space."""
    return when.astimezone(UTC).isoformat().removesuffix("+00:00") + "Z"


def instant(text: object) -> datetime | None:
    """None if it is no time."""
    with suppress(Unfit):
        return datetime.fromisoformat(values.instant(str(text)))
    return None


def updated(entry: Entry | Fault) -> datetime | None:
    return instant(entry.updated) if isinstance(entry, Entry) and entry.updated else None


def is_after(entry: Entry | Fault, end: datetime | None) -> bool:
    time = updated(entry) if end else None
    return bool(end and time and time >= end)


@dataclass(frozen=True)
class Span:
    begin: datetime | None = None
    end: datetime | None = None

    @classmethod
    def of(cls, saved: list[str | None]) -> "Span":
        return cls(*(datetime.fromisoformat(text) if text else None for text in saved))

    def saved(self) -> list[str | None]:
        return [spelled(when) if when else None for when in (self.begin, self.end)]

    def holds(self, time: datetime) -> bool:
        return not (self.begin and time < self.begin) and not (self.end and time >= self.end)

    def cut(self, times: set[datetime]) -> list["Span"]:
        inner = sorted(time for time in times if self.holds(time) and time != self.begin)
        return [Span(*bounds) for bounds in pairwise([self.begin, *inner, self.end])]

    def widened(self, step: timedelta) -> "Span":
        return Span(self.begin and self.begin - step, self.end and self.end + step)

    def before(self, time: datetime) -> "Span":
        return Span(self.begin, min(self.end or time, time))

    def since(self, time: datetime) -> "Span":
        return Span(max(self.begin or time, time), self.end)


class Queries:
    def __init__(self, client: Client, type_: str, page_size: int, *, only_ids: bool = False) -> None:
        self.client, self.type, self.what = client, type_, f"a search for {type_}"
        self.page_size: int | None = page_size
        self.has_dates, self.was_probed = True, False
        self._has_elements = only_ids
        self._counting = [("_summary", "count"), ("_count", "1")]

    def params(self, span: Span, size: int | None, order: str | None = None) -> Params:
        more = {"_sort": order, "_count": size, "_elements": "id,meta" if self._has_elements else None}
        return [*self._bounds(span), *((name, str(value)) for name, value in more.items() if value)]

    def search(self, params: Params) -> dict[str, Any]:
        return bundle_at(self.client, self.type, self.what, params)

    def count(self, span: Span) -> int | None:
        """None if the server does not say."""
        if span.begin and span.end and span.begin >= span.end:
            return 0 if self._counting else None
        for way in self._counting:
            try:
                bundle = self.search([*self._bounds(span), way])
            except Refusal as refusal:
                if refusal.status not in CLOSED or (way[0] == "_count" and not self.was_probed):
                    raise
                continue
            # Some servers give the size of the page for the total.
            if (found := total(bundle)) is not None and not (next_link(bundle) and found == len(self.matches(bundle))):
                self._counting = self._counting[self._counting.index(way) :]
                return found
        self._counting = []
        return None

    def matches(self, bundle: Mapping[str, Any]) -> dict[str, Entry | Fault]:
        """By id. What cannot be read goes by its content, since the server counts it too."""
        found, unpacker = {}, Unpacker(None)
        for entry in (entry for entry in items(bundle.get("entry")) if type(entry) is dict):
            resource = entry.get("resource")
            if type(resource) is dict and resource.get("resourceType") == "OperationOutcome" and failures(resource):
                raise PassingError(f"The server reports an error within its results ({self.what}).")
            for each in unpacker.entries([entry]) if _mode(entry) == "match" else ():
                if isinstance(each, Fault) or each.type == self.type:
                    found[each.id if isinstance(each, Entry) else repr(entry)] = each
        return found

    def probe(self, now: datetime) -> None:
        """Find out which parameter the server refused."""
        sizes = (size for size in (self.page_size, 200, 100, 50, 20) if size and size <= (self.page_size or 0))
        self.was_probed = True
        self.page_size = next((size for size in sizes if self._accepts("_count", str(size))), None)
        self.has_dates = self.has_dates and self._accepts("_lastUpdated", f"ge{spelled(now)}")
        self._has_elements = self._has_elements and self._accepts("_elements", "id,meta")

    def _accepts(self, name: str, value: str) -> bool:
        with tolerating(*NOT_SUPPORTED):
            return bool(self.search([(name, value)]))
        return False

    def _bounds(self, span: Span) -> Params:
        bounds = (("ge", span.begin), ("lt", span.end)) if self.has_dates else ()
        return [("_lastUpdated", prefix + spelled(when)) for prefix, when in bounds if when]


def read_one(client: Client, type_: str, id_: str) -> Page:
    """Empty if the server does not give it."""
    with tolerating(*CLOSED):
        resource = client.get(f"{type_}/{quote(id_, safe='')}", f"one {type_}")
        if (resource.get("resourceType"), resource.get("id")) == (type_, id_):
            return list(unpack(resource, 1))
    return []


def failures(outcome: Mapping[str, Any]) -> list[str]:
    """The codes of an OperationOutcome's errors. Its texts may be about a patient."""
    issues = (issue for issue in items(outcome.get("issue")) if type(issue) is dict)
    codes = (str(issue.get("code")) for issue in issues if issue.get("severity") in ("error", "fatal"))
    return [code if code.replace("-", "").isalpha() and code.islower() else "unknown" for code in codes]


def _mode(entry: Mapping[str, Any]) -> Any:
    search = entry.get("search")
    return search.get("mode", "match") if type(search) is dict else "match"
