"""What a source gives of one part: rows, counts and problems."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from detl.model.feeds import StagedTable

KEPT_PROBLEMS = {"error": 100_000, "set aside": 100_000, "warning": 10_000}  # per part; more are counted
MOST_RECORDS = 2**32  # per part
OTHER_FILES = "(other files)"  # in a part's counts: files that hold no data

LINES = "(lines)"  # in place of a table's name: the rows describe the part's lines

# What a part notes for the checks of its delivery.
ABSENT = "absent"  # the columns that its header lacks
RENAMED = "renamed"  # the same, if the header has others that the layout lacks
FILLED = "filled"  # the columns that hold a value in a row that is not a delete
UNAPPLIED = "unapplied"  # the resource types for which it has a patch or a conditional delete
HOMES = "homes"  # the servers that its patients are of
NAMED = "named"  # the servers by whose address it refers to patients that are taken to be the partner's
IMPLIED = "implied"  # the same, where a reference is relative and its entry has the address

_Said = tuple[str, int | None, str, str, bool]


class Rows(NamedTuple):
    table: str
    columns: tuple[str, ...]
    null: str
    text: bytes


class PartWriter(ABC):
    def __init__(self, first_record: int) -> None:
        self.counts: Counter[str] = Counter()  # records by table or resource type
        self.problems: list[tuple[str, int | None, str, str]] = []
        self.severities: Counter[str] = Counter()
        self.keyless = 0  # rows that are set aside and leave no trace in staging
        self.seen: defaultdict[str, set[str]] = defaultdict(set)  # under the names above
        self.has_stopped = False  # at a fault after which nothing can be read
        self._listed: Counter[str] = Counter()
        self._said: set[_Said] = set()
        self._next = first_record

    def records(self, count: int) -> range:
        """Numbers for the next records."""
        self._next += count
        return range(self._next - count, self._next)

    def record(self) -> int:
        self._next += 1
        return self._next - 1

    def write(self, table: StagedTable, columns: Iterable[str], rows: Iterable[str], null: str = "") -> None:
        """Rows as COPY's text format spells them."""
        if text := "\n".join(rows):
            self.store(Rows(table.name, tuple(columns), null, text.encode()))

    def write_lines(self, part: int, first_line: int, records: Sequence[int], digests: bytes) -> None:
        """For each line of a piece, its record's number within the part and its digest."""
        text = f"{part}\t{records[0]}\t{first_line}\t{{{','.join(map(str, records))}}}\t\\\\x{digests.hex()}"
        self.store(Rows(LINES, ("part", "first_record", "first_line", "records", "digests"), "", text.encode()))

    @abstractmethod
    def store(self, rows: Rows) -> None: ...

    def absorb(self, recording: "Recording") -> None:
        """The next piece of the file."""
        if self.has_stopped:
            return
        self.counts.update(recording.counts)
        self.keyless += recording.keyless
        self.has_stopped = recording.has_stopped
        for name, values in recording.seen.items():
            self.seen[name].update(values)
        for said, is_of_file in recording.calls:
            self.file_problem(*said[:4]) if is_of_file else self.problem(*said)
        for severity, counts in recording.unkept.elements():
            self.problem(severity, None, "", "", counts)
        for rows in recording.rows:
            self.store(rows)

    def stop(self, line: int | None, place: str, message: str) -> None:
        self.problem("error", line, place, message)
        self.has_stopped = True

    def file_problem(self, severity: str, line: int | None, place: str, message: str) -> None:
        """One that each piece of the file finds anew."""
        if (said := (severity, line, place, message, True)) not in self._said:
            self._said.add(said)
            self.problem(*said)

    def problem(self, severity: str, line: int | None, place: str, message: str, counts: bool = True) -> None:
        """A row that is set aside for several reasons counts once."""
        self.severities[severity] += counts
        self._listed[severity] += 1
        if self._listed[severity] <= KEPT_PROBLEMS[severity]:
            self.problems.append((severity, line, place, message))

    def unlisted(self) -> Iterator[tuple[str, None, str, str]]:
        for severity, count in self._listed.items():
            if count > KEPT_PROBLEMS[severity]:
                yield severity, None, "", f"{count - KEPT_PROBLEMS[severity]:,} more in this file are not listed."


class Recording(PartWriter):
    """Keeps what a piece of a file gives, for the process that has the connection."""

    def __init__(self, first_record: int) -> None:
        super().__init__(first_record)
        self.rows: list[Rows] = []
        self.calls: list[tuple[_Said, bool]] = []
        self.unkept: Counter[tuple[str, bool]] = Counter()  # the calls that come after all that a part lists

    def summary(self) -> list[Any]:
        """All but the rows, as JSON values."""
        seen = {name: sorted(values) for name, values in self.seen.items()}
        return [self.counts, self.keyless, self.has_stopped, self.calls, list(self.unkept.items()), seen]

    @classmethod
    def of(cls, summary: Sequence[Any]) -> "Recording":
        found = cls(0)
        counts, found.keyless, found.has_stopped, found.calls, unkept, seen = summary
        found.seen.update({name: set(values) for name, values in seen.items()})
        found.counts.update(counts)
        found.unkept.update({tuple(kind): count for kind, count in unkept})
        return found

    def store(self, rows: Rows) -> None:
        self.rows.append(rows)

    def problem(self, severity: str, line: int | None, place: str, message: str, counts: bool = True) -> None:
        self.severities[severity] += counts
        self._listed[severity] += 1
        if self._listed[severity] <= KEPT_PROBLEMS[severity]:
            self.calls.append(((severity, line, place, message, counts), False))
        else:
            self.unkept[severity, counts] += 1

    def file_problem(self, severity: str, line: int | None, place: str, message: str) -> None:
        self.severities[severity] += 1
        self.calls.append(((severity, line, place, message, True), True))
