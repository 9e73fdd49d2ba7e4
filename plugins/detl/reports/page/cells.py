"""Counts, and which of them are too small to show."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Cell:
    key: int | None
    count: int
    persons: int


@dataclass(frozen=True)
class SmallCells:
    limit: int

    def is_small(self, number: int) -> bool:
        return 0 < number <= self.limit

    def text(self, number: int) -> str:
        return f"≤ {self.limit}" if self.is_small(number) else f"{number:,}"

    def shown(self, cells: Iterable[Cell], *, disjoint: bool = False) -> list[Cell]:
        """Without the small ones, and without the next smallest if the total would give those away.

        Cells are `disjoint` if no person is in two. One without a key is never shown.
        """
        ranked = sorted(cells, key=lambda cell: (cell.persons, cell.count, cell.key or 0))
        hidden = [cell for cell in ranked if cell.key is None or self.is_small(cell.persons)]
        others = [cell for cell in ranked if not (cell.key is None or self.is_small(cell.persons))]
        return others[self.is_small(_fewest_persons(hidden, disjoint)) :]


def _fewest_persons(cells: Sequence[Cell], disjoint: bool) -> int:
    persons = [cell.persons for cell in cells]
    return sum(persons) if disjoint else max(persons, default=0)
