"""One FHIR file as a stream of entries: NDJSON or one JSON document, gzipped or not, whatever its name.

A parser's own error text can quote the file, so none of it is passed on.
"""

import gzip
import re
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from io import TextIOWrapper
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from detl.errors import DetlError
from detl.fhir.bundles import NO_RESOURCE_TYPE, Entry, Fault, Unpacker, newest_only, unpack
from detl.fhir.json_text import NOT_JSON, Cursor, NotJson, decode
from detl.files.limits import is_gzip
from detl.sources.folders import pieces
from detl.sources.resources.ndjson import NOT_UTF8, Found, Lines, Span, expanded, not_json
from detl.sources.resources.seen import SeenOnDisk

WHOLE_LIMIT = 16 * 2**20  # characters. Up to here a document or line is parsed whole, which is several times faster

_CHUNK = 2**16
JSON_SUFFIX = re.compile(r"\.(json|ndjson|jsonl)(\.gz)?$", re.IGNORECASE)
_FIRST_RESOURCE = re.compile(rb'\{\s*"resourceType"')
_FHIR_XML = re.compile(r"""xmlns(:\w+)?\s*=\s*["']http://hl7\.org/fhir["']""")


class NotFhir(DetlError):
    """A file that holds something else, such as a README or an export's manifest."""


def read_entries(path: Path) -> Iterator[Entry | Fault]:
    """Raises NotFhir, if at all, before the first entry. Nothing follows a fatal fault."""
    return expanded(read_pieces(path))


def is_small(path: Path) -> bool:
    return not is_gzip(path) and path.stat().st_size <= (pieces.PIECE if _is_lines(path) else WHOLE_LIMIT)


def read_pieces(path: Path) -> Iterator[Found]:
    """The same, but most lines of NDJSON are left unparsed."""
    found = _read(path)
    first = list(islice(found, 1))
    if first and _is_foreign(first[0]):
        # Only the rest tells a manifest from FHIR with a bad start. Reading twice spares holding the faults back.
        refusal = _verdict(path, chain(first, found))
        yield from [refusal] if refusal else _read(path)
    else:
        yield from chain(first, found)


def _is_foreign(found: Found) -> bool:
    return isinstance(found, Fault) and not found.fatal and found.message in (NO_RESOURCE_TYPE, NOT_JSON)


def _verdict(path: Path, everything: Iterable[Found]) -> Fault | None:
    """None if there is any FHIR in the file; else the fault that refuses it, or NotFhir."""
    broken = None
    for found in everything:
        if not _is_foreign(found):
            return None
        if not broken and isinstance(found, Fault) and found.message == NOT_JSON:
            broken = Fault(found.line, None, NOT_JSON, fatal=True)
    if broken and JSON_SUFFIX.search(path.name):
        return broken
    raise NotFhir(f"{path.name} holds no FHIR resource")


def _is_lines(path: Path) -> bool:
    return path.suffix.lower() in (".ndjson", ".jsonl")


def _open(path: Path, start: int = 0) -> TextIO:
    # Bytes that are not UTF-8 are kept until their line is parsed, so that the fault can name that line.
    if is_gzip(path):
        return gzip.open(path, "rt", encoding="utf-8-sig", errors="surrogateescape")
    (file := path.open("rb")).seek(start)
    return TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")


class _Lines:
    """A file's lines that are not blank, each cut at WHOLE_LIMIT. `rest` gives what was cut off."""

    def __init__(self, file: TextIO) -> None:
        self.number = 0
        self.is_cut = False
        self.file = file
        self._start = ""  # of the next line

    def __iter__(self) -> Iterator[str]:
        while True:
            if self.is_cut:
                for _ in self.rest():
                    pass
            self.number += 1
            text, self._start = self._start + self.file.readline(WHOLE_LIMIT - len(self._start)), ""
            if not text:
                return
            self.is_cut = len(text) == WHOLE_LIMIT and text[-1] != "\n"
            if self.is_cut or not text.isspace():
                yield text

    def pieces(self) -> Iterator[Lines]:
        """The next lines, up to a long one."""
        while not self.is_cut and len(self._start) < (size := min(pieces.PIECE, WHOLE_LIMIT // 2)):
            text, line_end, self._start = (self._start + self.file.read(size)).rpartition("\n")
            if not line_end:
                return
            yield Lines(text, self.number + 1)
            self.number += text.count("\n") + 1

    def rest(self) -> Iterator[str]:
        while self.is_cut:
            text = self.file.readline(_CHUNK)
            self.is_cut = len(text) == _CHUNK and text[-1] != "\n"
            yield text


def _read(path: Path) -> Iterator[Found]:
    # A second handle, the scout, looks ahead wherever the first could not come back.
    with _open(path) as file, _open(path) as scout:
        lines = _Lines(file)
        try:
            if refusal := _refusal(path):
                yield Fault(1, None, refusal, fatal=True)
            elif _is_ndjson(path):
                start, lines.number = yield from _spans(path)
                with _open(path, start) as lines.file:
                    yield from _read_lines(lines, _Lines(scout), is_fhir=bool(start))
            else:
                yield from _read_document(file, scout)
        except UnicodeError:
            yield Fault(lines.number or 1, None, NOT_UTF8, fatal=True)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            yield Fault(lines.number or 1, None, "the gzip file is cut off or damaged", fatal=True)


def _refusal(path: Path) -> str | None:
    """Why a file that should be FHIR JSON is not, judged by how it starts."""
    with _open(path) as file:
        start = next(filter(None, map(str.lstrip, iter(partial(file.readline, _CHUNK), ""))), "{")
        if start[0] == "{" and "\0" not in start[:4]:
            return None
        start += file.read(_CHUNK)
    legible = start.replace("\0", "")  # enough to recognise ASCII written as UTF-16
    is_named, has_resource = JSON_SUFFIX.search(path.name), '"resourceType"' in legible
    if "\0" in start[:4] and (is_named or has_resource):
        return NOT_UTF8
    if start[0] == "[" and (is_named or has_resource or re.match(r"\[\s*\{", start)):  # a log can start with [ too
        return None
    if re.match(r"[^\w{]*<", legible) and _FHIR_XML.search(legible):
        return "this is FHIR XML: export it as JSON"
    if is_named:
        return "this is not JSON: it must start with { or ["
    raise NotFhir(f"{path.name} is not JSON")


def _is_ndjson(path: Path) -> bool:
    """Whether the first line is a whole value or, as that line may be broken or huge, a later one starts anew."""
    with _open(path) as file:
        lines, before = _Lines(file), ""
        for text in islice(lines, 20):
            if not before and _is_json(text):
                return True
            # Within one document, an object can only follow one of these characters.
            if before not in ("", "[", ",", ":") and text.startswith("{") and (lines.is_cut or _is_json(text)):
                return True
            for piece in chain([text], lines.rest()):
                before = piece.rstrip()[-1:] or before
    return False


def _is_json(text: str) -> bool:
    try:
        decode(text)
    except (NotJson, UnicodeError):
        return False
    return True


def _spans(path: Path) -> Generator[Lines, None, tuple[int, int]]:
    """Pieces that workers read for themselves, while the file is plain. Returns the bytes and lines passed."""
    start, lines, size = 0, 0, min(pieces.PIECE, WHOLE_LIMIT // 2)
    with path.open("rb") as file:
        if not _FIRST_RESOURCE.match(first := file.readline(size)) or not _is_json(first.decode(errors="replace")):
            return start, lines
        file.seek(0)
        while data := file.read(size):
            end = data.rfind(b"\n") + 1
            if not end or (b"\r" in data and data.count(b"\r", 0, end) != data.count(b"\r\n")):
                break
            yield Lines(Span(path, start, end), lines + 1)
            start = file.seek(start + end)
            lines += len(data) - len(data.replace(b"\n", b""))  # several times as fast as count()
    return start, lines


def _read_lines(lines: _Lines, scout: _Lines, is_fhir: bool) -> Iterator[Found]:
    for text in lines:
        try:
            if lines.is_cut:
                again = next(each for each in scout if scout.number == lines.number)
                entries = _stream(chain([text], lines.rest()), chain([again], scout.rest()), lines.number)
            else:
                entries = iter(unpack(decode(text), lines.number))
            for found in entries:
                is_fhir = is_fhir or not _is_foreign(found)
                yield found
        except NotJson as error:
            yield (fault := not_json(error, text, lines.number))
            if fault.fatal:
                return
        if is_fhir:
            yield from lines.pieces()


def _read_document(file: TextIO, scout: TextIO) -> Iterator[Entry | Fault]:
    text = file.read(WHOLE_LIMIT)
    try:
        if len(text) == WHOLE_LIMIT:
            yield from _stream(chain([text], _chunks(file)), _chunks(scout), None)
        elif text.strip():
            yield from unpack(decode(text), None)
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1 if len(text) < WHOLE_LIMIT else 1
        yield Fault(line, None, NOT_UTF8, fatal=True)
    except NotJson as error:
        yield Fault(error.line, None, error.reason, fatal=True)


def _chunks(file: TextIO) -> Iterator[str]:
    return iter(partial(file.read, _CHUNK), "")


def _stream(texts: Iterable[str], same_texts: Iterable[str], line: int | None) -> Iterator[Entry | Fault]:
    """A large document, entry by entry. What kind it is may stand at its end, so that is looked up first."""
    cursor = Cursor(texts)
    if cursor.peek() == "[":
        yield from Unpacker(line).array(cursor.items())
    elif "resourceType" not in (head := _head(Cursor(same_texts))):
        yield Fault(line or 1, None, NO_RESOURCE_TYPE)
        return
    elif head["resourceType"] != "Bundle" or head.get("entry") != "[":
        yield from unpack(cursor.value(), line)
    elif head.get("type") == "history":
        with closing(SeenOnDisk()) as seen:
            yield from newest_only(Unpacker(line).entries(_entries(cursor)), seen)
    else:
        yield from Unpacker(line).entries(_entries(cursor))
    cursor.end()


def _entries(cursor: Cursor) -> Iterator[Any]:
    for key in cursor.names():
        if key == "entry":
            yield from cursor.items()
        else:
            cursor.skip()


def _head(cursor: Cursor) -> dict[str, Any]:
    """The string, or else the first character, at the keys that say how to read a document."""
    head: dict[str, Any] = {}
    for key in cursor.names():
        if key in ("resourceType", "type") and cursor.peek() == '"':
            head[key] = cursor.value()
            continue
        if key in ("resourceType", "type", "entry"):
            head[key] = cursor.peek()
        if len(head) == 3:
            break
        cursor.skip()
    return head
