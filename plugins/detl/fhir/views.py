"""SQL on FHIR ViewDefinitions, each compiled to one Python function from a resource to its rows."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

from detl.errors import DetlError, Unfit
from detl.fhir.definition import Column, Definition, Select, ViewError, Where, read_constants, read_definition
from detl.fhir.fhirpath.paths import RUNTIME, Paths, Scope
from detl.fhir.fhirpath.program import Program
from detl.fhir.fhirpath.syntax import Literal, PathError, parse
from detl.fhir.references import Keys
from detl.fhir.values import Walk, condition
from detl.files.limits import MOST_COMBINATIONS, MOST_ROWS


class RowError(DetlError):
    """A resource that a view cannot flatten. `column` is None if a where, forEach or repeat failed."""

    def __init__(self, message: str, column: str | None = None) -> None:
        super().__init__(message)
        self.column = column


@dataclass(frozen=True)
class View:
    name: str | None
    resource: str
    columns: tuple[Column, ...]
    rows: Callable[[dict[str, Any]], list[tuple[Any, ...]]]  # takes a resource of the view's type


_MOST_KEPT = 500
_written: dict[str, View] = {}


def compile_view(definition: Mapping[str, Any], *, keys: Keys | None = None) -> View:
    """Its code is written once in a process, and each caller gets it with their own `keys`."""
    with _nesting():
        if not (view := _written.get(text := repr(definition))):
            checked = read_definition(definition)
            view = View(checked.name, checked.resource, _view_columns(checked), _function(checked, Keys()))
            if len(_written) > _MOST_KEPT:
                _written.clear()
            _written[text] = view
    rows = FunctionType(view.rows.__code__, {**view.rows.__globals__, "keys": keys or Keys()})
    return replace(view, rows=rows)


def view_shape(definition: Mapping[str, Any]) -> tuple[str, tuple[Column, ...]]:
    """Its resource type and columns."""
    with _nesting():
        checked = read_definition(definition)
        return checked.resource, _view_columns(checked)


@contextmanager
def _nesting() -> Iterator[None]:
    try:
        yield
    except (RecursionError, SyntaxError):  # Python allows 20 loops inside each other
        raise ViewError("the view or one of its paths is nested too deeply") from None


def _view_columns(definition: Definition) -> tuple[Column, ...]:
    columns = columns_of(Select(select=definition.select))
    for name, times in Counter(column.name for column in columns).items():
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
            raise ViewError(f'column "{name}": a name is a letter followed by letters, digits and underscores')
        if times > 1:
            raise ViewError(f'column "{name}" is defined {times} times')
    return tuple(columns)


def columns_of(select: Select) -> list[Column]:
    branches = [columns_of(branch) for branch in select.union_all]
    headings = [", ".join(each.name + ("[]" if each.collection else "") for each in branch) for branch in branches]
    for heading in headings:
        if heading != headings[0]:
            raise ViewError(f"unionAll needs the same columns in the same order, not ({headings[0]}) and ({heading})")
    nested = [column for inner in select.select for column in columns_of(inner)]
    return [*select.column, *nested, *(branches[0] if branches else [])]


class _Place(NamedTuple):
    words: str
    column: str | None = None


def _refuse(place: _Place, error: Exception) -> NoReturn:
    reason = error if isinstance(error, Unfit) else "a number is too large or the resource is nested too deeply"
    raise RowError(f"{place.words}: {reason}", place.column) from None


def _combined(*lists: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    sizes = [len(each) for each in lists]
    if prod(sizes) > max(MOST_COMBINATIONS, *sizes):
        raise RowError(f"its lists have more than {MOST_COMBINATIONS:,} combinations of items")
    return product(*lists)


def _too_many() -> NoReturn:
    raise RowError(f"it gives more than {MOST_ROWS:,} rows")


class _Part(NamedTuple):
    """A stretch of a row: one cell, or a list of tuples that each make a row with the other parts."""

    code: str
    is_rows: bool = False


def new_program(keys: Keys, parameters: str = "resource") -> Program:
    names = {"condition": condition, "combined": _combined, "too_many": _too_many, "refuse": _refuse, "Walk": Walk}
    return Program({**RUNTIME, **names, "keys": keys}, parameters)


def _function(definition: Definition, keys: Keys) -> Callable[..., Any]:
    program = new_program(keys)
    writer = Writer(program, read_constants(definition))
    with program.block("try"):
        for index, where in enumerate(definition.where):
            program.line(f"if not {writer.condition(where, index)}: return []")
        program.line(f"return {writer.rows(Select(select=definition.select))}")
    with program.block(f"except {program.constant((Unfit, ArithmeticError, ValueError, RecursionError))} as error"):
        program.line("refuse(place, error)")
    return program.build()


class Writer:
    """Writes parts of a view into a program that has `resource`. The public methods return code for their result."""

    def __init__(self, program: Program, constants: Mapping[str, Literal]) -> None:
        self._program, self._paths = program, Paths(program, constants)

    def condition(self, where: Where, index: int) -> str:
        return f"condition({self._path(where.path, _Place(f'where[{index}]'), Scope())})"

    def cell(self, column: Column) -> str:
        return self._cell(column, Scope()).code

    def rows(self, select: Select) -> str:
        parts = self._select(select, Scope(), "")
        if len(parts) == 1 and parts[0].is_rows and not select.select:
            return parts[0].code
        self._append(rows := self._program.assign("[]"), parts)
        return rows

    def _path(self, text: str, place: _Place, scope: Scope) -> str:
        self._program.line(f"place = {self._program.constant(place)}")
        try:
            return self._paths.write(parse(text), scope)
        except PathError as error:
            raise ViewError(error.placed(place.words, text)) from None

    def _cell(self, column: Column, scope: Scope) -> _Part:
        value = self._path(column.path, _Place(f'column "{column.name}"', column.name), scope)
        if column.collection:
            return _Part(self._program.assign(f"[*{self._paths.listed(value)}]"))
        return _Part(self._paths.cell(value))

    def _body(self, select: Select, scope: Scope, address: str) -> list[_Part]:
        parts = [self._cell(column, scope) for column in select.column]
        for index, inner in enumerate(select.select):
            parts += self._select(inner, scope, f"{address}select[{index}].")
        if select.union_all:
            rows = self._program.assign("[]")
            for index, branch in enumerate(select.union_all):
                self._append(rows, self._select(branch, scope, f"{address}unionAll[{index}]."))
            parts.append(_Part(rows, is_rows=True))
        return parts

    def _select(self, select: Select, scope: Scope, address: str) -> list[_Part]:
        nodes = self._nodes(select, scope, address)
        if nodes is None:
            return self._body(select, scope, address)
        program = self._program
        rows, inner = program.assign("[]"), Scope(program.variable(), program.variable())
        with program.block(f"for {inner.row_index}, {inner.this} in enumerate({nodes})"):
            self._paths.item(inner.this), self._paths.item(inner.row_index)
            self._append(rows, self._body(select, inner, address))
        if select.for_each_or_null is not None:
            nulls = tuple(0 if column.path.strip() == "%rowIndex" else None for column in columns_of(select))
            program.line(f"if not {nodes}: {rows}.append({program.constant(nulls)})")
        return [_Part(rows, is_rows=True)]

    def _nodes(self, select: Select, scope: Scope, address: str) -> str | None:
        """The list that a select goes through; None if it stays where it is."""
        if [select.for_each, select.for_each_or_null, select.repeat].count(None) < 2:
            raise ViewError(f"{address.rstrip('.')} may have only one of forEach, forEachOrNull and repeat")
        for key, path in (("forEach", select.for_each), ("forEachOrNull", select.for_each_or_null)):
            if path is not None:
                return self._program.assign(self._paths.listed(self._path(path, _Place(address + key), scope)))
        return self._repeat(select.repeat, scope, address) if select.repeat else None

    def _repeat(self, paths: Sequence[str], scope: Scope, address: str) -> str:
        walk, inner = self._program.assign(f"Walk({scope.this})"), Scope(self._program.variable(), scope.row_index)
        with self._program.block(f"for {inner.this} in {walk}"):
            found = [self._path(path, _Place(f"{address}repeat[{index}]"), inner) for index, path in enumerate(paths)]
            self._program.line(f"{walk}.descend([{', '.join(found)}])")
        return f"{walk}.found"

    def _append(self, rows: str, parts: Sequence[_Part]) -> None:
        """Add every combination of the parts to `rows`."""
        loops = {part.code: self._program.variable() for part in parts if part.is_rows}
        cells = "".join(f"*{loops[part.code]}, " if part.is_rows else f"{part.code}, " for part in parts)
        source = f"combined({', '.join(loops)})" if len(loops) > 1 else "".join(loops)
        loop = f"for {', '.join(loops.values())} in {source}: " if loops else ""
        self._program.line(f"{loop}{rows}.append(({cells}))")
        if loops:
            self._program.line(f"if len({rows}) > {MOST_ROWS}: too_many()")
