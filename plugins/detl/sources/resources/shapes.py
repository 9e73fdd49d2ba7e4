"""The quick way for lines and messages. It gives the same text as the general one, to which it leaves all that is odd.

A line is only split into its elements, whose names are its shape. For a shape that is common, a function is written
from the views. It looks up each stretch of a row by the bytes of the elements that the stretch reads, since most codes,
references and times have been there before. Only new bytes are parsed, and go through the views' own paths.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from detl.engine.extract.part_writer import PartWriter
from detl.errors import DetlError, Unfit
from detl.fhir.bundles import is_type_name, stamp_of
from detl.fhir.definition import Column, Select, Where, read_constants
from detl.fhir.fhirpath.paths import LOOKED_BACK
from detl.fhir.fhirpath.program import Program
from detl.fhir.json_text import decode_plain
from detl.fhir.modifiers import may_have_extensions
from detl.fhir.references import other_keys
from detl.fhir.resource_types import reported
from detl.fhir.stretches import stretches
from detl.fhir.views import Writer, columns_of, new_program
from detl.files.limits import LONGEST_KEY
from detl.sources.resources import cells
from detl.sources.resources.entry_keys import LineKeys, Naming
from detl.sources.resources.ndjson import Texts
from detl.sources.resources.outputs import Output

COMMON = 200  # lines of a shape, after which its function is likely to pay
MOST_KEPT = 2**25  # bytes, about
_ENTRY = 300  # bytes that a kept result takes beyond its text
_MOST_SHAPES = 300
_LONGEST_LINE = 2**16  # bytes
_MOST_ITEMS = 25  # in all of a view's loops. Their combinations are then within the limit


class _Head(msgspec.Struct, gc=False, rename="camel"):
    resource_type: str
    id: str


_elements = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_head, _string = msgspec.json.Decoder(_Head).decode, msgspec.json.Decoder(str).decode
_decoded = lru_cache(maxsize=4)(decode_plain)  # several stretches of a line may read one element
_ODD = (msgspec.DecodeError, Unfit, DetlError, ValueError, ArithmeticError, RecursionError, KeyError)

_Shape = tuple[Any, ...]  # the bytes of the resource type, and the names of the elements
# Gets a line's bytes, elements and number. It adds all of the line's rows and returns True, or adds none.
_Take = Callable[[Texts, bytes, dict[str, msgspec.Raw], int, PartWriter], bool]


class _Stretch(NamedTuple):
    name: Hashable  # the same in every shape
    reads: tuple[str, ...]
    reads_ahead: tuple[str, ...]
    write: Callable[[Program], str] | None  # gives code for its text, or a list of rows' texts. None: it is the id
    width: int = 1
    is_rows: bool = False


class _Text(NamedTuple):
    field: str  # what stands for a stretch in an f-string
    rows: str = ""  # the list that must be looped over for that


class Shapes:
    def __init__(self, outputs_of: Callable[[str], Sequence[Output]], naming: Naming) -> None:
        self._outputs_of, self._keys = outputs_of, LineKeys(naming)
        self._takes: dict[_Shape, _Take | None] = {}
        self._met: Counter[int] = Counter()  # by the shape's hash
        # For stretches that read the same elements: the function from those to their texts, and its results so far.
        self._groups: dict[Hashable, tuple[Callable[..., Any], dict[Any, Any]]] = {}
        self._fixed: dict[Hashable, str | list[str]] = {}  # the texts of stretches that read nothing
        self._size = 0  # of the lines since the results were dropped

    def unusual(self, piece: Texts, writer: PartWriter) -> Iterator[tuple[int, bytes]]:
        """Takes the lines that it can. The caller must take each of the others before it asks for the next."""
        self._begin(piece, writer)
        takes, unread = self._takes, None  # the type of the line before, if no view reads it
        for line, text in piece.numbered():
            try:
                if not text.isascii():
                    text.decode()
                if unread and (head := _head(text)).resource_type == unread and head.id:
                    writer.counts[reported(unread)] += 1
                    continue
                found, unread = _elements(text), None
                shape: _Shape = (b"" + found["resourceType"], *found)  # this is quicker than bytes()
                take = takes.get(shape)
                if not take and is_type_name(type_ := decode_plain(shape[0])) and type_ != "Bundle":
                    take, unread = (self._learn(type_, shape), None) if self._outputs_of(type_) else (None, type_)
                if take and take(piece, text, found, line, writer):
                    continue
            except _ODD:
                pass
            yield line, text

    def _begin(self, piece: Texts, writer: PartWriter) -> None:
        """A stretch that has noted a server for one writer must do so for the next."""
        results = [kept for _, kept in self._groups.values()]
        if self._size + _ENTRY * sum(map(len, results)) > MOST_KEPT or self._keys.has_noted:
            for kept in results:
                kept.clear()
            self._size, self._keys.has_noted = 0, False
        if len(self._met) > 100 * _MOST_SHAPES:
            self._met.clear()
        self._keys.writer, self._size = writer, self._size + piece.size

    def _learn(self, type_: str, shape: _Shape) -> _Take | None:
        self._met[hash(shape)] += 1
        if self._met[hash(shape)] < COMMON or shape in self._takes or len(self._takes) >= _MOST_SHAPES:
            return None
        if sum(map(len, shape)) <= _LONGEST_LINE // 16:
            self._takes[shape] = None  # and so it stays if it cannot be written
            with suppress(SyntaxError):  # Python allows 20 loops inside each other
                self._takes[shape] = self._function(type_, shape[1:])
        return self._takes.get(shape)

    def _function(self, type_: str, present: tuple[str, ...]) -> _Take | None:
        """A patient's origin is made of all its elements, and few resources are patients."""
        if type_ == "Patient" or "implicitRules" in present or "id" not in present:
            return None
        program = Program({"string": _string, "is_modified": may_have_extensions}, "piece, text, found, line, writer")
        program.line(f"if len(text) > {_LONGEST_LINE} or (not piece.is_plain and is_modified(text)): return False")
        program.line(f"{', '.join(f'element{number}' for number in range(len(present)))}, = found.values()")
        program.line(f"id = string(element{present.index('id')})")
        program.line(rf"if not (0 < len(id) <= {LONGEST_KEY} and id.isprintable()) or '\\' in id: return False")
        self._write_rows(program, self._outputs_of(type_), present)
        program.line(f"writer.counts[{type_!r}] += 1; return True")
        return program.build()

    def _write_rows(self, program: Program, outputs: Sequence[Output], present: tuple[str, ...]) -> None:
        meta = ("meta",) if "meta" in present else ()
        rows = [list(self._stretches(output, present)) for output in outputs]
        texts = self._write_lookups(program, present, [_Stretch("stamp", meta, meta, _write_stamp), *chain(*rows)])
        loops = [[texts[each.name].rows for each in row if texts[each.name].rows] for row in rows]
        for lists in (lists for lists in loops if len(lists) > 1):
            program.line(f"if len({') + len('.join(lists)}) > {_MOST_ITEMS}: return False")
        stamp = texts["stamp"].field + "{piece.after_version}"
        own = program.assign("f" + repr(f"\t{{id}}\t{stamp}\t\t{{writer.record()}}\t{{line}}"))
        for output, row, lists in zip(outputs, rows, loops, strict=True):
            template = "\t".join([*(texts[each.name].field for each in row if each.width), f"{{{own}}}"])
            with program.blocks(f"for {each}_ in {each}" for each in lists):
                program.line(f"{program.constant(output.rows.append)}(f{template!r})")
            if lists:
                gone = program.constant(output.gone.append)
                program.line(f"if not ({' and '.join(lists)}): {gone}('filtered' + {own})")

    def _write_lookups(
        self, program: Program, present: Sequence[str], needed: Sequence[_Stretch]
    ) -> dict[Hashable, _Text]:
        groups, texts = defaultdict(list), {each.name: _Text("{id}") for each in needed if not each.write}
        for each in (each for each in needed if each.write):
            groups[each.reads, each.reads_ahead].append(each)
        fixed = groups.pop(((), ()), [])
        if new := [each for each in fixed if each.name not in self._fixed]:
            self._fixed.update(zip((each.name for each in new), self._compute(new, {})(), strict=True))
        texts |= {each.name: _fixed(program, each, self._fixed[each.name]) for each in fixed}
        read = dict.fromkeys(name for reads, _ in groups for name in reads)
        raw = {name: program.assign(f"b'' + element{present.index(name)}") for name in read}
        for (reads, ahead), members in groups.items():
            if (key := (reads, ahead, *(each.name for each in members))) not in self._groups:
                results: dict[Any, Any] = {}
                self._groups[key] = self._compute(members, results), results
            compute, kept = map(program.constant, self._groups[key])
            keys = [f"({', '.join(raw[name] for name in each)})" for each in dict.fromkeys((ahead, reads))]
            tries = [*(f"{kept}.get({each})" for each in keys), compute + keys[-1]]
            names = [program.variable() for _ in members]
            program.line(f"{', '.join(names)}, = {' or '.join(tries)}")
            texts |= {each.name: _variable(each, name) for each, name in zip(members, names, strict=True)}
        return texts

    def _compute(self, members: Sequence[_Stretch], kept: dict[Any, Any]) -> Callable[..., Any]:
        """From the bytes of the elements that they read to their texts, which it also puts into `kept`."""
        reads, ahead = members[0].reads, members[0].reads_ahead
        raw = {name: f"raw{number}" for number, name in enumerate(reads)}
        program = new_program(self._keys, ", ".join(raw.values()))
        elements = ", ".join(f"{name!r}: {program.constant(_decoded)}({raw[name]})" for name in reads)
        program.line(f"resource, {LOOKED_BACK} = {{{elements}}}, False")
        texts = program.assign(f"{', '.join([each.write(program) for each in members if each.write])},")
        if "id" not in reads:  # else they never come again
            key = f"({', '.join(raw.values())}) if {LOOKED_BACK} else ({', '.join(raw[name] for name in ahead)})"
            program.line(f"{program.constant(kept)}[{key}] = {texts}")
        program.line(f"return {texts}")
        return program.build()

    def _stretches(self, output: Output, present: tuple[str, ...]) -> Iterator[_Stretch]:
        """Those of a row up to `_modifiers`, which is empty."""
        start = 0
        for part, *reads in stretches(output.view, present):
            width = len(columns_of(part)) if isinstance(part, Select) else int(isinstance(part, Column))
            converts, name = output.converts[start : start + width], (output.table.name, start, repr(part))
            is_id = isinstance(part, Column) and part.path == "getResourceKey()" and converts == [cells.text_of]
            write = None if is_id else partial(_write_part, output, part, converts)
            yield _Stretch(name, reads[0], reads[1], write, width, not isinstance(part, Column))
            start += width
        if output.has_keys:
            needs = ("id", "identifier") if "identifier" in present else ()
            yield _Stretch((output.table.name, "_keys"), needs, needs, self._write_keys)

    def _write_keys(self, program: Program) -> str:
        keys = f"{program.constant(other_keys)}(resource, None, {program.constant(self._keys.digest)})"
        return f"{program.constant(cells.array)}({keys})"


def _variable(stretch: _Stretch, name: str) -> _Text:
    return _Text(f"{{{name}_}}", name) if stretch.is_rows else _Text(f"{{{name}}}")


def _fixed(program: Program, stretch: _Stretch, given: str | list[str]) -> _Text:
    texts = [given] if isinstance(given, str) else given
    if len(texts) == 1:
        return _Text(texts[0].replace("{", "{{").replace("}", "}}"))
    return _variable(stretch, program.constant(texts))


def _write_part(output: Output, part: Column | Select | Where, converts: list[cells.Convert], program: Program) -> str:
    writer = Writer(program, read_constants(output.view))
    if isinstance(part, Where):
        return f"[''] if {writer.condition(part, 0)} else []"
    if isinstance(part, Column):
        return f"'' if {(cell := writer.cell(part))} is None else {program.constant(converts[0])}({cell})"
    return f"[*map({program.constant(cells.row_writer(converts))}, {writer.rows(part)})]"


def _write_stamp(program: Program) -> str:
    return f"{program.constant(cells.stamp)}(*{program.constant(stamp_of)}(resource))"
