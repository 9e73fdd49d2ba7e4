"""Writes records as the tables of Synthea 3.0's CSV export."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from detl.sample.catalogue import Concept
from detl.sample.codes import BLOOD_PRESSURE_PARTS
from detl.sample.records import Address, Coverage, Encounter, Event, Organization, Patient, Payer, Practitioner, Record

Row = tuple[object, ...]

_HEADERS = {
    "patients": "Id BIRTHDATE DEATHDATE SSN DRIVERS PASSPORT PREFIX FIRST LAST SUFFIX MAIDEN MARITAL RACE ETHNICITY "
    "GENDER BIRTHPLACE ADDRESS CITY STATE COUNTY ZIP LAT LON HEALTHCARE_EXPENSES HEALTHCARE_COVERAGE",
    "organizations": "Id NAME ADDRESS CITY STATE ZIP LAT LON PHONE REVENUE UTILIZATION",
    "providers": "Id ORGANIZATION NAME GENDER SPECIALITY ADDRESS CITY STATE ZIP LAT LON UTILIZATION",
    "payers": "Id NAME ADDRESS CITY STATE_HEADQUARTERED ZIP PHONE AMOUNT_COVERED AMOUNT_UNCOVERED REVENUE "
    "COVERED_ENCOUNTERS UNCOVERED_ENCOUNTERS COVERED_MEDICATIONS UNCOVERED_MEDICATIONS COVERED_PROCEDURES "
    "UNCOVERED_PROCEDURES COVERED_IMMUNIZATIONS UNCOVERED_IMMUNIZATIONS UNIQUE_CUSTOMERS QOLS_AVG MEMBER_MONTHS",
    "payer_transitions": "PATIENT MEMBERID START_YEAR END_YEAR PAYER SECONDARY_PAYER OWNERSHIP OWNERNAME",
    "encounters": "Id START STOP PATIENT ORGANIZATION PROVIDER PAYER ENCOUNTERCLASS CODE DESCRIPTION "
    "BASE_ENCOUNTER_COST TOTAL_CLAIM_COST PAYER_COVERAGE REASONCODE REASONDESCRIPTION",
    "conditions": "START STOP PATIENT ENCOUNTER CODE DESCRIPTION",
    "medications": "START STOP PATIENT PAYER ENCOUNTER CODE DESCRIPTION BASE_COST PAYER_COVERAGE DISPENSES TOTALCOST "
    "REASONCODE REASONDESCRIPTION",
    "immunizations": "DATE PATIENT ENCOUNTER CODE DESCRIPTION BASE_COST",
    "procedures": "START STOP PATIENT ENCOUNTER CODE DESCRIPTION BASE_COST REASONCODE REASONDESCRIPTION",
    "observations": "DATE PATIENT ENCOUNTER CATEGORY CODE DESCRIPTION VALUE UNITS TYPE",
    "allergies": "START STOP PATIENT ENCOUNTER CODE SYSTEM DESCRIPTION TYPE CATEGORY REACTION1 DESCRIPTION1 SEVERITY1 "
    "REACTION2 DESCRIPTION2 SEVERITY2",
    "devices": "START STOP PATIENT ENCOUNTER CODE DESCRIPTION UDI",
}


def write_tables(folder: Path, records: Iterable[Record]) -> dict[str, int]:
    folder.mkdir(parents=True, exist_ok=True)
    counts = dict.fromkeys(_HEADERS, 0)
    with ExitStack() as stack:
        writers = {}
        for table, header in _HEADERS.items():
            file = stack.enter_context((folder / f"{table}.csv").open("w", encoding="utf-8", newline=""))
            writers[table] = csv.writer(file, lineterminator="\n")
            writers[table].writerow(header.split())
        for record in records:
            for table, row in _rows(record):
                writers[table].writerow(row)
                counts[table] += 1
    return counts


def _rows(record: Record) -> Iterator[tuple[str, Row]]:
    # Synthea's running totals (revenue, utilization) stay 0: real ones would change these rows every day.
    match record:
        case Event(voided=None):
            yield from _event_rows(record)
        case Encounter(voided=None):
            yield "encounters", _encounter(record)
        case Patient():
            yield "patients", _patient(record)
        case Coverage():
            period = _instant(record.start), _instant(record.stop)
            yield "payer_transitions", (record.patient, record.id, *period, record.payer.id, "", "Self", record.owner)
        case Organization():
            yield "organizations", (record.id, record.name, *_place(record.address), record.phone, 0.0, 0)
        case Practitioner(organization=site):
            person = f"{record.given} {record.family}", record.gender, "GENERAL PRACTICE"
            yield "providers", (record.id, site.id, *person, *_place(site.address), 0)
        case Payer():
            yield "payers", (record.id, record.name, *[""] * 5, *["0.00"] * 3, *[0] * 9, 0.0, 0)


def _event_rows(event: Event) -> Iterator[tuple[str, Row]]:
    start, stop = _instant(event.start), _instant(event.stop)
    owners, coded = (event.patient, event.encounter), _coded(event.concept)
    match event.kind:
        case "observation":
            for result in _results(event):
                yield "observations", (start, *owners, event.category, *result)
        case "condition":
            yield "conditions", (start[:10], stop[:10], *owners, *coded)
        case "procedure":
            yield "procedures", (start, stop, *owners, *coded, _money(event.cost), "", "")
        case "immunization":
            yield "immunizations", (start, *owners, *coded, _money(event.cost))
        case "medication":
            yield "medications", _medication(event)
        case "allergy":
            yield "allergies", _allergy(event)
        case "device":
            yield "devices", (start, stop, *owners, *coded, event.value)


def _results(event: Event) -> Iterator[Row]:
    match event.value:
        case float():
            yield *_coded(event.concept), event.value, event.unit, "numeric"
        case tuple():
            for concept, value in zip(BLOOD_PRESSURE_PARTS, event.value, strict=True):
                yield *_coded(concept), value, event.unit, "numeric"
        case Concept():
            yield *_coded(event.concept), _coded(event.value)[1], "", "text"
        case _:
            yield *_coded(event.concept), event.value, "", "text"


def _patient(patient: Patient) -> Row:
    home = patient.address
    return (
        *(patient.id, patient.birth, _instant(patient.death)[:10], patient.ssn, patient.licence, patient.passport),
        *("Mr." if patient.gender == "M" else "Ms.", patient.given, patient.family, "", "", patient.marital_status),
        *(patient.race, patient.ethnicity, patient.gender, "Boston  Massachusetts  US"),
        *(home.street, home.city, "Massachusetts", home.county, home.zip, home.latitude, home.longitude, 0.0, 0.0),
    )


def _encounter(encounter: Encounter) -> Row:
    practitioner, total = encounter.practitioner, encounter.cost * 1.5
    return (
        *(encounter.id, _instant(encounter.start), _instant(encounter.stop), encounter.patient),
        *(practitioner.organization.id, practitioner.id, encounter.payer.id, encounter.setting),
        *_coded(encounter.concept),
        *(_money(encounter.cost), _money(total), _money(total * encounter.payer.share)),
        *_coded(encounter.reason),
    )


def _medication(event: Event) -> Row:
    assert event.payer is not None
    dispenses = 1 + (event.stop - event.start).days // 30 if event.stop else 1
    return (
        *(_instant(event.start), _instant(event.stop), event.patient, event.payer.id, event.encounter),
        *_coded(event.concept),
        *(_money(event.cost), _money(event.cost * event.payer.share), dispenses, _money(event.cost * dispenses)),
        *("", ""),
    )


def _allergy(event: Event) -> Row:
    code, description = _coded(event.concept)
    reaction = (*_coded(event.value), "MILD") if isinstance(event.value, Concept) else ("", "", "")
    category = "food" if description == "Shellfish" else "environment"
    return (
        *(_instant(event.start)[:10], "", event.patient, event.encounter),
        *(code, "SNOMED-CT", description, "allergy", category, *reaction, "", "", ""),
    )


def _place(address: Address) -> Row:
    return address.street, address.city, "MA", address.zip, address.latitude, address.longitude


def _coded(concept: Concept | None) -> tuple[str, str]:
    # Synthea never quotes a cell; it blanks the commas.
    return (concept.code, concept.name.replace(",", " ")) if concept else ("", "")


@lru_cache(maxsize=64)  # an encounter's events share their time
def _instant(moment: datetime | None) -> str:
    return f"{moment.isoformat()[:19]}Z" if moment else ""


def _money(amount: float) -> str:
    return f"{amount:.2f}"
