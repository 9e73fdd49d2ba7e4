"""The keys by which resources name each other.

A reference resolves when its key is the target's id or one of the target's `other_keys`. An identifier only ever
becomes a key through `digest`, since it is often a record number. A resource on another server has its whole address
for a key, since its id means nothing here.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from detl.fhir.values import items

Digest = Callable[[str], str]

_RELATIVE = re.compile(r"([A-Z][A-Za-z]*)/([^/?#]+)")
_RESTFUL = re.compile(r"(?:^|/)([A-Z][A-Za-z]*)/([^/]+)(?:/_history/[^/]*)?/?$")
_TOKEN = re.compile(r"(?:((?:[^|\\]|\\.)*)\|)?(.*)", re.DOTALL)  # [system|]value, where \| is not the divider


class Target(NamedTuple):
    """What a URL says of the resource behind it."""

    type: str | None = None
    key: str | None = None
    identifier: str | None = None  # of a conditional reference; not yet digested
    base: str | None = None  # of the server, in an absolute address


class Keys:
    """What a reference's key depends on besides its text."""

    is_abroad = False  # the resource at hand is another server's, and so is all that it names

    def digest(self, identifier: str) -> str:
        return identifier

    def elsewhere(self, type_: str, base: str | None) -> str | None:
        """The base of the other server that a reference with this base, or with none, leads to."""
        return None


def server_base(url: str) -> str:
    """Without what differs between spellings of one server's address."""
    host, _, path = url.partition("://")[2].partition("/")
    return f"{re.sub(':(80|443)$', '', host.rpartition('@')[2].lower())}/{path}".rstrip("/")


@lru_cache(maxsize=4096)  # neighbouring resources mostly name the same patient and encounter
def locate(url: str) -> Target:
    if url.startswith("urn:"):
        return Target(key=url.removeprefix("urn:uuid:") or None)
    path, is_search, query = url.partition("?")
    if "#" in path:
        return Target()
    if match := _RESTFUL.search(path):
        base = server_base(path[: match.start()]) if "://" in path else None
        return Target(match[1], match[2], base=base)
    if is_search:
        return Target(path.rstrip("/").rpartition("/")[2] or None, identifier=_searched_identifier(query))
    return Target(key=url or None)  # a bare id, or an address that only an equal fullUrl can answer


def reference_key(reference: Any, wanted: str | None, keys: Keys) -> str | None:
    """The key of a Reference's target; None if it names none, or one of another type than `wanted`."""
    if type(reference) is not dict:
        return None
    url = reference.get("reference")
    if type(url) is str and (usual := _RELATIVE.fullmatch(url)):
        (stated, key), identifier, base = usual.groups(), None, None
    elif url and type(url) is str:
        stated, key, identifier, base = locate(url)
    else:
        stated, key, identifier, base = None, None, _logical_identifier(reference), None
    if wanted and (stated or _declared_type(reference) or wanted) != wanted:
        return None
    if identifier:
        return keys.digest(identifier)
    if stated and key and (base or stated == "Patient" or keys.is_abroad) and (other := keys.elsewhere(stated, base)):
        return f"{other}/{stated}/{key}"
    return key


def qualified_key(reference: Any, wanted: tuple[str, ...], keys: Keys) -> str | None:
    """For an element that may point to several types, whose ids can be equal: `Type/key` where the type is stated."""
    if (key := reference_key(reference, None, keys)) is None:
        return None
    url = reference.get("reference")
    stated = (locate(url).type if url and type(url) is str else None) or _declared_type(reference)
    return key if not stated else f"{stated}/{key}" if stated in wanted else None


def other_keys(
    resource: Mapping[str, Any], full_url: str | None, digest: Digest, by_address: bool = False
) -> list[str]:
    """Every key but its id under which `reference_key` could name this resource."""
    keys: set[Any] = set()
    for system, value in _identifiers(resource):
        keys.update((digest(spelled(system, value)), digest(spelled("", value))))
    if full_url and (target := locate(full_url)).key:
        keys.add(target.key)
        if target.base and by_address:
            keys.add(f"{target.base}/{target.type}/{target.key}")
    keys.discard(resource.get("id"))
    return sorted(keys)


class Marks(NamedTuple):
    """What two versions of one thing are likely to share."""

    identifiers: list[tuple[str, str]]
    names: list[str]
    births: list[str]
    essence: list[str]  # a patient's whole content; of an event, whose it is and its code


def marks(resource: Mapping[str, Any]) -> Marks:
    if resource.get("resourceType") != "Patient":
        whose, code = resource.get("subject") or resource.get("patient"), resource.get("code")
        return Marks(_identifiers(resource), [], [], [str((whose, code))] if whose and code else [])
    names = [
        f"{name.get('family')} {name.get('given')} {name.get('text')}".casefold()
        for name in items(resource.get("name"))
        if type(name) is dict and (name.get("family") or name.get("text"))
    ]
    births = [str(resource["birthDate"])] if resource.get("birthDate") else []
    return Marks(_identifiers(resource), names, births, [str(sorted(i for i in resource.items() if i[0] != "meta"))])


def spelled(system: str, value: str) -> str:
    return f"identifier={system}|{value}"


def _identifiers(holder: Mapping[str, Any]) -> list[tuple[str, str]]:
    found = []
    for identifier in items(holder.get("identifier")):
        if type(identifier) is dict and type(value := identifier.get("value")) in (str, int) and value != "":
            system = identifier.get("system")
            found.append((system if type(system) is str else "", str(value)))
    return found


def _logical_identifier(reference: Mapping[str, Any]) -> str | None:
    return next((spelled(system, value) for system, value in _identifiers(reference)), None)


def _searched_identifier(query: str) -> str | None:
    for parameter in query.split("&"):
        name, _, token = parameter.partition("=")
        if name == "identifier" and (match := _TOKEN.fullmatch(unquote(token))):
            system, value = (re.sub(r"\\([|,$\\])", r"\1", part) for part in match.groups(""))
            return spelled(system, value) if value else None
    return None


def _declared_type(reference: Mapping[str, Any]) -> str | None:
    declared = reference.get("type")  # a name, or the URL of its definition
    return declared.rpartition("/")[2] if type(declared) is str else None
