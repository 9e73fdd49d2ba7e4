"""The changed persons' rows, before and after the runs since the last refresh."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from detl.cdm.events import EVENTS
from detl.db.session import Db
from detl.db.sql import ident
from detl.db.temporary import Temp, TempTable
from detl.reports.achilles.analyses import SUBJECTS
from detl.reports.achilles.model import Subject
from detl.reports.achilles.tally import OF_PERSONS, VISITS, WITHOUT_PERSONS, Inputs
from detl.reports.following import Changes

_AT_VISITS = [event.name for event in EVENTS if event.name != "specimen"]

_TOUCHED = TempTable("touched", person_id="bigint")
_MOVED = TempTable("moved", visit_occurrence_id="bigint")
_CHANGED = TempTable("changed", person_id="bigint")
_VISITED = TempTable("visited", visit_occurrence_id="bigint")
_ROWS = TempTable("changed_rows", detl_run="bigint", detl_is_current="boolean")  # and a CDM table's other columns


@dataclass(frozen=True)
class Gathered:
    persons: int
    before: Inputs
    after: Inputs
    subjects: Sequence[Subject]  # those that can have changed


def gather(db: Db, changes: Changes, cdm: Inputs) -> Gathered:
    db.run("SET LOCAL random_page_cost = 1")  # few rows of large tables: by index, wherever there is one
    persons, copies = _find_persons(db, changes), dict[str, Temp]()

    def copy(conditions: Mapping[str, str]) -> None:
        """The rows that are there now, and all that the runs replaced. Where there are none, no table is made."""
        found = {name: f"FROM {cdm[name]} WHERE {where}" for name, where in conditions.items()}
        are_filled = db.value(f"SELECT ARRAY[{', '.join(f'EXISTS (SELECT {each})' for each in found.values())}]")
        for name, is_filled in zip(found, are_filled, strict=True):
            table = VISITS.get(name, name)
            select = f"SELECT *, true AS detl_is_current {found[name]}"
            if table in changes.written:
                select += f" UNION ALL SELECT *, false FROM ({changes.old_rows(table)}) AS t"
            if is_filled or table in changes.written:
                copies[name] = _ROWS.numbered(len(copies)).fill(db, select)

    def inputs(where: str) -> Inputs:
        empty = {name: f"(SELECT * FROM {cdm[name]} WHERE false)" for name in (*OF_PERSONS, *WITHOUT_PERSONS, *VISITS)}
        return {**cdm, **empty, **{name: f"(SELECT * FROM {rows} WHERE {where})" for name, rows in copies.items()}}

    copy(
        dict.fromkeys(OF_PERSONS, f"person_id IN (TABLE {persons})")
        | dict.fromkeys(changes.written.intersection(WITHOUT_PERSONS), changes.is_new)
    )
    if visits := [f"SELECT visit_occurrence_id FROM {copies[table]}" for table in _AT_VISITS if table in copies]:
        visited = _VISITED.fill(db, " UNION ".join(visits))
        copy(dict.fromkeys(VISITS, f"visit_occurrence_id IN (TABLE {visited})"))
    subjects = list(_affected(changes.written, copies))
    return Gathered(persons.rows, inputs(f"{changes.is_new} IS NOT TRUE"), inputs("detl_is_current"), subjects)


def _affected(written: Collection[str], copied: Collection[str]) -> Iterator[Subject]:
    """Steps also read a record's person and periods. An analysis without steps reads only the tables that it names."""
    names = [f"{{{table}}}" for table in written]
    for subject in SUBJECTS:
        if not subject.steps:
            if analyses := [each for each in subject.analyses if any(name in (each.rows or "") for name in names)]:
                yield replace(subject, analyses=tuple(analyses))
        elif "table" not in subject.parts or subject.parts["table"].strip("{}") in copied:
            yield subject


def _find_persons(db: Db, changes: Changes) -> Temp:
    """A record counts under its visit's concept, be that someone else's visit."""
    touched = _TOUCHED.fill(db, changes.persons)
    visits = [
        f"SELECT visit_occurrence_id FROM {ident(changes.schema, table)} "
        f"WHERE person_id IN (TABLE {touched}) AND {changes.is_new} "
        f"UNION SELECT visit_occurrence_id FROM ({changes.old_rows(table)}) AS t"
        for table in changes.written.intersection(VISITS.values())
    ]
    if not visits:
        return touched
    moved = _MOVED.fill(db, " UNION ".join(visits))
    guests = (
        f"SELECT person_id FROM {ident(changes.schema, table)} WHERE visit_occurrence_id IN (TABLE {moved})"
        for table in _AT_VISITS
    )
    return _CHANGED.fill(db, " UNION ".join([f"TABLE {touched}", *guests]))
