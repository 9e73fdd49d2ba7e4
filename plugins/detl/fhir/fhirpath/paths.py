"""A FHIRPath tree to lines of Python.

Each step handles the usual shape inline and leaves every other to `detl.fhir.values`. Most elements that a view asks
for are absent, so the steps that follow one are skipped as a whole.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace

from detl.errors import suggestion
from detl.fhir import values
from detl.fhir.fhirpath import operators
from detl.fhir.fhirpath.datatypes import CHOICES, SHAPES, spellings, suffix
from detl.fhir.fhirpath.functions import FUNCTIONS
from detl.fhir.fhirpath.program import Program
from detl.fhir.fhirpath.syntax import THIS, Call, Literal, Member, Node, Operation, PathError, Variable
from detl.fhir.references import qualified_key, reference_key

# What the generated lines call by name. They also need `keys`.
RUNTIME: dict[str, object] = {
    function.__name__: function
    for function in (
        *(values.items, values.single, values.tidy, values.truth, values.child, values.choice, values.typed),
        *(values.having, operators.equal, operators.equal_dates, operators.member, operators.union),
        *(reference_key, qualified_key),
    )
} | {"zero": 0}
LOOKED_BACK = "looked_back"  # the variable that the lines set when they come to %resource
KEY_FUNCTIONS = ("getReferenceKey", "getQualifiedKey")  # their arguments are names of types


@dataclass(frozen=True)
class Scope:
    """The code for `$this` and `%rowIndex`."""

    this: str = "resource"
    row_index: str = "zero"


class Paths:
    """Writes paths into one program. Methods return the name of the variable that holds their result."""

    def __init__(self, program: Program, constants: Mapping[str, Literal]) -> None:
        self._program = program
        self._assign = program.assign
        self._constants = constants
        self._booleans, self._singles = program.booleans, program.singles
        self._singles |= {"resource", "zero"}
        # What was computed with other constants may differ under the same spelling.
        if program.known.setdefault("constants", repr(constants)) != repr(constants):
            program.known.clear()
            program.known["constants"] = repr(constants)

    def write(self, node: Node, scope: Scope) -> str:
        known = self._program.known
        if (node, scope) not in known:
            known[node, scope] = self._guarded(node, scope)
        return known[node, scope]

    def cell(self, value: str) -> str:
        """Its one item, or None."""
        if value in self._singles:
            return value
        return self._assign(f"single({value}) if type({value}) is list else {value}")

    def listed(self, value: str) -> str:
        """Code for its items."""
        one = f"({value},)" if self._is_present(value) else f"() if {value} is None else ({value},)"
        return f"({one})" if value in self._singles else f"({value} if type({value}) is list else {one})"

    def item(self, name: str) -> str:
        """Declares a loop's variable, within that loop."""
        self._singles.add(name)
        self._program.known["present", name] = name
        return name

    def _is_present(self, value: str) -> bool:
        return value == "resource" or ("present", value) in self._program.known

    def _guarded(self, node: Node, scope: Scope) -> str:
        """Each step inside a test that the one before it gave an item."""
        program, steps = self._program, [node]
        while (steps[-1], scope) not in program.known and (before := _needed(steps[-1])):
            steps.append(before)
        if len(steps) == 1:
            return self._write(node, scope)
        value, result = self.write(steps.pop(), scope), ""
        with ExitStack() as blocks:
            for step in reversed(steps):
                if not self._is_present(value):
                    result = result or self._assign("None")
                    blocks.enter_context(program.block(f"if {value} is not None"))
                    program.known["present", value] = value
                value = program.known[step, scope] = self._write(step, scope)
            if result:
                program.line(f"{result} = {value}")
        for kind in (self._booleans, self._singles):
            if result and value in kind:
                kind.add(result)
        return result or value

    def _write(self, node: Node, scope: Scope) -> str:
        if literal := self._literal(node):
            return self._single(self._program.constant(literal.value))
        if isinstance(node, Variable):
            return self._variable(node, scope)
        if isinstance(node, Member):
            return self._member(node, scope)
        if isinstance(node, Call):
            return self._call(node, scope)
        assert isinstance(node, Operation)
        return self._operation(node, scope)

    def _literal(self, node: Node) -> Literal | None:
        if isinstance(node, Variable):
            return self._constants.get(node.name)
        return node if isinstance(node, Literal) else None

    def _text(self, node: Node) -> str | None:
        literal = self._literal(node)
        return literal.value if literal and isinstance(literal.value, str) and not literal.is_date else None

    def _boolean(self, code: str) -> str:
        name = self._single(code)
        self._booleans.add(name)
        return name

    def _single(self, code: str) -> str:
        name = self._assign(code)
        self._singles.add(name)
        return name

    def _tidied(self, code: str) -> str:
        name = self._assign(code)
        usual = f"{name}[0] if len({name}) == 1 and type({name}[0]) is not list"
        self._program.line(f"if type({name}) is list: {name} = {usual} else tidy({name})")
        return name

    def _truth(self, node: Node, scope: Scope) -> str:
        value = self.write(node, scope)
        return value if value in self._booleans else self._boolean(f"truth({value})")

    def _variable(self, node: Variable, scope: Scope) -> str:
        known = {"$this": scope.this, "%rowIndex": scope.row_index, "%resource": "resource"}
        if node.name not in known:
            hint = suggestion(node.name, [*known, *self._constants])
            raise PathError(f"{node.name} is not defined.{hint}", node.position)
        if node.name == "%resource":
            self._program.line(f"{LOOKED_BACK} = True")
        return known[node.name]

    # Elements

    def _member(self, node: Member, scope: Scope) -> str:
        if node.focus == THIS and node.name[0].isupper():  # as in Patient.name
            return self._assign(f"having({scope.this}, 'resourceType', {node.name!r})")
        focus = self.write(node.focus, scope)
        if node.name == "extension" and (element := _element(node.focus)):
            # JSON keeps a primitive's extensions beside it, under _name.
            beside = self._child(self.write(element.focus, scope), f"_{element.name}")
            focus = self._assign(f"{focus} if {beside} is None else [{focus}, {beside}]")
        if node.name not in CHOICES:
            return self._child(focus, node.name)
        names = self._program.constant(spellings(node.name))
        return self._child(focus, node.name, f"choice({focus}, {names})", f"not {names}.isdisjoint({focus})")

    def _child(self, focus: str, name: str, general: str = "", is_spelled_otherwise: str = "") -> str:
        """`general` is the code for any focus. It also serves an object that has the element under another name."""
        general = general or f"child({focus}, {name!r})"
        if focus == "resource":
            value = self._tidied(f"resource.get({name!r})")
        else:
            otherwise = general if self._is_present(focus) else f"None if {focus} is None else {general}"
            value = self._tidied(f"{focus}.get({name!r}) if type({focus}) is dict else {otherwise}")
        if is_spelled_otherwise:
            is_object = f"type({focus}) is dict and " if focus != "resource" else ""
            self._program.line(f"if {value} is None and {is_object}{is_spelled_otherwise}: {value} = {general}")
        return value

    def _of_type(self, node: Call, scope: Scope) -> str:
        name, element = type_name(node.arguments[0]), node.focus
        if suffix(name) not in SHAPES:
            if not name[0].isupper() or (isinstance(element, Member) and element.name in CHOICES):
                raise PathError(f"{name} is not a data type.{suggestion(name, SHAPES)}", node.arguments[0].position)
            return self._assign(f"having({self.write(element, scope)}, 'resourceType', {name!r})")
        if not isinstance(element, Member):
            # Only the element's JSON name tells a Quantity from a Range, or a string from a date.
            raise PathError(f"a data type must follow the element's name, as in value.ofType({name})", node.position)
        focus, plain, spelled = self.write(element.focus, scope), element.name, element.name + suffix(name)
        shapes = self._program.constant(SHAPES[suffix(name)])
        general = f"typed({focus}, {spelled!r}, {plain!r}, {shapes})"
        return self._child(focus, spelled, general, f"{plain!r} in {focus}")

    # Functions

    def _call(self, node: Call, scope: Scope) -> str:
        if node.name in _INLINE:
            write, least, most = _INLINE[node.name]
            _check_arguments(node, least, most)
            return write(self, node, scope)
        if node.name not in FUNCTIONS:
            hint = suggestion(node.name, [*FUNCTIONS, *_INLINE])
            raise PathError(f"the function {node.name}() is not supported.{hint}", node.position)
        apply, least, most, _ = FUNCTIONS[node.name]
        _check_arguments(node, least, most)
        focus = self.write(node.focus, scope)
        arguments = [self._pattern(a) if node.name == "matches" else self.write(a, scope) for a in node.arguments]
        return self._tidied(f"{self._program.constant(apply)}({', '.join([focus, *arguments])})")

    def _pattern(self, node: Node) -> str:
        text = self._text(node)
        if text is None:
            raise PathError("a pattern must be a string or a constant", node.position)
        try:
            return self._program.constant(re.compile(text, re.DOTALL))
        except (re.error, OverflowError, ValueError) as error:
            raise PathError(f"the pattern is not valid: {error}", node.position) from None

    def _where(self, node: Call, scope: Scope) -> str:
        focus = self.write(node.focus, scope)
        if focus in self._singles and self._is_present(focus):
            return self._single(f"{focus} if {self._truth(node.arguments[0], replace(scope, this=focus))} else None")
        found, item = self._assign("[]"), self._program.variable()
        with self._program.block(f"for {item} in {self.listed(focus)}"):
            test = self._truth(node.arguments[0], replace(scope, this=self.item(item)))
            self._program.line(f"if {test}: {found}.append({item})")
        return self._assign(f"{found}[0] if len({found}) == 1 else {found} or None")

    def _select(self, node: Call, scope: Scope) -> str:
        focus, found, item = self.write(node.focus, scope), self._assign("[]"), self._program.variable()
        with self._program.block(f"for {item} in {self.listed(focus)}"):
            value = self.write(node.arguments[0], replace(scope, this=self.item(item)))
            self._program.line(f"{found} += {self.listed(value)}")
        return self._assign(f"{found}[0] if len({found}) == 1 else {found} or None")

    def _combine(self, node: Call, scope: Scope) -> str:
        left, right = self.write(node.focus, scope), self.write(node.arguments[0], scope)
        return self._assign(f"{right} if {left} is None else {left} if {right} is None else items([{left}, {right}])")

    def _exists(self, node: Call, scope: Scope) -> str:
        focus = self.write(replace(node, name="where") if node.arguments else node.focus, scope)
        return self._boolean(f"{focus} is not None")

    def _empty(self, node: Call, scope: Scope) -> str:
        return self._boolean(f"not {self._exists(node, scope)}")

    def _all(self, node: Call, scope: Scope) -> str:
        focus, passing = self.write(node.focus, scope), self._where(node, scope)
        return self._boolean(f"len(items({focus})) == len(items({passing}))")

    def _is(self, node: Call, scope: Scope) -> str:
        present, matching = self._exists(replace(node, arguments=()), scope), self._of_type(node, scope)
        return self._boolean(f"{matching} is not None if {present} else None")

    def _first(self, node: Call, scope: Scope) -> str:
        if combined := _combined(node):
            found = self._single(self.write(replace(node, focus=combined.focus), scope))
            with self._program.block(f"if {found} is None"):
                self._program.line(f"{found} = {self.write(replace(node, focus=combined.arguments[0]), scope)}")
            return found
        focus = self.write(node.focus, scope)
        return focus if focus in self._singles else self._single(f"{focus}[0] if type({focus}) is list else {focus}")

    def _not(self, node: Call, scope: Scope) -> str:
        focus = self._truth(node.focus, scope)
        return self._boolean(f"None if {focus} is None else not {focus}")

    def _iif(self, node: Call, scope: Scope) -> str:
        scope = replace(scope, this=self.write(node.focus, scope))
        test, result = self._truth(node.arguments[0], scope), self._assign("None")
        for header, branch in zip((f"if {test}", "else"), node.arguments[1:], strict=False):
            with self._program.block(header):
                self._program.line(f"{result} = {self.write(branch, scope)}")
        return result

    def _extension(self, node: Call, scope: Scope) -> str:
        found = self.write(Member(node.position, node.focus, "extension"), scope)
        return self._assign(f"having({found}, 'url', {self.cell(self.write(node.arguments[0], scope))})")

    def _resource_key(self, node: Call, scope: Scope) -> str:
        return self._child(self.write(node.focus, scope), "id")

    def _reference_key(self, node: Call, scope: Scope) -> str:
        return self._keys(node, scope, "reference_key", type_name(node.arguments[0]) if node.arguments else None)

    def _qualified_key(self, node: Call, scope: Scope) -> str:
        return self._keys(node, scope, "qualified_key", tuple(map(type_name, node.arguments)))

    def _keys(self, node: Call, scope: Scope, function: str, wanted: object) -> str:
        focus = self.write(node.focus, scope)
        several = f"tidy([{function}(each, {wanted!r}, keys) for each in {focus}])"
        return self._assign(f"{several} if type({focus}) is list else {function}({focus}, {wanted!r}, keys)")

    # Operators

    def _operation(self, node: Operation, scope: Scope) -> str:
        if node.operator in ("and", "or", "implies", "xor"):
            return self._logic(node, scope)
        if node.operator in ("=", "!="):
            same = self._equality(node, scope)
            return same if node.operator == "=" else self._boolean(f"None if {same} is None else not {same}")
        if node.operator in ("in", "contains"):
            item, collection = node.operands if node.operator == "in" else node.operands[::-1]
            return self._membership(self.write(item, scope), collection, scope)
        operands = ", ".join(self.write(operand, scope) for operand in node.operands)
        if node.operator == "|":
            return self._tidied(f"union({operands})")
        if node.operator in operators.TESTS:
            return self._boolean(f"{self._program.constant(operators.TESTS[node.operator])}({operands})")
        return self._single(f"{self._program.constant(operators.CALCULATIONS[node.operator])}({operands})")

    def _logic(self, node: Operation, scope: Scope) -> str:
        left = self._truth(node.operands[0], scope)
        if node.operator == "xor":
            right = self._truth(node.operands[1], scope)
            return self._boolean(f"None if {left} is None or {right} is None else {left} != {right}")
        result = self._boolean(f"None if {left} is None else not {left}" if node.operator == "implies" else left)
        decisive = node.operator != "and"
        # The right side is skipped once the left decides, so that the left can guard it.
        with self._program.block(f"if {result} is not {decisive}"):
            right = self._truth(node.operands[1], scope)
            self._program.line(f"if {right} is not {not decisive}: {result} = {right}")
        return result

    def _equality(self, node: Operation, scope: Scope) -> str:
        left, right = node.operands
        if (text := self._text(right)) is not None:
            value = self.write(left, scope)
            return self._boolean(f"{value} == {text!r} if type({value}) is str else equal({value}, {text!r})")
        has_date = any(literal.is_date for literal in map(self._literal, node.operands) if literal)
        function = "equal_dates" if has_date else "equal"
        return self._boolean(f"{function}({self.write(left, scope)}, {self.write(right, scope)})")

    def _membership(self, item: str, collection: Node, scope: Scope) -> str:
        listed = (
            collection.operands if isinstance(collection, Operation) and collection.operator == "|" else [collection]
        )
        texts = [self._text(each) for each in listed]
        if None in texts:
            return self._boolean(f"member({item}, {self.write(collection, scope)})")
        as_set, as_list = self._program.constant(frozenset(texts)), self._program.constant(texts)
        return self._boolean(f"{item} in {as_set} if type({item}) is str else member({item}, {as_list})")


# The functions that are written into the program, with their least and most arguments.
_INLINE: dict[str, tuple[Callable[[Paths, Call, Scope], str], int, int]] = {
    "all": (Paths._all, 1, 1),
    "as": (Paths._of_type, 1, 1),
    "combine": (Paths._combine, 1, 1),
    "empty": (Paths._empty, 0, 0),
    "exists": (Paths._exists, 0, 1),
    "extension": (Paths._extension, 1, 1),
    "first": (Paths._first, 0, 0),
    "getQualifiedKey": (Paths._qualified_key, 1, 200),
    "getReferenceKey": (Paths._reference_key, 0, 1),
    "getResourceKey": (Paths._resource_key, 0, 0),
    "iif": (Paths._iif, 2, 3),
    "is": (Paths._is, 1, 1),
    "not": (Paths._not, 0, 0),
    "ofType": (Paths._of_type, 1, 1),
    "select": (Paths._select, 1, 1),
    "where": (Paths._where, 1, 1),
}


def _needed(node: Node) -> Node | None:
    """The step without whose items this one gives none. An extension can stand where its element has no value."""
    if isinstance(node, Member):
        return None if node.name == "extension" else node.focus
    if not isinstance(node, Call) or _combined(node):
        return None
    if node.name in ("ofType", "as"):
        return node.focus.focus if isinstance(node.focus, Member) and node.focus.name != "extension" else None
    if node.name == "extension":
        return Member(node.position, node.focus, "extension")
    if node.name in FUNCTIONS:
        return node.focus if FUNCTIONS[node.name].needs_focus else None
    inline = ("where", "select", "first", "getResourceKey", *KEY_FUNCTIONS)
    return node.focus if node.name in inline else None


def _combined(node: Call) -> Call | None:
    """Of `a.combine(b).first()`, where b is only looked at if a is empty."""
    focus = node.focus
    is_combine = isinstance(focus, Call) and focus.name == "combine" and len(focus.arguments) == 1
    return focus if node.name == "first" and isinstance(focus, Call) and is_combine else None


def _check_arguments(node: Call, least: int, most: int) -> None:
    if not least <= len(node.arguments) <= most:
        wanted = f"{most} argument{'' if most == 1 else 's'}"
        if least < most:
            wanted = f"{least} {'or' if least + 1 == most else 'to'} {wanted}"
        raise PathError(f"{node.name}() takes {wanted}, not {len(node.arguments)}", node.position)


def type_name(node: Node) -> str:
    if isinstance(node, Member) and node.focus in (THIS, Member(0, THIS, "FHIR")):
        return node.name
    if isinstance(node, Literal) and isinstance(node.value, str) and node.value:
        return node.value
    raise PathError("expected the name of a type", node.position)


def _element(node: Node) -> Member | None:
    """The step that reads this node under its JSON name, if there is one."""
    if isinstance(node, Call) and node.name in ("ofType", "as") and isinstance(node.focus, Member):
        return replace(node.focus, name=node.focus.name + suffix(type_name(node.arguments[0])))
    return node if isinstance(node, Member) else None
