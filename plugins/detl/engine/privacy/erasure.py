"""Taking the records of the patients who opted out from staging. The rules and the CDM then follow as for a delete."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from detl.cdm.catalog import read_tables
from detl.db.sql import fingerprint, ident, idents, literal
from detl.db.temporary import TempTable
from detl.engine.compute.keys import patient_hash, touched_keys
from detl.engine.privacy import opt_out, remnants
from detl.engine.privacy.covering import Leavers
from detl.engine.privacy.opt_out import Listing
from detl.engine.runs.run import Run
from detl.engine.stage.own_tables import record_change
from detl.model.ownership import Ownership
from detl.model.partner_tables import ERASED, pending, shadow, work_table
from detl.model.rules import OPT_OUT, PLACE_KEY, CompiledRule
from detl.state import stored_settings
from detl.state.versions import Version

_ERASING = TempTable("erasing", _record="bigint", _patient="uuid")


@dataclass(frozen=True)
class Outcome:
    has_newcomers: bool = False  # who are kept out, here or at another partner
    leavers: Leavers | None = None
    changed_staging: bool = False


def apply(run: Run, rules: Sequence[CompiledRule], listing: Listing, ownership: Sequence[Ownership]) -> Outcome:
    """The rules' work tables must be up to date. To be done in publish's transaction, which clears what is pending."""
    if opt_out.is_idle(run, rules, listing):
        return Outcome()
    run.db.run(f"CREATE TABLE IF NOT EXISTS {run.own(ERASED)} (name text, _record bigint, patient uuid)")
    eraser = _Eraser(run, rules, ownership)
    tables = list(eraser.tables.values())
    if not run.is_scratch:
        remnants.drop_outdated(run, tables)
    has_newcomers, leavers = opt_out.update(run, rules, tables, listing, is_whole=eraser.basis() != eraser.last_basis)
    return Outcome(has_newcomers or bool(leavers), leavers, eraser.erase())


class _Eraser:
    def __init__(self, run: Run, rules: Sequence[CompiledRule], ownership: Sequence[Ownership]) -> None:
        self.run, self.db, self.rules = run, run.db, rules
        self.stored = read_tables(run.db, run.schema)
        self.tables = {each.table.name: each for each in ownership if run.state.staged.get(each.table.name)}
        self.erasing = _ERASING.create(run.db)
        self.is_erased = f"_record IN (SELECT _record FROM {self.erasing})"
        self.setting = f"erased {run.partner.name}"
        self.last_basis = stored_settings.get(run.db, self.setting)

    def basis(self) -> str:
        """While this stays the same, only what is pending can hold a listed patient."""
        states: list[Version] = [self.run.state.staged[name] for name in self.tables]
        states += [self.run.state.work[rule.name] for rule in self.rules]
        return fingerprint(self.run.state.opt_outs.version(), self.tables, [state.replaced for state in states])

    def erase(self) -> bool:
        is_whole = stored_settings.change(self.db, self.setting, self.basis())
        queries = [*self._by_rules(is_whole), *self._by_columns(is_whole)]
        has_found = sum(map(self._extend, queries))
        if has_found:
            self._extend_to_relatives()
            remnants.keep(self.run, self.rules, list(self.tables.values()), self.is_erased)
        if sum(map(self._extend, self._homes())):
            self._extend_to_relatives()
        elif not has_found:
            return False
        return bool(sum(map(self._take_out, self.tables.values())))

    def _extend_to_relatives(self) -> None:
        self.erasing.analyze()
        if sum(map(self._extend, self._relatives())):
            self._extend_to_relatives()

    def _homes(self) -> Iterator[str]:
        for rule in (rule for rule in self.rules if rule.fills == PLACE_KEY and "key" in rule.values):
            yield (
                f"SELECT _record, kept.patient FROM {self.run.own(work_table(rule.name))} AS r "
                f"JOIN ({self.run.state.remnants.of_kind('home')}) AS kept "
                f"ON kept.facts[1] = {remnants.hashed('r.key::text')} WHERE _kept"
            )

    def _by_rules(self, is_whole: bool) -> Iterator[str]:
        """A record that gives a person is that person's, whomever else it names."""
        of_persons = {rule.primary for rule in self.rules if rule.scope == "person"}
        for rule in self.rules:
            columns = [each.column for each in rule.references if (each.column, each.scope) == ("person_id", "person")]
            if rule.scope == "person" or rule.primary in of_persons:
                columns = ["_key"] if rule.scope == "person" else []
            for column in columns:
                among = "true" if is_whole else f"_key IN ({touched_keys(self.run, rule)})"
                yield (
                    f"SELECT _record, {column} FROM {self.run.own(work_table(rule.name))} WHERE _record <> 0 "
                    f"AND {column} IN ({self.run.state.opt_outs.keys()}) AND {among}"
                )

    def _by_columns(self, is_whole: bool) -> Iterator[str]:
        for name, each in self.tables.items():
            for table in self._versions(name) if is_whole else [pending(name)]:
                for column in (column for column in each.patient_columns if column in self.stored[table].columns):
                    yield (
                        f"SELECT _record, {patient_hash(self.run, column)} FROM {self.run.own(table)} AS r "
                        f"WHERE {patient_hash(self.run, column)} IN ({self.run.state.opt_outs.keys()})"
                    )

    def _relatives(self) -> Iterator[str]:
        """Queries for the older versions of the records found so far, and for the records that belong to them."""
        for name, each in self.tables.items():
            if (key := idents(each.table.key)) and shadow(name) in self.stored:
                current = f"SELECT {key}, _patient FROM {self.run.own(name)} JOIN {self.erasing} USING (_record)"
                yield f"SELECT _record, _patient FROM {self.run.own(shadow(name))} JOIN ({current}) AS c USING ({key})"
            for parent in (parent for parent in each.parents if parent.table in self.tables):
                keys = (
                    f"SELECT t.{ident(parent.to)}::text AS key, _patient AS patient "
                    f"FROM {self.run.own(parent.table)} AS t JOIN {self.erasing} USING (_record)"
                )
                for table in self._versions(name):
                    yield (
                        f"SELECT t._record, p.patient FROM {self.run.own(table)} AS t "
                        f"JOIN ({keys}) AS p ON p.key = t.{ident(parent.column)}::text"
                    )

    def _extend(self, query: str) -> int:
        """By a query for records, each with the key of the patient with whom it goes."""
        return self.db.run(
            f"INSERT INTO {self.erasing} SELECT DISTINCT ON (_record) * FROM ({query}) AS found (_record, patient) "
            f"WHERE NOT EXISTS (SELECT FROM {self.erasing} AS e WHERE e._record = found._record) "
            "ORDER BY _record, patient"
        )

    def _take_out(self, each: Ownership) -> int:
        name, state = each.table.name, self.run.state.staged[each.table.name]
        table, changes, stays = self.run.own(name), self.run.own(pending(name)), self._stays(each)
        noted = f"noted AS (INSERT INTO {changes} TABLE gone)"
        current = self._deleted(name, f"{table} WHERE {self.is_erased} AND NOT ({stays})", "''", noted)
        shadowed = Counter[str]()
        if shadow(name) in self.stored:
            shadowed = self._deleted(name, f"{self.run.own(shadow(name))} WHERE {self.is_erased}", "_outcome")
        changed = current.total() + shadowed.total() + self._blank(each)
        if changed:
            left: Mapping[str, int] = Counter(state.shadowed) - shadowed
            records = state.records - current.total()
            record_change(self.run, name, state.fingerprint, replaced=False, records=records, shadowed=left)
        return changed

    def _deleted(self, name: str, rows: str, outcome: str, *more: str) -> Counter[str]:
        """The number of records, by outcome. Their numbers are kept, so that the ledger can account for them."""
        counted = (
            f"SELECT DISTINCT {literal(name)}, _record, _patient FROM gone JOIN {self.erasing} USING (_record) "
            f"WHERE {outcome} <> 'deleted'"
        )
        steps = [
            f"gone AS (DELETE FROM {rows} RETURNING *)",
            *more,
            f"kept AS (INSERT INTO {self.run.own(ERASED)} {counted})",
        ]
        query = f"WITH {', '.join(steps)} SELECT {outcome}::text, count(DISTINCT _record) FROM gone GROUP BY 1"
        return Counter(dict(self.db.all(query)))

    def _stays(self, each: Ownership) -> str:
        """Without the records that put a patient on the list, they would be off it."""
        if each.listing_columns is None:
            return "false"
        name, listing = each.table.name, [rule for rule in self.rules if rule.fills == OPT_OUT]
        if all(rule.reads == (rule.primary,) and rule.primary in self.tables for rule in listing):
            works = (self.run.own(work_table(rule.name)) for rule in listing if rule.primary == name)
            return " OR ".join(f"_record IN (SELECT _record FROM {work})" for work in works) or "false"
        return "true"

    def _blank(self, each: Ownership) -> int:
        if each.listing_columns is None:
            return 0
        name, needed = each.table.name, (*each.listing_columns, *each.table.key, *each.patient_columns)
        if not (others := [c for c in each.table.columns if c not in needed and c in self.stored[name].columns]):
            return 0
        table, changes = self.run.own(name), self.run.own(pending(name))
        rows = f"{self.is_erased} AND num_nonnulls({idents(others)}) > 0"
        self.db.run(f"INSERT INTO {changes} SELECT * FROM {table} WHERE {rows}")
        blanks = ", ".join(f"{ident(column)} = NULL" for column in others)
        self.db.run(
            f"INSERT INTO {self.run.own(ERASED)} SELECT NULL, _record, _patient FROM {self.erasing} "
            f"WHERE _record IN (SELECT _record FROM {table} WHERE {rows})"
        )
        return self.db.run(
            f"WITH blank AS (UPDATE {table} SET {blanks} WHERE {rows} RETURNING *) INSERT INTO {changes} TABLE blank"
        )

    def _versions(self, name: str) -> list[str]:
        return [table for table in (name, shadow(name)) if table in self.stored]
