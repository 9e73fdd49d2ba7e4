"""What the hospital knows, before it is written in either format."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from hashlib import blake2b
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from detl.sample.catalogue import Concept

DAY = timedelta(days=1)
DAY_ZERO = datetime(2024, 1, 1, tzinfo=UTC)

EventKind = Literal["condition", "medication", "immunization", "procedure", "observation", "allergy", "device"]
Voided = Literal["cancelled", "entered-in-error"]


class Address(Struct, frozen=True):
    street: str
    city: str
    county: str
    zip: str
    latitude: float
    longitude: float


class Organization(Struct, frozen=True):
    id: str
    name: str
    address: Address
    phone: str


class Practitioner(Struct, frozen=True):
    id: str
    organization: Organization
    given: str
    family: str
    gender: str
    npi: str


class Payer(Struct, frozen=True):
    id: str
    name: str
    share: float  # of each bill


class Patient(Struct, frozen=True):
    id: str
    record_number: str
    ssn: str
    licence: str
    passport: str
    given: str
    family: str
    gender: str
    race: str
    ethnicity: str
    marital_status: str
    address: Address
    phone: str
    birth: date
    death: datetime | None = None


class Coverage(Struct, frozen=True):
    id: str  # the member number
    patient: str
    owner: str
    payer: Payer
    start: datetime
    stop: datetime


class Encounter(Struct, frozen=True):
    id: str
    patient: str
    setting: str  # Synthea's encounter class
    concept: Concept
    start: datetime
    stop: datetime
    practitioner: Practitioner
    payer: Payer
    cost: float
    reason: Concept | None = None
    voided: Voided | None = None


class Event(Struct, frozen=True):
    id: str
    patient: str
    encounter: str
    kind: EventKind
    concept: Concept
    start: datetime
    stop: datetime | None = None
    # An observation's result, where a pair is a blood pressure; an allergy's reaction; a device's identifier.
    value: float | tuple[float, float] | str | Concept | None = None
    unit: str = ""
    category: str = ""
    cost: float = 0.0
    payer: Payer | None = None
    voided: Voided | None = None


ChartRecord = Patient | Coverage | Encounter | Event
Record = Organization | Practitioner | Payer | ChartRecord


def record_id(seed: int, owner: int | str, label: int | str) -> str:
    """A UUID-shaped id that can be worked out without generating its record."""
    digits = blake2b(f"{seed}/{owner}/{label}".encode(), digest_size=16).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


@dataclass
class Chart:
    """One patient's records: the unit that is generated, edited and written, and then forgotten.

    An event that moves to another patient stays in the chart where it began, so no chart depends on another.
    """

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
