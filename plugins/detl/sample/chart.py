"""One patient's records: the unit that is generated, edited and written, and then forgotten."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from msgspec.structs import replace

from detl.sample.records import DAY_ZERO, Coverage, Encounter, Event, Patient, Payer, record_id

ChartRecord = Patient | Coverage | Encounter | Event


@dataclass
class Chart:
    """An event that moves to another patient stays in the chart where it began, so no chart depends on another."""

    seed: int
    number: int
    patient: Patient
    payer: Payer
    coverages: list[Coverage] = field(default_factory=list)
    encounters: dict[str, Encounter] = field(default_factory=dict)
    events: dict[str, Event] = field(default_factory=dict)
    withheld: set[str] = field(default_factory=set)  # ids that the source does not show, but may show later
    changed_on: dict[str, int] = field(default_factory=dict)  # id to day, where that is not day 0
    ids_used: int = 0

    def new_id(self) -> str:
        self.ids_used += 1
        return record_id(self.seed, self.number, self.ids_used)

    def named_id(self, label: str) -> str:
        return record_id(self.seed, self.number, label)

    def amend_patient(self, **changes: object) -> None:
        self.patient = replace(self.patient, **changes)

    def amend_encounter(self, encounter: Encounter, **changes: object) -> None:
        self.encounters[encounter.id] = replace(encounter, **changes)

    def amend_event(self, event: Event, **changes: object) -> None:
        self.events[event.id] = replace(event, **changes)

    def records(self) -> dict[str, ChartRecord]:
        """What the source shows now, by id."""
        everything: tuple[ChartRecord, ...]
        everything = (self.patient, *self.coverages, *self.encounters.values(), *self.events.values())
        return {record.id: record for record in everything if record.id not in self.withheld}

    def saved_at(self, day: int) -> datetime:
        """Charts are saved all over the day, but a chart's records share one instant, as in a transaction."""
        return DAY_ZERO + timedelta(days=day, seconds=1 + self.number * 7919 % 86_399)


def patient_id(seed: int, number: int) -> str:
    return record_id(seed, number, "patient")


def first_encounter_id(seed: int, number: int) -> str:
    return record_id(seed, number, 1)
