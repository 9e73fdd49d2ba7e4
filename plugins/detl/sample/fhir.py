"""Turns records into FHIR R4 resources, ready for msgspec to encode.

Parts that repeat are encoded once and kept as Raw, and dates are left for the encoder to format.
"""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Any

from msgspec import Raw, json

from detl.sample.catalogue import Concept
from detl.sample.codes import BLOOD_PRESSURE_PARTS
from detl.sample.records import Address, Encounter, Event, Organization, Patient, Practitioner, Record

Json = dict[str, Any]

_HL7 = "http://terminology.hl7.org/CodeSystem"
_HOSPITAL = "https://hospital.example.org"
_SYSTEMS = {
    "SNOMED": "http://snomed.info/sct",
    "LOINC": "http://loinc.org",
    "RxNorm": "http://www.nlm.nih.gov/research/umls/rxnorm",
    "CVX": "http://hl7.org/fhir/sid/cvx",
}
_GENDERS = {"F": "female", "M": "male"}
_OMB_CATEGORIES = {
    "white": ("2106-3", "White"),
    "black": ("2054-5", "Black or African American"),
    "asian": ("2028-9", "Asian"),
    "hawaiian": ("2076-8", "Native Hawaiian or Other Pacific Islander"),
    "native": ("1002-5", "American Indian or Alaska Native"),
    "hispanic": ("2135-2", "Hispanic or Latino"),
    "nonhispanic": ("2186-5", "Not Hispanic or Latino"),
}
_ENCOUNTER_CLASSES = {"emergency": "EMER", "inpatient": "IMP", "home": "HH", "virtual": "VR"}


def resource_type(record: Record) -> str | None:
    """None for the records that only the CSV export has."""
    return _TYPES.get(record.kind if isinstance(record, Event) else type(record))


def resource(record: Record, last_updated: datetime) -> Json | None:
    name = resource_type(record)
    if name is None:
        return None
    return {"resourceType": name, "id": record.id, "meta": {"lastUpdated": last_updated}, **_BODIES[name](record)}


def _organization(site: Organization) -> Json:
    return {
        "identifier": [{"system": f"{_HOSPITAL}/site", "value": site.id}],
        "active": True,
        "type": [_term("organization-type", "prov")],
        "name": site.name,
        "telecom": [{"system": "phone", "value": site.phone}],
        "address": [_address(site.address)],
    }


def _practitioner(practitioner: Practitioner) -> Json:
    return {
        "identifier": [{"system": "http://hl7.org/fhir/sid/us-npi", "value": practitioner.npi}],
        "active": True,
        "name": [{"family": practitioner.family, "given": [practitioner.given], "prefix": ["Dr."]}],
        "address": [_address(practitioner.organization.address)],
        "gender": _GENDERS[practitioner.gender],
    }


def _patient(patient: Patient) -> Json:
    identifiers = (
        ("MR", f"{_HOSPITAL}/mrn", patient.record_number),
        ("SS", "http://hl7.org/fhir/sid/us-ssn", patient.ssn),
        ("DL", "urn:oid:2.16.840.1.113883.4.3.25", patient.licence),
        ("PPN", "http://hl7.org/fhir/sid/passport-USA", patient.passport),
    )
    return {
        "extension": [_us_core("race", patient.race), _us_core("ethnicity", patient.ethnicity)],
        "identifier": [
            {"type": _term("v2-0203", code), "system": system, "value": value} for code, system, value in identifiers
        ],
        "name": [{"use": "official", "family": patient.family, "given": [patient.given]}],
        "telecom": [{"system": "phone", "value": patient.phone, "use": "home"}],
        "gender": _GENDERS[patient.gender],
        "birthDate": patient.birth,
        **_optional("deceasedDateTime", patient.death),
        "address": [{"extension": [_geolocation(patient.address)], **_address(patient.address)}],
        "maritalStatus": _term("v3-MaritalStatus", patient.marital_status),
    }


def _encounter(encounter: Encounter) -> Json:
    return {
        "identifier": [{"system": f"{_HOSPITAL}/encounter", "value": encounter.id}],
        "status": encounter.voided or "finished",
        "class": {"system": f"{_HL7}/v3-ActCode", "code": _ENCOUNTER_CLASSES.get(encounter.setting, "AMB")},
        "type": [_codeable(encounter.concept)],
        "subject": {"reference": f"Patient/{encounter.patient}"},
        "participant": [{"individual": {"reference": f"Practitioner/{encounter.practitioner.id}"}}],
        "period": {"start": encounter.start, "end": encounter.stop},
        **_optional("reasonCode", encounter.reason and [_codeable(encounter.reason)]),
        "serviceProvider": {"reference": f"Organization/{encounter.practitioner.organization.id}"},
    }


def _condition(event: Event) -> Json:
    # FHIR forbids a clinical status on a condition entered in error, and an abatement without a clinical status.
    status = _term("condition-clinical", "resolved" if event.stop else "active")
    return {
        **_optional("clinicalStatus", None if event.voided else status),
        "verificationStatus": _term("condition-ver-status", event.voided or "confirmed"),
        "category": [_term("condition-category", "encounter-diagnosis")],
        "code": _codeable(event.concept),
        **_owners(event),
        "onsetDateTime": event.start,
        **_optional("abatementDateTime", None if event.voided else event.stop),
        "recordedDate": event.start,
    }


def _observation(event: Event) -> Json:
    return {
        "status": event.voided or "final",
        "category": [_term("observation-category", event.category)],
        "code": _codeable(event.concept),
        **_owners(event),
        "effectiveDateTime": event.start,
        "issued": event.start,
        **_result(event),
    }


def _result(event: Event) -> Json:
    match event.value:
        case float():
            return _quantity(event.value, event.unit)
        case tuple():
            parts = zip(BLOOD_PRESSURE_PARTS, event.value, strict=True)
            return {"component": [{"code": _codeable(part), **_quantity(value, event.unit)} for part, value in parts]}
        case Concept():
            return {"valueCodeableConcept": _codeable(event.value)}
        case _:
            return {"valueString": event.value}


def _procedure(event: Event) -> Json:
    return {
        "status": event.voided or "completed",
        "code": _codeable(event.concept),
        **_owners(event),
        "performedPeriod": {"start": event.start, "end": event.stop},
    }


def _medication_request(event: Event) -> Json:
    period = event.stop and {"validityPeriod": {"start": event.start, "end": event.stop}}
    return {
        "status": event.voided or ("completed" if event.stop else "active"),
        "intent": "order",
        "medicationCodeableConcept": _codeable(event.concept),
        **_owners(event),
        "authoredOn": event.start,
        **_optional("dispenseRequest", period),
    }


def _immunization(event: Event) -> Json:
    return {
        "status": event.voided or "completed",
        "vaccineCode": _codeable(event.concept),
        **_owners(event, "patient"),
        "occurrenceDateTime": event.start,
        "primarySource": True,
    }


def _owners(event: Event, subject: str = "subject") -> Json:
    return {
        subject: {"reference": f"Patient/{event.patient}"},
        "encounter": {"reference": f"Encounter/{event.encounter}"},
    }


def _optional(name: str, value: object) -> Json:
    return {} if value is None else {name: value}


def _quantity(value: float, unit: str) -> Json:
    return {"valueQuantity": {"value": value, "unit": unit, "system": "http://unitsofmeasure.org", "code": unit}}


def _address(address: Address) -> Json:
    return {"line": [address.street], "city": address.city, "state": "MA", "postalCode": address.zip, "country": "US"}


def _geolocation(address: Address) -> Json:
    parts = [{"url": axis, "valueDecimal": getattr(address, axis)} for axis in ("latitude", "longitude")]
    return {"url": "http://hl7.org/fhir/StructureDefinition/geolocation", "extension": parts}


@cache
def _codeable(concept: Concept) -> Raw:
    coding = {"system": _SYSTEMS[concept.vocabulary], "code": concept.code, "display": concept.name}
    return Raw(json.encode({"coding": [coding], "text": concept.name}))


@cache
def _term(system: str, code: str) -> Raw:
    return Raw(json.encode({"coding": [{"system": f"{_HL7}/{system}", "code": code}]}))


@cache
def _us_core(name: str, category: str) -> Raw:
    code, display = _OMB_CATEGORIES[category]
    coding = {"system": "urn:oid:2.16.840.1.113883.6.238", "code": code, "display": display}
    parts = [{"url": "ombCategory", "valueCoding": coding}, {"url": "text", "valueString": display}]
    url = f"http://hl7.org/fhir/us/core/StructureDefinition/us-core-{name}"
    return Raw(json.encode({"url": url, "extension": parts}))


_RESOURCES: tuple[tuple[type | str, str, Callable[[Any], Json]], ...] = (
    (Organization, "Organization", _organization),
    (Practitioner, "Practitioner", _practitioner),
    (Patient, "Patient", _patient),
    (Encounter, "Encounter", _encounter),
    ("condition", "Condition", _condition),
    ("observation", "Observation", _observation),
    ("procedure", "Procedure", _procedure),
    ("medication", "MedicationRequest", _medication_request),
    ("immunization", "Immunization", _immunization),
)
_TYPES = {kind: name for kind, name, _ in _RESOURCES}
_BODIES = {name: body for _, name, body in _RESOURCES}
RESOURCE_TYPES = tuple(_BODIES)
