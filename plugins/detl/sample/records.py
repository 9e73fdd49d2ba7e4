"""What the hospital knows, before it is written in either format."""

from datetime import UTC, date, datetime, timedelta
from hashlib import blake2b
from typing import Literal

from msgspec import Struct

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


Record = Organization | Practitioner | Payer | Patient | Coverage | Encounter | Event


def record_id(seed: int, owner: int | str, label: int | str) -> str:
    """A UUID-shaped id that can be worked out without generating its record."""
    digits = blake2b(f"{seed}/{owner}/{label}".encode(), digest_size=16).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
