"""What the page says of persons, events and failed checks. Nothing that leaves this module is a small cell."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from detl.cdm.events import EVENTS
from detl.db.session import Db
from detl.db.sql import template
from detl.reports.quality.measures import measure
from detl.reports.quality.results import Result
from detl.reports.reading import FoundCdm

_TOP = 10
_YEARS_BY_MONTH = 6  # a longer history is drawn by year
_TABLES = (("visit_occurrence", "visit", "visit_start"), *((e.name, e.prefix, e.start) for e in EVENTS))


@dataclass(frozen=True)
class Cell:
    key: int | None
    count: int
    persons: int


@dataclass(frozen=True)
class SmallCells:
    """Which counts are too small to show."""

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


@dataclass(frozen=True)
class Chart:
    title: str
    bars: Sequence[tuple[str, int]]
    rest: int  # what the bars leave of the total
    note: str = ""


@dataclass(frozen=True)
class Population:
    persons: str
    groups: Sequence[Chart]
    births: Chart | None


@dataclass(frozen=True)
class Events:
    table: str
    prefix: str
    rows: int
    persons: int
    mapped: int | None  # None: it, or the rest, is a small cell
    density: Chart
    top: Chart


def population(db: Db, cdm: FoundCdm, small: SmallCells) -> Population:
    cells = _cells(db, template("reports/page/persons", persons=cdm.rows("person"), deaths=cdm.rows("death")))
    total = sum(cell.count for cell in cells["all"])
    if total <= small.limit:
        return Population(small.text(total), [], None)
    shown = {kind: small.shown(found, disjoint=True) for kind, found in cells.items()}
    groups = [
        _ranking(kind.title(), _named(db, cdm, shown[kind][::-1][:_TOP]), total)
        for kind in ("gender", "race", "ethnicity")
    ]
    deaths = [("Died" if cell.key else "No death recorded", cell.count) for cell in shown["died"][::-1]]
    decades = _span(shown["born"])
    births = _series("Decade of birth", shown["born"], decades, lambda decade: f"{decade}0s", total)
    return Population(small.text(total), [*groups, _ranking("Deaths", deaths, total)], births)


def events(db: Db, cdm: FoundCdm, small: SmallCells) -> list[Events]:
    """The tables that hold enough persons. Their density charts share one axis."""
    tables = {}
    for table, prefix, start in _TABLES:
        query = template(
            "reports/page/events", rows=cdm.rows(table), concept=f"{prefix}_concept_id", day=f"{start}_date"
        )
        cells = _cells(db, query)
        if cells["all"] and not small.is_small(cells["all"][0].persons):
            tables[table, prefix] = cells
    years = _span([cell for cells in tables.values() for cell in small.shown(cells["year"])])
    months = _span([cell for cells in tables.values() for cell in small.shown(cells["month"])])
    by_month = bool(months) and max(len(years), len(months) // 12) <= _YEARS_BY_MONTH
    unit, axis, label = ("month", months, _month) if by_month else ("year", years, str)
    found = []
    for (table, prefix), cells in tables.items():
        whole = cells["all"][0]
        density = _series(table, small.shown(cells[unit]), axis, label, whole.count, f"Rows per {unit}")
        top = _ranking(table, _named(db, cdm, _top(cells["concept"], small)), whole.count)
        found.append(Events(table, prefix, whole.count, whole.persons, _mapped(cells["mapped"], small), density, top))
    return found


def is_telling(db: Db, cdm: FoundCdm, small: SmallCells, result: Result) -> bool:
    """The rows that a check counted, or the others that it judged, are few or belong to few persons."""
    found = measure(cdm, result.check)
    if not (found and small.limit) or result.error:
        return False
    if small.is_small(result.violated) or small.is_small(result.among - result.violated):
        return True
    if not cdm.has(found.table, "person_id"):
        return False
    query = template("reports/page/violators", source=found.source(cdm), among=found.among, violated=found.violated)
    return any(map(small.is_small, db.column(query)))


def _cells(db: Db, query: str) -> dict[str, list[Cell]]:
    found = defaultdict(list)
    for kind, *cell in db.all(query):
        found[kind].append(Cell(*cell))
    return found


def _mapped(cells: Sequence[Cell], small: SmallCells) -> int | None:
    return None if any(small.is_small(cell.persons) for cell in cells) else sum(c.count for c in cells if c.key)


def _top(cells: Sequence[Cell], small: SmallCells) -> list[Cell]:
    """The page gives the unmapped rows elsewhere, so they cannot cover a small cell here."""
    shown = small.shown(cell for cell in cells if cell.key or small.is_small(cell.persons))
    return sorted(shown, key=lambda cell: (-cell.count, cell.key))[:_TOP]


def _named(db: Db, cdm: FoundCdm, cells: Sequence[Cell]) -> list[tuple[str, int]]:
    query = f"SELECT concept_id, concept_name FROM {cdm.rows('concept')} AS c WHERE concept_id = ANY(%s::bigint[])"
    names = {**dict(db.all(query, [[cell.key for cell in cells]])), 0: "Unmapped"}
    return [(f"{names.get(cell.key) or 'Unnamed concept'} ({cell.key})", cell.count) for cell in cells]


def _ranking(title: str, bars: Sequence[tuple[str, int]], total: int, note: str = "") -> Chart:
    return Chart(title, bars, total - sum(count for _, count in bars), note)


def _series(
    title: str, cells: Sequence[Cell], axis: range, label: Callable[[int], str], total: int, note: str = ""
) -> Chart:
    counts = {cell.key: cell.count for cell in cells}
    return _ranking(title, [(label(key), counts.get(key, 0)) for key in axis] if cells else [], total, note)


def _span(cells: Sequence[Cell]) -> range:
    keys = [cell.key for cell in cells if cell.key is not None]
    return range(min(keys), max(keys) + 1) if keys else range(0)


def _month(number: int) -> str:
    return f"{number // 12}-{number % 12 + 1:02}"
