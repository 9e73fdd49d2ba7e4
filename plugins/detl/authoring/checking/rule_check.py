"""All the faults of one rule. PostgreSQL names one at a time, so a faulty rule is put together row by row."""

import re
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import psycopg

from detl.authoring.checking.advice import advice
from detl.db.sql import ident
from detl.engine.compute.work import typed_select
from detl.engine.runs.run import Run
from detl.engine.targets import destinations
from detl.errors import ExpressionError, Problem, Refused
from detl.model.rules import CompiledRule
from detl.rules.compile.compiler import compile_rows
from detl.rules.sheets.extending import alias_of
from detl.rules.sheets.rule import GUARD, JOINS, Rule, RuleRow, mentions, shape_faults
from detl.rules.sql.names import Names
from detl.rules.sql.targets import check_target, missing_columns, requires, target_column

_REFERENCE = re.compile(r"\s*(event_)?ref\s*\(", re.IGNORECASE)
_CONSTANT = re.compile(r"\(*('(?:[^']|'')*')\)*")


@dataclass(frozen=True)
class Verdict:
    problems: Sequence[Problem]
    sound: CompiledRule | None  # the rule without its faulty rows
    is_complete: bool  # False: rows were passed over, since they build on a fault


class RuleCheck:
    """`run`'s schema has the tables to read, but for the `unknown` ones: those, or table.column, rest on a fault."""

    def __init__(self, run: Run, names: Names, rule: Rule, unknown: Collection[str], is_trusted: bool) -> None:
        self.run, self.names, self.rule, self.unknown, self.is_trusted = run, names, rule, unknown, is_trusted
        self.target = names.target(rule)
        self.problems = list(shape_faults(rule))
        self.sound: CompiledRule | None = None
        self.is_complete = True

    def verdict(self) -> Verdict:
        misshapen = [replace(each, message="") for each in self.problems]
        rows = [row for row in self.rule.rows if row.place not in misshapen]
        try:
            check_target(self.target, self.names)
        except ExpressionError as error:
            self.problems.append(self.rule.rows[0].problem(str(error)))
            rows = [row for row in rows if not _REFERENCE.match(row.value)]
        if any(row.type == "CUSTOM" for row in rows):
            self.problems += self._attempt(rows) or ()
        elif not any(row.type == "PRIMARY" for row in rows):
            self.is_complete = False
        elif self._attempt(rows) != []:
            self._row_by_row(rows)
        self.problems += self._left_out()
        if self.sound:
            self.problems += self._constants(self.sound)
        return Verdict(self.problems, self.sound, self.is_complete)

    def _row_by_row(self, rows: list[RuleRow]) -> None:
        kept: list[RuleRow] = []
        lost: list[str] = []  # the aliases of tables that cannot be joined
        for row in sorted(rows, key=lambda row: (row.type != "PRIMARY", row.type not in JOINS, row.type == GUARD)):
            is_table = row.type in ("PRIMARY", *JOINS)
            # A table is tried without its key or condition first, so that other rows can use it whatever those are.
            bare = replace(row, value="1" if row.type == "PRIMARY" else "")
            if is_table and not self._fits(kept, bare, lost):
                lost.append(alias_of(bare))
                if row.type == "PRIMARY":
                    self._without_database(rows)
                    return
            elif self._fits(kept, row, lost):
                kept.append(row)
            elif is_table:
                kept.append(bare)

    def _fits(self, kept: list[RuleRow], row: RuleRow, lost: list[str]) -> bool:
        found = self._attempt([*kept, row])
        if found and any(mentions(replace(self.rule, rows=(row,)), alias) for alias in lost if alias):
            self.is_complete = False
        elif found:
            self.problems.append(row.problem(found[0].message))
        return found == []

    def _without_database(self, rows: list[RuleRow]) -> None:
        self.is_complete = False
        try:
            compile_rows(replace(self.rule, rows=tuple(rows)), self.names)
        except Refused as error:
            self.problems += [each for each in error.problems if each not in self.problems]

    def _attempt(self, rows: list[RuleRow]) -> list[Problem] | None:
        """None if these rows cannot be judged."""
        try:
            compiled = compile_rows(replace(self.rule, rows=tuple(rows)), self.names)
            destinations.refuse_unknown_columns(self.run, compiled)
        except Refused as error:
            return list(error.problems)
        order = "".join(f", _order{number}" for number in range(1, len(compiled.order) + 1))
        trial = "EXPLAIN " if self.is_trusted else f"PREPARE trial_{uuid.uuid4().hex} AS "
        select = typed_select(self.run, compiled, {f"_about_{name}": sql for name, sql in compiled.about})
        statement = f"{trial}{select.text()} ORDER BY 1{order}"
        if objection := self.run.db.objection(statement):
            if self._rests_on_a_fault(compiled, rows, objection):
                self.is_complete = False
                return None
            row = compiled.row_at(select, int(objection.diag.statement_position or 0) - len(trial))
            return [replace(row, message=advice(self.run, self.names, compiled, statement, objection))]
        self.sound = compiled
        return []

    def _rests_on_a_fault(self, compiled: CompiledRule, rows: list[RuleRow], error: psycopg.Error) -> bool:
        if isinstance(error, psycopg.errors.SyntaxError):
            return False
        suspects = replace(self.rule, rows=tuple(rows if self.rule.of_type("CUSTOM") else rows[-1:]))
        columns = [name.rpartition(".") for name in self.unknown]
        return any(table in self.unknown for table in compiled.reads) or any(
            table in compiled.reads and mentions(suspects, column) for table, _, column in columns
        )

    def _left_out(self) -> Iterator[Problem]:
        version, values = self.names.settings.cdm_version, self.rule.of_type("VALUE")
        given = {*self.sound.columns, *self.sound.blanks} if self.sound else set()
        for row in values:
            with suppress(ExpressionError):
                given.add(target_column(self.target, row.column, version) or "")
        missing = missing_columns(self.target, given, version) or [
            name for name in self._required() if name not in given and not self.target.in_cdm
        ]
        if missing and (values or self.sound):
            yield self.rule.problem(requires(self.target, missing))

    def _required(self) -> list[str]:
        """Publish rejects a row that lacks one of these."""
        if self.target.in_cdm:
            columns = destinations.work_columns(self.run, self.target).values()
            return [each.name for each in columns if each.required and each.name != "domain_id"]
        return [
            each.name
            for table in (found.table for found in destinations.destinations(self.run, self.target, ()))
            for each in table.columns.values()
            if each.required and not each.has_default and each.name != table.key
        ]

    def _constants(self, compiled: CompiledRule) -> Iterator[Problem]:
        """Planning a statement does not try these against their columns."""
        columns = destinations.work_columns(self.run, self.target)
        for name in set(compiled.blanks).intersection(self._required()):
            yield compiled.problem(f"{name} is required, so every row would be rejected. Give it a value.", name)
        for row in self.rule.of_type("VALUE"):
            if row.column in compiled.values and row.column in columns and (text := _CONSTANT.fullmatch(row.value)):
                column = columns[row.column]
                if error := self.run.db.objection(f"SELECT {text[1]}::{column.base_type} AS {ident(column.name)}"):
                    yield row.problem(f"{error.diag.message_primary}. Give {column.name} a constant of its type.")
                elif column.length and len(text[1][1:-1].replace("''", "'")) > column.length:
                    yield row.problem(f"{column.name} takes at most {column.length} characters. Shorten the text.")
