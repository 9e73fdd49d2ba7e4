"""Achilles results as series to draw. Small cells are not among them, since no refresh writes any."""

from dataclasses import dataclass

from detl.db.session import Db
from detl.db.sql import ident
from detl.project.settings import Settings

Series = dict[str, int]

_TOP = 10
# The hundreds of each event table's analyses.
_TABLES = {"Visits": 2, "Conditions": 4, "Procedures": 6, "Drugs": 7, "Observations": 8, "Measurements": 18}


@dataclass(frozen=True)
class Figures:
    persons: int
    groups: dict[str, Series]  # persons by gender, race and ethnicity
    births: Series  # by year
    observed: Series  # by month
    density: dict[str, Series]  # each table's rows by month
    top: dict[str, Series]  # each table's concepts with the most rows


def figures(db: Db, settings: Settings) -> Figures | None:
    """None before the first refresh."""
    results = ident(settings.results_schema, "achilles_results")
    if not (db.exists(results) and db.has_rows(ident(settings.results_schema, "achilles_analysis"))):
        return None

    def counts(analysis: int, order: str = "1", limit: int | None = None) -> Series:
        query = f"SELECT stratum_1, count_value FROM {results} WHERE analysis_id = %s ORDER BY {order} LIMIT %s"
        return dict(db.all(query, [analysis, limit]))

    def named(analysis: int) -> Series:
        found = counts(analysis, "2 DESC, 1", _TOP)
        query = f"SELECT concept_id::text, concept_name FROM {ident(settings.cdm_schema, 'concept')} WHERE concept_id"
        names = dict(db.all(f"{query} = ANY(%s::integer[])", [list(found)]))
        return {f"{names.get(id_, 'Unknown')} ({id_})" if id_ != "0" else "No concept": n for id_, n in found.items()}

    return Figures(
        sum(counts(1).values()),
        {title: named(id_) for title, id_ in (("Gender", 2), ("Race", 4), ("Ethnicity", 5))},
        counts(3),
        _months(counts(117)),
        {title: found for title, base in _TABLES.items() if (found := _months(counts(base * 100 + 20)))},
        {title: found for title, base in _TABLES.items() if (found := named(base * 100 + 1))},
    )


def _months(series: Series) -> Series:
    return {f"{month[:-2]:0>4}-{month[-2:]}": count for month, count in series.items()}
