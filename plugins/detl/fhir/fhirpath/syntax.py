"""FHIRPath text to a tree."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple


class PathError(Exception):
    """A path that cannot be compiled. `position` counts characters from 0."""

    def __init__(self, message: str, position: int) -> None:
        super().__init__(message)
        self.position = position

    def placed(self, words: str, path: str) -> str:
        """`words` say where in its view the path is."""
        return f'{words}, character {self.position + 1} of "{path}": {self}'


@dataclass(frozen=True)
class Node:
    # Left out of equality, so that the same step in two paths is computed once.
    position: int = field(compare=False)


@dataclass(frozen=True)
class Literal(Node):
    value: str | int | Decimal | bool | None
    spelling: str  # tells apart 1, 1.0 and true, which Python holds equal
    is_date: bool = False


@dataclass(frozen=True)
class Variable(Node):
    name: str  # with its % or $


@dataclass(frozen=True)
class Member(Node):
    focus: Node
    name: str


@dataclass(frozen=True)
class Call(Node):
    focus: Node
    name: str
    arguments: tuple[Node, ...]


@dataclass(frozen=True)
class Operation(Node):
    operator: str
    operands: tuple[Node, ...]


class Token(NamedTuple):
    kind: str
    text: str
    position: int


THIS = Variable(0, "$this")

_TOKEN = re.compile(
    r"""(?P<blank>\s+|//[^\n]*|/\*.*?\*/)
      | (?P<string>'(?:[^'\\]|\\.)*')
      | (?P<quoted>`[^`]+`)
      | (?P<number>\d{1,100}(?:\.\d+)?)
      | (?P<time>@T\d\d(?::\d\d(?::\d\d(?:\.\d+)?)?)?)
      | (?P<date>@\d{4}(?:-\d\d(?:-\d\d(?:T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?)?)?)
      | (?P<variable>[%$][A-Za-z_]\w*)
      | (?P<name>[A-Za-z_]\w*)
      | (?P<symbol><=|>=|!=|[-+*/&|=<>.,()\[\]{}])""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_LOOSEST_FIRST = ("implies", "or xor", "and", "in contains", "= !=", "< <= > >=", "|", "is as", "+ - &", "* / div mod")
_BINDING = {operator: rank for rank, group in enumerate(_LOOSEST_FIRST, 1) for operator in group.split()}
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"} | {character: character for character in "'\"`\\/"}


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    parser = _Parser(_tokens(text))
    tree = parser.expression()
    if parser.next.kind != "end":
        raise parser.expected("an operator or the end")
    return tree


def _tokens(text: str) -> list[Token]:
    tokens, position = [], 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if not match:
            hints = {"'": "this string is never closed", '"': "strings take single quotes"}
            raise PathError(hints.get(text[position], f"unexpected {text[position]!r}"), position)
        if match.lastgroup != "blank":
            tokens.append(Token(match.lastgroup or "", match[0], position))
        position = match.end()
    return [*tokens, Token("end", "", position)]


def _unescape(match: re.Match[str]) -> str:
    # An unknown escape keeps its backslash, so that '\d' works in a pattern as well as '\\d'.
    escape = match[1]
    return chr(int(escape[1:], 16)) if len(escape) > 1 else _ESCAPES.get(escape, match[0])


def _literal(token: Token) -> Literal | None:
    kind, text, position = token
    if kind == "string":
        return Literal(position, re.sub(r"\\(u[0-9a-fA-F]{4}|.)", _unescape, text[1:-1]), text)
    if kind == "number":
        return Literal(position, Decimal(text) if "." in text else int(text), text)
    if kind in ("date", "time"):
        return Literal(position, text.lstrip("@T"), text, is_date=kind == "date")
    if text in ("true", "false"):
        return Literal(position, text == "true", text)
    return None


class _Parser:
    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = tokens[::-1]

    @property
    def next(self) -> Token:
        return self._tokens[-1]

    def expected(self, what: str) -> PathError:
        found = f'"{self.next.text}"' if self.next.text else "the end"
        return PathError(f"expected {what}, found {found}", self.next.position)

    def expression(self, tighter_than: int = 0) -> Node:
        left = self._signed()
        while (binding := _BINDING.get(self.next.text, 0)) > tighter_than:
            _, operator, position = self._tokens.pop()
            right = self.expression(binding)
            if operator in ("is", "as"):
                left = Call(position, left, operator, (right,))
            elif operator == "|" and isinstance(left, Operation) and left.operator == "|":
                left = Operation(position, "|", (*left.operands, right))  # flat, as a code list can be long
            else:
                left = Operation(position, operator, (left, right))
        return left

    def _accept(self, symbol: str) -> bool:
        return self.next.text == symbol and bool(self._tokens.pop())

    def _require(self, symbol: str) -> None:
        if not self._accept(symbol):
            raise self.expected(f'"{symbol}"')

    def _signed(self) -> Node:
        if self.next.text in ("+", "-"):
            _, sign, position = self._tokens.pop()
            return Operation(position, sign, (Literal(position, 0, "0"), self._signed()))
        return self._steps(self._term())

    def _steps(self, node: Node) -> Node:
        while True:
            position = self.next.position
            if self._accept("."):
                node = self._invocation(node)
            elif self._accept("["):
                node = Call(position, node, "[]", (self.expression(),))
                self._require("]")
            else:
                return node

    def _term(self) -> Node:
        token = self.next
        if literal := _literal(token):
            self._tokens.pop()
            return literal
        if token.kind == "variable":
            return Variable(token.position, self._tokens.pop().text)
        if self._accept("{"):
            self._require("}")
            return Literal(token.position, None, "{}")
        if self._accept("("):
            inner = self.expression()
            self._require(")")
            return inner
        return self._invocation(THIS)

    def _invocation(self, focus: Node) -> Node:
        if self.next.kind not in ("name", "quoted"):
            raise self.expected("an element or a function")
        _, name, position = self._tokens.pop()
        if not self._accept("("):
            return Member(position, focus, name.strip("`"))
        arguments = [] if self.next.text == ")" else [self.expression()]
        while self._accept(","):
            arguments.append(self.expression())
        self._require(")")
        return Call(position, focus, name, tuple(arguments))
