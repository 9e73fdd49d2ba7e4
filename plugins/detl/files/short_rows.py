"""Telling a file that leaves out empty last cells from one whose rows have lost a cell."""

from collections.abc import Sequence
from itertools import groupby

LOOKED_AT = 1000  # lines at the top of a file

_RAREST = 20  # one row in so many. Fewer may be accidents
_EXCELS_BLOCK = 16  # lines, which Excel makes as wide as the widest of them


def are_a_habit(rows: Sequence[tuple[int, Sequence[str]]], width: int) -> bool:
    """Of a file's first rows, each with its line. A single row never shows which of its cells is missing."""
    if sum(len(cells) < width for _, cells in rows) < max(2, len(rows) / _RAREST):
        return False
    blocks = groupby(rows, lambda row: (row[0] - 1) // _EXCELS_BLOCK)
    is_excels = all(len({len(cells) for _, cells in block}) == 1 for _, block in blocks)
    return is_excels or all(cells[-1].strip() for _, cells in rows)
