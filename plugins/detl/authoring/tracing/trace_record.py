"""`detl trace` forwards: from a source record to where it went, or why it went nowhere."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from detl.authoring.tracing.fates import Fate, filtered_fates, row_fates
from detl.authoring.tracing.history import History, looking_back
from detl.cdm.catalog import read_table
from detl.db.session import Db
from detl.db.sql import ident, idents, literal
from detl.errors import DetlError, Problem, UsageError, suggestion
from detl.model.feeds import StagedTable
from detl.model.partner_tables import shadow
from detl.pipeline.setup import Setup
from detl.rules.sheets.sheet import sql_name
from detl.state.part_lines import at_line
from detl.state.parts import Part
from detl.state.provenance import Origin, of_record, problems_at

_REASONS = {
    "deleted": "it deletes the record",
    "duplicate": "the same record comes again",
    "superseded": "there is a newer version",
    "filtered": "the view gives no row for it",
    "rejected": "it was set aside when it was read",
}


@dataclass(frozen=True)
class Staged:
    """A record in one table or view."""

    table: str
    outcome: str  # "staged", or why rules do not see it
    reason: str | None = None
    winner: Origin | None = None
    fates: Sequence[Fate] = ()  # by the rules whose PRIMARY record it is, also through other rules' tables
    joined_by: Sequence[str] = ()  # the rules that read its table in another way
    unpublished: Sequence[str] = ()  # the rules that have not been published since staging changed


@dataclass(frozen=True)
class Record:
    origin: Origin
    tables: Sequence[Staged]


@dataclass(frozen=True)
class RecordTrace:
    partner: str
    records: Sequence[Record]  # several if there are versions, or a Bundle on one line
    problems: Sequence[Problem]  # that reading found on their lines


def trace_line(setup: Setup, db: Db, file: str, line: int) -> RecordTrace:
    """`file` is a path within the source's folder, or the end of one."""
    with looking_back(setup, db) as history:
        parts = _parts(history, file)
        there = " OR ".join(f"({at_line(db, part.id, line)})" for part in parts)
        feeds = [feed for name, feed in setup.source.feeds.items() if any(part.feed == name for part in parts)]
        tables = [table.name for feed in feeds for table in feed.tables]
        records = _records(history, dict.fromkeys(tables, f"({there})"))
        problems = [problem for part in parts for problem in problems_at(db, part.id, line)]
    if not (records or problems):
        why = "It may be a header, a later line of a record, of a type that no view reads, or an older version."
        why = "The file was read, but its delivery is not staged." if parts[-1].state == "incoming" else why
        raise DetlError(f"No staged record starts at {parts[-1].path} line {line}. {why}")
    return RecordTrace(setup.partner.name, records, problems)


def trace_resource(setup: Setup, db: Db, resource: str) -> RecordTrace:
    """`resource` is Type/id."""
    type_, _, id_ = resource.partition("/")
    if setup.partner.source.gives_tables or not id_:
        raise UsageError("A resource is written as Type/id, and only a FHIR source has any.")
    with looking_back(setup, db) as history:
        types = history.resource_types
        if type_ not in types.values():
            raise DetlError(f'No staged view reads "{type_}".{suggestion(type_, types.values())}')
        return _traced(history, {view: f"_id = {literal(id_)}" for view in types if types[view] == type_})


def trace_key(setup: Setup, db: Db, table: str, key: Sequence[str]) -> RecordTrace:
    """`key` has a value for each key column of the layout's table."""
    with looking_back(setup, db) as history:
        if not (found := history.tables.get(sql_name(table))):
            raise DetlError(f'No table "{table}" is staged.{suggestion(table, history.tables)}')
        if not found.key or len(key) != len(found.key):
            how = (
                f"Give --key for each of: {', '.join(found.key)}."
                if found.key
                else "It has none: use --file and --line."
            )
            raise UsageError(f"That is not a key of {found.name}. {how}")
        same = (f"{ident(column)}::text = {literal(value)}" for column, value in zip(found.key, key, strict=True))
        return _traced(history, {found.name: " AND ".join(same)})


def _traced(history: History, conditions: Mapping[str, str]) -> RecordTrace:
    if not (records := _records(history, conditions)):
        raise DetlError("No such record is staged: it was never read, or it has left the source.")
    origins = dict.fromkeys((each.origin.record >> 32, each.origin.line) for each in records)
    problems = [problem for part, line in origins for problem in problems_at(history.run.db, part, line)]
    return RecordTrace(history.run.partner.name, records, problems)


def _parts(history: History, file: str) -> list[Part]:
    state = history.run.state
    parts = sorted((part for feed in state.feeds.all() for part in state.parts.of_feed(feed.name)), key=lambda p: p.id)
    paths = {part.path for part in parts}
    # A path may also be given from further up, as a shell completes it.
    longer = sorted((path for path in paths if f"/{file}".endswith(f"/{path}")), key=len)[-1:]
    matching = longer or sorted(path for path in paths if path.endswith(f"/{file}"))
    if len(matching) > 1:
        raise UsageError(f'{len(matching)} files are named "{file}". Give its folder too, as in {matching[0]}.')
    if not matching:
        raise DetlError(
            f'No file "{file}" has been read.{suggestion(file, paths)} '
            "A file is read once a run finds it and, for CSV, a table of the layout matches its name."
        )
    return [part for part in parts if part.path == matching[0]]


def _records(history: History, conditions: Mapping[str, str]) -> list[Record]:
    found: dict[Origin, list[Staged]] = {}
    for table in (history.tables[name] for name in conditions if name in history.tables):
        for row in history.run.db.all(_versions(history, table, conditions[table.name])):
            if place := of_record(history.run.db, row.record, row.line):
                type_ = history.resource_types.get(table.name)
                place = replace(place, resource=type_ and f"{type_}/{row.id}")
                found.setdefault(place, []).append(_staged(history, table, row))
    return [Record(place, found[place]) for place in sorted(found, key=lambda place: place.record)]


def _versions(history: History, table: StagedTable, condition: str) -> str:
    """A query for the records in a staging table and in its shadow."""
    run, id_ = history.run, "_id" if table.versioned else "NULL"
    columns = f"DISTINCT _record AS record, _line AS line, {id_} AS id"
    query = f"SELECT {columns}, NULL AS outcome FROM {run.own(table.name)} WHERE {condition}"
    if run.db.exists(run.own(shadow(table.name))):
        query += f" UNION ALL SELECT {columns}, _outcome FROM {run.own(shadow(table.name))} WHERE {condition}"
    return query


def _staged(history: History, table: StagedTable, row: Any) -> Staged:
    if row.outcome:
        return Staged(table.name, row.outcome, _REASONS[row.outcome], _winner(history, table, row))
    readers = [rule for rule in history.rules if table.name in rule.reads]
    return Staged(
        table.name,
        "staged",
        fates=list(_fates(history, table.name, row.record)),
        joined_by=[rule.name for rule in readers if rule.primary != table.name],
        unpublished=[rule.name for rule in readers if rule.primary == table.name and not history.is_current(rule)],
    )


def _winner(history: History, table: StagedTable, row: Any) -> Origin | None:
    run, key = history.run, idents(table.key)
    lost = read_table(run.db, run.schema, shadow(table.name))
    if not (lost and table.key and set(table.key) <= set(lost.columns)):  # the layout has changed since
        return None
    own = f"SELECT {key} FROM {run.own(lost.name)} WHERE _record = {row.record}"
    current = run.db.one(f"SELECT _record, _line FROM {run.own(table.name)} WHERE ({key}) IN ({own}) LIMIT 1")
    return of_record(run.db, *current) if current else None


def _fates(history: History, table: str, record: int) -> Iterator[Fate]:
    """A row of a rule's own table keeps the number of its PRIMARY record."""
    filled: dict[str, None] = {}
    for rule in (rule for rule in history.rules if rule.primary == table and history.is_current(rule)):
        where = f"_record = {record}"
        fates = row_fates(history.run, rule, where) or filtered_fates(history.run, rule, where, 1)
        yield from (history.with_resources(rule, fate) for fate in fates)
        if rule.fills and any(fate.outcome == "loaded" for fate in fates):
            filled[rule.fills] = None
    for each in filled:
        yield from _fates(history, each, record)
