"""The source `fhir-export`: Bulk Data, for a whole server or one Group."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain
from typing import Any
from urllib.parse import quote

from detl.engine.extract.intake import Intake
from detl.engine.extract.staged_ids import StagedIds
from detl.errors import DetlError, PassingError
from detl.fhir.bundles import Entry, Fault
from detl.fhir.values import child, items
from detl.model.feeds import Feed
from detl.sources.base import Source
from detl.sources.remote import fhir_groups, fhir_queries, http
from detl.sources.remote.fhir_export_files import Expired, file_entries
from detl.sources.remote.fhir_links import next_link
from detl.sources.remote.fhir_queries import CLOSED, NOT_SUPPORTED, Queries, Span, failures, is_after, spelled
from detl.sources.remote.fhir_remote import Reading
from detl.sources.remote.fhir_server import (
    DISPENSABLE,
    LIMIT_TYPES,
    NO_RELATIVES,
    NOT_OFFERED,
    FhirServer,
    ServerSettings,
)
from detl.sources.resources.flat_views import view_feed

LONGEST_JOB = timedelta(hours=48)

_FEED = "export"
_NOT_GIVEN = "the Group's export does not give this resource type, and it cannot be searched for."


class ExportSettings(ServerSettings):
    group: str | None = None

    def source_class(self) -> type[Source]:
        return FhirExport


class FhirExport(FhirServer):
    settings: ExportSettings

    @cached_property
    def feeds(self) -> Mapping[str, Feed]:
        """One for all types, since servers allow few jobs at a time."""
        return {_FEED: view_feed(_FEED, chain(*self.views.values()), self.partner, self.settings.group)}

    def feeds_for(self, types: tuple[str, ...]) -> list[str]:
        return [_FEED]

    def probe(self) -> str:
        """An export is too much to ask for, and the server may offer nothing else."""
        self.client.get("metadata", "its CapabilityStatement")
        return "the server answers"

    def read(self, intake: Intake) -> None:
        origin = " ".join([self.client.base, *sorted(self.settings.types)])
        reading = Reading(self, intake, origin, backstop_is_full=not intake.run.window.types)
        chosen = () if reading.is_stale else intake.run.window.types
        wanted = chosen or self.types
        # A server that only exports may list just the types at which an export starts.
        is_listing = set(self.offered) - {"Patient", "Group", "OperationDefinition"}
        types = [name for name in wanted if name in self.offered or not is_listing] or list(wanted)
        manifest = self._manifest(reading, types)
        self._store_files(reading, manifest)
        until = intake.run.window.source_time
        if stated := fhir_queries.instant(manifest.get("transactionTime")):
            until = min(until, stated)
            intake.run.progress.limit_watermark(until)

        lacking = dict.fromkeys(sorted(set(wanted) - set(types)), NOT_OFFERED)
        searched: list[str] = []
        if DISPENSABLE in reading.cursor.get("refused", ()):
            lacking[DISPENSABLE] = NO_RELATIVES
            types.remove(DISPENSABLE)
        if self.settings.group:
            searched, closed = self._search_left_out(reading, manifest, types)
            lacking |= dict.fromkeys(closed, _NOT_GIVEN)
        else:
            for name in (name for name in types if self._falls_short(reading, name, until)):
                self.search(reading, name, self._ids(reading, name))
        for name, reason in lacking.items():
            if not reading.has_moved and next(self._ids(reading, name).unread(), None):
                raise DetlError(f"{name} was loaded before, but now {reason} {LIMIT_TYPES}")
            reading.warn(name, reason)
        is_complete = reading.is_complete and not chosen
        if not is_complete:
            unlisted = searched if manifest.get("deleted") else [name for name in types if name not in lacking]
            self._find_deletes(reading, unlisted)
        reading.finish(
            is_complete=is_complete,
            was_checked=not (reading.begin or chosen),
            searched=sorted({*searched, *(() if is_complete else intake.memory.get("searched", ()))}),
        )
        if "job" in reading.cursor:
            with suppress(DetlError):  # lets the server drop its files
                self.client.request("DELETE", reading.cursor["job"], "the end of the export")

    def _ids(self, reading: Reading, type_: str) -> StagedIds:
        return StagedIds(reading.run, self.views[type_][0].table)

    def _search_left_out(
        self, reading: Reading, manifest: Mapping[str, Any], types: list[str]
    ) -> tuple[list[str], list[str]]:
        """Of the types that a Group's export leaves out: those that a search gave, and those that are missed.

        A server may pass over a type without a word. Only a full export shows that, so it is remembered.
        """
        known = {*reading.cursor.get("refused", ()), *reading.intake.memory.get("searched", ())}
        left_out = known
        if reading.is_complete:
            left_out = (known | fhir_groups.SHARED) - set(map(str, items(child(manifest["output"], "type"))))
        searched = [name for name in types if name in left_out and self._search_instead(reading, name)]
        return searched, [name for name in types if name in left_out & known and name not in searched]

    def _search_instead(self, reading: Reading, type_: str) -> bool:
        """Whether that could be done. A search that is refused halfway is an error."""
        if type_ not in fhir_groups.SHARED:
            return False
        try:
            self.search(reading, type_, self._ids(reading, type_))
        except http.Refusal as refusal:
            if refusal.status not in (401, *CLOSED) or next(self._ids(reading, type_).read(), None):
                raise
            return False
        return True

    def _falls_short(self, reading: Reading, type_: str, until: datetime) -> bool:
        """Whether a search counts more than the export of the whole server gave."""
        if type_ in reading.cursor.get("searches", ()):
            return True  # an earlier try has found that
        span = Span(reading.begin, reading.end).before(until.replace(microsecond=0))
        with suppress(DetlError):  # a server that exports need not search, nor be able to count that many
            counted = Queries(self.client, type_, 1).count(span)
            return bool(counted and counted > sum(1 for _ in self._ids(reading, type_).read()))
        return False

    def _manifest(self, reading: Reading, types: list[str]) -> dict[str, Any]:
        if "job" in reading.cursor:
            try:
                return self._await(reading)
            except http.Refusal as refusal:
                if refusal.status in (401, 403):
                    raise
                reading.start_anew()  # the job has expired or failed
        choices = fhir_groups.choices(types) if self.settings.group else [types]
        if any(map(self.can_do_without, types)):
            choices += [[name for name in each if name != DISPENSABLE] for each in choices]
        for asked in choices:
            reading.cursor["refused"] = [name for name in types if name not in asked]
            if not asked:
                return {"output": []}
            try:
                self._kick_off(reading, asked)
                break
            except http.Refusal as refusal:
                if refusal.status not in (403, *NOT_SUPPORTED):
                    raise
                if asked is choices[-1]:
                    raise refusal.advised(self.advice_if_closed(types)) from None
        return self._await(reading)

    def _kick_off(self, reading: Reading, types: list[str]) -> None:
        group, what = self.settings.group, "the start of an export"
        # _since is exclusive.
        since = reading.begin and spelled(reading.begin.replace(microsecond=0) - timedelta(seconds=1))
        response = self.client.request(
            "GET",
            f"Group/{quote(group, safe='')}/$export" if group else "$export",
            what,
            params={"_type": ",".join(types), "_since": since},
            headers={"Prefer": "respond-async"},
        )
        if "Content-Location" not in response.headers:
            raise DetlError(f"The server's answer has no Content-Location ({what}). Does it offer Bulk Data?")
        reading.cursor.update(job=response.headers["Content-Location"], stored=[])
        reading.intake.save_cursor()

    def _await(self, reading: Reading) -> dict[str, Any]:
        what, started = "the state of the export", time.monotonic()
        while (waited := time.monotonic() - started) < LONGEST_JOB.total_seconds():
            try:
                response = self.client.request(
                    "GET", reading.cursor["job"], what, headers={"Accept": "application/json"}
                )
            except http.Overloaded as error:
                if error.status == 500:  # the job itself has failed
                    reading.start_anew()
                raise
            if response.status_code != 202:
                manifest = http.json_of(response, what)
                if type(manifest.get("output")) is not list:
                    raise DetlError("The export's manifest has no list of output files.")
                if next_link(manifest):
                    raise DetlError("The export's manifest lists only a part of its files, which was not asked for.")
                return manifest
            http.wait(response, min(waited / 4, 60))
        reading.start_anew()
        raise DetlError(f"The export was not ready after {LONGEST_JOB.total_seconds() / 3600:.0f} hours.")

    def _store_files(self, reading: Reading, manifest: Mapping[str, Any]) -> None:
        try:
            self._check_outcomes(reading, manifest)
            for kind in ("output", "deleted"):
                for number, file in enumerate(items(manifest.get(kind)), 1):
                    self._store(reading, manifest, f"{kind} {number:05}", file)
        except Expired:
            reading.start_anew()
            raise

    def _entries(self, reading: Reading, manifest: Mapping[str, Any], file: Any, name: str) -> Iterator[Entry | Fault]:
        return file_entries(self.client, manifest, file, name, was_open=bool(reading.cursor["stored"]))

    def _check_outcomes(self, reading: Reading, manifest: Mapping[str, Any]) -> None:
        """What a partial export lacks would be lost, or taken for deleted."""
        files = items([manifest.get("error"), manifest.get("outcome")])
        entries = (each for file in files for each in self._entries(reading, manifest, file, "outcome"))
        found = (each for each in entries if isinstance(each, Entry))
        if codes := sorted({code for each in found for code in failures(each.resource or {})}):
            reading.start_anew()
            raise PassingError(
                f"The export is incomplete: the server reports errors ({', '.join(codes)}). See its log."
            )

    def _store(self, reading: Reading, manifest: Mapping[str, Any], name: str, file: Any) -> None:
        if name not in reading.cursor["stored"]:
            unwanted = set(self.views) - set(self.types)
            entries = self._entries(reading, manifest, file, name)
            entries = (each for each in entries if isinstance(each, Fault) or each.type not in unwanted)
            reading.cursor["stored"].append(name)
            # Deletes sort first: a resource that is in both lists was created again.
            reading.store(name, (entry for entry in entries if not is_after(entry, reading.end)))

    def _find_deletes(self, reading: Reading, types: list[str]) -> None:
        """An export need not list deletes. Where search and history are closed too, the next full export finds them."""
        for type_ in types:
            try:
                self.read_deletes(reading, type_, self._ids(reading, type_), fetch_missed=False)
            except http.Refusal:
                days = self.settings.reconcile_days
                reading.warn(
                    type_, f"the server shows no deletes. They are found by a full export every {days:g} days."
                )
