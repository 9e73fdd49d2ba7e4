"""Telling by their digests which lines of a file are still those of the file before it, and numbering the others.

A record's number gives its place in the file, on which `occurrence()` and the choice among equal keys depend. So only
lines that are in the same order as before are kept, and a new line gets a number between those of its neighbours.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from detl.engine.extract.part_writer import MOST_RECORDS

SIZE = 8  # bytes of a digest
NO_DIGEST = bytes(SIZE)  # of a line that is read again in any case

_SPACING = 64
_RUN = 16  # lines that are compared at once
_NEAR = 64  # lines, among which a single line is looked for
_FAR = 100_000  # lines, among which a few in a row are looked for once the trail is lost
_LOST = 16  # lines in a row that were not found


def spacing(lines_before: int) -> int:
    """Between the numbers of a file that is read whole. In a huge one it shrinks, so that they last."""
    return max(min(2**28 // (lines_before + 1), _SPACING), 1)


class Aligned(NamedTuple):
    records: list[int]  # for each line
    new: list[int]  # the indexes of the lines that must be read
    gone: set[int]  # former records


class Alignment:
    def __init__(self, former: Iterator[tuple[list[int], bytes]], unsettled: Collection[int]) -> None:
        self._former, self._unsettled = former, frozenset(unsettled)
        self._records: list[int] = []  # of the former lines that lie ahead
        self._digests = bytearray()
        self._last = -1  # the highest number so far

    def next(self, digests: Sequence[bytes], span: Callable[[int], int], unkept: int) -> Aligned:
        """Of the next lines. `span` says how many the row at an index has. The last `unkept` rows count as new."""
        self._read_ahead(len(digests) + _FAR)
        found, passed = self._found(digests, span)
        former = self._records[:passed]
        del self._records[:passed], self._digests[: passed * SIZE]
        for index in [index for index, record in enumerate(found) if record is not None][-unkept:] if unkept else ():
            found[index] = None
        records = self._numbered(found, self._records[0] if self._records and not unkept else MOST_RECORDS)
        return Aligned(records, [i for i, record in enumerate(found) if record is None], set(former).difference(found))

    def rest(self) -> Iterator[list[int]]:
        """The former records after the last line."""
        yield self._records
        yield from (records for records, _ in self._former)

    def _read_ahead(self, count: int) -> None:
        while len(self._records) < count and (piece := next(self._former, None)):
            records, digests = piece[0], bytearray(piece[1])
            if not self._unsettled.isdisjoint(records):
                for index in (index for index, record in enumerate(records) if record in self._unsettled):
                    digests[index * SIZE : (index + 1) * SIZE] = NO_DIGEST
            self._records += records
            self._digests += digests

    def _found(self, digests: Sequence[bytes], span: Callable[[int], int]) -> tuple[list[int | None], int]:
        """Each line's former record, and how many former lines are passed."""
        former, records, found = self._digests, self._records, list[int | None]()
        place = missed = index = 0
        while index < len(digests):
            if not missed and former.startswith(b"".join(run := digests[index : index + _RUN]), place):
                found += records[place // SIZE : place // SIZE + len(run)]
                index, place = len(found), place + len(run) * SIZE
                continue
            at = former.find(digests[index], place, place + _NEAR * SIZE)
            if at < 0 and missed % _LOST == _LOST - 1:
                at = former.find(b"".join(digests[index : index + 3]), place)
            if at < 0 or at % SIZE:
                found += [None] * span(index)
                index, missed = len(found), missed + 1
            else:
                found.append(records[at // SIZE])
                index, place, missed = index + 1, at + SIZE, 0
        return found, place // SIZE

    def _numbered(self, found: list[int | None], bound: int) -> list[int]:
        """Where new lines have too little room, the lines after them become new too, and make way."""
        records: list[int] = []
        for index, record in enumerate(found):
            waiting = index - len(records)
            if record is None or record - self._last <= waiting + waiting // 4:
                found[index] = None
                continue
            if waiting:
                records += self._spread(waiting, record)
            records.append(record)
            self._last = record
        return records + self._spread(len(found) - len(records), bound)

    def _spread(self, count: int, bound: int) -> list[int]:
        step, last = max(min((bound - self._last) // (count + 1), _SPACING), 1), self._last
        self._last += count * step
        return list(range(last + step, self._last + 1, step))
