"""FHIRPath's operators at run time. An empty operand gives an empty result unless a function says otherwise."""

import operator
import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import Any

from detl.errors import Unfit
from detl.fhir.values import items, kind, single

NUMBERS = (int, Decimal, float)

_DATE = re.compile(r"\d{4}(-\d\d(-\d\d(T\d\d:\d\d.*)?)?)?", re.ASCII)


def decimal(number: int | Decimal | float) -> Decimal:
    return Decimal(repr(number) if type(number) is float else number)


def equal(left: Any, right: Any) -> bool | None:
    if type(left) is type(right) and type(left) in (str, int):
        return bool(left == right)
    lefts, rights = items(left), items(right)
    if not lefts or not rights:
        return None
    return len(lefts) == len(rights) and all(map(_same, lefts, rights))


def equal_dates(left: Any, right: Any) -> bool | None:
    """Equality where one side is known to be a date. Two plain strings might as well be codes."""
    lefts, rights = items(left), items(right)
    if len(lefts) == len(rights) == 1 and _is_date(lefts[0]) and _is_date(rights[0]):
        return _compare(operator.eq, lefts, rights)
    return equal(lefts, rights)


def union(*operands: Any) -> list[Any]:
    given, found = items(list(operands)), list[Any]()
    if set(map(type, given)) == {str}:
        return list(dict.fromkeys(given))
    for item in given:
        if not any(_same(item, known) for known in found):
            found.append(item)
    return found


def member(value: Any, collection: Any) -> bool | None:
    item = single(value)
    return None if item is None else any(_same(item, other) for other in items(collection))


def _same(left: Any, right: Any) -> bool:
    if type(left) in NUMBERS and type(right) in NUMBERS:
        return decimal(left) == decimal(right)
    return type(left) is type(right) and left == right


def _is_date(item: Any) -> bool:
    return type(item) is str and _DATE.fullmatch(item) is not None


def _instant(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise Unfit("cannot compare a date and time that is not valid") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _compare_dates(test: Callable[[Any, Any], bool], left: str, right: str) -> bool | None:
    if "T" in left and "T" in right:
        return test(_instant(left), _instant(right))
    if left != right and (left.startswith(right) or right.startswith(left)):
        return None  # one lies within the other, as a day within its month
    return test(left, right)


def _compare(test: Callable[[Any, Any], bool], left: Any, right: Any) -> bool | None:
    left, right = single(left), single(right)
    if left is None or right is None:
        return None
    if type(left) in NUMBERS and type(right) in NUMBERS:
        return test(decimal(left), decimal(right))
    if _is_date(left) and _is_date(right):
        return _compare_dates(test, left, right)
    if type(left) is str and type(right) is str:
        return test(left, right)
    raise Unfit(f"cannot compare {kind(left)} with {kind(right)}")


def _calculate(apply: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    left, right = single(left), single(right)
    if left is None or right is None:
        return None
    if apply is operator.add and type(left) is str and type(right) is str:
        return left + right
    if type(left) not in NUMBERS or type(right) not in NUMBERS:
        raise Unfit(f"cannot calculate with {kind(left)} and {kind(right)}")
    if right == 0 and apply in (operator.truediv, operator.floordiv, operator.mod):
        return None
    # Decimal's // and % cut towards zero, as FHIRPath's do and int's do not.
    result = apply(decimal(left), decimal(right))
    is_whole = apply is operator.floordiv or (type(left) is type(right) is int and apply is not operator.truediv)
    return int(result) if is_whole else result


def _concatenate(left: Any, right: Any) -> str:
    """Here an empty operand counts as an empty string."""
    parts = items([single(left), single(right)])
    for part in parts:
        if type(part) is not str:
            raise Unfit(f"& joins strings, found {kind(part)}: convert it with toString()")
    return "".join(parts)


TESTS: dict[str, Callable[[Any, Any], bool | None]] = {
    "<": partial(_compare, operator.lt),
    "<=": partial(_compare, operator.le),
    ">": partial(_compare, operator.gt),
    ">=": partial(_compare, operator.ge),
}
CALCULATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": partial(_calculate, operator.add),
    "-": partial(_calculate, operator.sub),
    "*": partial(_calculate, operator.mul),
    "/": partial(_calculate, operator.truediv),
    "div": partial(_calculate, operator.floordiv),
    "mod": partial(_calculate, operator.mod),
    "&": _concatenate,
}
