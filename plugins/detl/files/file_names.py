"""What people say with a file's name: its date or number, and so its place among others."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from detl.files.dates import MONTHS

_YEAR, _MONTH, _DAY = r"(?P<year>(?:19|20)\d\d)", r"(?P<month>0?[1-9]|1[0-2])", r"(?P<day>0?[1-9]|[12]\d|3[01])"
_YY, _MM, _DD = r"(?P<year>[0-4]\d)", r"(?P<month>0[1-9]|1[0-2])", r"(?P<day>0[1-9]|[12]\d|3[01])"
_NAME = rf"(?<![a-z])(?P<month>{'|'.join(sorted(MONTHS, key=len, reverse=True))})(?![a-z])"
_GAP = r"[-_. /]"
_TIME = r"(?:t(?P<time>\d\d(?:[-_.:]?\d\d){1,2})z?)?"
_SURE, _MONTHS_ALONE, *_CONVENTIONS = (
    [re.compile(rf"(?<!\d){pattern}(?!\d)") for pattern in patterns]
    for patterns in (
        (
            f"{_YEAR}{_GAP}{_MONTH}{_GAP}{_DAY}{_TIME}",
            rf"{_YEAR}{_MM}{_DD}(?:t?(?P<time>\d{{4}}|\d{{6}}))?",
            rf"{_DAY}\.{_MONTH}\.{_YEAR}",
            f"{_DAY}{_GAP}?{_NAME}{_GAP}?{_YEAR}",
            f"{_NAME}{_GAP}?{_DAY},?{_GAP}{_YEAR}",
            f"{_YEAR}{_GAP}?{_NAME}{_GAP}?{_DAY}",
            f"{_DD}-?{_NAME}-?{_YY}",
        ),
        (
            f"{_NAME}{_GAP}?{_YEAR}",
            f"{_YEAR}{_GAP}?{_NAME}",
            f"{_YEAR}{_GAP}{_MM}",
            f"{_MM}{_GAP}{_YEAR}",
            f"(?<![a-z])q(?P<quarter>[1-4]){_GAP}?{_YEAR}",
        ),
        (f"{_MONTH}[-_ ]{_DAY}[-_ ]{_YEAR}", f"{_MM}{_DD}{_YEAR}", f"{_MM}[-_]{_DD}[-_]{_YY}"),
        (f"{_DAY}[-_ ]{_MONTH}[-_ ]{_YEAR}", f"{_DD}{_MM}{_YEAR}", f"{_DD}[-_.]{_MM}[-_.]{_YY}"),
        (f"{_YY}[-_.]{_MM}[-_.]{_DD}",),
    )
)
CONVENTIONS = range(len(_CONVENTIONS))  # the month first, the day first, the year first
_NEAR = 10  # a number that lies further back may have come round again, as the days of a month do
_SUFFIX = re.compile(r"(\.[a-z][a-z0-9]{0,5}|\.parquet)?(\.gz)?$")
_COPY = r"\(\d+\)|(?<![a-z])(?:copy(?: of)?|kopie(?: von)?)(?![a-z])"
_OF_A_PATIENT = re.compile(
    r"((?i:(?<![a-z])(pat|patient|mrn|id)[-_ .]?[0-9])|[A-Z][a-z]+[-_ ,]+[A-Z][a-z])[^/]*\.json(\.gz)?$"
)
_STAMP = re.compile(rf"{_COPY}|(?:(?<![a-z])(?:part|day|week|batch|[vqwt])[-_ ]?)?\d+(?:z(?![a-z]))?")


class Stamp(NamedTuple):
    date: str  # in a form that sorts; empty if the name has none
    rest: str  # the name with @ in its place
    is_sure: bool = True  # not so where a day and a month can be taken for each other


@lru_cache(maxsize=4096)
def stamp(path: str, convention: int = 0) -> Stamp:
    """Where a date can be read in several ways, by this convention if that fits."""
    text = path.casefold()
    if sure := _found(_SURE, text):
        return sure
    readings = [_found(patterns, text) for patterns in _CONVENTIONS]
    if chosen := readings[convention] or next(filter(None, readings), None):
        return chosen._replace(is_sure=len({each.date for each in readings if each}) == 1)
    return _found(_MONTHS_ALONE, text) or Stamp("", text)


def rank(path: str) -> str:
    """Sorts by date, then so that 9 comes before 10 and a name before its variants. Names without a date come first."""
    return f"{stamp(path).date or 0} {re.sub(r'[0-9]+', _padded, _numbered(path))}\t{path}"


def series(path: str) -> tuple[str, str] | None:
    """What the names that are numbered like this one share, and its place among them. Sure dates are all one series."""
    date, _, is_sure = stamp(path)
    numbered = re.match(r"(.*?[0-9@][^/]*)(?:.*[0-9][^/]*)?", _numbered(path))
    if not (numbered and is_sure):
        return None
    shared = "@" if date else re.sub(r"[0-9]+", "#", numbered[1])
    return shared, " ".join([date, *map(_padded, re.finditer(r"[0-9]+", numbered[0]))])


def is_before(first: str, second: str) -> bool:
    """Whether the names leave no doubt of that."""
    one, other = series(first), series(second)
    if not (one and other and one[0] == other[0]):
        dates = [(stamp(first, each).date, stamp(second, each).date) for each in CONVENTIONS]
        return all("" < earlier < later for earlier, later in dates)
    earlier, later = stamp(first).date, stamp(second).date
    if one[1] >= other[1] or earlier != later:
        is_its_month = earlier[:8] == f"{later[:6]}00"
        return one[1] < other[1] and not is_its_month
    numbers = zip(*(re.findall("[0-9]+", _numbered(path)) for path in (first, second)), strict=False)
    low, high = next((pair for pair in numbers if int(pair[0]) != int(pair[1])), ("0", "0"))
    return len(low) != len(high) or int(high) - int(low) <= _NEAR


def delivery(path: str) -> str:
    """The folder whose files arrive together: the topmost, or the one that completes a date. Empty for a file alone."""
    *folders, _ = path.split("/")
    date = stamp(path).date
    for depth in range(1, len(folders) + 1):
        so_far = stamp(folder := "/".join(folders[:depth]))
        is_counted = re.search(r"(?<!\d)(?!(19|20)\d\d(?!\d))\d", folder) and not so_far.date
        if not date or so_far.date == date or is_counted:
            return folder
    return ""


def bare(path: str) -> str:
    """The file's own name without its suffix, its date, its numbers and the marks of a copy."""
    return "_".join(_words(_STAMP.sub(" ", _own(path))))


def undated(path: str) -> str:
    """The file's own name without its suffix, its date and the marks of a copy."""
    return "_".join(_words(re.sub(_COPY, " ", _own(path))))


def is_variant(path: str, of: str) -> bool:
    """Whether it is the other's name with a date or a word beside it, as a later or a kept version is named."""
    own, plain = _own(path), list(_words(_own(of)))
    if "@" in _own(of) or not set(plain) <= set(_words(own)):
        return False
    return "@" in own or is_copy(own) or bool(set(bare(path).split("_")) - set(plain))


def is_copy(path: str) -> bool:
    return bool(re.search(_COPY, path.casefold()))


def may_name_a_patient(path: str, known: Collection[str] = ()) -> bool:
    """Whether it has a word that is not usual in the names of files, or a number that is no date and no short count."""
    if _OF_A_PATIENT.search(path):
        return True
    rest = stamp(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path)).rest
    usual = {*_usual_words(), *MONTHS, *(word for name in known for word in _words(name))}
    words = re.findall(r"[^\W\d_]{2,}|(?<!\d)(?!(?:19|20)\d\d(?!\d))0*[1-9]\d{3,}", rest)
    return any(usual.isdisjoint((word, word.removesuffix("s"), re.sub("ies$", "y", word))) for word in words)


def _found(patterns: Sequence[re.Pattern[str]], text: str) -> Stamp | None:
    if not (match := next(filter(None, (pattern.search(text) for pattern in patterns)), None)):
        return None
    found = match.groupdict("")
    name = found.get("month") or "0"
    month = 3 * int(found["quarter"]) if "quarter" in found else MONTHS.get(name) or int(name)
    year, time = f"20{found['year']}"[-4:], re.sub("[^0-9]", "", found.get("time", ""))
    return Stamp(
        f"{year}{month:02}{int(found.get('day', 0)):02}{time:0<6}", f"{text[: match.start()]}@{text[match.end() :]}"
    )


def _numbered(path: str) -> str:
    """Without its date, its suffix and gaps between words and numbers, and with a month's number for its name."""
    text = re.sub(_NAME, lambda match: f"{MONTHS[match[0]]:02}", _SUFFIX.sub("", stamp(path).rest, count=1))
    return re.sub(r"(?<=[a-z])[-_ ]+(?=[0-9])", "", text)


def _own(path: str) -> str:
    return stamp(_SUFFIX.sub("", PurePosixPath(path).name.casefold(), count=1)).rest


def _words(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r"[^\W_]+", text))


def _padded(match: re.Match[str]) -> str:
    digits = match[0].lstrip("0")
    return f"{len(digits):03}{digits}"


@cache
def _usual_words() -> list[str]:
    return (Path(__file__).parent / "file_words.txt").read_text(encoding="utf-8").split()
