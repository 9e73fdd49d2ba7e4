"""Changing the rows of target tables, and keeping count of what changed and for whom."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import psycopg

from detl.cdm.tables import Table
from detl.db.session import kind_of
from detl.db.sql import ident, idents, literal, template
from detl.db.temporary import Temp, TempTable
from detl.engine.runs.run import Run
from detl.engine.targets.destinations import Destination, cdm_table
from detl.engine.targets.ids import Ids
from detl.errors import DetlError, Refused
from detl.model.rules import CompiledRule
from detl.state import given
from detl.state.changes import IS_RECORDED, REPLACED_ROWS

IDENTITY = "(t.detl_key, t.detl_occurrence, t.detl_n) = (r._key, r._occurrence, r._n)"

_PERSONS = TempTable("persons", person_id="bigint")
_PATIENTS = TempTable("patients", own_id="bigint")
_DOOMED = TempTable("doomed", target="text", _id="bigint")


class Writer:
    """A row that is the same is not written, so its version and `detl_run` stay."""

    def __init__(self, run: Run) -> None:
        self.run, self.db = run, run.db
        self.ids = Ids(run.db)
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.unlisted: defaultdict[str, Counter[str]] = defaultdict(Counter)  # the same, of steps on the way
        self.lost: Counter[str] = Counter()  # rows deleted without going to another table
        self.tables: dict[str, Table] = {}
        self._had_rows: dict[str, bool] = {}
        self.persons = _PERSONS.create(self.db)  # whose rows in the CDM have changed
        self.patients = _PATIENTS.create(self.db)  # of whom something else is given now
        self.doomed = _DOOMED.create(self.db)  # rows that others refer to, and that go last
        self.db.run(f"SET LOCAL {IS_RECORDED} = on")

    def label(self, table: Table) -> str:
        is_own = table.schema in (self.run.cdm_schema, self.run.schema) or given.is_given(table)
        name = table.name if is_own else f"{table.schema}.{table.name}"
        self.tables[name] = table
        return name

    def insert(self, destination: Destination, rows: str) -> None:
        """`rows` is a FROM list with the row `r`, and may end in a WHERE clause."""
        values = {name: value for name, value in self._typed(destination).items() if destination.values[name] != "NULL"}
        if (key := destination.table.key) and key not in values:
            values[key] = f"coalesce(r._id, {self.ids.next(destination)})"
        values = {"detl_partner": literal(self.run.partner.name), **values, "detl_run": str(self.run.id)}
        self._count(destination.table)["created"] += self._changed(
            destination.table,
            f"INSERT INTO {destination.sql} AS t ({idents(values)}) "
            f"OVERRIDING SYSTEM VALUE SELECT {', '.join(values.values())} FROM {rows}",
        )

    def update(self, destination: Destination, rows: str, match: str = IDENTITY) -> None:
        """`rows` is a table of the rows `r`, and `match` finds for each its row `t`."""
        values = self._typed(destination)
        # As text, since 1.0 and 1.00 are equal as numbers.
        before, after = f"ROW({idents(values, 't')})::text", f"ROW({', '.join(values.values())})::text"
        changed = f"{match} AND {before} <> {after}"
        if not self._keep(destination.table, f"{destination.sql} AS t, {rows} AS r WHERE {changed}"):
            return
        self._count(destination.table)["updated"] += self._changed(
            destination.table,
            f"UPDATE {destination.sql} AS t SET ({idents(values)}, detl_run) = "
            f"({', '.join(values.values())}, {self.run.id}) FROM {rows} AS r WHERE {changed}",
        )

    def delete(self, table: Table, rows: str, match: str = IDENTITY) -> None:
        name = ident(table.schema or "", table.name)
        if self._keep(table, f"{name} AS t, {rows} AS r WHERE {match}"):
            deleted = self.db.run(f"DELETE FROM {name} AS t USING {rows} AS r WHERE {match}")
            self._count(table)["deleted"] += deleted

    def doom(self, table: str, ids: str) -> None:
        """By a query. For the sake of a CDM that has foreign keys, the rows stay until `delete_doomed`."""
        self.doomed.add(f"SELECT {literal(table)}, * FROM ({ids}) AS ids")

    def delete_doomed(self, tables: Sequence[str]) -> None:
        self.doomed.analyze()
        doomed = self.db.column(f"SELECT DISTINCT target FROM {self.doomed}")
        for table in (name for name in tables if name in doomed):
            rows = f"(SELECT * FROM {self.doomed} WHERE target = '{table}')"
            self.delete(cdm_table(self.run, table), rows, f"t.{table}_id = r._id")

    def touch_all(self) -> None:
        partner = literal(self.run.partner.name)
        self.patients.add(f"SELECT person_id FROM {self.run.given('person')} WHERE detl_partner = {partner}")

    def had_rows(self, table: Table) -> bool:
        """Of the partner's, when this publish first asked."""
        if (name := ident(table.schema or "", table.name)) not in self._had_rows:
            self._had_rows[name] = self.db.has_rows(f"{name} WHERE detl_partner = {literal(self.run.partner.name)}")
        return self._had_rows[name]

    def changed(self) -> bool:
        return any(counts.total() for counts in self.counts.values())

    def _count(self, table: Table) -> Counter[str]:
        return (self.unlisted if table.name in given.UNLISTED else self.counts)[self.label(table)]

    def _typed(self, destination: Destination) -> dict[str, str]:
        columns = destination.table.columns
        return {name: f"({value})::{columns[name].type}" for name, value in destination.values.items()}

    def _touched(self, table: Table) -> Temp:
        return self.patients if given.is_given(table) else self.persons

    def _has_persons(self, table: Table) -> bool:
        return "person_id" in table.columns and (table.schema == self.run.cdm_schema or given.is_given(table))

    def _changed(self, table: Table, statement: str) -> int:
        """Runs a statement that writes the rows `t`, and notes their persons. Returns how many there are."""
        if not self._has_persons(table):
            return self.db.run(statement)
        count: int = self.db.value(template("targets/touching", statement=statement, touched=self._touched(table)))
        return count

    def _keep(self, table: Table, rows: str) -> int:
        """Store the CDM's rows `t` as they are before the change. Returns how many there are."""
        person = "t.person_id" if self._has_persons(table) else "NULL::bigint"
        old = f"{self.run.id}, {literal(self.label(table))}, {person}, jsonb_strip_nulls(to_jsonb(t.*))"
        store = f"INSERT INTO {REPLACED_ROWS} SELECT {old} FROM {rows} RETURNING person_id"
        kept: int = self.db.value(
            f"WITH kept AS ({f'SELECT {person} AS person_id FROM {rows}' if given.is_given(table) else store}), "
            f"touched AS (INSERT INTO {self._touched(table)} SELECT DISTINCT person_id FROM kept "
            "WHERE person_id IS NOT NULL) SELECT count(*) FROM kept"
        )
        return kept


@contextmanager
def refusing(destination: Destination, rules: Sequence[CompiledRule]) -> Iterator[None]:
    """Around a write that may break a constraint which a site has added."""
    try:
        yield
    except (psycopg.DataError, psycopg.IntegrityError) as error:
        message = f"{destination.table.name} refuses a row: {kind_of(error)}."
        raise (Refused([rule.problem(message) for rule in rules]) if rules else DetlError(message)) from None
