"""Changing the rows of target tables, and keeping count of what changed and for whom."""

from collections import Counter, defaultdict

from detl.cdm.tables import LINEAGE, Table
from detl.sql import ident, idents, literal
from detl.warehouse.ids import Ids
from detl.warehouse.runs import Run
from detl.warehouse.targets import Destination

IDENTITY = "(t.detl_key, t.detl_occurrence, t.detl_n) = (r._key, r._occurrence, r._n)"

# A setting that is on during a publish, which keeps the old rows. Any other write makes Achilles start afresh.
RECORDED = "detl.recorded"


class Writer:
    """A row that is the same is not written, so its version and `detl_run` stay."""

    def __init__(self, run: Run) -> None:
        self.run, self.db = run, run.db
        self.ids = Ids(run.db)
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.lost: Counter[str] = Counter()  # rows deleted without going to another table
        self.tables: dict[str, Table] = {}
        self.db.run(f"CREATE TEMP TABLE persons (person_id bigint) ON COMMIT DROP; SET LOCAL {RECORDED} = on")

    def label(self, table: Table) -> str:
        name = table.name if table.schema in (self.run.cdm_schema, self.run.schema) else f"{table.schema}.{table.name}"
        self.tables[name] = table
        return name

    def insert(
        self, destination: Destination, rows: str, rule: str, identity: str = "r._key, r._occurrence, r._n"
    ) -> None:
        """`rows` is a FROM list with the row `r`, and may end in a WHERE clause."""
        values = {name: value for name, value in self._typed(destination).items() if destination.values[name] != "NULL"}
        if (key := destination.table.key) and key not in values:
            values[key] = "r._id"
        lineage = f"{literal(self.run.partner.name)}, {rule}, {identity}, {self.run.id}"
        self.counts[self.label(destination.table)]["created"] += self.db.run(
            f"INSERT INTO {destination.sql} ({idents([*values, *(column.name for column in LINEAGE)])}) "
            f"OVERRIDING SYSTEM VALUE SELECT {', '.join([*values.values(), lineage])} FROM {rows}"
        )
        self._touch(destination, rows)

    def update(self, destination: Destination, rows: str, rule: str, match: str = IDENTITY) -> None:
        """`rows` is a table of the rows `r`, and `match` finds for each its row `t`."""
        values = self._typed(destination) | {"detl_rule": rule}
        # As text, since 1.0 and 1.00 are equal as numbers.
        before, after = f"ROW({idents(values, 't')})::text", f"ROW({', '.join(values.values())})::text"
        changed = f"{match} AND {before} <> {after}"
        if not self._keep(destination.table, f"{destination.sql} AS t, {rows} AS r WHERE {changed}"):
            return
        self._touch(destination, f"{destination.sql} AS t, {rows} AS r WHERE {changed}")
        self.counts[self.label(destination.table)]["updated"] += self.db.run(
            f"UPDATE {destination.sql} AS t SET ({idents(values)}, detl_run) = "
            f"({', '.join(values.values())}, {self.run.id}) FROM {rows} AS r WHERE {changed}"
        )

    def delete(self, table: Table, rows: str, match: str = IDENTITY) -> None:
        name = ident(table.schema or "", table.name)
        if self._keep(table, f"{name} AS t, {rows} AS r WHERE {match}"):
            deleted = self.db.run(f"DELETE FROM {name} AS t USING {rows} AS r WHERE {match}")
            self.counts[self.label(table)]["deleted"] += deleted

    def touch_all(self) -> None:
        self.db.run(
            f"INSERT INTO pg_temp.persons SELECT person_id FROM {self.run.cdm('person')} WHERE detl_partner = %s",
            [self.run.partner.name],
        )

    def changed(self) -> bool:
        return any(counts.total() for counts in self.counts.values())

    def _typed(self, destination: Destination) -> dict[str, str]:
        columns = destination.table.columns
        return {name: f"({value})::{columns[name].type}" for name, value in destination.values.items()}

    def _has_persons(self, table: Table) -> bool:
        return "person_id" in table.columns and table.schema in (self.run.cdm_schema, self.run.schema)

    def _touch(self, destination: Destination, rows: str) -> None:
        if self._has_persons(destination.table):
            person = destination.values.get("person_id", "r._id")
            self.db.run(f"INSERT INTO pg_temp.persons SELECT DISTINCT {person} FROM {rows}")

    def _keep(self, table: Table, rows: str) -> int:
        """Store the rows `t` as they are before the change. Returns how many there are."""
        person = "t.person_id" if self._has_persons(table) else "NULL::bigint"
        kept: int = self.db.value(
            f"WITH kept AS (INSERT INTO detl.replaced_row "
            f"SELECT {self.run.id}, {literal(self.label(table))}, {person}, "
            f"jsonb_strip_nulls(to_jsonb(t.*)) FROM {rows} RETURNING person_id), "
            "touched AS (INSERT INTO pg_temp.persons SELECT DISTINCT person_id FROM kept WHERE person_id IS NOT NULL) "
            "SELECT count(*) FROM kept"
        )
        return kept
