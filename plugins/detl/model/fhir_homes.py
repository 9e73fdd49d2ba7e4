"""Which places in FHIR files are homes, as the built-in rules judge it. They cannot do so by tokens."""

import re

from detl.model.fhir_elements import Element, codings, elements, key_of, streets, texts
from detl.model.personal_phrases import street

_HOME = re.compile("^(ho|PTRES|264362003)$|^(?i:(patient.?s? )?(home|house|residence)|zuhause|wohnung)$")
_FACILITIES = re.compile(r"RoleCode|113883\.5\.111")


class Homes:
    def __init__(self) -> None:
        self._lived_in: set[int] = set()  # each a street with an area
        self._public: set[str] = set()  # institutions' streets
        self._visited: set[str] = set()  # the keys of Locations

    def add_person(self, person: Element) -> None:
        for address in (each for each in elements(person, "address") if each.get("use") != "work"):
            self._lived_in.update(_places(address, always="unknown", alone="anywhere"))

    def add(self, resource: Element) -> None:
        if _is_institution(resource):
            self._public.update(_streets(resource))
        if any(each.get("code") == "HH" for each in elements(resource, "class")):
            places = (place for each in elements(resource, "location") for place in elements(each, "location"))
            self._visited.update(key_of(each) for place in places for each in texts(place, "reference"))

    def has(self, place: Element) -> bool:
        """A Location or an Organization."""
        names, addresses = ("physicalType", "type"), elements(place, "address")
        kinds = [each for name in names for each in (*elements(place, name), *codings(place, name))]
        said = (text for each in kinds for name in ("code", "display", "text") for text in texts(each, name))
        if any(map(_HOME.search, said)) or any(each.get("use") == "home" for each in addresses):
            return True
        if _is_institution(place) or self._public & _streets(place):
            return False
        is_visited = place["resourceType"] == "Location" and str(place.get("id")) in self._visited
        return is_visited or any(self._lived_in & _places(a, always="anywhere", alone="unknown") for a in addresses)


def _streets(resource: Element) -> set[str]:
    return {street(line) for address in elements(resource, "address") for line in streets(address)} - {""}


def _places(address: Element, always: str, alone: str) -> set[int]:
    """Its streets, each with its postal area and its town. An address that has neither fits all."""
    areas = [*(each[:3] for each in texts(address, "postalCode")), *map(str.casefold, texts(address, "city"))]
    found = filter(None, map(street, streets(address)))
    return {hash((each, area)) for each in found for area in (*(areas or [alone]), always)}


def _is_institution(resource: Element) -> bool:
    if resource.get("resourceType") == "Organization":
        return bool(resource.get("identifier") or resource.get("type"))
    types = codings(resource, "type") if resource.get("resourceType") == "Location" else []
    is_facility = any(_FACILITIES.search(str(each.get("system"))) for each in types)
    return is_facility and all(each.get("code") != "PTRES" for each in types)
