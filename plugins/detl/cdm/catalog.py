"""Tables as the database has them, which a site may have widened."""

from detl.cdm.tables import Column, Table
from detl.db.session import Db
from detl.db.sql import ident, literal, template

_TYPES = {"timestamp without time zone": "timestamp"}


def read_tables(db: Db, schema: str) -> dict[str, Table]:
    return _read(db, schema, f"c.relnamespace = to_regnamespace({literal(ident(schema))})")


def read_table(db: Db, schema: str, name: str) -> Table | None:
    return _read(db, schema, f"c.oid = to_regclass({literal(ident(schema, name))})").get(name)


def _read(db: Db, schema: str, among: str) -> dict[str, Table]:
    columns: dict[str, dict[str, Column]] = {}
    keys = {}
    for row in db.all(template("db/columns", among=among)):
        column = Column(row.name, _TYPES.get(row.type, row.type), row.required, row.has_default)
        columns.setdefault(row.table, {})[row.name] = column
        if row.is_key:
            keys[row.table] = row.name
    return {name: Table(name, found, keys.get(name), schema) for name, found in columns.items()}
