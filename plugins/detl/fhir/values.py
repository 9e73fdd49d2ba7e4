"""Collections at run time.

A FHIRPath collection is held the way JSON holds it: None, one item, or a list. Most steps of most paths meet a single
item, and so cost one dict lookup and no list. A list may come straight from the resource, with nulls or lists inside
it; `items` is what tidies it.
"""

from collections.abc import Iterator
from typing import Any


class Unfit(Exception):
    """A value that a path cannot work on. The message names kinds of values, never a value."""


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


def single(value: Any) -> Any:
    found = items(value)
    if len(found) > 1:
        raise Unfit(f"expected one value, found {len(found)}: narrow the path with where() or first()")
    return found[0] if found else None


def first(value: Any) -> Any:
    for item in items(value):
        return item
    return None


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
    if type(value) is list and len(value) == 1 and type(value[0]) is dict:
        return value[0].get(name)
    return [item.get(name) for item in items(value) if type(item) is dict]


def choice(value: Any, names: frozenset[str]) -> Any:
    return [item[name] for item in items(value) if type(item) is dict for name in item if name in names]


def typed(value: Any, spelled: str, plain: str, shapes: tuple[type, ...]) -> Any:
    """`plain.ofType(T)`: the choice's own spelling, else an ordinary element that has the type's shape."""
    found = []
    for item in items(value):
        if type(item) is dict:
            found += items(item.get(spelled)) or [each for each in items(item.get(plain)) if type(each) in shapes]
    return found


def having(value: Any, name: str, wanted: Any) -> Any:
    return [item for item in items(value) if type(item) is dict and item.get(name) == wanted]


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
