"""Two authors' changes to one sheet, put together row by row."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from detl.authoring.editing.sheets import Cells

Rows = Sequence[Cells]


class _Change(NamedTuple):
    start: int
    stop: int
    rows: tuple[tuple[str, ...], ...]  # in the place of the base's rows between those


def merged(base: Rows, mine: Rows, theirs: Rows) -> list[Cells] | None:
    """None if both have changed one row, each in another way. Rows that both add at one place are all kept."""
    changes = sorted(dict.fromkeys([*_changes(base, theirs), *_changes(base, mine)]), key=lambda each: each[:2])
    rows: list[Cells] = []
    done = 0
    for change in changes:
        if change.start < done:
            return None
        rows += [*base[done : change.start], *map(list, change.rows)]
        done = change.stop
    rows += base[done:]
    return rows if len({len(row) for row in rows}) == 1 else None  # else a column has come or gone


def latest_base(bases: Sequence[Rows], theirs: Rows) -> Rows:
    """The first is what the author opened. Each other was sent to be saved, and no answer came."""
    base, *sent = bases
    for rows in sent:
        base = rows if merged(base, rows, theirs) == list(theirs) else base
    return base


def _changes(base: Rows, other: Rows) -> Iterator[_Change]:
    """Where as many rows come as go, each is a change of its own."""
    old, new = list(map(tuple, base)), list(map(tuple, other))
    for kind, start, stop, first, last in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "replace" and stop - start == last - first:
            yield from (_Change(start + n, start + n + 1, (row,)) for n, row in enumerate(new[first:last]))
        elif kind != "equal":
            yield _Change(start, stop, tuple(new[first:last]))
