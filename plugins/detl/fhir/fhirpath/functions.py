"""The FHIRPath functions that only need the values of their focus and arguments."""

import calendar
import re
from base64 import b64decode
from collections.abc import Callable, Iterator
from decimal import Decimal
from email.message import Message
from functools import partial
from typing import Any, NamedTuple

from detl.errors import Unfit
from detl.fhir.fhirpath.operators import NUMBERS, TESTS, decimal, union
from detl.fhir.values import items, kind, single


class Function(NamedTuple):
    apply: Callable[..., Any]
    least: int = 0  # arguments
    most: int = 0
    needs_focus: bool = True  # without any item in its focus, it gives none


def _expect(wanted: type, value: Any) -> Any:
    item = single(value)
    if item is not None and type(item) is not wanted:
        raise Unfit(f"expected {kind(wanted())}, found {kind(item)}")
    return item


def _on_text(apply: Callable[..., Any], arguments: int = 0) -> Function:
    def checked(*values: Any) -> Any:
        for value in values:
            if type(value) is not str:
                texts = [_expect(str, value) for value in values]
                return None if None in texts else apply(*texts)
        return apply(*values)

    return Function(checked, arguments, arguments)


def _at(value: Any, index: Any) -> Any:
    found, index = items(value), _expect(int, index)
    return found[index] if index is not None and 0 <= index < len(found) else None


def _join(value: Any, separator: Any = None) -> str:
    return (_expect(str, separator) or "").join([_expect(str, item) for item in items(value)])


def _substring(value: Any, start: Any, length: Any = None) -> Any:
    text, start, length = _expect(str, value), _expect(int, start), _expect(int, length)
    if text is None or start is None or not 0 <= start < len(text):
        return None
    return text[start:] if length is None else text[start : start + max(length, 0)]


def _matches(value: Any, pattern: re.Pattern[str]) -> bool | None:
    text = _expect(str, value)
    return None if text is None else pattern.search(text) is not None


def _to_string(value: Any) -> str | None:
    item = single(value)
    if type(item) is bool:
        return "true" if item else "false"
    if type(item) in NUMBERS:
        number = decimal(item)
        return format(number, "f" if abs(number.adjusted()) < 100 else "E")  # 1e999999999 would fill the memory
    return item if type(item) is str else None


def _to_integer(value: Any) -> int | None:
    item = single(value)
    is_whole = type(item) in (int, bool) or (type(item) is str and re.fullmatch(r"[+-]?[0-9]{1,100}", item))
    return int(item) if is_whole else None


def _to_decimal(value: Any) -> Decimal | None:
    item = single(value)
    is_number = type(item) in (*NUMBERS, bool) or (type(item) is str and re.fullmatch(r"[+-]?[0-9]+(\.[0-9]+)?", item))
    return decimal(item) if is_number else None


def _extreme(beats: Callable[[Any, Any], bool | None], value: Any) -> Any:
    best = None
    for item in items(value):
        best = item if best is None or beats(item, best) else best
    return best


def _last_day(item: Any) -> Any:
    if type(item) is list:
        return list(map(_last_day, items(item)))
    if not (type(item) is str and len(item) < 8 and re.fullmatch(r"[0-9]{4}(-0[1-9]|-1[0-2])?", item)):
        return item
    year, month = int(item[:4]), int(item[5:] or 12)
    return f"{item[:4]}-{month:02}-{calendar.monthrange(year, month)[1]}"


def _attached_texts(attachments: Any) -> Iterator[str]:
    """Of those that hold their data and whose content type is text."""
    for attachment in items(attachments):
        if type(attachment) is dict and type(data := attachment.get("data")) is str:
            header = Message()
            header["Content-Type"] = type_ = str(attachment.get("contentType")).encode("ascii", "replace").decode()
            try:
                if type_.lower().startswith("text/"):
                    yield b64decode("".join(data.split()), validate=True).decode(header.get_content_charset("utf-8"))
            except (ValueError, LookupError):
                raise Unfit("the attachment is not base64 of text in its content type's charset") from None


FUNCTIONS = {
    "[]": Function(_at, 1, 1),
    "contains": _on_text(str.__contains__, 1),
    "count": Function(lambda value: len(items(value)), needs_focus=False),
    "distinct": Function(union),
    "endsWith": _on_text(str.endswith, 1),
    "getText": Function(lambda value: list(_attached_texts(value))),
    "indexOf": _on_text(str.find, 1),
    "join": Function(_join, 0, 1, needs_focus=False),
    "last": Function(lambda value: items(value)[-1:]),
    "lastDay": Function(_last_day),
    "length": _on_text(len),
    "lower": _on_text(str.lower),
    "matches": Function(_matches, 1, 1),
    "max": Function(partial(_extreme, TESTS[">"])),
    "min": Function(partial(_extreme, TESTS["<"])),
    "replace": _on_text(str.replace, 2),
    "split": _on_text(lambda text, separator: text.split(separator) if separator else list(text), 1),
    "startsWith": _on_text(str.startswith, 1),
    "substring": Function(_substring, 1, 2),
    "tail": Function(lambda value: items(value)[1:]),
    "toDecimal": Function(_to_decimal),
    "toInteger": Function(_to_integer),
    "toString": Function(_to_string),
    "trim": _on_text(str.strip),
    "union": Function(union, 1, 1, needs_focus=False),
    "upper": _on_text(str.upper),
}
