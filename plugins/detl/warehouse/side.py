"""A copy of a partner, loaded beside the real one to compare the two."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psycopg

from detl.cdm.events import cdm_target
from detl.cdm.tables import DERIVED, NOT_LOADED, cdm_tables
from detl.database import Db
from detl.project import Partner, Settings
from detl.sql import ident, idents, literal, template
from detl.warehouse import runs
from detl.warehouse.catalog import read_tables
from detl.warehouse.derived import RULE
from detl.warehouse.model import partner_schema
from detl.warehouse.runs import SIDE, Run
from detl.warehouse.versions import record_change


@dataclass(frozen=True)
class Difference:
    """Numbers of rows. One with other values is both missing and unexpected."""

    rows: int
    missing: int
    unexpected: int


@contextmanager
def side_partner(db: Db, settings: Settings, partner: Partner) -> Iterator[Partner]:
    """Runs of the real partner wait meanwhile. What a killed copy left is removed by the next."""
    side = partner.model_copy(update={"name": partner.name + SIDE})
    schema = f"{partner_schema(side.name)}_cdm"
    with runs.held(db, side.name, alone=True), runs.held(db, partner.name):
        _remove(db, side.name)
        with db.transaction():
            db.run(f"CREATE SCHEMA {ident(schema)}")
            for table in _clinical(settings):
                copy, real = ident(schema, table), ident(settings.cdm_schema, table)
                db.run(f"CREATE TABLE {copy} (LIKE {real} INCLUDING DEFAULTS)")
                db.run("INSERT INTO detl.last_id SELECT %s, id FROM detl.last_id WHERE target = %s", [copy, real])
        try:
            yield side
        finally:
            with suppress(psycopg.OperationalError):
                _remove(db, side.name)


def copy_staging(run: Run, tables: list[str]) -> None:
    real = run.partner.name.removesuffix(SIDE)
    for state in run.db.all("SELECT * FROM detl.staged WHERE partner = %s AND name = ANY(%s)", [real, tables]):
        run.db.run(f"CREATE TABLE {run.own(state.name)} AS TABLE {ident(partner_schema(real), state.name)}")
        record_change(run, state.name, state.fingerprint, replaced=True, records=state.records, shadowed=state.shadowed)


def differences(run: Run) -> dict[str, Difference]:
    """The copy gives a record the id that it has in the CDM, so references compare as they are."""
    found, real = {}, read_tables(run.db, run.settings.cdm_schema)
    for name in _clinical(run.settings):
        key = cdm_tables(run.settings.cdm_version)[name].key
        own = [column for column in real[name].columns if column in cdm_target(name, run.settings.cdm_version).columns]
        values = idents(column for column in own if not (name in DERIVED and column == key))
        query = template(
            "compare",
            values=f"{values}, detl_rule, detl_key, detl_occurrence, detl_n",
            expected=run.cdm(name),
            actual=run.real(name),
            partner=literal(run.partner.name.removesuffix(SIDE)),
            only=f"detl_rule <> {literal(RULE)}" if name == "cdm_source" else "true",
        )
        if any(counts := run.db.one(query)):
            found[name] = Difference(*counts)
    return found


def _clinical(settings: Settings) -> list[str]:
    return sorted(name for name in cdm_tables(settings.cdm_version) if name not in NOT_LOADED)


def _remove(db: Db, name: str) -> None:
    schemas = ident(partner_schema(name)), ident(f"{partner_schema(name)}_cdm")
    with db.transaction():
        db.run(f"DROP SCHEMA IF EXISTS {', '.join(schemas)} CASCADE")
        db.run("DELETE FROM detl.last_id WHERE starts_with(target, %s) OR starts_with(target, %s)", schemas)
        for table in ("touched_person", "replaced_row"):
            db.run(f"DELETE FROM detl.{table} WHERE run IN (SELECT id FROM detl.run WHERE partner = %s)", [name])
        for table in ("run", "feed", "part", "staged", "work", "scope", "plan", "person"):
            db.run(f"DELETE FROM detl.{table} WHERE partner = %s", [name])
