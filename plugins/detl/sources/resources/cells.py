"""The values that a view gives, as the text that COPY reads. Each function raises Unfit for one that it cannot take."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from detl.errors import Unfit
from detl.fhir.fhirpath.program import Program
from detl.files.limits import LONGEST_KEY
from detl.model.feeds import SEALED
from detl.sources import values

Convert = Callable[[Any], str]

_NOT_PRIMITIVE = "expected a string, number or boolean, but found an object"


def converters(timezone: str | None) -> Mapping[str, Convert]:
    """For each type of column. None is no value for them."""
    zone = ZoneInfo(timezone) if timezone else None
    return {
        "text": text_of,
        "text[]": array,
        SEALED: _lines,
        "bigint": _integer,
        "numeric": _decimal,
        "boolean": _boolean,
        "date": lambda value: _time(zone, value)[:10],
        "timestamp": partial(_time, zone),
    }


def row_writer(converts: Sequence[Convert]) -> Callable[[Sequence[Any]], str]:
    """Most cells of most rows are empty, and so cost no call."""
    program = Program({}, "row")
    cells = {program.variable(): program.constant(convert) for convert in converts}
    fields = (f"{{'' if {cell} is None else {convert}({cell})}}" for cell, convert in cells.items())
    program.line(f"[{', '.join(cells)}] = row")
    program.line("return f" + repr("\t".join(fields)))
    return program.build()


def array(items: Sequence[Any]) -> str:
    texts = list(map(_spelled, items))
    if not "".join(texts).isalnum():
        texts = [text.replace("\\", "\\\\").replace('"', '\\"') for text in texts]
    return values.escaped('{"' + '","'.join(texts) + '"}') if items else ""


def key(text: str) -> str:
    """Empty if it cannot be one."""
    try:
        return values.escaped(text) if len(text) - text.count("\r\n") <= LONGEST_KEY else ""
    except Unfit:
        return ""


def stamp(updated: str | None, version: str | None) -> str:
    """The two cells `_updated` and `_version`."""
    return f"{values.instant(updated) if updated else ''}\t{key(version) if version else ''}"


def _spelled(value: Any) -> str:
    if type(value) is str:
        return value
    if (kind := type(value)) is dict:
        raise Unfit(_NOT_PRIMITIVE)
    if kind is Decimal and abs(value.adjusted()) < 100:
        return format(value, "f")
    return str(value).lower() if kind is bool else str(value)


def text_of(value: Any) -> str:
    if type(value) is str and value.isprintable() and "\\" not in value:
        return value
    return values.escaped(_spelled(value))


def _lines(value: Any) -> str:
    given: Iterable[Any] = value if type(value) is list else [value]
    return values.escaped("\n".join("" if type(item) is dict else _spelled(item) for item in given))


def _integer(value: Any) -> str:
    if type(value) is int and abs(value) < 10**18:
        return str(value)
    return (text := _spelled(value)) and values.integer(text)


def _decimal(value: Any) -> str:
    if type(value) in (Decimal, int) and len(text := str(value)) < 100 and text[-1].isdigit() and "E" not in text:
        return text
    return (text := _spelled(value)) and values.decimal(text)


def _boolean(value: Any) -> str:
    if (text := "true" if value is True else "false" if value is False else _spelled(value)) in ("true", "false", ""):
        return text
    raise Unfit("not true or false")


def _time(zone: ZoneInfo | None, value: Any) -> str:
    return (text := _spelled(value)) and values.fhir_local(text, zone)
