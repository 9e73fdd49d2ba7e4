"""A scratch load: a partner loaded beside the CDM, to look at its rows or to compare them, and then removed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psycopg

from detl.cdm.catalog import read_tables
from detl.cdm.events import cdm_target
from detl.cdm.tables import DERIVED, NOT_LOADED, cdm_tables
from detl.db.session import Db
from detl.db.sql import ident, idents, literal, template
from detl.engine.runs import lease
from detl.engine.runs.run import Run
from detl.model.partner_tables import scratch_cdm
from detl.model.rules import DERIVED_RULE
from detl.project.partner import Partner
from detl.project.settings import Settings
from detl.state import given, used_ids
from detl.state.links import LINKS
from detl.state.opt_outs import Remnants
from detl.state.partner_state import PartnerState

_OF_LINKED = f"person_id IN (SELECT own_id FROM {LINKS})"
_UNLINKED = f"person_id NOT IN (SELECT person_id FROM {LINKS})"


@dataclass(frozen=True)
class Difference:
    """Numbers of rows. One with other values is both missing and unexpected."""

    rows: int
    missing: int
    unexpected: int


@contextmanager
def scratch_partner(db: Db, settings: Settings, partner: Partner, *, from_source: bool = False) -> Iterator[Partner]:
    """Runs of the real partner wait meanwhile. What a killed load left is removed by the next, or by a run."""
    scratch = partner.scratch()
    schema = scratch_cdm(scratch.name)
    with lease.held(db, scratch.name, alone=True), lease.held(db, partner.name):
        remove(db, scratch)
        with db.transaction():
            db.run(f"CREATE SCHEMA {ident(schema)}")
            last_ids = used_ids.last_ids(db)
            for table in _clinical(settings):
                copy, real = ident(schema, table), ident(settings.cdm_schema, table)
                db.run(f"CREATE TABLE {copy} (LIKE {real} INCLUDING DEFAULTS)")
                if real in last_ids:
                    used_ids.save_last_id(db, copy, last_ids[real])
            for table in (name + given.SUFFIX for name in given.GIVEN):
                db.run(f"CREATE TABLE {ident(schema, table)} (LIKE {ident(given.SCHEMA, table)} INCLUDING GENERATED)")
            if partner.source.is_appended and not from_source:
                Remnants(db, scratch.name).copy_from(partner.name)
        try:
            yield scratch
        finally:
            with suppress(psycopg.OperationalError):
                remove(db, scratch)


def differences(run: Run) -> dict[str, Difference]:
    """A scratch load gives a record the id that it has in the CDM, so references compare as they are."""
    found, real = {}, read_tables(run.db, run.settings.cdm_schema)
    for name in _clinical(run.settings):
        key = cdm_tables(run.settings.cdm_version)[name].key
        own = [column for column in real[name].columns if column in cdm_target(name, run.settings.cdm_version).columns]
        values = idents(column for column in own if not (name in DERIVED and column == key))
        values += ", detl_rule, detl_key, detl_occurrence, detl_n"
        query = template(
            "warehouse/compare",
            values=values,
            expected=_rows(name, run.cdm_schema, run.cdm_schema, f"{values}, detl_partner"),
            actual=_rows(name, run.settings.cdm_schema, given.SCHEMA, f"{values}, detl_partner"),
            partner=literal(run.partner.real_name),
            only=_comparable(name),
        )
        if any(counts := run.db.one(query)):
            found[name] = Difference(*counts)
    return found


def _comparable(table: str) -> str:
    """What is derived for a linked person depends on other partners too."""
    stated = f"detl_rule <> {literal(DERIVED_RULE)}"
    if table == "cdm_source":
        return stated
    return f"({stated} OR {_UNLINKED})" if table in DERIVED else "true"


def _rows(table: str, schema: str, given_schema: str, columns: str) -> str:
    """For a linked person, the row that the partner gives stands in for the one that is elected."""
    if table not in given.ELECTED:
        return ident(schema, table)
    linked = f"SELECT {columns} FROM {ident(given_schema, table + given.SUFFIX)} WHERE {_OF_LINKED}"
    return f"(SELECT {columns} FROM {ident(schema, table)} WHERE {_UNLINKED} UNION ALL {linked}) AS t"


def _clinical(settings: Settings) -> list[str]:
    return sorted(name for name in cdm_tables(settings.cdm_version) if name not in NOT_LOADED)


def remove_abandoned(db: Db, partner: Partner) -> None:
    """What a scratch load of the partner left when it was killed."""
    scratch = partner.scratch()
    with db.transaction():
        if db.has_schema(scratch_cdm(scratch.name)) and lease.try_lock(db, scratch.name):
            remove(db, scratch)


def remove(db: Db, scratch: Partner) -> None:
    state, schema = PartnerState(db, scratch.name), scratch_cdm(scratch.name)
    with db.transaction():
        db.run(f"DROP SCHEMA IF EXISTS {ident(schema)} CASCADE")
        used_ids.forget_schema(db, schema)
        state.forget()
        state.changes.forget()
        state.runs.forget()
        state.patient_ids.forget()
