"""What is in a column, gathered a batch at a time in memory that does not grow with the rows."""

import hashlib
import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

from detl.errors import Unfit
from detl.rules.sheets.lookalikes import VALUE_PATTERN
from detl.sources import values

T = TypeVar("T")

BATCH = 2000
KEPT_VALUES = 2000
LONGEST_VALUE = 100
DATE_FORMATS = tuple(f"%{a}{mark}%{b}{mark}%Y" for mark in "/-" for a, b in ("md", "dm"))
# What exports write for no value. Whether a partner's "NA" means that is for its file to say.
MARKERS = frozenset(("NULL", "null", "\\N", "NA", "N/A", "n/a", "NaN", "#N/A", "."))

_SKETCH = 1024
_LEADING_ZERO = re.compile(r"0[0-9]|\+")
_MIDNIGHT = re.compile(r"[ T]0?0:00(:00(\.0+)?)?$")


def _is_number(convert: Callable[[str], str], text: str) -> bool:
    return not _LEADING_ZERO.match(text) and bool(convert(text))


def _is_date(date_format: str | None, text: str) -> bool:
    year = values.moment(text, date_format).year
    return not text.isdigit() or 1850 <= year <= 2100 or year == 9999


_READINGS: Mapping[str, Callable[[str], object]] = {
    "boolean": lambda text: text.lower() in ("true", "false"),
    "integer": partial(_is_number, lambda text: values.integer(text, "")),
    "decimal.": partial(_is_number, values.decimal),
    "decimal,": partial(_is_number, lambda text: values.decimal(text, ",")),
    "thousands": re.compile(r"-?[0-9]{1,3}(,[0-9]{3})*").fullmatch,
    "date": partial(_is_date, None),
    "short date": re.compile(r"[0-9]{1,2}([/.-])([0-9]{1,2}|[A-Za-z]{3})\1[0-9]{2}( .*)?").fullmatch,
}


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, BATCH)):
        yield batch


def columns_of(rows: Iterable[Sequence[str]], width: int) -> list[list[str]]:
    """Trimmed, and with empty cells for those that a row lacks."""
    fitted = (row if len(row) == width else [*row, *[""] * width][:width] for row in rows)
    return [list(map(str.strip, column)) for column in zip(*fitted, strict=True)]


def hashed(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()) >> 1


class Tally:
    """`readings` are the ways in which every value so far can be read, apart from MARKERS."""

    def __init__(self, date_formats: Iterable[str] = (), *, keeps_values: bool = True, patients: int = 0) -> None:
        self.filled = self.longest = self.scale = 0
        self.has_times = self.has_values = self.has_negatives = False
        self.markers: set[str] = set()
        self.values: Counter[str] = Counter()  # beyond KEPT_VALUES the frequent ones, whose counts may be too low
        self.readings = dict(_READINGS)
        self.readings |= {each: partial(_is_date, each) for each in date_formats}
        self.has_identifiers = False
        self._keeps_values, self._enough = keeps_values, patients
        self._patients: dict[str, set[int]] = {}
        self._smallest: list[int] = []

    def add(self, cells: Sequence[str], patients: Sequence[str] | None = None) -> None:
        """`patients` says whose each cell is."""
        counts = Counter(filter(None, cells))
        self.filled += counts.total()
        self.longest = max(self.longest, max(map(len, counts), default=0))
        self.markers |= MARKERS.intersection(counts)
        new = [text for text in counts if text not in self.values]
        self._smallest = heapq.nsmallest(_SKETCH + 1, {*self._smallest, *map(hashed, new)})
        self._read([text for text in new if text not in MARKERS])
        if self._keeps_values:
            self._keep(counts, zip(cells, patients, strict=True) if patients else ())

    @property
    def is_counted(self) -> bool:
        """Whether `distinct` is exact."""
        return len(self._smallest) <= _SKETCH

    @property
    def distinct(self) -> int:
        """Beyond the sketch's size it follows from how close together the smallest hashes lie."""
        return len(self._smallest) if self.is_counted else min(_SKETCH * 2**63 // self._smallest[-1], self.filled)

    @property
    def hashes(self) -> list[int]:
        """Of some distinct values, picked as if at random."""
        markers = set(map(hashed, self.markers))
        return [each for each in self._smallest if each not in markers]

    def patients(self, value: str) -> int:
        """Counted no further than the number given at the start."""
        return len(self._patients.get(value, ()))

    def _read(self, texts: list[str]) -> None:
        self.has_values |= bool(texts)
        self.has_negatives = self.has_negatives or any(text[0] == "-" and text[-1].isdigit() for text in texts)
        self.readings = {name: fits for name, fits in self.readings.items() if _all_fit(fits, texts)}
        if {"decimal.", "decimal,"} & set(self.readings):
            self.scale = max([self.scale, *(len(text.replace(",", ".").partition(".")[2]) for text in texts)])
        elif self.readings:
            self.has_times = self.has_times or any(":" in text and not _MIDNIGHT.search(text) for text in texts)
        else:
            self.has_identifiers = self.has_identifiers or any(VALUE_PATTERN.search(text[:300]) for text in texts)

    def _keep(self, counts: Counter[str], owners: Iterable[tuple[str, str]]) -> None:
        self.values.update({text: count for text, count in counts.items() if len(text) <= LONGEST_VALUE})
        if len(self.values) > KEPT_VALUES:
            self.values = Counter(dict(self.values.most_common(KEPT_VALUES // 2)))
            self._patients = {text: found for text, found in self._patients.items() if text in self.values}
        for text, patient in set(owners):
            if patient and text in self.values and len(found := self._patients.setdefault(text, set())) < self._enough:
                found.add(hash(patient))


def _all_fit(fits: Callable[[str], object], texts: list[str]) -> bool:
    try:
        return all(map(fits, texts))
    except Unfit:
        return False
