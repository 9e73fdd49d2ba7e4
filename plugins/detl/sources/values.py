"""Cells to the text that COPY reads, a column at a time. '' is NULL, before and after."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import cache

from detl.errors import Unfit
from detl.files import dates
from detl.files.tabular import UNSTORABLE

# A column's cells, and by row what is wrong with those that were left empty.
Converted = tuple[Sequence[str], dict[int, str]]

_SPECIAL = "\\\t\n\r\0"
_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\n"})
_INTEGER = re.compile(r"([+-]?[0-9]{1,18})(?:([.,])0*)?")
_GROUPED = re.compile(r"[+-]?[0-9]{1,3}(?:[.,'\s][0-9]{3})+(?:[.,][0-9]*)?")
# Groups of three that cannot be decimals: with spaces or apostrophes, more than one, or before a decimal mark.
_SURELY_GROUPED = {
    mark: re.compile(
        rf"[+-]?[1-9][0-9]{{0,2}}(?=([{other}'\u2019 \u00a0\u202f]))(?![{other}][0-9]{{3}}$)"
        rf"(?:\1[0-9]{{3}})+(?:[{mark}][0-9]+)?"
    )
    for mark, other in (".,", ",.")
}
_DECIMAL = re.compile(r"[+-]?(?:[0-9]{1,300}(?:\.[0-9]{0,300})?|\.[0-9]{1,300})(?:[eE][+-]?[0-9]{1,3})?")
_MINUS = "\u2212"  # the typographic one
_IN_ACCOUNTS = re.compile(r"\([0-9.,]+\)|[0-9.,]+-")
_EITHER_WAY = re.compile(r"[0-9]{1,2}[/-][0-9]{1,2}[/-][0-9]{2,4}\b.*|[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{2}\b.*")
_SHORT_YEAR = re.compile(r"[0-9]{1,2}([/.-])[0-9]{1,2}\1[0-9]{2}\b.*")
_USUAL = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][0-2]\d(?<!24):\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?)?", re.ASCII)
_HUGE = re.compile(r"[+-]?(?:[0-9]{19,}(?:[.,][0-9]*)?|[0-9.,]+[eE][+-]?[0-9]{4,})")
_YEAR_ZERO = re.compile(r"0000(?:[0-9]{4}|[./-]).*|[0-9]{1,2}[./-][0-9]{1,2}[./-]0000\b.*")
_TIME_FORMATS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S %p", "%I:%M %p")


def shape(text: str) -> str:
    """What a value looks like, without what it says."""
    masked = re.sub(r"[^\W\d]", "X", re.sub(r"\d", "0", text[:24]))
    return re.sub(r"[^ -~]", "?", masked) + ("..." if len(text) > 24 else "")


def each(cells: Sequence[str], convert: Callable[[str], str]) -> Converted:
    """Dates, codes and numbers repeat, so each is converted once."""
    good, bad = {"": ""}, {}
    for cell in set(cells) - {""}:
        try:
            good[cell] = convert(cell)
        except Unfit as error:
            good[cell], bad[cell] = "", str(error)
    faults = {row: bad[cell] for row, cell in enumerate(cells) if cell in bad} if bad else {}
    return list(map(good.__getitem__, cells)), faults


def escaped(text: str) -> str:
    if text.isprintable() and "\\" not in text:
        return text
    if UNSTORABLE.search(text):
        raise Unfit("the text holds a NUL or half a Unicode character, which PostgreSQL cannot store")
    return text.replace("\r\n", "\n").translate(_ESCAPES)


def texts(cells: Sequence[str]) -> Converted:
    joined = "".join(cells)
    is_special = any(map(joined.__contains__, _SPECIAL)) or (not joined.isascii() and UNSTORABLE.search(joined))
    return each(cells, escaped) if is_special else (cells, {})


def integer(text: str, mark: str = ".") -> str:
    if (match := _INTEGER.fullmatch(_plain(text, mark))) and match[2] in (None, mark):
        return match[1]
    raise Unfit(f'not a whole number of up to 18 digits: it has the shape "{shape(text)}"{_number_hint(text)}')


def decimal(text: str, mark: str = ".") -> str:
    number = _plain(text, mark)
    if mark != ".":
        number = number.replace(".", "?").replace(",", ".")
    if not _DECIMAL.fullmatch(number):
        raise Unfit(f'not a number: it has the shape "{shape(text)}"{_number_hint(text)}')
    return number


def moment(text: str, date_format: str | None = None, latest_year: int | None = None) -> datetime:
    for pattern in _patterns(date_format) if date_format else ():
        with suppress(ValueError):
            when = datetime.strptime(text, pattern)
            if latest_year and "%y" in pattern:
                return when.replace(year=latest_year - (latest_year - when.year) % 100)
            return when
    with suppress(ValueError):
        return dates.numeric(text)
    year = "%y" if _SHORT_YEAR.fullmatch(text) else "%Y"
    if date_format:
        hint = ". A year of two digits is %y" if year not in date_format and year == "%y" else ""
        raise Unfit(f'not a date in ISO form or as "{date_format}": it has the shape "{shape(text)}"{hint}')
    with suppress(ValueError):
        return dates.spelled(text)
    if _EITHER_WAY.fullmatch(text):
        raise Unfit(
            f'a date of the shape "{shape(text)}" can be read in more than one way. '
            f'Set `source.date_format`, such as "%m/%d/{year}" or "%d/%m/{year}"'
        )
    hint = (
        ". If it is a spreadsheet's day number, format the column as dates" if len(text) == 5 and text.isdigit() else ""
    )
    raise Unfit(f'not a date: it has the shape "{shape(text)}"{hint}')


def local(when: datetime, zone: tzinfo | None) -> str:
    """Without a zone on either side, the time stays as it is written."""
    try:
        there = when.astimezone(zone) if when.tzinfo and zone else when
        return datetime.combine(there, there.time()).isoformat()
    except OverflowError:
        return when.replace(tzinfo=None).isoformat()  # 9999-12-31T23:59:59Z stands for "open"


def fhir_moment(text: str) -> datetime:
    """A year, or a year and month, stands for its first day."""
    try:
        return dates.iso(text + {4: "-01-01", 7: "-01"}.get(len(text), ""))
    except ValueError:
        if text[16:19] == ":60":  # a leap second
            return fhir_moment(f"{text[:16]}:59{text[19:]}")
        raise Unfit(f'not a date: it has the shape "{shape(text)}"') from None


def usual_local(text: str, zone: tzinfo | None) -> str | None:
    """What `local` gives, for the usual forms of ISO dates and times alone. It is several times as fast."""
    if not _USUAL.fullmatch(text):
        return None
    try:
        when = datetime.fromisoformat(text)
        if zone and when.tzinfo not in (None, zone):
            text = when.astimezone(zone).isoformat()
    except (ValueError, OverflowError):
        return None
    whole = f"{text[:10]}T{text[11:19] or '00:00:00'}"
    return f"{whole}.{when.microsecond:06}" if when.microsecond else whole


def fhir_local(text: str, zone: tzinfo | None) -> str:
    return usual_local(text, zone) or local(fhir_moment(text), zone)


def instant(text: str) -> str:
    return fhir_local(text, UTC) + "Z"


def is_unstorable(text: str, type_: str) -> bool:
    """Of a cell that is unfit: whether it is of its type, but beyond what PostgreSQL can hold."""
    pattern = {"integer": _HUGE, "decimal": _HUGE, "date": _YEAR_ZERO, "timestamp": _YEAR_ZERO}.get(type_)
    return bool(UNSTORABLE.search(text) or (pattern and pattern.fullmatch(text)))


def is_number_with(text: str, mark: str) -> bool:
    """Whether it has this decimal mark, and would be a number if that were the one in use."""
    return mark in text and bool(_DECIMAL.fullmatch(_plain(text, mark).replace(mark, ".")))


def _plain(text: str, mark: str) -> str:
    text = text.replace(_MINUS, "-")
    grouped = _SURELY_GROUPED[mark].fullmatch(text) if mark else None
    return text.replace(grouped[1], "") if grouped else text


def _number_hint(text: str) -> str:
    if _GROUPED.fullmatch(text):
        return ". A thousands separator is read only where it cannot be a decimal mark, as in 1,250.25"
    if _IN_ACCOUNTS.fullmatch(text):
        return ". A negative number needs its - in front"
    if any(each.isdigit() and not each.isascii() for each in text):
        return ". Only the plain digits 0 to 9 are read"
    return ""


@cache
def _patterns(date_format: str) -> tuple[str, ...]:
    """One format serves a partner's dates and its times, whether or not it has a time itself."""
    if "%p" in date_format:  # strptime would pass over it
        date_format = date_format.replace("%H", "%I")
    day = re.split(r"[ T:,]*%[HIX]", date_format)[0]
    if not re.search("%[Yy]", day):  # the time comes before the year
        return (date_format,)
    return (date_format, day, *(f"{day} {time}" for time in _TIME_FORMATS))
