"""The hospital on one day."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from pathlib import Path

from msgspec import json

from detl.sample.csv_files import write_tables
from detl.sample.edits import all_charts, edited_charts
from detl.sample.fhir import Json, resource
from detl.sample.fhir_files import Changes, Difference, chart_resources, difference, write_differences, write_resources
from detl.sample.insurer import write_claims
from detl.sample.people import directory
from detl.sample.plan import Edit, Plan
from detl.sample.records import DAY, DAY_ZERO, Record, patient_id


@dataclass(frozen=True)
class Hospital:
    """It has `patients` on day 0. On each later day about `churn` times as many change, and at least a few.

    Everything that it writes depends on these four values alone.
    """

    patients: int
    seed: int = 0
    day: int = 0
    churn: float = 0.015

    def __post_init__(self) -> None:
        if self.patients < 1:
            raise ValueError(f"patients must be at least 1, not {self.patients}")
        if self.day < 0:
            raise ValueError(f"day must be at least 0, not {self.day}")
        if not 0 <= self.churn <= 1:
            raise ValueError(f"churn must be between 0 and 1, not {self.churn}")

    def next_day(self) -> "Hospital":
        return replace(self, day=self.day + 1)

    @property
    def now(self) -> datetime:
        """The end of this day: after every `meta.lastUpdated` so far, and before those of the next day."""
        return DAY_ZERO + DAY * (self.day + 1)

    def edits(self) -> list[Edit]:
        """What happened on this day, and to which patient number."""
        return self._plan.edits(self.day)

    def patient_id(self, number: int) -> str:
        """The id of a patient, which is the same in CSV and FHIR."""
        return patient_id(self.seed, number)

    def write_csv(self, folder: Path | str) -> dict[str, int]:
        """Write the whole state as Synthea's tables, replacing the files. Returns the rows per table."""
        records = (record for chart in all_charts(self._plan, self.day) for record in chart.records().values())
        return write_tables(Path(folder), chain(self._directory(), records))

    def write_fhir(self, folder: Path | str) -> dict[str, int]:
        """Write the whole state as `<Type>.ndjson`, replacing the files. Returns the resources per type."""
        return write_resources(Path(folder), self._resources())

    def write_fhir_changes(self, folder: Path | str) -> Changes:
        """Write what differs from the day before into a sub-folder such as `day-0001`."""
        return write_differences(Path(folder) / f"day-{self.day:04}", self._differences())

    def write_claims(self, folder: Path | str) -> int:
        """Write what a health plan knows of every other patient, replacing the files. Returns its members' number."""
        return write_claims(Path(folder), all_charts(self._plan, self.day))

    def resources(self) -> Iterator[Json]:
        """What `write_fhir` writes, as plain JSON values that the caller may change."""
        return map(_plain, self._resources())

    def changes(self) -> tuple[list[Json], list[tuple[str, str]]]:
        """What `write_fhir_changes` writes: the resources created or updated, and the (type, id) of those deleted."""
        differences = list(self._differences())
        upserted = [_plain(upsert) for each in differences for upsert in each.created + each.updated]
        return upserted, [key for each in differences for key in each.deleted]

    @property
    def _plan(self) -> Plan:
        return Plan(self.patients, self.seed, self.churn)

    def _directory(self) -> tuple[Record, ...]:
        organizations, practitioners, payers = directory(self.seed)
        return (*organizations, *practitioners, *payers)

    def _resources(self) -> Iterator[Json]:
        yield from filter(None, (resource(record, DAY_ZERO) for record in self._directory()))
        for chart in all_charts(self._plan, self.day):
            yield from chart_resources(chart)

    def _differences(self) -> Iterator[Difference]:
        if self.day == 0:
            raise ValueError("day 0 has no day before it: call next_day() first")
        return (difference(before, chart, self.day) for before, chart in edited_charts(self._plan, self.day))


def _plain(encodable: Json) -> Json:
    plain: Json = json.decode(json.encode(encodable))
    return plain
