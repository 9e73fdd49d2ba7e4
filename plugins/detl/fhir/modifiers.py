"""What may change a resource's meaning in a way that only its author knows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

_encode = msgspec.json.Encoder().encode
_ESCAPED_LETTER = re.compile(rb"\\u00[4-7]")


def may_have_extensions(text: bytes) -> bool:
    """Of a resource's JSON, in which a letter can also be written as an escape."""
    return text.find(b"modifierExtension") >= 0 or (text.find(b"\\") >= 0 and bool(_ESCAPED_LETTER.search(text)))


def modifiers(resource: dict[str, Any], is_plain: bool) -> list[str]:
    """The URLs of its modifier extensions, at any depth, and of its implicit rules."""
    with suppress(ValueError, RecursionError):  # walking every resource would take longer than its views
        is_plain = is_plain or b'"modifierExtension"' not in _encode(resource)
    return [] if is_plain and "implicitRules" not in resource else sorted(set(_urls(resource)))


def _urls(resource: dict[str, Any]) -> Iterator[str]:
    due: list[Any] = [resource]
    if rules := resource.get("implicitRules"):
        yield str(rules)
    while due:
        if type(node := due.pop()) is list:
            due += node
        elif type(node) is dict:
            due += node.values()
            found = node.get("modifierExtension") or []
            for each in found if type(found) is list else [found]:
                yield str(each.get("url") if type(each) is dict else each)
