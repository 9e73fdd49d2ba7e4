"""Following a view's paths through FHIR's types. At run time a misspelt element is just one that nobody has."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from detl.errors import suggestion
from detl.fhir.definition import Definition, Select, read_constants
from detl.fhir.fhirpath.datatypes import SHAPES, suffix
from detl.fhir.fhirpath.elements import ANY, PRIMITIVE, elements, resource_type, type_names
from detl.fhir.fhirpath.paths import KEY_FUNCTIONS, RUNTIME, Paths, Scope, type_name
from detl.fhir.fhirpath.program import Program
from detl.fhir.fhirpath.syntax import THIS, Call, Literal, Member, Node, Operation, PathError, Variable, parse

Types = frozenset[str]  # what a path may lead to
Address = tuple[str | int, ...]  # the keys and indexes that lead to a value in the view's JSON

_UNKNOWN, _VALUE = frozenset([ANY]), frozenset([PRIMITIVE])
_KEEPING = ("[]", "distinct", "first", "last", "tail", "where")
_PER_ITEM = ("all", "exists", "iif", "select", "where")


@dataclass(frozen=True)
class PathFault:
    address: Address
    message: str


def path_faults(definition: Definition) -> list[PathFault]:
    """At most one for each path."""
    root = resource_type(definition.resource)
    view = _View(frozenset([root or ANY]), read_constants(definition))
    if not root:
        view.faults.append(PathFault(("resource",), _no_resource(definition.resource)))
    for index, where in enumerate(definition.where):
        view.follow(where.path, view.root, ("where", index, "path"), f"where[{index}]")
    view.select(Select(select=definition.select), view.root, (), "")
    return view.faults


class _View:
    def __init__(self, root: Types, constants: Mapping[str, Literal]) -> None:
        self.root, self._constants = root, constants
        self.faults: list[PathFault] = []

    def follow(self, text: str, this: Types, address: Address, words: str) -> Types:
        try:
            return self._path(text, this)
        except PathError as error:
            self.faults.append(PathFault(address, error.placed(words, text)))
            return _UNKNOWN

    def select(self, select: Select, this: Types, address: Address, words: str) -> None:
        for key, path in (("forEach", select.for_each), ("forEachOrNull", select.for_each_or_null)):
            if path is not None:
                this = self.follow(path, this, (*address, key), words + key)
        if select.repeat:
            this = self._repeat(select.repeat, this, address, words)
        for index, column in enumerate(select.column):
            place, label = (*address, "column", index, "path"), f'column "{column.name}"'
            found = self.follow(column.path, this, place, label)
            if not found & {ANY, PRIMITIVE}:
                parts = ", ".join(name for name in _names(found) if name not in ("id", "extension"))
                message = f'{label}: "{column.path}" leads to a whole {_either(found)}. Add one of: {parts}'
                self.faults.append(PathFault(place, message))
        for key, selects in (("select", select.select), ("unionAll", select.union_all)):
            for index, inner in enumerate(selects):
                self.select(inner, this, (*address, key, index), f"{words}{key}[{index}].")

    def _repeat(self, paths: Sequence[str], this: Types, address: Address, words: str) -> Types:
        """A path need only fit some of the types that the walk meets."""
        met: Types = frozenset()
        while not (further := frozenset(self._fitting(paths, this | met))) <= met:
            met |= further
        for index, path in enumerate(paths):
            met |= self.follow(path, this | met, (*address, "repeat", index), f"{words}repeat[{index}]")
        return met

    def _fitting(self, paths: Sequence[str], this: Types) -> Iterator[str]:
        for path in paths:
            with suppress(PathError):
                yield from self._path(path, this)

    def _path(self, text: str, this: Types) -> Types:
        tree = parse(text)
        Paths(Program(RUNTIME), self._constants).write(tree, Scope())  # raises for what cannot be compiled
        return self._types(tree, this)

    def _types(self, node: Node, this: Types) -> Types:
        if isinstance(node, Variable):
            return {"$this": this, "%resource": self.root}.get(node.name, _VALUE)
        if isinstance(node, Member):
            if node.focus == THIS and node.name[0].isupper():
                return _narrowed(this, node.name, node.position)
            return _children(self._types(node.focus, this), node)
        if isinstance(node, Operation):
            operands = [self._types(operand, this) for operand in node.operands]
            return frozenset().union(*operands) if node.operator == "|" else _VALUE
        return self._call(node, this) if isinstance(node, Call) else _VALUE

    def _call(self, node: Call, this: Types) -> Types:
        if node.name in ("ofType", "as", "is"):
            found = self._of_type(node, this)
            return _VALUE if node.name == "is" else found
        focus = self._types(node.focus, this)
        if node.name in KEY_FUNCTIONS:
            for argument in node.arguments:
                _narrowed(_UNKNOWN, type_name(argument), argument.position)
            return _VALUE
        arguments = [self._types(each, focus if node.name in _PER_ITEM else this) for each in node.arguments]
        results = {
            **dict.fromkeys(_KEEPING, (focus,)),
            **dict.fromkeys(("combine", "union"), (focus, *arguments)),
            "select": tuple(arguments),
            "iif": tuple(arguments[1:]),
            "extension": (frozenset(["Extension"]),),
        }
        return frozenset().union(*results.get(node.name, (_VALUE,)))

    def _of_type(self, node: Call, this: Types) -> Types:
        name, position, focus = type_name(node.arguments[0]), node.arguments[0].position, self._types(node.focus, this)
        if suffix(name) not in SHAPES:
            return _narrowed(focus, name, position)
        assert isinstance(node.focus, Member)
        element, owners = node.focus.name, self._types(node.focus.focus, this)
        if ANY in owners:
            return _UNKNOWN
        options = {
            option.removeprefix(element): elements(owner).types[option]
            for owner in owners
            for option in elements(owner).choices.get(element, ())
        }
        if suffix(name) in options:
            return frozenset([options[suffix(name)]])
        if any(element in elements(owner).types for owner in owners):
            return focus
        known = ", ".join(each[0].lower() + each[1:] if options[each] == PRIMITIVE else each for each in options)
        raise PathError(f"{_either(owners)}.{element} is never of the type {name}. Its types are: {known}", position)


def _children(owners: Types, node: Member) -> Types:
    if ANY in owners:
        return _UNKNOWN
    found = frozenset(
        each.types[name]
        for each in map(elements, owners)
        for name in each.choices.get(node.name, [node.name])
        if name in each.types
    )
    if not found:
        names = _names(owners)
        hint = suggestion(node.name, names) or f" It has: {', '.join(names)}"
        raise PathError(f'{_either(owners)} has no element "{node.name}".{hint}', node.position)
    return found


def _narrowed(types: Types, resource: str, position: int) -> Types:
    if not (found := resource_type(resource)):
        raise PathError(_no_resource(resource), position)
    if not types & {ANY, found}:
        raise PathError(f"here stands {_either(types)}, and never {resource}", position)
    return frozenset([found])


def _no_resource(name: str) -> str:
    return f'FHIR has no resource type "{name}".{suggestion(name, type_names())}'


def _names(types: Types) -> list[str]:
    names = {name for each in map(elements, types) for name in (*each.types, *each.choices)}
    spelled = {name for each in map(elements, types) for options in each.choices.values() for name in options}
    return sorted(name for name in names - spelled if not name.startswith("_"))


def _either(types: Types) -> str:
    return " or ".join(sorted(types))
