"""Who the people in FHIR resources are, and whom a resource is about."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from detl.model.personal_phrases import Phrases

Element = dict[str, Any]

PEOPLE = ("Patient", "RelatedPerson", "Person")

_MAY_BE_A_PATIENT = re.compile(r"^(urn:|#)|\bPatient[/?]")
_TERMINOLOGY = re.compile(
    r"loinc\.org|snomed\.info|nlm\.nih\.gov|hl7\.org|fhir\.de|whocc\.no|ama-assn\.org|2\.16\.840\.1\.113883\.6\."
)


class About(NamedTuple):
    patients: frozenset[str] = frozenset()  # their keys
    terms: frozenset[str] = frozenset()  # the displays of its standard codes, in which a name is a coincidence


def learn(value: Any, phrases: Phrases, place: str = "") -> None:
    """From the patients and relatives in a resource, which may be a Bundle or contain others.

    `place` is an entry's full URL, or the id of the resource that contains this one with a `#`.
    """
    if isinstance(value, list):
        for each in value:
            learn(each, phrases, place)
    elif isinstance(value, dict):
        if value.get("resourceType") in PEOPLE:
            for patient in _patients(value, phrases, place):
                for person in (value, *elements(value, "contact")):
                    _learn_person(person, patient, phrases)
        for name, inner in value.items():
            learn(inner, phrases, f"{value.get('id')}#" if name == "contained" else str(value.get("fullUrl", "")))


def about(resource: Element) -> About:
    patients, terms = {str(resource.get("id"))} if resource["resourceType"] == "Patient" else set(), set[str]()
    for name, element in _within(resource):
        for reference in filter(_MAY_BE_A_PATIENT.search, texts(element, "reference")):
            patients.add(f"{resource.get('id')}{reference}" if reference.startswith("#") else _key(reference))
        if name in ("subject", "patient", "beneficiary") or element.get("type") == "Patient":
            patients.update(_identifiers(element))
        if any(map(_TERMINOLOGY.search, texts(element, "system"))):
            terms.update(texts(element, "display"))
    return About(frozenset(patients), frozenset(terms))


def _patients(person: Element, phrases: Phrases, place: str) -> list[int]:
    if person["resourceType"] != "Patient":
        return [phrases.patient([key]) for key in about(person).patients] or [phrases.patient([])]
    if place.endswith("#"):
        return [phrases.patient([f"{place}{person.get('id')}"])]
    return [phrases.patient([*filter(None, [*texts(person, "id"), _key(place)]), *_identifiers(person)])]


def _learn_person(person: Element, patient: int, phrases: Phrases) -> None:
    for name in elements(person, "name"):
        phrases.add_name(patient, texts(name, "given"), " ".join(texts(name, "family")))
        given, _, family = " ".join(texts(name, "text")).strip().rpartition(" ")
        phrases.add_name(patient, [each for each in given.split() if each not in texts(name, "prefix")], family)
    for address in elements(person, "address"):
        for line in texts(address, "line") or [each.split(",")[0] for each in texts(address, "text")]:
            phrases.add_street(line)
        phrases.add_number(patient, " ".join(texts(address, "postalCode")))
    for each in (*elements(person, "telecom"), *elements(person, "identifier")):
        phrases.add_number(patient, " ".join(texts(each, "value")))


def _key(reference: str) -> str:
    """The id, or the identifier's value in a search."""
    return re.split("[/|=]|^urn:uuid:", re.sub("/_history/.*", "", unquote(reference)))[-1]


def _identifiers(element: Element) -> list[str]:
    return [value for each in elements(element, "identifier") for value in texts(each, "value")]


def _within(element: Element) -> Iterator[tuple[str, Element]]:
    for name in element:
        for each in elements(element, name):
            yield name, each
            yield from _within(each)


def _items(element: Element, name: str) -> list[Any]:
    return found if isinstance(found := element.get(name), list) else [found]


def elements(element: Element, name: str) -> list[Element]:
    return [each for each in _items(element, name) if isinstance(each, dict)]


def texts(element: Element, name: str) -> list[str]:
    return [each for each in _items(element, name) if isinstance(each, str)]
