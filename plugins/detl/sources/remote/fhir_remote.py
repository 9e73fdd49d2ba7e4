"""What the sources have in common that are asked for a span of time."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain

import msgspec
from pydantic import Field

from detl.db.connections import Connection
from detl.engine.extract.intake import Intake
from detl.errors import DetlError, suggestion
from detl.fhir.bundles import Entry, Fault
from detl.model.feeds import Feed
from detl.project.source_settings import ResourceSettings
from detl.project.yaml_files import Texts
from detl.sources.resources.fhir_files import FhirSource
from detl.sources.resources.flat_views import view_feed

PART_SIZE = 5000  # resources; at most this many are read again after a failure


class RemoteSettings(ResourceSettings):
    places = ("connection", "url")

    connection: str | None = None
    url: str | None = Field(default=None, repr=False)
    types: Texts = ()
    overlap_minutes: float = Field(default=15, ge=0, le=10**6)
    reconcile_days: float = Field(default=7, ge=0, le=10**5)


class RemoteSource(FhirSource):
    """Such a source shows only each resource's current state, so a version that was beaten never returns."""

    has_windows = True
    settings: RemoteSettings

    @property
    def overlap(self) -> timedelta:
        return timedelta(minutes=self.settings.overlap_minutes)

    def __post_init__(self) -> None:
        for name in self.settings.types:
            if name not in self.views:
                raise DetlError(
                    f'`source.types` names "{name}", which the rule set does not read.{suggestion(name, self.views)} '
                    f"It reads: {', '.join(self.views)}."
                )

    @cached_property
    def feeds(self) -> Mapping[str, Feed]:
        return {name: view_feed(name, views, self.partner) for name, views in self.views.items()}

    @property
    def types(self) -> list[str]:
        return [name for name in self.views if name in (self.settings.types or self.views)]

    def extract(self, intake: Intake) -> None:
        if intake.feed.name in self.views and intake.feed.name not in self.types:
            # Its tables are empty. Having no origin, it is read whole once it is wanted.
            Reading(self, intake, "").finish(is_complete=True, was_checked=False)
        else:
            self.read(intake)

    @abstractmethod
    def read(self, intake: Intake) -> None: ...

    @cached_property
    def connection(self) -> Connection:
        name, url = self.settings.connection, self.settings.url
        return self.connections(name) if name else Connection("source.url", "", url or "")


class Reading:
    """One run's read of one feed. The span is settled on the first try, and kept for the others."""

    def __init__(self, source: RemoteSource, intake: Intake, origin: str, *, backstop_is_full: bool = False) -> None:
        self.intake, self.run, self.cursor = intake, intake.run, intake.cursor
        self._flattener = source.flattener(intake.run, intake.feed)
        window, memory = self.run.window, intake.memory
        checked = datetime.fromisoformat(memory["checked"]) if "checked" in memory else None
        every = timedelta(days=source.settings.reconcile_days)
        self.is_backstop_due = not window.was_given and not (
            checked and timedelta(0) <= window.source_time - checked < every
        )
        self.has_moved = memory.get("origin", origin) != origin  # then the staged ids mean nothing to the source
        self.is_stale = self.has_moved or intake.is_outdated
        is_all = self.is_stale or not (window.was_given or checked) or (self.is_backstop_due and backstop_is_full)
        self.begin, self.end = (None, None) if is_all else (window.begin, window.end)
        self._origin = origin
        if self.cursor.get("origin") != origin:
            self.start_anew()

    @property
    def is_complete(self) -> bool:
        """Only then does absence mean deletion."""
        return not (self.begin or self.end)

    def start_anew(self) -> None:
        self.intake.discard_incoming()
        self.cursor.clear()
        self.cursor.update(count=0, origin=self._origin)
        self.intake.save_cursor()

    def store(self, path: str, entries: Iterable[Entry | Fault]) -> None:
        """As one part, together with the cursor."""
        with self.intake.part(path, self.run.id) as writer:
            self._flattener.read(entries, writer)

    def store_pages(self, path: str, pages: Iterator[list[Entry | Fault]]) -> None:
        """What came before a failure is kept. A resource's line is its number in the run."""
        held: list[list[Entry | Fault]] = []
        try:
            for page in pages:
                held.append(page)
                if sum(map(len, held)) >= PART_SIZE:
                    full, held = held, []
                    self.store(path, self._numbered(chain(*full)))
        finally:
            if any(held):
                self.store(path, self._numbered(chain(*held)))

    def warn(self, path: str, message: str) -> None:
        with self.intake.part(path, self.run.id) as writer:
            writer.problem("warning", None, "", message)

    def finish(self, *, is_complete: bool, was_checked: bool, **remembered: object) -> None:
        """`was_checked`: staging will hold all that the source has, up to the end of the span."""
        checked = {"checked": self.run.window.source_time.isoformat()} if was_checked else {}
        self.cursor["memory"] = {**self.intake.memory, "origin": self._origin, **checked, **remembered}
        self.intake.finish([part for part in self.intake.parts() if part.is_staged] if is_complete else ())

    def _numbered(self, entries: Iterable[Entry | Fault]) -> Iterator[Entry | Fault]:
        for entry in entries:
            self.cursor["count"] += 1
            yield msgspec.structs.replace(entry, line=self.cursor["count"], entry=None)
