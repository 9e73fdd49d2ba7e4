"""Collections at run time.

A FHIRPath collection is held as None, as its one item, or as a list of several. Most steps of most paths meet a single
item, and so cost one dict lookup and no list. A list that comes from the resource or from a function may be shorter, or
have nulls or lists inside it; `tidy` gives it that form.
"""

from collections.abc import Iterator
from typing import Any

from detl.errors import Unfit


def kind(item: Any) -> str:
    return {str: "a string", bool: "a boolean", dict: "an object", int: "an integer"}.get(type(item), "a decimal")


def items(value: Any) -> list[Any]:
    """The result may be the resource's own list, so it must not be changed."""
    if type(value) is not list:
        return [] if value is None else [value]
    for item in value:
        if item is None or type(item) is list:
            return [inner for outer in value for inner in items(outer)]
    return value


def tidy(value: Any) -> Any:
    found = items(value)
    return found if len(found) > 1 else found[0] if found else None


def single(value: Any) -> Any:
    found = items(value)
    if len(found) > 1:
        raise Unfit(f"expected one value, found {len(found)}: narrow the path with where() or first()")
    return found[0] if found else None


def truth(value: Any) -> bool | None:
    item = single(value)
    return None if item is None else item is not False


def condition(value: Any) -> bool:
    """A view's own `where` is stricter than the function: only a boolean will do."""
    item = single(value)
    if item is not None and type(item) is not bool:
        raise Unfit(f"expected true or false, found {kind(item)}")
    return item is True


def child(value: Any, name: str) -> Any:
    return tidy([item.get(name) for item in items(value) if type(item) is dict])


def choice(value: Any, names: frozenset[str]) -> Any:
    return tidy([item[name] for item in items(value) if type(item) is dict for name in item if name in names])


def typed(value: Any, spelled: str, plain: str, shapes: tuple[type, ...]) -> Any:
    """`plain.ofType(T)`: the choice's own spelling, else an ordinary element that has the type's shape."""
    found = []
    for item in items(value):
        if type(item) is dict:
            found += items(item.get(spelled)) or [each for each in items(item.get(plain)) if type(each) in shapes]
    return tidy(found)


def having(value: Any, name: str, wanted: Any) -> Any:
    return tidy([item for item in items(value) if type(item) is dict and item.get(name) == wanted])


class Walk:
    """The nodes of a `repeat`, depth first. The loop over it hands back each node's children."""

    def __init__(self, root: Any) -> None:
        self.found: list[Any] = []
        self._root = root
        self._waiting: list[Any] = []

    def __iter__(self) -> Iterator[Any]:
        # No object is entered twice and no primitive at all, so that a path like `$this` comes to an end.
        entered = {id(self._root)}
        yield self._root
        while self._waiting:
            node = self._waiting.pop()
            if type(node) is not dict:
                self.found.append(node)
            elif id(node) not in entered:
                entered.add(id(node))
                self.found.append(node)
                yield node

    def descend(self, children: Any) -> None:
        self._waiting += reversed(items(children))
