"""The parts of a ViewDefinition that decide its rows, checked for their shape."""

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Any

import msgspec

from detl.errors import DetlError, suggestion
from detl.fhir.fhirpath.datatypes import SHAPES
from detl.fhir.fhirpath.syntax import Literal


class ViewError(DetlError):
    """A ViewDefinition that cannot be compiled."""


class _Element(msgspec.Struct, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """Unknown keys are refused here, because a misspelt `forEach` would give wrong rows and no error."""

    id: Any = None
    extension: Any = None
    description: Any = None


class Column(_Element):
    name: str
    path: str
    type: str | None = None
    collection: bool = False
    tag: Any = None
    tags: Any = None


class Select(_Element):
    column: list[Column] = []
    select: list["Select"] = []
    union_all: list["Select"] = []
    for_each: str | None = None
    for_each_or_null: str | None = None
    repeat: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None


class Where(_Element):
    path: str


class Definition(msgspec.Struct):
    resource: str
    select: Annotated[list[Select], msgspec.Meta(min_length=1)]
    name: str | None = None
    constant: list[dict[str, Any]] = []
    where: list[Where] = []


def read_definition(document: object) -> Definition:
    try:
        definition = msgspec.convert(document, Definition)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise ViewError(f"not a valid ViewDefinition: {error}") from None
    # The many keys that describe a view are let through, but a misspelt `where` would let every resource through.
    for key in document if isinstance(document, dict) else ():
        if key not in ("where", "constant") and (hint := suggestion(key.lower(), ("where", "constant"), 0.85)):
            raise ViewError(f'"{key}" is no part of a ViewDefinition.{hint}')
    if not re.fullmatch(r"[A-Z][A-Za-z]*", definition.resource):
        raise ViewError(f'"resource" must be a resource type such as Patient, not "{definition.resource}"')
    return definition


def read_constants(definition: Definition) -> dict[str, Literal]:
    """By name, as a path spells it."""
    constants = {}
    for index, constant in enumerate(definition.constant):
        name = constant.get("name")
        if not isinstance(name, str):
            raise ViewError(f"constant[{index}] has no name")
        if f"%{name}" in constants or name in ("resource", "rowIndex"):
            raise ViewError(f'constant "{name}": this name is already taken')
        constants[f"%{name}"] = _literal(name, constant)
    return constants


def _literal(name: str, constant: dict[str, Any]) -> Literal:
    keys = [key for key in constant if key.startswith("value")]
    if len(keys) != 1:
        raise ViewError(f'constant "{name}" needs exactly one value, such as valueString')
    data_type, value = keys[0].removeprefix("value"), constant[keys[0]]
    if type(value) is dict or type(value) not in SHAPES.get(data_type, ()):
        raise ViewError(f'constant "{name}": {keys[0]} must name a primitive type and hold a value of it')
    if data_type == "Decimal":
        value = Decimal(str(value))
    elif data_type == "Integer64" and re.fullmatch(r"[+-]?[0-9]{1,19}", str(value)):
        value = int(value)
    return Literal(0, value, repr(value), is_date=data_type in ("Date", "DateTime", "Instant"))


def essentials(document: Mapping[str, Any]) -> tuple[str, object, dict[str, list[object]]]:
    """As JSON values: the resource type, what makes the rows, and by its name in lower case what makes a column."""
    definition = read_definition(document)
    constants = {
        str(each.get("name")): sorted(f"{key} {value}" for key, value in each.items() if key.startswith("value"))
        for each in definition.constant
    }

    def meant(path: str) -> list[object]:
        return [path.strip(), *(constants.get(name) for name in re.findall(r"%[`']?(\w+)", path))]

    def loop(select: Select) -> list[object]:
        kinds = {"forEach": [select.for_each], "forEachOrNull": [select.for_each_or_null], "repeat": select.repeat}
        return [[kind, meant(path)] for kind, paths in kinds.items() for path in paths or () if path is not None]

    def shape(select: Select) -> list[object]:
        inner = sorted((part for each in select.select for part in shape(each)), key=str)
        if select.union_all:
            inner.append({"unionAll": [shape(branch) for branch in select.union_all]})
        return [[*loop(select), inner]] if loop(select) else inner

    def columns(select: Select, loops: Sequence[object]) -> Iterator[tuple[Column, list[object]]]:
        loops = [*loops, *loop(select)]
        for column in select.column:
            yield column, [loops, meant(column.path)]
        for inner in (*select.select, *select.union_all):
            yield from columns(inner, loops)

    whole, made = Select(select=definition.select), dict[str, list[object]]()
    for column, how in columns(whole, []):
        made.setdefault(column.name.lower(), []).append(how)
    return definition.resource, [sorted((meant(each.path) for each in definition.where), key=str), shape(whole)], made
