"""`detl trace` backwards: from a row of the CDM to its rule, its run and its source record."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from detl.authoring.tracing.fates import Fate, id_column, row_fates
from detl.authoring.tracing.history import History, looking_back
from detl.cdm.catalog import read_tables
from detl.db.connections import Connections
from detl.db.session import Db
from detl.db.sql import ident, literal
from detl.errors import DetlError, UsageError, suggestion
from detl.model.rules import DERIVED_RULE
from detl.pipeline.setup import Setup
from detl.project.folder import Project
from detl.state import given, provenance


@dataclass(frozen=True)
class RowTrace:
    table: str
    id: str
    partner: str | None = None  # None: detl did not write the row
    rule: str | None = None
    rule_file: str | None = None
    rule_line: int | None = None
    run: int | None = None  # the one that last changed the row
    published_at: str | None = None
    records: Sequence[Fate] = ()  # the one that is loaded, then those that it beat
    notes: Sequence[str] = ()


def trace_row(project: Project, connections: Connections, db: Db, table: str, id_: str) -> RowTrace:
    """`table` is in the CDM unless it names its schema."""
    row = _row(project, db, table.lower(), id_)
    found = RowTrace(table.lower(), id_, row.detl_partner, row.detl_rule, run=row.detl_run)
    if not row.detl_partner:
        return replace(found, notes=["detl did not write this row."])
    when = provenance.published_at(db, row.detl_run, row.detl_partner)
    found = replace(found, published_at=when.isoformat() if when else None)
    if row.detl_rule == DERIVED_RULE:
        return replace(found, rule=None, notes=["detl derived this row from other rows of the CDM."])
    try:
        with looking_back(Setup.of(project, row.detl_partner, connections), db) as history:
            found = _with_source(found, row, history)
            return replace(found, notes=[*found.notes, *_linked(db, found)])
    except DetlError as error:
        return replace(found, notes=[f"Its source cannot be told: {error}"])


def _with_source(found: RowTrace, row: Any, history: History) -> RowTrace:
    rule = next((each for each in history.rules if each.name == row.detl_rule), None)
    if not rule:
        return replace(found, notes=["The partner's last run had no rule of this name."])
    place = rule.problem("")
    found = replace(found, rule_file=place.file, rule_line=place.line)
    if not history.is_published(rule):
        return replace(found, notes=["A later run has computed this rule and not published. Trace again once one has."])
    fates = row_fates(history.run, rule, f"_key = {literal(str(row.detl_key))}", occurrence=row.detl_occurrence)
    records = [history.with_resources(rule, fate) for fate in sorted(fates, key=lambda fate: fate.outcome != "loaded")]
    return replace(found, records=records)


def _linked(db: Db, found: RowTrace) -> list[str]:
    is_shared = found.table.rpartition(".")[2] in given.ELECTED
    if not (is_shared and (partners := ", ".join(provenance.linked_partners(db, int(found.id))))):
        return []
    return [f"This person is a patient of {partners}. The row is that of the first by precedence who gives one."]


def _row(project: Project, db: Db, name: str, id_: str) -> Any:
    schema, _, bare = name.rpartition(".")
    schema = schema or project.settings.cdm_schema
    tables = {each.name: each for each in read_tables(db, schema).values() if "detl_key" in each.columns}
    if bare not in tables:
        raise UsageError(f'detl loads no table "{name}".{suggestion(bare, tables)}')
    column = id_column(project.settings, tables[bare], schema == project.settings.cdm_schema)
    try:
        value = literal(str(uuid.UUID(id_))) if column == "detl_key" else int(id_)
    except ValueError:
        raise UsageError(f"A row of {name} is found by its {column}, and that is not one.") from None
    lineage = "detl_partner, detl_rule, detl_key, detl_occurrence, detl_run"
    if row := db.one(f"SELECT {lineage} FROM {ident(schema, bare)} WHERE {ident(column)} = {value}"):
        return row
    raise DetlError(f"{name} has no row with the {column} {value}.")
