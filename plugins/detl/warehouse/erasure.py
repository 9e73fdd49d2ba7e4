"""Taking the records of the patients who opted out from staging. The rules and the CDM then follow as for a delete."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from detl.sql import fingerprint, ident, idents, literal
from detl.warehouse import opt_out
from detl.warehouse.catalog import read_tables
from detl.warehouse.model import ERASED, OPT_OUT, CompiledRule, ForeignKey, StagedTable, pending, shadow, work_table
from detl.warehouse.opt_out import OptOutFile
from detl.warehouse.runs import Run
from detl.warehouse.versions import record_change, staged_state, work_state
from detl.warehouse.work import patient_hash

_ERASING = "_record IN (TABLE pg_temp.erasing)"


@dataclass(frozen=True)
class Ownership:
    """How a staging table's records are known to be a patient's, apart from the rows that rules make of them."""

    table: StagedTable
    patient_columns: tuple[str, ...] = ()
    parents: tuple[ForeignKey, ...] = ()  # a record goes with the one that it refers to
    listing_columns: tuple[str, ...] | None = None  # what the rules that fill the opt-out list read of it


@dataclass(frozen=True)
class Outcome:
    has_newcomers: bool = False  # on the list
    changed_staging: bool = False


def apply(
    run: Run, rules: Sequence[CompiledRule], file: OptOutFile, ownership: Callable[[], Sequence[Ownership]]
) -> Outcome:
    """The rules' work tables must be up to date. To be done in publish's transaction, which clears what is pending."""
    if not (file.patients or any(rule.fills == OPT_OUT for rule in rules) or opt_out.state(run)[0]):
        return Outcome()
    has_newcomers = opt_out.update(run, rules, file)
    if not opt_out.state(run)[0]:
        return Outcome()
    eraser = _Eraser(run, rules, ownership())
    opt_out.find_patients(run, rules, file, is_whole=eraser.basis() != eraser.last_basis)
    return Outcome(has_newcomers, eraser.erase())


class _Eraser:
    def __init__(self, run: Run, rules: Sequence[CompiledRule], ownership: Sequence[Ownership]) -> None:
        self.run, self.db, self.rules = run, run.db, rules
        self.stored = read_tables(run.db, run.schema)
        self.tables = {each.table.name: each for each in ownership if staged_state(run, each.table.name)}
        self.setting = f"erased {run.partner.name}"
        self.last_basis = run.db.value("SELECT value FROM detl.setting WHERE name = %s", [self.setting])

    def basis(self) -> str:
        """While this stays the same, only what is pending can hold a listed patient."""
        states = [staged_state(self.run, name) for name in self.tables]
        states += [work_state(self.run, rule.name) for rule in self.rules]
        return fingerprint(opt_out.state(self.run), self.tables, [state.replaced for state in states])

    def erase(self) -> bool:
        is_whole = self.db.change_setting(self.setting, self.basis())
        queries = [*self._by_rules(is_whole), *self._by_columns(is_whole)]
        if not (queries and self.db.temp("erasing", f"SELECT DISTINCT _record FROM ({' UNION ALL '.join(queries)}) r")):
            return False
        while sum(map(self._extend, self._relatives())):
            self.db.run("ANALYZE pg_temp.erasing")
        erased = self.run.own(ERASED)
        self.db.run(f"CREATE TABLE IF NOT EXISTS {erased} (name text, _record bigint)")
        self.db.run(f"DELETE FROM {erased} WHERE NOT EXISTS (SELECT FROM detl.part WHERE id = _record >> 32)")
        return bool(sum(map(self._take_out, self.tables.values())))

    def _by_rules(self, is_whole: bool) -> Iterator[str]:
        """A record that gives a person is that person's, whomever else it names."""
        of_persons = {rule.primary for rule in self.rules if rule.scope == "person"}
        for rule in self.rules:
            columns = [each.column for each in rule.references if (each.column, each.scope) == ("person_id", "person")]
            for column in ["_key"] if rule.scope == "person" else columns * (rule.primary not in of_persons):
                yield (
                    f"SELECT _record FROM {self.run.own(work_table(rule.name))} WHERE _record <> 0 "
                    f"AND {column} IN ({opt_out.names(self.run)}) AND {opt_out.changed_keys(self.run, rule, is_whole)}"
                )

    def _by_columns(self, is_whole: bool) -> Iterator[str]:
        for name, each in self.tables.items():
            for table in self._versions(name) if is_whole else [pending(name)]:
                for column in (column for column in each.patient_columns if column in self.stored[table].columns):
                    yield (
                        f"SELECT _record FROM {self.run.own(table)} AS r "
                        f"WHERE {patient_hash(self.run, column)} IN ({opt_out.names(self.run)})"
                    )

    def _relatives(self) -> Iterator[str]:
        """Queries for the older versions of the records found so far, and for the records that belong to them."""
        for name, each in self.tables.items():
            if (key := idents(each.table.key)) and shadow(name) in self.stored:
                current = f"SELECT {key} FROM {self.run.own(name)} WHERE {_ERASING}"
                yield f"SELECT _record FROM {self.run.own(shadow(name))} WHERE ({key}) IN ({current})"
            for parent in (parent for parent in each.parents if parent.table in self.tables):
                keys = f"SELECT {ident(parent.to)}::text FROM {self.run.own(parent.table)} WHERE {_ERASING}"
                for table in self._versions(name):
                    yield f"SELECT _record FROM {self.run.own(table)} WHERE {ident(parent.column)}::text IN ({keys})"

    def _extend(self, query: str) -> int:
        return self.db.run(f"INSERT INTO pg_temp.erasing {query} EXCEPT TABLE pg_temp.erasing")

    def _take_out(self, each: Ownership) -> int:
        name, state = each.table.name, staged_state(self.run, each.table.name)
        table, changes, stays = self.run.own(name), self.run.own(pending(name)), self._stays(each)
        noted = f"noted AS (INSERT INTO {changes} TABLE gone)"
        current = self._deleted(name, f"{table} WHERE {_ERASING} AND NOT ({stays})", "''", noted)
        shadowed = Counter[str]()
        if shadow(name) in self.stored:
            shadowed = self._deleted(name, f"{self.run.own(shadow(name))} WHERE {_ERASING}", "_outcome")
        changed = current.total() + shadowed.total() + self._blank(each)
        if changed:
            left: Mapping[str, int] = Counter(state.shadowed) - shadowed
            records = state.records - current.total()
            record_change(self.run, name, state.fingerprint, replaced=False, records=records, shadowed=left)
        return changed

    def _deleted(self, name: str, rows: str, outcome: str, *more: str) -> Counter[str]:
        """The number of records, by outcome. Their numbers are kept, so that the ledger can account for them."""
        counted = f"SELECT DISTINCT {literal(name)}, _record FROM gone WHERE {outcome} <> 'deleted'"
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
        rows = f"{_ERASING} AND num_nonnulls({idents(others)}) > 0"
        self.db.run(f"INSERT INTO {changes} SELECT * FROM {table} WHERE {rows}")
        blanks = ", ".join(f"{ident(column)} = NULL" for column in others)
        return self.db.run(
            f"WITH blank AS (UPDATE {table} SET {blanks} WHERE {rows} RETURNING *) INSERT INTO {changes} TABLE blank"
        )

    def _versions(self, name: str) -> list[str]:
        return [table for table in (name, shadow(name)) if table in self.stored]
