"""A Python function, written line by line."""

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import count
from types import CodeType
from typing import Any


class Program:
    """Its body. Nothing from a view may enter it except through `constant`."""

    def __init__(self, names: dict[str, Any], parameters: str = "resource") -> None:
        self.known: ChainMap[Hashable, str] = ChainMap()  # the variables that are sure to be set at this line
        self.booleans: set[str] = set()  # the variables that hold True, False or None
        self.singles: set[str] = set()  # the variables that hold no list
        self._globals = dict(names)
        self._lines = [f"def run({parameters}):"]
        self._numbers = count(1)

    def constant(self, value: object) -> str:
        if value is None or type(value) in (str, bool):
            return repr(value)
        name = self.variable()
        self._globals[name] = value
        return name

    def variable(self) -> str:
        return f"v{next(self._numbers)}"

    def line(self, code: str) -> None:
        self._lines.append("    " * len(self.known.maps) + code)

    def assign(self, code: str) -> str:
        name = self.variable()
        self.line(f"{name} = {code}")
        return name

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self.known = self.known.new_child()
        yield
        self.known = self.known.parents

    @contextmanager
    def blocks(self, headers: Iterable[str]) -> Iterator[None]:
        """Each inside the one before."""
        with ExitStack() as stack:
            for header in headers:
                stack.enter_context(self.block(header))
            yield

    def build(self) -> Callable[..., Any]:
        exec(_compiled("\n".join(self._lines)), self._globals)
        function: Callable[..., Any] = self._globals["run"]
        return function


@lru_cache(maxsize=500)
def _compiled(source: str) -> CodeType:
    return compile(source, "<view>", "exec")
