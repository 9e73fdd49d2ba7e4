"""Parsed JSON to the resources and deletes that it holds."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import msgspec

from detl.fhir.json_text import TOO_DEEP
from detl.fhir.references import locate

NO_RESOURCE_TYPE = "this JSON value has no resourceType"
_VERSION = re.compile(r'(?:/_history/|W/")([^/"\s]+)')


class Homes(msgspec.Struct):
    """The servers that a Bundle's entries are of, by their fullUrls."""

    of_patients: set[str] = set()
    of_any: set[str] = set()
    has_own_patients: bool = False  # that are of no server

    def note(self, entry: Any) -> None:
        if (url := _text(entry, "fullUrl")) and "://" in url and (target := locate(url)).base:
            self.of_any.add(target.base)
            if target.type == "Patient":
                self.of_patients.add(target.base)
        elif url and url.startswith("urn:") and _text(entry.get("resource"), "resourceType") == "Patient":
            self.has_own_patients = True


class Entry(msgspec.Struct, frozen=True, gc=False):
    """One resource, or the delete of one."""

    line: int  # in a document of many lines, the entry's number
    entry: int | None  # its number in a Bundle or array, counted on through nested Bundles
    type: str
    id: str
    resource: dict[str, Any] | None = None  # None for a delete
    full_url: str | None = None
    updated: str | None = None
    version: str | None = None
    address: str | None = None  # within which its id is unique: its server, or a fullUrl that stands for none
    homes: Homes | None = None
    is_plain: bool = False  # its text is known to have no modifier extension


class Fault(msgspec.Struct, frozen=True):
    """Something that could not be read. The message never quotes it."""

    line: int
    entry: int | None
    message: str
    fatal: bool = False  # the rest of the file is lost as well
    changes: str | None = None  # the type of a resource that it was to change or delete


class Seen(Protocol):
    def __contains__(self, key: str, /) -> bool: ...

    def add(self, key: str, /) -> object: ...


def unpack(value: Any, line: int | None) -> Iterable[Entry | Fault]:
    """What is in a resource, a Bundle or an array of them. Without a `line`, entries take their number for it."""
    if type(value) is list:
        return Unpacker(line).array(value)
    if type(value) is not dict or "resourceType" not in value:
        return (Fault(line or 1, None, NO_RESOURCE_TYPE),)
    if value["resourceType"] == "Bundle":
        return Unpacker(line).bundle(value)
    return (resource_entry(value, line or 1),)


def newest_only(history: Iterable[Entry | Fault], seen: Seen) -> Iterator[Entry | Fault]:
    """A history lists the newest version first, which is the opposite of how lines take precedence."""
    for found in history:
        if isinstance(found, Entry):
            key = f"{found.type}/{found.id}"
            if key in seen:
                continue
            seen.add(key)
        yield found


class Unpacker:
    """Numbers the entries of one document."""

    def __init__(self, line: int | None) -> None:
        self._line = line
        self._number = 0

    def array(self, values: Iterable[Any]) -> Iterator[Entry | Fault]:
        for value in values:
            if type(value) is dict and "resourceType" in value:
                yield from self.entries([{"resource": value}])
            else:
                yield Fault(*self._next_place(), NO_RESOURCE_TYPE)

    def bundle(self, bundle: dict[str, Any]) -> Iterator[Entry | Fault]:
        entries = bundle.get("entry")
        found = self.entries(entries if type(entries) is list else [] if entries is None else [entries])
        return newest_only(found, set()) if bundle.get("type") == "history" else found

    def entries(self, entries: Iterable[Any]) -> Iterator[Entry | Fault]:
        """Of a list all addresses are known at once, of a stream those so far."""
        homes, is_list = Homes(), type(entries) is list
        for entry in entries if is_list else ():
            homes.note(entry)
        for entry in entries:
            if not is_list:
                homes.note(entry)
            resource = entry.get("resource") if type(entry) is dict else None
            if _text(resource, "resourceType") == "Bundle":
                yield from self.bundle(entry["resource"])
            else:
                yield _entry(entry, *self._next_place(), homes)

    def _next_place(self) -> tuple[int, int]:
        self._number += 1
        return self._line or self._number, self._number


def _text(holder: Any, name: str) -> str | None:
    value = holder.get(name) if type(holder) is dict else None
    return value if value and type(value) is str else None


def _entry(entry: Any, line: int, number: int, homes: Homes) -> Entry | Fault:
    if type(entry) is not dict:
        return Fault(line, number, "the entry is not a JSON object")
    request, full_url = entry.get("request"), _text(entry, "fullUrl")
    method, url = (_text(request, "method") or "").upper(), _text(request, "url")
    if method == "DELETE":
        target = locate(url or full_url or "")
        if not target.type or not target.key:
            message = "a delete must name a type and an id; a conditional delete cannot be applied"
            return Fault(line, number, message, changes=target.type)
        response = entry.get("response")
        version = _VERSION.search(f"{url} {full_url} {_text(response, 'etag')}")
        updated = _text(response, "lastModified")
        address = target.base or locate(full_url or "").base
        return Entry(line, number, target.type, target.key, None, full_url, updated, version and version[1], address)
    if method == "PATCH" and _text(entry.get("resource"), "resourceType") in (None, "Binary", "Parameters"):
        return Fault(line, number, "a patch cannot be applied: send the whole resource", changes=locate(url or "").type)
    if type(entry.get("resource")) is not dict:
        return Fault(line, number, "the entry has no resource")
    return resource_entry(entry["resource"], line, number, full_url, url if method == "PUT" else None, homes)


def resource_entry(
    resource: dict[str, Any],
    line: int,
    number: int | None = None,
    full_url: str | None = None,
    put_url: str | None = None,
    homes: Homes | None = None,
    *,
    is_plain: bool = False,
) -> Entry | Fault:
    name, key = resource.get("resourceType"), resource.get("id")
    if type(name) is not str or not is_type_name(name):
        return Fault(line, number, "the resource has no valid resourceType")
    if key is None or key == "":
        try:
            key = resource["id"] = _missing_id(resource, put_url, full_url)
        except UnicodeError:
            return Fault(line, number, "the resource has no id, and holds half a Unicode character")
        except RecursionError:
            return Fault(line, number, TOO_DEEP)
    elif type(key) is int:
        key = resource["id"] = str(key)
    elif type(key) is not str:
        return Fault(line, number, "the resource's id is not a string")
    (updated, version), address = stamp_of(resource), None
    if full_url:
        target = locate(full_url)
        # A PUT and a version both show that a server gave the id.
        address = target.base or (full_url if target.key != key and not (put_url or version) else None)
    return Entry(line, number, name, key, resource, full_url, updated, version, address, homes, is_plain)


def is_type_name(name: Any) -> bool:
    return type(name) is str and name.isascii() and name.isalpha() and name[0].isupper() and not name.isupper()


def stamp_of(resource: dict[str, Any]) -> tuple[str | None, str | None]:
    """When it was last updated, and its version."""
    meta = resource.get("meta")
    return (_text(meta, "lastUpdated"), _text(meta, "versionId")) if meta else (None, None)


def _missing_id(resource: dict[str, Any], put_url: str | None, full_url: str | None) -> str:
    # A PUT's id comes first: later updates and deletes use it, and the fullUrl stays one of the other keys.
    for url in (put_url, full_url):
        if url and (key := locate(url).key):
            return key
    return hashlib.sha256(msgspec.json.encode(resource, order="sorted")).hexdigest()[:32]
