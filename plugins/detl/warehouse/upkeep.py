"""After a publish has committed: the indexes and statistics that its tables lack. Safe to repeat."""

from detl import side_by_side
from detl.cdm.indexes import missing_indexes, standard_indexes
from detl.cdm.tables import DERIVED
from detl.database import Db
from detl.sql import ident, template
from detl.warehouse import given, staging
from detl.warehouse.runs import Run


def index_tables(run: Run) -> None:
    """Building an index holds up other publishes, but no reader."""
    db = run.db
    scopes = db.column("SELECT tables FROM detl.scope WHERE partner = %s", [run.partner.name])
    written = {(schema, table) for tables in scopes for schema, table in tables}
    places = {ident(*place): place for place in written | {(run.cdm_schema, n) for n in (*DERIVED, *given.ELECTED)}}
    filled = [row.name for row in db.all(template("sizes"), [list(places)])]

    def statements() -> list[str]:
        return [each for name in filled for each in _statements(run, places[name], places[name] in written)]

    if statements():
        with db.locked("publish"):
            side_by_side.run_all(db, dict.fromkeys(statements(), ()), Db.run, staging.connections(run))
    analyze_stale(db, filled)


def analyze_stale(db: Db, tables: list[str]) -> None:
    """Those that were never measured, or have grown by a tenth since."""
    for row in db.all(template("sizes"), [tables]):
        if row.is_stale:
            db.analyze(row.name)


def _statements(run: Run, place: tuple[str, str], has_keys: bool) -> list[str]:
    schema, table = place
    name, own = ident(schema, table), ["detl_key"] * has_keys
    own += ["fhir_identifier"] * (run.partner.identity == "identifier" and has_keys and _has_identifier(run, name))
    standard = standard_indexes(run.db, schema, table) if schema == run.cdm_schema else []
    return standard + missing_indexes(run.db, name, own)


def _has_identifier(run: Run, table: str) -> bool:
    query = "SELECT 1 FROM pg_attribute WHERE attrelid = %s::regclass AND attname = 'fhir_identifier'"
    return bool(run.db.value(query, [table]))
