"""Making a scope's rows in the CDM what its work tables say, for all keys or for some."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from detl.cdm.catalog import read_table
from detl.cdm.tables import SHARED, Table
from detl.db.sql import ident, literal, template
from detl.db.temporary import KeyTable, Temp, TempTable
from detl.engine.compute import work
from detl.engine.compute.picking import DISPUTED
from detl.engine.publish import inheriting
from detl.engine.publish.directory import Directories, resolve_own
from detl.engine.publish.resolving import resolve
from detl.engine.publish.scopes import Scope
from detl.engine.publish.set_aside import Entries
from detl.engine.publish.suspicion import Suspicion
from detl.engine.publish.withholding import withhold
from detl.engine.stage import staging_checks
from detl.engine.targets.destinations import Destination, cdm_table, destinations
from detl.engine.targets.writing import Writer, refusing
from detl.state.published_scopes import TableName

_IDENTITY = {"detl_key": "r._key", "detl_occurrence": "r._occurrence", "detl_n": "r._n"}
_OLD = KeyTable("old", _table="integer", _key="uuid", _occurrence="integer", _n="integer", _id="bigint")
_UNWANTED = TempTable("unwanted", **_OLD.columns, _has_moved="boolean")


class _Group(NamedTuple):
    """Resolved rows that are treated alike."""

    loads: bool
    destination: int
    exists: bool
    has_omitted: bool


class ScopeChange:
    def __init__(
        self, writer: Writer, directories: Directories, scope: Scope, suspicion: Suspicion, entries: Entries
    ) -> None:
        self.writer, self.run, self.db = writer, writer.run, writer.db
        self.directories, self.scope, self.suspicion, self.set_aside = directories, scope, suspicion, entries
        given = {column for rule in scope.rules for column in rule.columns}
        self.destinations = destinations(self.run, scope.target, given) if scope.target else []
        self.used = list(scope.state.tables) if scope.state else []  # the tables that may hold rows of the scope
        current = [_place(each.table) for each in self.destinations]
        former = (read_table(self.db, *place) for place in self.used if place not in current)
        self.tables = [*(each.table for each in self.destinations), *filter(None, former)]

    def apply(self, among: str) -> bool:
        """For the keys that meet a condition. Returns whether any now leads to another row."""
        run, scope, queries = self.run, self.scope, list(self._old_rows(among))
        self.set_aside.clear(among)
        if not (queries or scope.is_referred or self._has_rows()):
            return False
        old = _OLD.fill(self.db, " UNION ALL ".join(queries)) if queries else _OLD.create(self.db)
        resolved = self._resolved(among, old)
        has_moved = scope.is_referred and self.directories.update(scope, self.destinations, resolved, among)
        resolve_own(run, scope, resolved)
        groups = self.db.rows(
            _Group,
            "SELECT _loads AS loads, _table AS destination, _exists AS exists, count(_omitted) > 0 AS has_omitted "
            f"FROM {resolved} GROUP BY 1, 2, 3 ORDER BY 1, 2, 3",
        )
        loading, any_omitted = [each for each in groups if each.loads], any(each.has_omitted for each in groups)
        if loading and (withheld := withhold(run, scope, self.destinations, self.suspicion, resolved)):
            self.set_aside.add_withheld(withheld)
        if any_omitted:
            self._warn_of_disputes(resolved)
        if old.rows:
            self._delete(old, resolved)
        self._write(resolved, loading)
        self.set_aside.add(resolved, any_unloaded=loading != groups, any_omitted=any_omitted)
        return has_moved

    def _has_rows(self) -> bool:
        return any(work.has_rows(self.run, rule) for rule in self.scope.rules)

    def _old_rows(self, among: str) -> Iterator[str]:
        ours = f"detl_partner = {literal(self.run.partner.name)}"
        if self.scope.rule_name:
            ours += f" AND detl_rule = {literal(self.scope.rule_name)}"
        for index, table in enumerate(self.tables):
            if (self.run.window.mode == "bulk" and self.writer.had_rows(table)) or _place(table) in self.used:
                yield (
                    f"SELECT * FROM (SELECT {index} AS _table, detl_key AS _key, detl_occurrence AS _occurrence, "
                    "detl_n::integer AS _n, "
                    f"{ident(table.key) if table.key else 'NULL'}::bigint AS _id FROM {ident(*_place(table))} "
                    f"WHERE {ours}) AS t WHERE {among}"
                )

    def _resolved(self, among: str, old: Temp) -> Temp:
        run, scope = self.run, self.scope
        by_identifier = inheriting.goes_by_identifier(run, scope)
        # Other rows take their ids as they are inserted.
        new_id = self._new_id() if scope.rules and (scope.is_referred or scope.name == "person") else "NULL::bigint"
        resolved = resolve(run, scope, self.destinations, among, "NULL::bigint" if by_identifier else new_id, old)
        if old.rows:
            inheriting.by_code(run, scope, self.destinations, old, resolved, new_id)
        if by_identifier:
            inheriting.by_identifier(run, scope, self.destinations, old, resolved)
            self.db.run(f"UPDATE {resolved} AS r SET _id = {self._new_id()} WHERE _loads AND _id IS NULL")
        if scope.name == "person":
            run.state.patient_ids.add(f"SELECT * FROM {resolved} WHERE _loads")
        return resolved

    def _new_id(self) -> str:
        is_person = self.scope.name == "person"
        numbered = [Destination(cdm_table(self.run, "person"), {})] if is_person else self.destinations
        cases = " ".join(f"WHEN {index} THEN {self.writer.ids.next(each)}" for index, each in enumerate(numbered))
        return f"CASE r._table {cases} END" if cases else "NULL::bigint"

    def _delete(self, old: Temp, resolved: Temp) -> None:
        unwanted = _UNWANTED.fill(self.db, template("publish/unwanted", old=old, resolved=resolved))
        tally = f"SELECT _table, count(*) FILTER (WHERE NOT _has_moved) FROM {unwanted} GROUP BY 1 ORDER BY 1"
        for index, lost in self.db.all(tally) if unwanted.rows else ():
            self.writer.lost[self.writer.label(self.tables[index])] += lost
            if self.scope.name in SHARED and self.scope.name != "person":  # whose row is elected
                self.writer.doom(self.scope.name, f"SELECT _id FROM {unwanted} WHERE _table = {index}")
            else:
                self.writer.delete(self.tables[index], f"(SELECT * FROM {unwanted} WHERE _table = {index})")

    def _write(self, resolved: Temp, groups: Sequence[_Group]) -> None:
        for _, index, exists, _ in groups if self.destinations else ():
            destination = self.destinations[index]
            rows = f"(SELECT * FROM {resolved} WHERE _loads AND _table = {index} AND _exists = {exists})"
            with refusing(destination, self.scope.rules):
                if exists:
                    self.writer.update(destination.with_lineage(detl_rule=self.scope.rule_of_row), rows)
                else:
                    self.writer.insert(
                        destination.with_lineage(detl_rule=self.scope.rule_of_row, **_IDENTITY), f"{rows} AS r"
                    )
            if _place(destination.table) not in self.used:
                self.used.append(_place(destination.table))

    def _warn_of_disputes(self, resolved: Temp) -> None:
        disputed = f"FROM {resolved} WHERE strpos(_omitted, {literal(DISPUTED)}) > 0"
        message = (
            "this record gives several rows that differ, as when a JOIN finds more than one. "
            "The values in which they differ are left out. Narrow the JOIN, or choose with an ORDER row."
        )
        for index in self.db.column(f"SELECT DISTINCT _rule {disputed}"):
            rows = f"SELECT DISTINCT _record, _line {disputed} AND _rule = {index}"
            staging_checks.warn(self.run, rows, f"rule {self.scope.rules[index].name}", message)


def _place(table: Table) -> TableName:
    return table.schema or "", table.name
