"""Lines of NDJSON to entries."""

import re
from collections.abc import Container, Generator, Iterable, Iterator
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import msgspec

from detl.fhir.bundles import Entry, Fault, resource_entry, unpack
from detl.fhir.json_text import TOO_LONG, NotJson, decode

NOT_UTF8 = "the file is not UTF-8 text: save it as UTF-8"

_BUNDLE = re.compile(r'"resourceType"\s*:\s*"Bundle"|"entry"\s*:\s*\[\s*\{\s*"(fullUrl|request|resource)"')
_SHORTEST_ENTRY = 16  # characters; `{"resourceType":` alone has as many


class Span(NamedTuple):
    path: Path
    start: int
    size: int


class Lines(NamedTuple):
    """Whole lines, or where in a file they are."""

    content: str | Span
    first_line: int

    @property
    def size(self) -> int:
        return self.content.size if isinstance(self.content, Span) else len(self.content)

    @property
    def most_entries(self) -> int:
        return self.size // _SHORTEST_ENTRY

    def lines(self) -> Iterable[str]:
        if isinstance(self.content, str):
            return self.content.split("\n")
        with self.content.path.open("rb") as file:
            file.seek(self.content.start)
            return (line.decode("utf-8", "surrogateescape") for line in BytesIO(file.read(self.content.size)))


Found = Entry | Fault | Lines


class _Head(msgspec.Struct, gc=False, rename="camel"):
    resource_type: str
    id: str


_head = msgspec.json.Decoder(_Head).decode


def expanded(found: Iterable[Found], wanted: Container[str] | None = None) -> Iterator[Entry | Fault]:
    """A resource whose type is not `wanted` may come without its content."""
    for each in found:
        if not isinstance(each, Lines):
            yield each
        elif not (yield from _entries(each, wanted)):
            return


def not_json(error: NotJson, text: str, line: int) -> Fault:
    """Setting a Bundle aside would count it as one resource."""
    return Fault(line, None, error.reason, fatal=error.reason == TOO_LONG or bool(_BUNDLE.search(text)))


def _entries(piece: Lines, wanted: Container[str] | None) -> Generator[Entry | Fault, None, bool]:
    """Returns whether the file can be read on."""
    usual, is_wanted = "", True  # the type of the line before, which the next is likely to have
    for line, text in enumerate(piece.lines(), piece.first_line):
        try:
            if not is_wanted and (head := _head_of(text)) and head.resource_type == usual:
                yield Entry(line, None, usual, head.id, {})
            elif text and not text.isspace():
                value = decode(text)
                if usual and type(value) is dict and value.get("resourceType") == usual:
                    yield resource_entry(value, line, is_plain="modifierExtension" not in text)
                    continue
                for found in unpack(value, line):
                    usual = found.type if type(found) is Entry and not found.entry else ""
                    is_wanted = wanted is None or not usual or usual in wanted
                    yield found
        except NotJson as error:
            yield (fault := not_json(error, text, line))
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
