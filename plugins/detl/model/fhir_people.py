"""Who the people in FHIR resources are, and whom a resource is about."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from detl.model.personal_phrases import Phrases

Element = dict[str, Any]

TELLING = r'"(Patient|RelatedPerson|Person|Organization|Location|HH)"'  # is in all that `learn` takes something from

_PEOPLE = ("Patient", "RelatedPerson", "Person")
_SUBJECTS = ("subject", "patient", "beneficiary")
_HOME = re.compile("^(ho|PTRES|264362003)$|^(?i:(patient.?s? )?(home|house|residence)|zuhause|wohnung)$")
_MAY_BE_A_PATIENT = re.compile(r"^(urn:|#)|\bPatient[/?]")
_TERMINOLOGY = re.compile(
    r"loinc\.org|snomed\.info|nlm\.nih\.gov|hl7\.org|fhir\.de|whocc\.no|ama-assn\.org|2\.16\.840\.1\.113883\.6\."
)


class About(NamedTuple):
    patients: frozenset[str] = frozenset()  # their keys
    terms: frozenset[str] = frozenset()  # the displays of its standard codes, in which a name is a coincidence
    subjects: frozenset[str] = frozenset()  # those of the keys that surely name its own patient


def learn(value: Any, phrases: Phrases, place: str = "") -> None:
    """From the patients and relatives in a resource, which may be a Bundle or contain others.

    `place` is an entry's full URL, or the id of the resource that contains this one with a `#`.
    """
    if isinstance(value, list):
        for each in value:
            learn(each, phrases, place)
    elif isinstance(value, dict):
        if value.get("resourceType") in _PEOPLE:
            for patient in _patients(value, phrases, place):
                for person in (value, *elements(value, "contact")):
                    _learn_person(person, patient, phrases)
        for line in streets(value) if _is_institution(value) else ():
            phrases.add_street(line, is_public=True)
        if any(each.get("code") == "HH" for each in elements(value, "class")):
            places = (place for each in elements(value, "location") for place in elements(each, "location"))
            phrases.visited_homes.update(_key(each) for place in places for each in texts(place, "reference"))
        for name, inner in value.items():
            learn(inner, phrases, f"{value.get('id')}#" if name == "contained" else str(value.get("fullUrl", "")))


def about(resource: Element) -> About:
    patients, terms = {str(resource.get("id"))} if resource["resourceType"] == "Patient" else set(), set[str]()
    subjects = set[str]()
    for name, element in _within(resource):
        references = filter(_MAY_BE_A_PATIENT.search, texts(element, "reference"))
        keys = {f"{resource.get('id')}{each}" if each.startswith("#") else _key(each) for each in references}
        if name in _SUBJECTS or element.get("type") == "Patient":
            subjects.update(keys, _identifiers(element))
        patients |= keys
        if any(map(_TERMINOLOGY.search, texts(element, "system"))):
            terms.update(texts(element, "display"))
    return About(frozenset(patients | subjects), frozenset(terms), frozenset(subjects))


def is_home(place: Element, phrases: Phrases) -> bool:
    """As the built-in rules judge a Location or an Organization, which they cannot do by tokens."""
    kinds = [each for name in ("physicalType", "type") for each in elements(place, name)]
    kinds += [coding for each in kinds for coding in elements(each, "coding")]
    said = [text for each in kinds for name in ("code", "display", "text") for text in texts(each, name)]
    if any(map(_HOME.search, said)) or any(each.get("use") == "home" for each in elements(place, "address")):
        return True
    if _is_institution(place) or any(map(phrases.is_public, lines := streets(place))):
        return False
    is_visited = place["resourceType"] == "Location" and str(place.get("id")) in phrases.visited_homes
    return is_visited or any(map(phrases.are_in, lines))


def streets(element: Element) -> list[str]:
    found = []
    for address in elements(element, "address"):
        found += texts(address, "line") or [each.split(",")[0] for each in texts(address, "text")]
    return found


def _is_institution(element: Element) -> bool:
    if element.get("resourceType") == "Organization":
        return bool(element.get("identifier") or element.get("type"))
    codings = [coding for each in elements(element, "type") for coding in elements(each, "coding")]
    is_typed = any(re.search(r"RoleCode|113883\.5\.111", str(each.get("system"))) for each in codings)
    return element.get("resourceType") == "Location" and is_typed and all(c.get("code") != "PTRES" for c in codings)


def _patients(person: Element, phrases: Phrases, place: str) -> list[int]:
    if person["resourceType"] != "Patient":
        return [*map(hash, about(person).patients or [""])]
    if place.endswith("#"):
        return [phrases.patient([f"{place}{person.get('id')}"])]
    return [phrases.patient([*filter(None, [*texts(person, "id"), _key(place)]), *_identifiers(person)])]


def _learn_person(person: Element, patient: int, phrases: Phrases) -> None:
    for name in elements(person, "name"):
        phrases.add_name(patient, texts(name, "given"), " ".join(texts(name, "family")))
        given, _, family = " ".join(texts(name, "text")).strip().rpartition(" ")
        phrases.add_name(patient, [each for each in given.split() if each not in texts(name, "prefix")], family)
    for line in streets(person):
        phrases.add_street(line)
    for address in elements(person, "address"):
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
