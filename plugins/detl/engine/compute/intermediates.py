"""Tables that rules fill for other rules: the winning rows of their work tables, kept like a staging table."""

from collections.abc import Mapping, Sequence

import psycopg

from detl.cdm.catalog import read_table
from detl.db.sql import fingerprint, ident
from detl.db.temporary import KeyTable, TempTable
from detl.engine.compute import failures
from detl.engine.compute.keys import NO_KEY, touched_keys
from detl.engine.compute.picking import KEYS_AT_HAND, is_among, picked
from detl.engine.runs.run import Run
from detl.engine.stage.own_tables import insert, record_change
from detl.errors import Refused
from detl.model.partner_tables import pending, work_table
from detl.model.rules import CompiledRule
from detl.state.versions import StagedState, WorkState, can_follow, versions

_WINNERS = TempTable("winners", _key="uuid", _record="bigint")  # and the table's columns
_RECORDS = KeyTable("records", _record="bigint")  # of those, and of the rows that they replace


def settle(run: Run, name: str, writers: Sequence[CompiledRule]) -> None:
    try:
        _settle(run, name, writers)
    except (psycopg.DataError, psycopg.errors.CannotCoerce):
        types = _types(run, writers)
        clashes = (failures.clash(run, rule, column, types[column]) for rule in writers[1:] for column in rule.values)
        if problems := list(filter(None, clashes)):
            raise Refused(problems) from None
        raise


def is_settled(state: StagedState | None, writers: Sequence[CompiledRule], works: Mapping[str, WorkState]) -> bool:
    seen = {rule.name: works[rule.name].version for rule in writers}
    return state is not None and (state.fingerprint, state.inputs) == (_made_by(writers), seen)


def _made_by(writers: Sequence[CompiledRule]) -> str:
    return fingerprint([(rule.name, rule.order, rule.numbered) for rule in writers])


def _settle(run: Run, name: str, writers: Sequence[CompiledRule]) -> None:
    with run.db.transaction():
        run.db.lock(f"intermediate {run.own(name)}")
        state, works = run.state.staged.get(name), run.state.work.of(rule.name for rule in writers)
        if is_settled(state, writers, works):
            return
        made_by = _made_by(writers)
        if not (state and state.fingerprint == made_by and can_follow(state.inputs, works)):
            state = None
        if state:
            with run.db.for_few_rows():
                records = state.records + _apply_changes(run, name, writers)
        else:
            table = run.own(name)
            run.db.run(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} AS {winners(run, writers, 'true')}")
            records = run.db.value(f"SELECT count(DISTINCT _record) FROM {table} WHERE _record <> 0")
        record_change(run, name, made_by, replaced=not state, records=records, inputs=versions(works))


def _apply_changes(run: Run, name: str, writers: Sequence[CompiledRule]) -> int:
    """Returns the change in the number of records."""
    db, table, changes = run.db, run.own(name), run.own(pending(name))
    at_hand = is_among(KEYS_AT_HAND.fill(db, f"SELECT DISTINCT _key FROM ({touched_keys(run, *writers)}) AS touched"))
    new = _WINNERS.fill(db, winners(run, writers, at_hand))
    records = _RECORDS.fill(db, f"SELECT _record FROM {new} UNION SELECT _record FROM {table} WHERE {at_hand}")
    count = f"SELECT count(DISTINCT _record) FROM {table} WHERE _record <> 0 AND _record IN (TABLE {records})"
    before = db.value(count)
    db.run(f"WITH old AS (DELETE FROM {table} WHERE {at_hand} RETURNING *) INSERT INTO {changes} TABLE old")
    insert(run, name, f"INSERT INTO {table} TABLE {new}; INSERT INTO {changes} TABLE {new}")
    return int(db.value(count) - before)


def _types(run: Run, writers: Sequence[CompiledRule]) -> dict[str, str]:
    """A column has the type that the first rule gives it."""
    types: dict[str, str] = {}
    for rule in writers:
        work = read_table(run.db, run.schema, work_table(rule.name))
        assert work
        types = {name: work.columns[name].base_type for name in rule.values} | types
    return {name: "text" for rule in writers for name in rule.blanks} | types


def winners(run: Run, writers: Sequence[CompiledRule], among: str) -> str:
    types, selects = _types(run, writers), []
    for index, rule in enumerate(writers):
        values = (f"{ident(c) if c in rule.values else 'NULL'}::{t} AS {ident(c)}" for c, t in sorted(types.items()))
        updated = "_updated" if "_updated" in rule.extras else "NULL::timestamptz AS _updated"
        selects.append(
            f"SELECT {', '.join([*values, updated])}, _key, _record, _line, _shared "
            f"FROM ({picked(run, rule, among, index)}) AS r WHERE _outcome IS NULL AND _key <> {NO_KEY}"
        )
    return " UNION ALL ".join(selects)
