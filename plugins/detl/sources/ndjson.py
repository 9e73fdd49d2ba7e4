"""Lines of NDJSON to entries."""

import re
from collections.abc import Container, Generator, Iterable, Iterator
from typing import NamedTuple

import msgspec

from detl.fhir.bundles import Entry, Fault, unpack
from detl.fhir.json_text import NotJson, decode

NOT_JSON = "this is not valid JSON, or it is cut off"
NOT_UTF8 = "the file is not UTF-8 text: save it as UTF-8"

_BUNDLE = re.compile(r'"resourceType"\s*:\s*"Bundle"|"entry"\s*:\s*\[\s*\{\s*"(fullUrl|request|resource)"')
_SHORTEST_ENTRY = 16  # characters; `{"resourceType":` alone has as many


class Block(NamedTuple):
    """Whole lines."""

    text: str
    first_line: int

    @property
    def most_entries(self) -> int:
        return len(self.text) // _SHORTEST_ENTRY


Found = Entry | Fault | Block


class _Head(msgspec.Struct, gc=False, rename="camel"):
    resource_type: str
    id: str


_head = msgspec.json.Decoder(_Head).decode


def expanded(found: Iterable[Found], wanted: Container[str] | None = None) -> Iterator[Entry | Fault]:
    """A resource whose type is not `wanted` may come without its content."""
    for each in found:
        if not isinstance(each, Block):
            yield each
        elif not (yield from _entries(each, wanted)):
            return


def not_json(text: str, line: int) -> Fault:
    """Setting a Bundle aside would count it as one resource."""
    return Fault(line, None, NOT_JSON, fatal=bool(_BUNDLE.search(text)))


def _entries(block: Block, wanted: Container[str] | None) -> Generator[Entry | Fault, None, bool]:
    """Returns whether the file can be read on."""
    unwanted = None  # the line before has this type, so the next is likely to
    for line, text in enumerate(block.text.split("\n"), block.first_line):
        try:
            if unwanted and (head := _head_of(text)) and head.resource_type == unwanted:
                yield Entry(line, None, unwanted, head.id, {}, None, None)
            elif text and not text.isspace():
                for found in unpack(decode(text), line):
                    if wanted is not None and type(found) is Entry:
                        unwanted = None if found.type in wanted or found.entry else found.type
                    yield found
        except NotJson:
            yield (fault := not_json(text, line))
            if fault.fatal:
                return False
        except UnicodeError:
            yield Fault(line, None, NOT_UTF8, fatal=True)
            return False
    return True


def _head_of(text: str) -> _Head | None:
    """Several times faster than parsing it all."""
    try:
        return _head(text)
    except (msgspec.DecodeError, RecursionError):
        return None
