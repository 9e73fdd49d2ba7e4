"""The source `fhir-server`: search by time of change, and deletes from the history."""

from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property

from pydantic import Field

from detl.engine.extract.intake import Intake
from detl.engine.extract.staged_ids import StagedIds
from detl.errors import DetlError
from detl.fhir.values import child, items
from detl.rules.sheets.ruleset import FREE_TEXT
from detl.sources.base import Source
from detl.sources.remote.fhir_auth import open_client
from detl.sources.remote.fhir_deletes import NoHistory, confirmed, history_deletes, reconciled
from detl.sources.remote.fhir_links import bundle_at
from detl.sources.remote.fhir_queries import CLOSED, GONE, NOT_SUPPORTED, Queries, instant
from detl.sources.remote.fhir_remote import Reading, RemoteSettings, RemoteSource
from detl.sources.remote.fhir_search import Search
from detl.sources.remote.http import Client, Refusal, json_of
from detl.sources.resources.seen import SeenOnDisk

NOT_OFFERED = "the server does not offer this resource type."
LIMIT_TYPES = "To go on without it, list the other types under `source.types`."
DISPENSABLE = "RelatedPerson"  # it gives no rows, and few logins may read it
NO_RELATIVES = "the server does not give this resource type, so texts are not scanned for these relatives' names."
MAY_BE_CLOSED = f"A resource type may be closed to you. {LIMIT_TYPES}"
_NEEDS_RELATIVES = (
    f" Without {DISPENSABLE}, notes and free text would be loaded with the relatives' names in them. "
    "So if that type is closed, get the right to read it, or take those `options` off."
)


class ServerSettings(RemoteSettings):
    page_size: int = Field(default=500, ge=1)
    timeout: float = Field(default=120, gt=0, le=86_400)

    def source_class(self) -> type[Source]:
        return FhirServer


class FhirServer(RemoteSource):
    settings: ServerSettings

    @cached_property
    def client(self) -> Client:
        return open_client(self.connection, self.home, self.settings.timeout)

    @property
    def servers(self) -> list[str]:
        return [self.client.base]

    @cached_property
    def offered(self) -> Mapping[str, list[str]]:
        """The interactions by resource type. Empty if the server does not say."""
        try:
            statement = self.client.get("metadata", "its CapabilityStatement")
        except Refusal as refusal:
            if refusal.status == 401:
                raise
            return {}
        resources = (each for each in items(child(statement.get("rest"), "resource")) if type(each) is dict)
        return {str(each.get("type")): items(child(each.get("interaction"), "code")) for each in resources}

    def can_do_without(self, type_: str) -> bool:
        """Free text would carry the names of the relatives that were not read."""
        return type_ == DISPENSABLE and not {FREE_TEXT, "notes"}.intersection(self.partner.options)

    def advice_if_closed(self, types: Collection[str]) -> str:
        is_needed = DISPENSABLE in types and not self.can_do_without(DISPENSABLE)
        return MAY_BE_CLOSED + (_NEEDS_RELATIVES if is_needed else "")

    def clock(self) -> datetime:
        """The earliest of the times that the server states, since the Date header may be a proxy's."""
        times, what = [], "its time"
        for path, params in (("metadata", None), (self.types[0], {"_count": 1})):
            with suppress(Refusal):
                response = self.client.request("GET", path, what, params=params)
                with suppress(KeyError, ValueError):
                    times.append(parsedate_to_datetime(response.headers["Date"]).replace(tzinfo=UTC))
                with suppress(DetlError):
                    stamps = items(child(json_of(response, what).get("meta"), "lastUpdated")) if params else []
                    times += filter(None, map(instant, stamps))
        return min(times, default=datetime.now(UTC))

    def probe(self) -> str:
        type_ = "Patient" if "Patient" in self.types else self.types[0]
        bundle_at(self.client, type_, f"a search for {type_}", {"_count": 1})
        return "the server answers a search"

    def read(self, intake: Intake) -> None:
        try:
            self._read_type(intake)
        except Refusal as refusal:
            if refusal.status not in (403, *GONE):
                raise
            raise refusal.advised(self.advice_if_closed([intake.feed.name])) from None

    def _read_type(self, intake: Intake) -> None:
        type_, reading = intake.feed.name, Reading(self, intake, self.client.base)
        ids = StagedIds(intake.run, intake.feed.tables[0])
        try:
            was_whole = self.search(reading, type_, ids)
        except Refusal as refusal:
            is_absent = self.offered and type_ not in self.offered and refusal.status in (*GONE, *NOT_SUPPORTED)
            is_spared = self.can_do_without(type_) and refusal.status in CLOSED
            if not (is_absent or is_spared) or (next(ids.unread(), None) and not reading.has_moved):
                raise
            reading.warn(type_, NOT_OFFERED if is_absent else NO_RELATIVES)
            reading.finish(is_complete=True, was_checked=False)
            return
        if is_complete := reading.is_complete or was_whole:
            reading.store_pages(type_, confirmed(self.client, type_, () if reading.has_moved else ids.unread()))
        was_compared = is_complete or self.read_deletes(
            reading, type_, ids, fetch_missed=not intake.run.window.was_given
        )
        reading.finish(
            is_complete=is_complete, was_checked=not reading.begin or (was_compared and reading.is_backstop_due)
        )

    def read_deletes(self, reading: Reading, type_: str, ids: StagedIds, *, fetch_missed: bool) -> bool:
        """Whether the ids were compared."""
        client, size = self.client, self.settings.page_size
        has_history = "history-type" in self.offered.get(type_, ["history-type"])
        if has_history and reading.begin and not reading.is_backstop_due:
            with suppress(NoHistory):
                reading.store_pages(type_, history_deletes(client, type_, reading.begin, reading.end, size, ids))
                return False
        reading.store_pages(type_, reconciled(client, reading.run, type_, size, ids, fetch_missed=fetch_missed))
        return True

    def search(self, reading: Reading, type_: str, ids: StagedIds) -> bool:
        """Stores what the run has not read yet. Returns whether all times were read, as the server cannot select."""
        place, now = reading.cursor.setdefault("searches", {}).setdefault(type_, {}), reading.run.window.source_time
        if not place.get("is_done"):
            with closing(SeenOnDisk()) as seen:
                for id_ in ids.read():
                    seen.add(id_)
                search = Search(Queries(self.client, type_, self.settings.page_size), now, seen, place)
                reading.store_pages(type_, search.pages(reading.begin, reading.end, ids.unread))
            place["is_done"] = True
            reading.intake.save_cursor()
        return bool(place.get("lacks_dates"))
