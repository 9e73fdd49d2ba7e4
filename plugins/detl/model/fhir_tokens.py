"""FHIR with tokens in the elements that the built-in views match by, and without the others that name a patient."""

import re
from collections import Counter
from functools import lru_cache
from typing import Any

from detl.errors import Unreadable
from detl.model.personal_phrases import Phrases
from detl.model.tokens import is_token, token

Element = dict[str, Any]

# By resource type, the elements that are left out. Any resource also loses its narrative and its notes.
_OF_A_RELATIVE = ("identifier", "name", "telecom", "address", "birthDate", "photo")
_LEFT_OUT = {"Patient": ("contact", "photo"), "RelatedPerson": _OF_A_RELATIVE, "Person": _OF_A_RELATIVE}
_OF_A_PLACE = ("use", "type", "period", "city", "district", "state", "country")
_OTHER_NUMBERS = {"DL", "PPN", "TAX", "NI", "SB"}  # of a licence, a passport and the like
_READ_EXTENSIONS = re.compile("race|ethnicity|sex|gender|/age$", re.IGNORECASE)
_NO_PATIENT = re.compile(r"\b(Organization|Location|Practitioner|PractitionerRole|Medication)\b")
_TYPED = re.compile(
    r"(String|Markdown|[iI]nstruction|[nN]ame)$|^(text|display|line|alias|description|comment|conclusion|title)$"
)
_WITHHELD = "withheld"
PEOPLE = tuple(_LEFT_OUT)


def learn(value: Any, phrases: Phrases) -> None:
    """From the patients and relatives in a resource, which may be a Bundle or contain others."""
    if isinstance(value, dict) and value.get("resourceType") in PEOPLE:
        for person in (value, *_elements(value, "contact")):
            for name in _elements(person, "name"):
                phrases.add_name(_texts(name, "given"), " ".join(_texts(name, "family")))
                given, _, family = " ".join(_texts(name, "text")).strip().rpartition(" ")
                phrases.add_name(given.split(), family)
            for address in _elements(person, "address"):
                for line in _texts(address, "line") or [each.split(",")[0] for each in _texts(address, "text")]:
                    phrases.add_street(line)
            for each in (*_elements(person, "telecom"), *_elements(person, "identifier")):
                phrases.add_number(" ".join(_texts(each, "value")))
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        learn(inner, phrases)


class Replacer:
    def __init__(self, secret: bytes, phrases: Phrases) -> None:
        self._secret, self._is_personal = secret, lru_cache(2**16)(phrases.are_in)
        self.withheld = 0  # texts
        self.replaced: Counter[str] = Counter()  # by field
        self.resources: Counter[str] = Counter()  # by type

    def copy(self, value: Any, name: str = "") -> Any:
        """Of a resource, or of one of its elements. Empty if nothing is left of it."""
        if isinstance(value, list):
            return [each for each in (self.copy(each, name) for each in value) if each != {}]
        if isinstance(value, str) and _TYPED.search(name) and not is_token(value) and self._is_personal(value):
            self.withheld += 1
            return _WITHHELD
        if not isinstance(value, dict):
            return value
        if "resourceType" in value:
            value = self._resource(value)
        elif name.lower().endswith("identifier"):
            value = self._identifier(value)
        elif "contentType" in value or name in ("attachment", "presentedForm") or name.endswith("Attachment"):
            value = _only(value, "contentType", "creation")
        elif "display" in value and not (_is_coding(value, name) or _names_no_patient(value, name)):
            value = _without(value, "display") or {"display": _WITHHELD}  # it still says that there is someone
        copies = {key: self.copy(each, key) for key, each in value.items()}
        return {key: each for key, each in copies.items() if each not in ({}, [], "")}

    def _resource(self, resource: Element) -> Element:
        self.resources[kind := str(resource["resourceType"])] += 1
        resource = _without(resource, "text", "note", *_LEFT_OUT.get(kind, ()), *["data"] * (kind == "Binary"))
        if kind == "Coverage":
            return {**resource, "subscriberId": self._token("member_id", resource.get("subscriberId"))}
        if kind != "Patient":
            return resource
        extensions = _elements(resource, "extension")
        return {
            **resource,
            "extension": [each for each in extensions if _READ_EXTENSIONS.search(str(each.get("url")))],
            "name": [self._name(each) for each in _elements(resource, "name")],
            "address": [self._address(each) for each in _elements(resource, "address")],
            "telecom": [
                {"value": self._token("contact", each.get("value"))} for each in _elements(resource, "telecom")
            ],
        }

    def _identifier(self, identifier: Element) -> Element:
        """Record numbers stay, since references and opt-outs name patients by them."""
        codings = (each for kind in _elements(identifier, "type") for each in _elements(kind, "coding"))
        codes, system = {str(each.get("code")) for each in codings}, str(identifier.get("system"))
        is_ssn = system == "http://hl7.org/fhir/sid/us-ssn" or "SS" in codes
        if is_ssn or system.endswith("/gkv/kvid-10") or "MB" in codes:
            return {**identifier, "value": self._token("ssn" if is_ssn else "member_id", identifier.get("value"))}
        return _without(identifier, "value") if codes & _OTHER_NUMBERS else identifier

    def _name(self, name: Element) -> Element:
        first, *further = _texts(name, "given") or [""]
        further += (each for each in _texts(name, "suffix") if re.search("twin|zwilling", each, re.IGNORECASE))
        given = self._token("given_name", first, " ".join(further))
        family = self._token("family_name", " ".join(_texts(name, "family")))
        return {**_only(name, "use", "period"), "given": [given] if given else [], "family": family}

    def _address(self, address: Element) -> Element:
        street = self._token("contact", next(iter(_texts(address, "line") or _texts(address, "text")), ""))
        postal_code = self._token("postal_code", address.get("postalCode"))
        return {**_only(address, *_OF_A_PLACE), "line": [street] if street else [], "postalCode": postal_code}

    def _token(self, field: str, value: object, further_names: str = "") -> str:
        if not (text := "" if value is None else str(value).strip()):
            return ""
        if is_token(text):
            raise Unreadable("this file has tokens already. Start from the one with the identifiers.")
        self.replaced[field] += 1
        return token(field, text, self._secret, further_names)


def _is_coding(element: Element, name: str) -> bool:
    return name.lower().endswith(("coding", "class")) or "code" in element


def _names_no_patient(reference: Element, name: str) -> bool:
    is_clear = name.startswith(("medication", "itemReference", "practitioner"))
    return is_clear or bool(_NO_PATIENT.search(str(_only(reference, "reference", "type"))))


def _items(element: Element, name: str) -> list[Any]:
    return found if isinstance(found := element.get(name), list) else [found]


def _elements(element: Element, name: str) -> list[Element]:
    return [each for each in _items(element, name) if isinstance(each, dict)]


def _texts(element: Element, name: str) -> list[str]:
    return [each for each in _items(element, name) if isinstance(each, str)]


def _only(element: Element, *names: str) -> Element:
    return {name: value for name, value in element.items() if name in names}


def _without(element: Element, *names: str) -> Element:
    return {name: value for name, value in element.items() if name.removeprefix("_") not in names}
