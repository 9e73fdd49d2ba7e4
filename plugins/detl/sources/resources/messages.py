"""Kafka messages to entries. Worker processes import this module, so it must not import much."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from detl.engine.extract.part_writer import Recording
from detl.fhir.bundles import Entry, Fault, resource_entry, unpack
from detl.fhir.json_text import NotJson, decode
from detl.fhir.modifiers import may_have_extensions
from detl.fhir.references import locate
from detl.model.feeds import SENT_AT
from detl.sources.resources import cells
from detl.sources.resources.flattening import Flattener
from detl.sources.resources.ndjson import Texts


class Message(NamedTuple):
    offset: int
    sent: int  # milliseconds; never before that of an earlier message of its partition
    key: bytes | None
    value: bytes | None


def recorded(flattener: Flattener, job: tuple[Sequence[Message], int]) -> Recording:
    """The job has the messages, and the number of their first record."""
    messages, first = job
    flattener.read([_Messages(messages)], recording := Recording(first))
    return recording


class _Messages(Texts):
    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages

    @property
    def size(self) -> int:
        return sum(len(each.value or b"") for each in self._messages)

    def numbered(self) -> Iterator[tuple[int, bytes]]:
        for message in self._messages:
            self._last, self.after_version = message, f"{SENT_AT}{message.sent}"
            yield message.offset, message.value or b""

    def entries(self, text: bytes, number: int) -> Iterator[Entry | Fault]:
        for found in _unpacked(self._last):
            if isinstance(found, Fault):
                yield Fault(number, found.entry, found.message)
            else:
                version = found.version if found.version and cells.key(found.version) else ""
                yield structs.replace(found, line=number, version=f"{version}{self.after_version}")


def _unpacked(message: Message) -> Iterable[Entry | Fault]:
    if message.value is None:
        named = locate((message.key or b"").decode(errors="replace").strip('"'))
        if named.type and named.key:
            return [Entry(0, None, named.type, named.key, address=named.base)]
        return [Fault(0, None, "a message without a value deletes nothing, unless its key is a type and an id")]
    try:
        value = decode(message.value.decode("utf-8-sig"))
    except UnicodeError:
        return [Fault(0, None, "the message is not text in UTF-8")]
    except NotJson as error:
        return [Fault(0, None, error.reason)]
    if type(value) is dict and value.get("resourceType", "Bundle") != "Bundle":
        return [resource_entry(value, 0, is_plain=not may_have_extensions(message.value))]
    return unpack(value, None)
