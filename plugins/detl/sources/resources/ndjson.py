"""Lines of NDJSON to entries."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from detl.fhir.bundles import Entry, Fault, resource_entry, unpack
from detl.fhir.json_text import TOO_LONG, NotJson, decode
from detl.fhir.modifiers import may_have_extensions

NOT_UTF8 = "the file is not UTF-8 text: save it as UTF-8"

_BUNDLE = re.compile(r'"resourceType"\s*:\s*"Bundle"|"entry"\s*:\s*\[\s*\{\s*"(fullUrl|request|resource)"')
_SHORTEST_ENTRY = 16  # characters; `{"resourceType":` alone has as many


class Span(NamedTuple):
    path: Path
    start: int
    size: int


class Texts(ABC):
    """JSON texts that are not parsed yet."""

    after_version = ""  # is added to the version of the resource in the text that was given last

    @property
    @abstractmethod
    def size(self) -> int: ...

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is sure that no text has a modifier extension."""
        return False

    @abstractmethod
    def numbered(self) -> Iterator[tuple[int, bytes]]: ...

    @abstractmethod
    def entries(self, text: bytes, number: int) -> Iterable[Entry | Fault]:
        """Of the text that was given last."""


@dataclass
class Lines(Texts):
    """Whole lines, or where in a file they are."""

    content: str | Span
    first_line: int

    @property
    def size(self) -> int:
        return self.content.size if isinstance(self.content, Span) else len(self.content)

    @property
    def most_entries(self) -> int:
        return self.size // _SHORTEST_ENTRY

    @cached_property
    def data(self) -> bytes:
        if isinstance(self.content, str):
            return self.content.encode("utf-8", "surrogateescape")
        with self.content.path.open("rb") as file:
            file.seek(self.content.start)
            return file.read(self.content.size)

    @cached_property
    def is_plain(self) -> bool:
        return not may_have_extensions(self.data)

    def numbered(self) -> Iterator[tuple[int, bytes]]:
        return enumerate(BytesIO(self.data), self.first_line)

    def entries(self, text: bytes, number: int) -> Iterable[Entry | Fault]:
        return line_entries(text, number)


Found = Entry | Fault | Lines


def expanded(everything: Iterable[Found]) -> Iterator[Entry | Fault]:
    for found in everything:
        if not isinstance(found, Lines):
            yield found
            continue
        for line, text in found.numbered():
            for entry in line_entries(text, line):
                yield entry
                if isinstance(entry, Fault) and entry.fatal:
                    return


def not_json(error: NotJson, text: str, line: int) -> Fault:
    """Setting a Bundle aside would count it as one resource."""
    return Fault(line, None, error.reason, fatal=error.reason == TOO_LONG or bool(_BUNDLE.search(text)))


def line_entries(data: bytes, line: int) -> Iterable[Entry | Fault]:
    try:
        if (text := data.decode()).isspace():
            return ()
        value = decode(text)
    except NotJson as error:
        return (not_json(error, text, line),)
    except UnicodeError:
        return (Fault(line, None, NOT_UTF8, fatal=True),)
    if type(value) is dict and value.get("resourceType", "Bundle") != "Bundle":
        return (resource_entry(value, line, is_plain=not may_have_extensions(data)),)
    return unpack(value, line)
