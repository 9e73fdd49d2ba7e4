"""The ledger, detl.run_*: what a run read, where each record went, which rows changed, and its problems."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from psycopg.types.json import Jsonb

from detl.db.session import Db
from detl.db.sql import template
from detl.errors import Problem
from detl.model.rules import CompiledRule
from detl.state.owner import OfPartner

OUTCOMES = ("loaded", "duplicate", "conflict", "superseded", "filtered", "waiting", "rejected")
CHANGES = ("created", "updated", "deleted")

Severity = Literal["error", "set aside", "warning", "note"]

# The columns in which a file's name may stand.
_TEXTS = (("run_problem", "file"), ("run_problem", "message"), ("run_rejection", "file"), ("run", "error"))
_RUNS = "(SELECT id FROM detl.run WHERE partner = %(partner)s)"


@dataclass(frozen=True)
class RuleEntry:
    rule: str
    statement: str
    counts: Mapping[str, int]  # by outcome; empty until the rule is published
    reasons: Mapping[str, int]


@dataclass(frozen=True)
class Ledger:
    """One run's entries."""

    db: Db
    run: int

    def add_problems(self, severity: Severity, problems: Iterable[Problem]) -> None:
        rows = ((self.run, severity, each.file, each.line, each.where, each.message) for each in problems)
        self.db.copy("detl.run_problem (run, severity, file, line, place, message)", rows)

    def clear_errors(self) -> None:
        self.db.run("DELETE FROM detl.run_problem WHERE run = %s AND severity = 'error'", [self.run])

    def take_problems_of(self, parts: Sequence[int]) -> None:
        """In place of those that the run has."""
        with self.db.transaction():
            self.db.run("DELETE FROM detl.run_problem WHERE run = %s", [self.run])
            self.db.run(
                "INSERT INTO detl.run_problem (run, severity, file, line, place, message) "
                "SELECT %s, severity, shown, line, place, message FROM detl.part JOIN detl.part_problem ON part = id "
                "WHERE id IN (SELECT unnest(%s::integer[])) ORDER BY path, line, place",
                [self.run, list(parts)],
            )

    def first_problems(self, severity: Severity, limit: int) -> tuple[list[Problem], int]:
        """With the number of all."""
        rows = self.db.all(
            "SELECT file, line, message, place, count(*) OVER () AS total FROM detl.run_problem "
            "WHERE run = %s AND severity = %s ORDER BY id LIMIT %s",
            [self.run, severity, limit],
        )
        return [Problem(*row[:4]) for row in rows], rows[0].total if rows else 0

    def record_inputs(self, inputs: Mapping[str, Mapping[str, int]]) -> None:
        self.db.run_each(
            "INSERT INTO detl.run_input VALUES (%s, %s, %s) "
            "ON CONFLICT (run, input) DO UPDATE SET counts = excluded.counts",
            ((self.run, name, Jsonb(dict(counts))) for name, counts in inputs.items()),
        )

    def note_rule(self, rule: CompiledRule) -> None:
        """Before it is published. What the run has published of it stays."""
        self.db.run(
            "INSERT INTO detl.run_rule AS r VALUES (%s, %s, %s, %s, '{}', '{}') ON CONFLICT (run, rule) "
            "DO UPDATE SET target = excluded.target, statement = excluded.statement WHERE r.counts = '{}'",
            [self.run, rule.name, str(rule.target), rule.select],
        )

    def record_rules(self, rules: Iterable[tuple[CompiledRule, Mapping[str, int], Mapping[str, int]]]) -> None:
        """Each with its counts by outcome, and by reason."""
        self.db.run_each(
            "INSERT INTO detl.run_rule VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT (run, rule) DO UPDATE SET "
            "target = excluded.target, statement = excluded.statement, "
            "counts = excluded.counts, reasons = excluded.reasons",
            [(self.run, rule.name, str(rule.target), rule.select, *map(Jsonb, counts)) for rule, *counts in rules],
        )

    def rules(self) -> dict[str, RuleEntry]:
        query = "SELECT rule, statement, counts, reasons FROM detl.run_rule WHERE run = %s"
        return {each.rule: each for each in self.db.rows(RuleEntry, query, [self.run])}

    def record_rejections(self, set_aside: str | None) -> None:
        """The first places of each reason, from the table of the rows that are set aside."""
        self.db.run("DELETE FROM detl.run_rejection WHERE run = %s", [self.run])
        if set_aside:
            self.db.run(template("state/rejections", run=self.run, set_aside=set_aside))

    def record_changes(self, changes: Mapping[str, Counter[str]]) -> None:
        for table, counts in changes.items():
            if counts.total():
                self.db.run(
                    "INSERT INTO detl.run_table AS t VALUES (%s, %s, %s, %s, %s) ON CONFLICT (run, target) "
                    "DO UPDATE SET created = t.created + excluded.created, updated = t.updated + excluded.updated, "
                    "deleted = t.deleted + excluded.deleted",
                    [self.run, table, *(counts[change] for change in CHANGES)],
                )

    def drop_beaten(self, table: str, shadow: str) -> Counter[str]:
        """Deletes from a staging table's shadow what nothing needs. Returns the number of records, by outcome."""
        statement = template("state/drop_beaten", shadow=shadow)
        return Counter(dict(self.db.all(statement, {"run": self.run, "name": table})))

    def dropped(self) -> dict[str, Counter[str]]:
        """By staging table and outcome, the records that this run read and has dropped."""
        found = defaultdict[str, Counter[str]](Counter)
        for row in self.db.all("SELECT name, outcome, records FROM detl.run_dropped WHERE run = %s", [self.run]):
            found[row.name][row.outcome] = row.records
        return found


class Ledgers(OfPartner):
    """The entries of all of a partner's runs."""

    def held_rows(self) -> Counter[str]:
        """The partner's rows in each table, by the runs that have published."""
        return Counter(dict(self.db.all(template("state/held_rows"), [self.partner])))

    def lost_by_batches(self) -> Counter[str]:
        """By table, how many rows fewer the batches of the last 24 hours have left."""
        return +Counter(dict(self.db.all(template("state/lost_by_batches"), {"partner": self.partner})))

    def files_last_noted(self, message: str) -> set[str]:
        """Those of which the last run that said so of any said it."""
        noted = f"FROM detl.run_problem WHERE run IN {_RUNS} AND message = %(message)s"
        query = f"SELECT file {noted} AND run = (SELECT max(run) {noted})"
        return set(self.db.column(query, {"partner": self.partner, "message": message}))

    def gone_fhir_files(self) -> list[str]:
        return self.db.column(template("state/gone_files"), {"partner": self.partner})

    def reword(self, new: Callable[[str], str]) -> None:
        """Each text that may name a file."""
        for table, column in _TEXTS:
            ours = f"{'id' if table == 'run' else 'run'} IN {_RUNS}"
            query = f"SELECT DISTINCT {column} FROM detl.{table} WHERE {ours} AND {column} <> ''"
            texts = self.db.column(query, {"partner": self.partner})
            self.db.run(
                f"UPDATE detl.{table} SET {column} = new FROM unnest(%(old)s::text[], %(new)s::text[]) AS t (old, new) "
                f"WHERE {column} = old AND old <> new AND {ours}",
                {"partner": self.partner, "old": texts, "new": [new(text) for text in texts]},
            )
