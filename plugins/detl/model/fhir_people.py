"""Who the people in FHIR resources are, and whom a resource is about."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from detl.errors import Unreadable
from detl.model.fhir_elements import Element, codings, elements, key_of, streets, texts, within
from detl.model.fhir_homes import Homes
from detl.model.personal_phrases import TITLE, Phrases
from detl.model.tokens import MADE_ALREADY, is_token

# Is in all that a Register takes something from.
TELLING = r'"(Patient|RelatedPerson|Person|Organization|Location|HH|Device|Group)"'

_PEOPLE = ("Patient", "RelatedPerson", "Person")
_OTHER_SUBJECTS = ("Device", "Group", "Location")
_SUBJECTS = ("subject", "patient", "beneficiary")
_MAY_BE_A_PATIENT = re.compile(r"^(urn:|#)|\bPatient[/?]")
_TITLE = re.compile(rf"\b({TITLE})\b\.?|^(herrn?|frau) (?=\S+ )", re.IGNORECASE)
_TERMINOLOGY = re.compile(
    r"loinc\.org|snomed\.info|nlm\.nih\.gov|hl7\.org|fhir\.de|whocc\.no|ama-assn\.org|2\.16\.840\.1\.113883\.6\."
)


class About(NamedTuple):
    patients: frozenset[str] = frozenset()  # their keys
    terms: frozenset[str] = frozenset()  # the displays of its standard codes, in which a name is a coincidence
    subjects: frozenset[str] = frozenset()  # those of the keys that surely name its own patient
    is_place: bool = False


@dataclass
class Register:
    phrases: Phrases = field(default_factory=Phrases)
    homes: Homes = field(default_factory=Homes)
    types: dict[str, set[str]] = field(default_factory=dict)  # by system, the codes of Patients' identifiers

    def learn(self, value: Any, place: str = "") -> None:
        """From a resource, which may be a Bundle or contain others.

        `place` is an entry's full URL, or the id of the resource that contains this one with a `#`.
        """
        if isinstance(value, list):
            for each in value:
                self.learn(each, place)
        elif isinstance(value, dict):
            if value.get("resourceType") in _PEOPLE:
                self._learn_person(value, place)
            elif "resourceType" in value:
                self.homes.add(value)
                if value["resourceType"] in _OTHER_SUBJECTS and place.startswith("urn:"):
                    self.phrases.patient([key_of(place)])  # one without a name
            for name, inner in value.items():
                self.learn(inner, f"{value.get('id')}#" if name == "contained" else str(value.get("fullUrl", "")))

    def _learn_person(self, resource: Element, place: str) -> None:
        if is_token(str(resource)):
            raise Unreadable(MADE_ALREADY)
        self.homes.add_person(resource)
        for patient in _patients(resource, self.phrases, place):
            for person in (resource, *elements(resource, "contact")):
                _add_phrases(person, patient, self.phrases)
        for each in elements(resource, "identifier"):
            for system in texts(each, "system"):
                self.types.setdefault(system, set()).update(str(c.get("code")) for c in codings(each, "type"))


def about(resource: Element) -> About:
    patients, terms, subjects = set[str](), set[str](), set[str]()
    if resource["resourceType"] == "Patient":
        patients.add(str(resource.get("id")))
    for name, element in within(resource):
        references = filter(_MAY_BE_A_PATIENT.search, texts(element, "reference"))
        keys = {f"{resource.get('id')}{each}" if each.startswith("#") else key_of(each) for each in references}
        if (name in _SUBJECTS and element.get("type") not in _OTHER_SUBJECTS) or element.get("type") == "Patient":
            subjects.update(keys, _identifiers(element))
        patients |= keys
        if any(map(_TERMINOLOGY.search, texts(element, "system"))):
            terms.update(texts(element, "display"))
    is_place = resource["resourceType"] in ("Location", "Organization")
    return About(frozenset(patients | subjects), frozenset(terms), frozenset(subjects), is_place)


def _patients(person: Element, phrases: Phrases, place: str) -> list[int]:
    if person["resourceType"] != "Patient":
        return [*map(hash, about(person).patients or [""])]
    if place.endswith("#"):
        return [phrases.patient([f"{place}{person.get('id')}"])]
    return [phrases.patient([*filter(None, [*texts(person, "id"), key_of(place)]), *_identifiers(person)])]


def _add_phrases(person: Element, patient: int, phrases: Phrases) -> None:
    for name in elements(person, "name"):
        phrases.add_name(patient, texts(name, "given"), " ".join(texts(name, "family")))
        words = _TITLE.sub("", " ".join(texts(name, "text"))).split()
        *given, family = [each for each in words if each not in texts(name, "prefix")] or [""]
        phrases.add_name(patient, given, family)
    for address in elements(person, "address"):
        for line in streets(address) if address.get("use") != "work" else ():
            phrases.add_street(line)
        phrases.add_number(patient, " ".join(texts(address, "postalCode")))
    for each in (*elements(person, "telecom"), *elements(person, "identifier")):
        phrases.add_number(patient, " ".join(texts(each, "value")))


def _identifiers(element: Element) -> list[str]:
    return [value for each in elements(element, "identifier") for value in texts(each, "value")]
