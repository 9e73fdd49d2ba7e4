"""Shift and Truncate (Hripcsak and others, 2016): the rows that can be shown without giving a person's shift away.

A row is shown only if its shifted date lies in a window that is the same for all persons. What is shown must not
depend on the rows beyond the window either, or the release in which it changes would date them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from detl.cdm.tables import DERIVED, Column, Table
from detl.db import temporary
from detl.db.session import Db
from detl.db.sql import ident, literal, template
from detl.db.temporary import Temp, TempTable
from detl.model.rules import DERIVED_RULE
from detl.operations.export.extracts import person_tables
from detl.reports.reading import FoundCdm

_ERAS = {"condition_era": "condition", "drug_era": "drug"}
_PERIODS = ("observation_period", "payer_plan_period")  # a part of one is as true as the whole
_SEEN_TO_THE_END = ("visit_occurrence", "payer_plan_period")
_SEEN = TempTable("seen", person_id="bigint", last="date")


@dataclass(frozen=True)
class Window:
    """Of shifted dates."""

    first: date
    last: date

    def of_person(self) -> tuple[str, str]:
        """Expressions for its ends in true dates, for a person `s`."""
        return f"(DATE '{self.first}' - s.shift)", f"(DATE '{self.last}' - s.shift)"


def dates(table: Table) -> list[Column]:
    """The first is the row's start."""
    return [column for column in table.columns.values() if column.type.startswith(("date", "timestamp"))]


def truncated(db: Db, cdm: FoundCdm, shifts: Temp, window: Window) -> dict[str, Temp]:
    """Temporary tables with the names of the persons' tables, and true dates. Persons without a row leave `shifts`."""
    tables = [cdm.standard[name] for name in person_tables(cdm)]
    events = [table for table in tables if table.name not in (*DERIVED, "person")]
    found = {table.name: _copy(db, table.name, _cut(cdm, table, shifts, window)) for table in events}
    days = " UNION ALL ".join(query for table in events for query in _sightings(table, found[table.name]))
    seen = _SEEN.fill(db, f"SELECT person_id, max(day) AS last FROM ({days}) AS days GROUP BY 1")
    db.run(f"DELETE FROM {shifts} AS s WHERE NOT EXISTS (SELECT FROM {seen} WHERE person_id = s.person_id)")
    periods = _cut(cdm, cdm.standard["observation_period"], shifts, window, "t.detl_rule")
    queries = {
        "person": f"SELECT t.* FROM {cdm.rows('person')} AS t JOIN {shifts} USING (person_id)",
        "observation_period": template(
            "operations/seen_periods", periods=periods, seen=seen, rule=literal(DERIVED_RULE)
        ),
        **{name: _eras(cdm, name, shifts) for name in _ERAS},
    }
    return found | {name: _copy(db, name, query) for name, query in queries.items()}


def _copy(db: Db, name: str, query: str) -> Temp:
    copy = TempTable(name, person_id="bigint").fill(db, query)
    db.run(f"CREATE INDEX ON {copy} (person_id)")
    return copy


def _cut(cdm: FoundCdm, table: Table, shifts: Temp, window: Window, *more: str) -> str:
    """What goes on beyond the window has not ended yet. If it must have an end, that is the window's."""
    (start, *others), (first, last) = dates(table), window.of_person()
    values = {name: f"t.{ident(name)}" for name in table.columns}
    for each in others:
        value = values[each.name]
        kept = f"CASE WHEN {value}::date BETWEEN {first} AND {last} THEN {value} END"
        values[each.name] = f"least({value}, {last})" if each.required else kept
    end = next((f"t.{each.name}" for each in others if each.required), None)
    for name in (name for name in values if name.startswith("discharge")):
        values[name] = f"CASE WHEN {end} <= {last} THEN {values[name]} END"
    condition = f"t.{start.name} BETWEEN {first} AND {last}"
    if table.name in _PERIODS:
        condition, values[start.name] = (
            f"t.{start.name} <= {last} AND {end} >= {first}",
            f"greatest(t.{start.name}, {first})",
        )
    columns = ", ".join([*(f"{value} AS {ident(name)}" for name, value in values.items()), *more])
    return f"SELECT {columns} FROM {cdm.rows(table.name)} AS t JOIN {shifts} AS s USING (person_id) WHERE {condition}"


def _sightings(table: Table, rows: Temp) -> Iterator[str]:
    start, *others = (each.name for each in dates(table) if each.required)
    for column in [start, *(others if table.name in _SEEN_TO_THE_END else ())]:
        yield f"SELECT person_id, {column} AS day FROM {rows}"


def _eras(cdm: FoundCdm, name: str, shifts: Temp) -> str:
    """Derived anew from the rows that are shown, each under the id of the era in which it starts."""
    persons = f"SELECT person_id FROM {shifts}"
    fresh = template(f"derive/{name}", cdm=temporary.SCHEMA, vocabulary=ident(cdm.schema), persons=persons)
    return template("operations/shown_eras", fresh=fresh, era=name, real=cdm.rows(name), kind=_ERAS[name])
