"""The keys of the entry that is being flattened: its own, and those of its references."""

import hashlib
from collections.abc import Collection
from typing import NamedTuple

from msgspec import structs

from detl.engine.extract.part_writer import HOMES, IMPLIED, NAMED, PartWriter
from detl.engine.stage import origins
from detl.errors import Unfit
from detl.fhir.bundles import Entry
from detl.fhir.references import Keys, locate, marks, other_keys, server_base

_MOST = 20  # marks of one kind


class Naming(NamedTuple):
    secret: bytes  # with which identifiers are digested
    servers: Collection[str]  # the addresses that are known to be the partner's
    is_files: bool


class EntryKeys(Keys):
    """The partner's server is the one that its file names, else the one that it reads from, else a Bundle's own."""

    entry: Entry
    writer: PartWriter

    def __init__(self, naming: Naming) -> None:
        self._hash, self._is_files = hashlib.blake2b(key=naming.secret, digest_size=16), naming.is_files
        self._homes = set(map(server_base, naming.servers))

    def turn_to(self, entry: Entry) -> Entry:
        """Where the partner's addresses are known, an entry of another server has its whole address for an id."""
        self.is_abroad = bool(entry.address and self._homes and self._is_files) and self._is_foreign(entry)
        if self.is_abroad:
            key = f"{entry.address}/{entry.type}/{entry.id}"
            entry = structs.replace(entry, id=key, resource=entry.resource and {**entry.resource, "id": key})
        self.entry = entry
        return entry

    def digest(self, identifier: str) -> str:
        (keyed := self._hash.copy()).update(identifier.encode(errors="replace"))
        return keyed.hexdigest()

    def elsewhere(self, type_: str, base: str | None) -> str | None:
        """A relative reference is to the server of the entry that has it."""
        bundle, url, noted = self.entry.homes, self.entry.full_url, NAMED if base else IMPLIED
        if not (base := base or (locate(url).base if url and bundle and bundle.of_any else None)):
            return None
        homes = self._homes
        if bundle and not (homes and self._is_files):
            needs_address = len(bundle.of_patients) > 1 or (bundle.has_own_patients and not bundle.of_any)
            if type_ == "Patient" and needs_address and self._is_files:
                return base
            homes = homes | ((bundle.of_patients if type_ == "Patient" else None) or bundle.of_any)
        if homes and base not in homes:
            return base
        if type_ == "Patient" and not self._homes:
            self._note(noted, base)
        return None

    def others(self) -> list[str]:
        return other_keys(self.entry.resource or {}, self.entry.full_url, self.digest, self._is_files)

    def origin(self) -> list[str]:
        """Only for files, since a server's own ids are unique."""
        entry = self.entry
        if not self._is_files:
            return []
        address = [entry.address] if entry.address else []
        is_server = bool(address) and entry.address != entry.full_url
        if is_server and entry.type == "Patient":
            self.writer.seen[HOMES if entry.resource else NAMED].update(address)
        found = marks(entry.resource or {})
        by_kind = {
            origins.SERVER if is_server else origins.PLACE: ["own"] if entry.address in self._homes else address,
            origins.NUMBER: ["|".join(each) for each in found.identifiers],
            origins.KIND_OF_NUMBER: [system for system, _ in found.identifiers if entry.type == "Patient"],
            origins.NAME: found.names,
            origins.BIRTH: found.births,
            origins.WHOLE: found.essence,
            origins.EXAMPLE: [""] if entry.id == "example" and not address else [],
        }
        return sorted({kind + self.digest(text)[:12] for kind, texts in by_kind.items() for text in texts[:_MOST]})

    def _note(self, name: str, base: str) -> None:
        self.writer.seen[name].add(base)

    def _is_foreign(self, entry: Entry) -> bool:
        return entry.address not in self._homes and entry.address != entry.full_url


class LineKeys(EntryKeys):
    """For a resource that is alone on its line. One that would note something new is left to the general way."""

    entry = Entry(0, None, "", "")
    has_noted = False

    def _note(self, name: str, base: str) -> None:
        if base not in self.writer.seen.get(name, ()):
            raise Unfit
        self.has_noted = True
