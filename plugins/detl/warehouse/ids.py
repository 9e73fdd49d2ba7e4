"""New ids for one publish. They count on from the largest ever used, and a publish that fails uses up none."""

from detl.database import Db
from detl.sql import ident, literal
from detl.warehouse.targets import Destination


class Ids:
    def __init__(self, db: Db) -> None:
        self._db = db
        self._sequences: dict[str, str] = {}
        self._serials: dict[str, str | None] = {}

    def next(self, destination: Destination) -> str:
        """An expression for the table's next id."""
        table, key = destination.sql, destination.table.key
        if not key or key in destination.values:
            return "NULL::bigint"
        column = destination.table.columns[key]
        if table not in self._sequences:
            name = self._sequences[table] = f"pg_temp.ids{len(self._sequences)}"
            used = f"SELECT id FROM detl.last_id WHERE target = {literal(table)}"
            self._db.run(
                f"CREATE TEMP SEQUENCE {name} AS {column.type} MINVALUE 0; "
                f"SELECT setval('{name}', greatest(max({ident(key)}), ({used}), 0)) FROM {table}"
            )
            if column.has_default:
                self._serials[table] = self._db.value("SELECT pg_get_serial_sequence(%s, %s)", [table, key])
        return f"nextval('{self._sequences[table]}')"

    def save(self) -> None:
        for table, sequence in self._sequences.items():
            self._db.run(
                f"INSERT INTO detl.last_id SELECT %s, last_value FROM {sequence} "
                "ON CONFLICT (target) DO UPDATE SET id = excluded.id WHERE last_id.id <> excluded.id",
                [table],
            )
            if serial := self._serials.get(table):  # others draw the table's ids from it
                self._db.run(
                    f"SELECT setval(%s, last_value) FROM {sequence} "
                    "WHERE last_value > coalesce(pg_sequence_last_value(%s), 0)",
                    [serial, serial],
                )
            self._db.run(f"DROP SEQUENCE {sequence}")
