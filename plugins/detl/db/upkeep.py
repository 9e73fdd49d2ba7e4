"""Schemas and statistics."""

from detl.db.session import Db
from detl.db.sql import ident, template


def ensure_schema(db: Db, schema: str) -> None:
    """IF NOT EXISTS would ask for the right to create one even where it exists."""
    if not db.has_schema(schema):
        db.run(f"CREATE SCHEMA {ident(schema)}")


def analyze_stale(db: Db, tables: list[str]) -> None:
    """Those that were never measured, or have grown by a tenth since."""
    for row in db.all(template("db/sizes"), [tables]):
        if row.is_stale:
            db.analyze(row.name)


def filled_tables(db: Db, tables: list[str]) -> list[str]:
    """Those that have held rows, the largest first."""
    return db.column(template("db/sizes"), [tables])


def vacuum_catalog(db: Db) -> None:
    """Temporary tables fill it faster than autovacuum looks. A role that does not own the database is passed over."""
    tables = "pg_class, pg_attribute, pg_type, pg_depend, pg_shdepend, pg_statistic, pg_index"
    db.run(f"VACUUM (SKIP_LOCKED, TRUNCATE false) {tables}")
