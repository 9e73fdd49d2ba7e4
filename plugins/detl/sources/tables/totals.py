"""The rows of totals with which a report or a spreadsheet ends."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from itertools import islice, takewhile

from detl.errors import Unreadable
from detl.files.tabular import Row
from detl.rules.sheets.layout import NUMBERS, TEXTS, LayoutColumn

_AVERAGE = "average|mean|mittelwert"  # these are also the names of things, so they count only beside a total
_TOTAL = re.compile(
    rf"((grand |sub-?)?totals?|sum|summe|gesamt(summe|ergebnis)?|(total |row )?count|{_AVERAGE})?"
    r":? ?(\(?[0-9,]+ (rows?|records?)( affected)?\)?)?"
)
MOST_TOTALS = 4  # rows


def without_totals(
    rows: Iterator[Row], columns: Mapping[int, LayoutColumn], note: Callable[[int], None]
) -> Iterator[Row]:
    """`columns` are by position. `note` gets the line of each row that is left out."""
    last: deque[Row] = deque()
    try:
        for row in rows:
            last.append(row)
            if len(last) > MOST_TOTALS:
                yield last.popleft()
    except Unreadable:
        yield from last
        raise
    totals = list(takewhile(lambda row: _is_total(row[1], columns), reversed(last)))
    if all(re.search(_AVERAGE, "".join(cells).lower()) for _, cells in totals):
        totals = []
    yield from islice(last, len(last) - len(totals))
    for line, _ in reversed(totals):
        note(line)


def _is_total(cells: list[str], columns: Mapping[int, LayoutColumn]) -> bool:
    """It starts with such a word, and has only figures after it. No record has its key, its day or its texts."""
    filled = [(index, cell.strip()) for index, cell in enumerate(cells) if cell.strip()]
    if not filled or not _TOTAL.fullmatch(filled[0][1].lower().rstrip(": ") or "-"):
        return False
    if not all(re.fullmatch(r"[-+$€£%0-9.,' ]+", cell) for _, cell in filled[1:]):
        return False
    first = columns.get(filled[0][0])
    lacking = columns.keys() - dict(filled)
    keys = {index for index, column in columns.items() if column.key or column.required}
    if keys and keys.isdisjoint({*lacking, filled[0][0]}):
        return False
    has_days = any(columns[i].type in ("date", "timestamp") for i, _ in filled[1:] if i in columns)
    is_no_text = not first or first.type not in TEXTS or first.key
    return not has_days and (is_no_text or any(columns[index].type not in NUMBERS for index in lacking))
