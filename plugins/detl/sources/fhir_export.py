"""The source `fhir-export`: Bulk Data, for a whole server or one Group."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any
from urllib.parse import quote

from detl.errors import DetlError, PassingError
from detl.fhir.bundles import Entry, Fault, unpack
from detl.fhir.json_text import NotJson, decode
from detl.fhir.values import items
from detl.sources import http, values
from detl.sources.fhir_remote import Reading
from detl.sources.fhir_search import GONE, failures, is_after, spelled
from detl.sources.fhir_server import NOT_OFFERED, FhirServer
from detl.sources.flat_views import view_feed
from detl.warehouse import runs
from detl.warehouse.intake import Intake
from detl.warehouse.model import Feed
from detl.warehouse.staged_ids import StagedIds

LONGEST_JOB = timedelta(hours=48)

_FEED = "export"


class FhirExport(FhirServer):
    @cached_property
    def feeds(self) -> Mapping[str, Feed]:
        """One for all types, since servers allow few jobs at a time."""
        views = [view for of_type in self.views.values() for view in of_type]
        return {_FEED: view_feed(_FEED, views, self.partner, self.partner.source.group)}

    def feeds_for(self, types: tuple[str, ...]) -> list[str]:
        return [_FEED]

    def probe(self) -> str:
        """An export is too much to ask for, and the server may offer nothing else."""
        self.client.get("metadata", "its CapabilityStatement")
        return "the server answers"

    def extract(self, intake: Intake) -> None:
        reading = Reading(self, intake, self.client.base, backstop_is_full=not intake.run.window.types)
        chosen = () if reading.must_be_complete else intake.run.window.types
        wanted = chosen or self.types
        # A server that only exports may list just the types at which an export starts.
        is_listing = set(self.offered) - {"Patient", "Group", "OperationDefinition"}
        types = [name for name in wanted if name in self.offered or not is_listing] or list(wanted)
        manifest = self._manifest(reading, types)
        try:
            self._check_outcomes(reading, manifest)
            for kind in ("output", "deleted"):
                for number, file in enumerate(items(manifest.get(kind)), 1):
                    self._store(reading, manifest, f"{kind} {number:05}", file)
        except http.Refusal as refusal:
            if refusal.status not in GONE:
                raise
            reading.start_anew()
            raise PassingError("The export's files have expired. The next try asks for a new export.") from None
        for name in sorted(set(wanted) - set(types)):
            reading.warn(name, NOT_OFFERED)
        is_complete = reading.is_complete and not chosen
        if not (is_complete or manifest.get("deleted")):
            self._find_deletes(reading, types)
        with suppress(values.Unfit):
            runs.limit_watermark(
                intake.run, datetime.fromisoformat(values.instant(str(manifest.get("transactionTime"))))
            )
        reading.finish(is_complete=is_complete, was_checked=not (reading.begin or chosen))
        with suppress(DetlError):  # lets the server drop its files
            self.client.request("DELETE", reading.cursor["job"], "the end of the export")

    def _manifest(self, reading: Reading, types: list[str]) -> dict[str, Any]:
        if "job" in reading.cursor:
            try:
                return self._await(reading)
            except http.Refusal as refusal:
                if refusal.status in (401, 403):
                    raise
                reading.start_anew()  # the job has expired or failed
        self._kick_off(reading, types)
        return self._await(reading)

    def _kick_off(self, reading: Reading, types: list[str]) -> None:
        group, what = self.partner.source.group, "the start of an export"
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
                return manifest
            http.wait(response, min(waited / 4, 60))
        reading.start_anew()
        raise DetlError(f"The export was not ready after {LONGEST_JOB.total_seconds() / 3600:.0f} hours.")

    def _check_outcomes(self, reading: Reading, manifest: Mapping[str, Any]) -> None:
        """What a partial export lacks would be lost, or taken for deleted."""
        files = items([manifest.get("error"), manifest.get("outcome")])
        found = (each for file in files for each in self._entries(manifest, file, "outcome") if isinstance(each, Entry))
        if codes := sorted({code for each in found for code in failures(each.resource or {})}):
            reading.start_anew()
            raise PassingError(
                f"The export is incomplete: the server reports errors ({', '.join(codes)}). See its log."
            )

    def _store(self, reading: Reading, manifest: Mapping[str, Any], name: str, file: Any) -> None:
        if name not in reading.cursor["stored"]:
            entries = self._entries(manifest, file, name)
            reading.cursor["stored"].append(name)
            # Deletes sort first: a resource that is in both lists was created again.
            reading.store(name, (entry for entry in entries if not is_after(entry, reading.end)))

    def _entries(self, manifest: Mapping[str, Any], file: Any, name: str) -> Iterator[Entry | Fault]:
        what = f"the export's file {name}"
        if type(file) is not dict or type(file.get("url")) is not str:
            raise DetlError(f"The manifest gives no URL ({what}).")
        options: dict[str, Any] = {
            "headers": {"Accept": "application/fhir+ndjson"},
            "authorize": manifest.get("requiresAccessToken") is True,
        }
        count = 0
        with http.failures(what), self.client.request("GET", file["url"], what, stream=True, **options) as response:
            for count, line in enumerate(http.lines(response, what), 1):
                try:
                    yield from unpack(decode(line.decode("utf-8-sig")), count)
                except NotJson as error:
                    yield Fault(count, None, error.reason)
                except UnicodeError:
                    yield Fault(count, None, "this is not UTF-8 text")
        if type(file.get("count")) is int and count < file["count"] and name.startswith("output"):
            raise PassingError(f"There are {count:,} resources where the manifest says {file['count']:,} ({what}).")

    def _find_deletes(self, reading: Reading, types: list[str]) -> None:
        """An export need not list deletes. Where search and history are closed too, the next full export finds them."""
        for type_ in types:
            try:
                self.read_deletes(
                    reading, type_, StagedIds(reading.run, self.views[type_][0].table), fetch_missed=False
                )
            except http.Refusal:
                days = self.partner.source.reconcile_days
                reading.warn(
                    type_, f"the server shows no deletes. They are found by a full export every {days:g} days."
                )
