"""FHIR with tokens in the elements that the built-in views match by, and without the others that name a patient."""

import hmac
import re
from collections import Counter
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from detl.errors import Unreadable
from detl.model.fhir_elements import Element, codings, elements, texts
from detl.model.fhir_people import About, Register, about
from detl.model.personal_phrases import street
from detl.model.tokens import MADE_ALREADY, START, is_token, token

# By resource type, the elements that are left out. Any resource also loses its narrative and its notes.
_OF_A_RELATIVE = ("identifier", "name", "telecom", "address", "birthDate", "photo")
_LEFT_OUT = {"Patient": ("contact", "photo"), "RelatedPerson": _OF_A_RELATIVE, "Person": _OF_A_RELATIVE}
_LEFT_OUT["FamilyMemberHistory"] = ("name", "bornDate", "bornString")
_OF_A_HOME = ("resourceType", "id", "meta", "identifier", "status", "partOf")
_HOUSE = {"coding": [{"system": "http://terminology.hl7.org/CodeSystem/location-physical-type", "code": "ho"}]}
_OF_A_PLACE = ("use", "type", "period", "city", "district", "state", "country")
_OFFICIAL_NUMBERS = {"TAX", "NI", "SB", "DL", "PPN"}  # references and opt-outs may name patients by these
_SEARCH = re.compile(r"(\bidentifier=([^&|]*?)(?:\||%7[Cc]))([^&]*)")
_UNKNOWN = (
    "this resource's Patient is in none of the files, so its texts cannot be checked for their name. Name the files "
    "with all Patients and RelatedPersons under --known. To copy such texts anyway, pass --allow-unknown-patients."
)
_READ_EXTENSIONS = re.compile("race|ethnicity|sex|gender|/age$", re.IGNORECASE)
_NO_PATIENT = re.compile(r"\b(Organization|Location|Practitioner|PractitionerRole|Medication)\b")
_TYPED = re.compile(
    r"(String|Markdown|[iI]nstruction|[nN]ame|lotNumber)$"
    r"|^(text|display|line|alias|description|comment|conclusion|title)$"
)
_WITHHELD = "[withheld]"
_NOBODY = About()


class Replacer:
    def __init__(self, secret: bytes, register: Register, *, allow_unknown: bool) -> None:
        self._secret, self._register, self._allows_unknown = secret, register, allow_unknown
        self._phrases, self._is_personal = register.phrases, lru_cache(2**16)(register.phrases.are_in)
        self.withheld = self.homes = 0  # texts, and places
        self.replaced: Counter[str] = Counter()  # by field
        self.resources: Counter[str] = Counter()  # by type
        self.patients: set[str] = set()  # the keys of those whom these are about

    def copy(self, value: Any, name: str = "", whose: About = _NOBODY) -> Any:
        """Of a resource, or of one of its elements. Empty if nothing is left of it."""
        if isinstance(value, list):
            return [each for each in (self.copy(each, name, whose) for each in value) if each not in ({}, "")]
        if isinstance(value, str) and _TYPED.search(name) and self._must_go(value, name, whose):
            self.withheld += 1
            return "" if name in ("name", "alias", "line") else _WITHHELD  # a place would be loaded under that word
        if isinstance(value, str) and name in ("reference", "url", "ifNoneExist") and "identifier=" in value:
            return _SEARCH.sub(self._searched, value)
        if not isinstance(value, dict):
            return value
        if "resourceType" in value:
            if name != "contained" and value["resourceType"] != "Bundle":
                whose = about(value)
                self.patients |= whose.patients
            value = self._resource(value)
        elif name.lower().endswith("identifier"):
            value = self._identifier(value)
        elif "contentType" in value or name in ("attachment", "presentedForm") or name.endswith("Attachment"):
            value = _only(value, "contentType", "creation")
        elif "display" in value and not (_is_coding(value, name) or _names_no_patient(value, name)):
            value = _without(value, "display") or {"display": _WITHHELD}  # it still says that there is someone
        copies = {key: self.copy(each, key, whose) for key, each in value.items()}
        return {key: each for key, each in copies.items() if each not in ({}, [], "")}

    def _must_go(self, text: str, name: str, whose: About) -> bool:
        is_street = name == "line" and street(text) and not re.search(r",|\bc/o\b", text)
        if is_token(text) or (whose.is_place and is_street):  # a home has lost its address by now
            return False
        if text in whose.terms:
            return self._is_personal(text)
        if whose.subjects and not (self._allows_unknown or self._phrases.know(whose.subjects)):
            raise Unreadable(_UNKNOWN)
        is_named_home = name in ("name", "alias") and self._phrases.name_a_home(text)
        return is_named_home or self._is_personal(text, whose.patients)

    def _resource(self, resource: Element) -> Element:
        self.resources[kind := str(resource["resourceType"])] += 1
        resource = _without(resource, "text", "note", *_LEFT_OUT.get(kind, ()), *["data"] * (kind == "Binary"))
        if kind in ("Location", "Organization") and self._register.homes.has(resource):
            self.homes += 1
            if kind == "Location":
                return {**_only(resource, *_OF_A_HOME), "physicalType": _HOUSE}
            addresses = [_only(each, *_OF_A_PLACE) for each in elements(resource, "address")]
            return {**_without(resource, "telecom"), "address": addresses}
        if kind == "Coverage":
            return {**resource, "subscriberId": self._token("member_id", resource.get("subscriberId"))}
        if kind != "Patient":
            return resource
        extensions = elements(resource, "extension")
        return {
            **resource,
            "extension": [each for each in extensions if _READ_EXTENSIONS.search(str(each.get("url")))],
            "name": [self._name(each) for each in elements(resource, "name")],
            "address": [self._address(each) for each in elements(resource, "address")],
            "telecom": [{"value": self._token("contact", each.get("value"))} for each in elements(resource, "telecom")],
        }

    def _identifier(self, identifier: Element) -> Element:
        """Record numbers stay, since references and opt-outs name patients by them."""
        system, codes = str(identifier.get("system")), {str(each.get("code")) for each in codings(identifier, "type")}
        codes = codes or self._register.types.get(system, set())  # a reference seldom states the type
        is_ssn = system == "http://hl7.org/fhir/sid/us-ssn" or "SS" in codes
        if is_ssn or system.endswith("/gkv/kvid-10") or "MB" in codes:
            return {**identifier, "value": self._token("ssn" if is_ssn else "member_id", identifier.get("value"))}
        if codes & _OFFICIAL_NUMBERS and "value" in identifier:
            hashed = hmac.digest(self._secret, ascii(identifier["value"]).encode(), "sha256").hex()
            return {**identifier, "value": f"{START}{hashed}"}
        return identifier

    def _searched(self, found: re.Match[str]) -> str:
        """In a conditional reference, which must still name the same resource."""
        given = {"system": unquote(found[2]), "value": unquote(found[3])}
        return found[0] if (new := self._identifier(given)) is given else f"{found[1]}{new.get('value', '')}"

    def _name(self, name: Element) -> Element:
        first, *further = texts(name, "given") or [""]
        further += (each for each in texts(name, "suffix") if re.search("twin|zwilling", each, re.IGNORECASE))
        given = self._token("given_name", first, " ".join(further))
        family = self._token("family_name", " ".join(texts(name, "family")))
        return {**_only(name, "use", "period"), "given": [given] if given else [], "family": family}

    def _address(self, address: Element) -> Element:
        line = self._token("contact", next(iter(texts(address, "line") or texts(address, "text")), ""))
        postal_code = self._token("postal_code", address.get("postalCode"))
        return {**_only(address, *_OF_A_PLACE), "line": [line] if line else [], "postalCode": postal_code}

    def _token(self, field: str, value: object, further_names: str = "") -> str:
        if not (text := "" if value is None else str(value).strip()):
            return ""
        if is_token(text):
            raise Unreadable(MADE_ALREADY)
        self.replaced[field] += 1
        return token(field, text, self._secret, further_names)


def _is_coding(element: Element, name: str) -> bool:
    return name.lower().endswith(("coding", "class")) or "code" in element


def _names_no_patient(reference: Element, name: str) -> bool:
    is_clear = name.startswith(("medication", "itemReference", "practitioner"))
    return is_clear or bool(_NO_PATIENT.search(str(_only(reference, "reference", "type"))))


def _only(element: Element, *names: str) -> Element:
    return {name: value for name, value in element.items() if name in names}


def _without(element: Element, *names: str) -> Element:
    return {name: value for name, value in element.items() if name.removeprefix("_") not in names}
