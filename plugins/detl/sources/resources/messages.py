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
from detl.sources.resources.flattening import Flattener


class Message(NamedTuple):
    offset: int
    sent: int  # milliseconds; never before that of an earlier message of its partition
    key: bytes | None
    value: bytes | None


def recorded(flattener: Flattener, job: tuple[Sequence[Message], int]) -> Recording:
    """The job has the messages, and the number of their first record."""
    messages, first = job
    flattener.read(_entries(messages), recording := Recording(first))
    return recording


def _entries(messages: Iterable[Message]) -> Iterator[Entry | Fault]:
    for message in messages:
        for found in _unpacked(message):
            if isinstance(found, Fault):
                yield Fault(message.offset, found.entry, found.message)
            else:
                yield structs.replace(
                    found, line=message.offset, version=f"{found.version or ''}{SENT_AT}{message.sent}"
                )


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
