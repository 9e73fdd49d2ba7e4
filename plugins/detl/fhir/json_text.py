"""JSON text to values, whole or a member at a time.

Half a Unicode character or a number beyond all bounds is valid JSON. Both are let through here, so that they cost the
resource that holds them and not its Bundle.
"""

import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

import msgspec

from detl.files import limits

NOT_JSON = "this is not valid JSON, or it is cut off"
TOO_DEEP = "this JSON is nested more than 500 levels deep"
TOO_LONG = f"a resource or entry is longer than {limits.LONGEST_RESOURCE:,} characters, or a quote is open"
_BLANK = re.compile(r"[ \t\r\n\ufeff]*")  # files that were joined have a byte-order mark where each one starts
_LONGEST_TOKEN = 12  # outside of strings and digits: a fault further from the end is not due to missing text


class NotJson(Exception):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(line, reason)
        self.line, self.reason = line, reason


def _whole(digits: str) -> int | Decimal:
    return int(digits) if len(digits) < 100 else Decimal(digits)


def _decimal(digits: str) -> Decimal:
    try:
        return Decimal(digits)
    except ArithmeticError:
        return Decimal("NaN")


decode_plain = msgspec.json.Decoder(float_hook=Decimal).decode  # raises for all that is odd
_tolerant = json.JSONDecoder(parse_int=_whole, parse_float=_decimal, parse_constant=lambda _: Decimal("NaN")).raw_decode


def decode(text: str) -> Any:
    try:
        return decode_plain(text)
    except (msgspec.DecodeError, ArithmeticError, RecursionError):
        cursor = Cursor([text])
        value = cursor.value()
        cursor.end()
        return value


class Cursor:
    """Goes through a document that comes in pieces, holding only the value that it is at."""

    def __init__(self, pieces: Iterable[str]) -> None:
        self._pieces = iter(pieces)
        self._text, self._at, self._lines_passed = "", 0, 0

    def peek(self) -> str:
        """The next character that is not blank; empty at the end."""
        while True:
            blank = _BLANK.match(self._text, self._at)
            self._at = blank.end() if blank else self._at
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _tolerant(self._text, self._at)
            except RecursionError:
                raise self._fault(self._at, TOO_DEEP) from None
            except json.JSONDecodeError as error:
                is_short = error.msg.startswith("Unterminated") or self._is_near_end(error.pos)
                self._check_length(len(self._text) if is_short else error.pos)
                if not (is_short and self._extend()):
                    raise self._fault(error.pos) from None
            else:
                self._check_length(end)
                if not (self._is_near_end(end) and self._extend()):  # a number may go on
                    self._at = end
                    return value

    def items(self) -> Iterator[Any]:
        return (self.value() for _ in self._members("[", "]"))

    def names(self) -> Iterator[str]:
        """After each, the caller reads or skips its value."""
        for _ in self._members("{", "}"):
            if self.peek() != '"':
                raise self._fault(self._at)
            key = self.value()
            self._take(":")
            yield key

    def skip(self) -> None:
        if self.peek() == "[":
            for _ in self.items():
                pass
        else:
            self.value()

    def end(self) -> None:
        if self.peek():
            raise self._fault(self._at)

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._take(",")
                yield
        self._take(closing)

    def _take(self, character: str) -> None:
        if self.peek() != character:
            raise self._fault(self._at)
        self._at += 1

    def _check_length(self, end: int) -> None:
        if end - self._at > limits.LONGEST_RESOURCE:
            raise self._fault(self._at, TOO_LONG)

    def _is_near_end(self, position: int) -> bool:
        return len(self._text) - position <= _LONGEST_TOKEN

    def _extend(self) -> bool:
        """At least doubles what is left, so that a long value is not parsed over and over."""
        more, wanted = [], len(self._text) - self._at
        for piece in self._pieces:
            more.append(piece)
            wanted -= len(piece.encode())  # which refuses bytes that were not UTF-8
            if wanted < 0:
                break
        if more:
            self._lines_passed += self._text.count("\n", 0, self._at)
            self._text, self._at = "".join([self._text[self._at :], *more]), 0
        return bool(more)

    def _fault(self, position: int, reason: str = NOT_JSON) -> NotJson:
        lines = self._text.count("\n", 0, min(position, len(self._text.rstrip())))
        return NotJson(self._lines_passed + lines + 1, reason)
