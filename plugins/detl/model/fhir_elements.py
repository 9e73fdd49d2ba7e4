"""Reading FHIR's JSON, whatever shape an element has."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

Element = dict[str, Any]


def key_of(reference: str) -> str:
    """The id, or the identifier's value in a search."""
    plain = re.sub(r"/_history/.*|(\bidentifier=[^&]*)&.*", r"\1", reference)
    return re.split("[/|=]|^urn:uuid:", unquote(plain))[-1]


def codings(element: Element, name: str) -> list[Element]:
    return [coding for each in elements(element, name) for coding in elements(each, "coding")]


def streets(address: Element) -> list[str]:
    return texts(address, "line") or [each.split(",")[0] for each in texts(address, "text")]


def within(element: Element) -> Iterator[tuple[str, Element]]:
    for name in element:
        for each in elements(element, name):
            yield name, each
            yield from within(each)


def _items(element: Element, name: str) -> list[Any]:
    return found if isinstance(found := element.get(name), list) else [found]


def elements(element: Element, name: str) -> list[Element]:
    return [each for each in _items(element, name) if isinstance(each, dict)]


def texts(element: Element, name: str) -> list[str]:
    return [each for each in _items(element, name) if isinstance(each, str)]
