"""Which of a resource's own elements a path can read, if it is known which ones the resource has."""

from collections.abc import Collection, Iterable
from enum import Enum, auto

from detl.fhir.fhirpath.datatypes import CHOICES, SHAPES, spellings, suffix
from detl.fhir.fhirpath.functions import FUNCTIONS
from detl.fhir.fhirpath.paths import KEY_FUNCTIONS, type_name
from detl.fhir.fhirpath.syntax import THIS, Call, Member, Node, Operation, Variable


class Gives(Enum):
    """What is sure of a path's result."""

    NOTHING = auto()
    TRUE = auto()
    FALSE = auto()
    RESOURCE = auto()  # and no other item
    INNER = auto()  # the resource is not among its items
    ANYTHING = auto()

    @property
    def may_be_resource(self) -> bool:
        return self in (Gives.RESOURCE, Gives.ANYTHING)

    @property
    def item(self) -> "Gives":
        """What holds for each item."""
        return self if self.may_be_resource else Gives.INNER


def any_of(results: Iterable[Gives]) -> Gives:
    return Gives.ANYTHING if any(each.may_be_resource for each in results) else Gives.INNER


class Reach:
    """Gathers in `read` the JSON names on which the paths that it follows depend. Where in doubt, that is all."""

    def __init__(self, present: Collection[str], *, looks_back: bool = True) -> None:
        """Unless it `looks_back`, what is only reached through %resource is left out."""
        self.present, self._root = frozenset(present), Gives.RESOURCE if looks_back else Gives.INNER
        self.read: set[str] = set()

    def follow(self, node: Node, this: Gives) -> Gives:
        if isinstance(node, Variable):
            return {"$this": this, "%resource": self._root}.get(node.name, Gives.INNER)
        if isinstance(node, Member):
            if node.focus == THIS and node.name[0].isupper():
                return self._of_resource_type(this)
            names = spellings(node.name) if node.name in CHOICES else [node.name]
            return self._element(self.follow(node.focus, this), names)
        if isinstance(node, Operation):
            return self._operation(node, this)
        return self._call(node, this) if isinstance(node, Call) else Gives.INNER

    def _element(self, owner: Gives, names: Collection[str]) -> Gives:
        """A primitive's extensions stand beside it, under _name."""
        found = self.present & {*names, *(f"_{name}" for name in names)} if owner.may_be_resource else set()
        self.read |= found
        return Gives.NOTHING if owner is Gives.NOTHING or (owner is Gives.RESOURCE and not found) else Gives.INNER

    def _of_resource_type(self, focus: Gives) -> Gives:
        self._element(focus, ["resourceType"])
        return focus if focus is Gives.NOTHING else any_of([focus])

    def _opaque(self, *operands: Gives) -> Gives:
        """For a step that may look at all of its operands."""
        if any_of(operands).may_be_resource:
            self.read |= self.present
        return any_of(operands)

    def _operation(self, node: Operation, this: Gives) -> Gives:
        left = self.follow(node.operands[0], this)
        if (node.operator, left) in (("or", Gives.TRUE), ("and", Gives.FALSE)):
            return left
        return self._opaque(left, *(self.follow(each, this) for each in node.operands[1:]))

    def _call(self, node: Call, this: Gives) -> Gives:
        if node.name in ("ofType", "as", "is"):
            found = self._of_type(node, this)
            return self._opaque(found, self.follow(node.focus, this)) if node.name == "is" else found
        focus = self.follow(node.focus, this)
        if node.name == "iif":
            test, *branches = node.arguments
            taken = {Gives.TRUE: branches[:1], Gives.FALSE: branches[1:]}.get(self.follow(test, focus), branches)
            return any_of([self.follow(each, focus) for each in taken])
        if node.name == "combine":
            both = [each for each in (focus, self.follow(node.arguments[0], this)) if each is not Gives.NOTHING]
            return any_of(both) if len(both) == 2 else next(iter(both), Gives.NOTHING)
        if focus is Gives.NOTHING and node.name in _OF_NOTHING:
            return _OF_NOTHING[node.name]
        if node.name in ("where", "select", "exists", "empty", "all"):
            inner = [self.follow(each, focus.item) for each in node.arguments]
            if node.name == "where":
                return focus if inner == [Gives.TRUE] else any_of([focus])
            return any_of(inner) if node.name == "select" else Gives.INNER
        if node.name == "first":
            return focus
        if node.name == "getResourceKey":
            return self._element(focus, ["id"])
        if node.name == "extension" and (focus := self._element(focus, ["extension"])) is Gives.NOTHING:
            return focus
        return self._opaque(focus, *(self.follow(a, this) for a in node.arguments if node.name not in KEY_FUNCTIONS))

    def _of_type(self, node: Call, this: Gives) -> Gives:
        ending, element = suffix(type_name(node.arguments[0])), node.focus
        if ending in SHAPES and isinstance(element, Member):
            return self._element(self.follow(element.focus, this), [element.name, element.name + ending])
        return self._of_resource_type(self.follow(element, this))


# The functions whose result for an empty focus is known, whatever their arguments.
_OF_NOTHING = {
    **{name: Gives.NOTHING for name, function in FUNCTIONS.items() if function.needs_focus},
    **dict.fromkeys(("where", "select", *KEY_FUNCTIONS), Gives.NOTHING),
    **{"exists": Gives.FALSE, "empty": Gives.TRUE},
}
