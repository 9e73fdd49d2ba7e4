"""After a publish has committed: the indexes and statistics that its tables lack. Safe to repeat."""

from detl.cdm.indexes import missing_indexes, standard_indexes
from detl.cdm.tables import DERIVED
from detl.sql import ident
from detl.warehouse import given
from detl.warehouse.runs import Run

# Never measured, or grown by a tenth since.
_IS_STALE = """
SELECT c.reltuples < 0 OR c.relpages * 1.1 < pg_relation_size(c.oid) / current_setting('block_size')::integer
FROM pg_class AS c WHERE c.oid = %s::regclass
"""


def index_tables(run: Run) -> None:
    """Building an index holds up other publishes, but no reader."""
    scopes = run.db.column("SELECT tables FROM detl.scope WHERE partner = %s", [run.partner.name])
    written = {(schema, table) for tables in scopes for schema, table in tables}
    for schema, table in sorted(written | {(run.cdm_schema, name) for name in (*DERIVED, *given.ELECTED)}):
        name = ident(schema, table)
        if not (run.db.exists(name) and run.db.has_rows(name)):
            continue
        if _statements(run, schema, table, (schema, table) in written):
            with run.db.transaction():
                run.db.lock("publish")
                for statement in _statements(run, schema, table, (schema, table) in written):
                    run.db.run(statement)
        if run.db.value(_IS_STALE, [name]):
            with run.db.transaction():
                run.db.run(f"SET LOCAL default_statistics_target TO DEFAULT; ANALYZE (SKIP_LOCKED) {name}")


def _statements(run: Run, schema: str, table: str, has_keys: bool) -> list[str]:
    name, own = ident(schema, table), ["detl_key"] * has_keys
    own += ["fhir_identifier"] * (run.partner.identity == "identifier" and has_keys and _has_identifier(run, name))
    standard = standard_indexes(run.db, schema, table) if schema == run.cdm_schema else []
    return standard + missing_indexes(run.db, name, own)


def _has_identifier(run: Run, table: str) -> bool:
    query = "SELECT 1 FROM pg_attribute WHERE attrelid = %s::regclass AND attname = 'fhir_identifier'"
    return bool(run.db.value(query, [table]))
