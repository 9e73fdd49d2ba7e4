"""The indexes and statistics that a publish leaves its tables with. Safe to repeat."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

from detl.cdm.indexes import STANDARD, missing_indexes
from detl.cdm.tables import DERIVED
from detl.db import side_by_side
from detl.db.session import Db
from detl.db.sql import ident
from detl.db.upkeep import analyze_stale, filled_tables, vacuum_catalog
from detl.engine.runs.run import Run
from detl.engine.stage import staging
from detl.engine.stage.own_tables import build_indexes, lacking_indexes
from detl.model.feeds import StagedTable
from detl.model.partner_tables import MARKS, SET_ASIDE, directory_table, left_out_table, shadow, work_table
from detl.model.rules import CompiledRule
from detl.state import given

_RUNS_PER_VACUUM = 10


@contextmanager
def indexing(run: Run, rules: Sequence[CompiledRule], tables: Sequence[StagedTable]) -> Iterator[None]:
    """Around a publish, which keeps one core busy. Another indexes the partner's tables for the next run meanwhile."""
    wanted = defaultdict[str, list[str]](list)
    for table, *columns in _ways_in(rules, tables):
        wanted[table] += columns

    def build(lacking: Mapping[str, Sequence[str]], connections: int, db: Db) -> None:
        def of(db: Db, table: str) -> None:
            build_indexes(db, run.own(table), lacking[table])

        side_by_side.run_all(db, dict.fromkeys(lacking, ()), of, connections)

    connections, early = staging.connections(run), lacking_indexes(run, wanted)
    is_worth_it = early and connections > 1 and run.db.can_share
    with side_by_side.meanwhile(run.db, partial(build, early, 1)) if is_worth_it else nullcontext():
        yield
    _index_targets(run)
    build(lacking_indexes(run, wanted), connections, run.db)
    if run.id % _RUNS_PER_VACUUM == 0 and run.db.can_share:
        vacuum_catalog(run.db)


def _ways_in(rules: Sequence[CompiledRule], tables: Sequence[StagedTable]) -> Iterator[tuple[str, ...]]:
    """Each a table, and columns by which its rows are looked up."""
    yield MARKS, "_record"
    yield SET_ASIDE, "_key", "record", "scope", "outcome"
    yield directory_table("person"), "name", "_key", "id"
    for table in tables:
        yield from ((name, "_record", *table.key[:1]) for name in (table.name, shadow(table.name)))
    for rule in rules:
        yield work_table(rule.name), "_key", *(each.column for each in rule.references)
        yield from ((directory_table(each.scope), "name", "_key") for each in rule.references)
        if rule.fills:
            yield rule.fills, "_key", "_record"
        if rule.is_incremental:
            yield from ((name(rule.name), "_record") for name in (work_table, left_out_table))
            yield from rule.join_columns


def _index_targets(run: Run) -> None:
    """Building an index holds up other publishes, but no reader."""
    db = run.db
    written = {table for scope in run.state.scopes.all().values() for table in scope.tables}
    places = {ident(*place): place for place in written | {(run.cdm_schema, n) for n in (*DERIVED, *given.ELECTED)}}
    filled = filled_tables(db, list(places))

    def statements() -> list[str]:
        return [each for name in filled for each in _statements(run, places[name], places[name] in written)]

    if statements():
        with db.locked("publish"):
            side_by_side.run_all(db, dict.fromkeys(statements(), ()), Db.run, staging.connections(run))
    analyze_stale(db, filled)


def _statements(run: Run, place: tuple[str, str], has_keys: bool) -> list[str]:
    schema, table = place
    name, own = ident(schema, table), ["detl_key"] if has_keys else []
    if has_keys and run.partner.identity == "identifier" and _has_identifier(run, name):
        own.append("fhir_identifier")
    return missing_indexes(run.db, name, [*(STANDARD.get(table, ()) if schema == run.cdm_schema else ()), *own])


def _has_identifier(run: Run, table: str) -> bool:
    query = "SELECT 1 FROM pg_attribute WHERE attrelid = %s::regclass AND attname = 'fhir_identifier'"
    return bool(run.db.value(query, [table]))
