"""A partner's rules, compiled, and the order that they depend on each other in.

The SQL parser takes a fifth of a run without changes, so it is imported only once there is something to parse.
"""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from graphlib import TopologicalSorter
from importlib.metadata import version
from typing import TYPE_CHECKING

import msgspec

from detl.cdm.events import LINKAGE, MATCH_EXTRAS, MATCH_FIELDS
from detl.errors import DetlError, Problem, Refused, UsageError, suggestion
from detl.model.rules import CompiledRule, Target
from detl.project.folder import Project
from detl.project.partner import Partner
from detl.rules.analysis.circles import circles, reading_circle, refuse_circles
from detl.rules.sheets.project_sheets import project_sheet, with_mappings
from detl.rules.sheets.rule import Rule, mentions
from detl.rules.sheets.ruleset import Drafts, RuleSet, load_rule_set
from detl.rules.sql.names import Names
from detl.rules.sql.vouching import read_words, words_table
from detl.system.resources import code_digest

if TYPE_CHECKING:
    from detl.rules.analysis.identifiers import Identifiers

_MOST_RECENT = 8  # plans that a process keeps


@dataclass(frozen=True, eq=False)
class Plan:
    """A faulty rule does not hide the others, so that it fails as a task of its own and can be mended there."""

    names: Names
    _unchecked: dict[str, CompiledRule] = field(default_factory=dict, init=False, repr=False, compare=False)
    _results: dict[str, CompiledRule] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @property
    def rules(self) -> Mapping[str, Rule]:
        return self.names.rule_set.rules

    @cached_property
    def identifiers(self) -> "Identifiers":
        from detl.rules.analysis.identifiers import Identifiers

        return Identifiers(self.names)

    @cached_property
    def digest(self) -> str:
        """Of all that the compiled rules depend on."""
        rule_set = self.names.rule_set
        names = replace(self.names, rule_set=replace(rule_set, plain_words=frozenset()))  # a set has no fixed order
        parts = (names, sorted(rule_set.plain_words), code_digest(), version("sqlglot"))
        return hashlib.sha256(msgspec.msgpack.encode(parts, enc_hook=repr)).hexdigest()

    @property
    def is_compiled(self) -> bool:
        return len(self._results) == len(self.rules)

    def recall(self, stored: Iterable[CompiledRule]) -> None:
        """Takes the rules that were stored under this plan's digest."""
        rule_set = self.names.rule_set
        own = (rule_set.systems_table, rule_set.mappings_table, words_table(rule_set.plain_words))
        tables = {each.name: each for each in (*rule_set.lookups.values(), *own)}
        for rule in stored:
            whole = replace(rule, constants=tuple(tables[each.name] for each in rule.constants))
            self._results[rule.name] = self._unchecked[rule.name] = whole

    def named(self, text: str) -> str:
        """The name of the rule with this name or rule order."""
        numbered = [rule.name for rule in self.rules.values() if str(rule.order).removesuffix(".0") == text]
        if text not in self.rules and len(numbered) != 1:
            hint = suggestion(text, self.rules)
            raise UsageError(f'There is no rule "{text}".{hint} The rules are: {", ".join(self.rules)}.')
        return text if text in self.rules else numbered[0]

    def compiled(self, name: str) -> CompiledRule:
        if name not in self._results:
            compiled = self.unchecked(name)
            if problems := list(self.identifiers.problems(self.rules[name])):
                raise Refused(problems)
            self._results[name] = self.identifiers.noted(compiled)
        return self._results[name]

    def unchecked(self, name: str) -> CompiledRule:
        """To look at and not to run: its identifiers have not been followed."""
        if name not in self._unchecked:
            from detl.rules.compile.compiler import compile_rule

            self._unchecked[name] = compile_rule(self.rules[name], self.names)
        return self._unchecked[name]

    def all(self) -> list[CompiledRule]:
        """In rule order. Raises Refused with the faults of all rules."""
        return list(self._all)

    @cached_property
    def _all(self) -> list[CompiledRule]:
        problems = [problem for name in self.rules for problem in self.faults(name)]
        if self.names.partner.allow_identifiers:
            problems += self.identifiers.setting_problems()
        if problems:
            raise Refused(problems, "The rules were refused.")
        rules = [self.compiled(name) for name in self.rules]
        refuse_circles(rules)
        return rules

    def writers(self, table: str) -> list[str]:
        """The rules that fill an intermediate table."""
        return [name for name, target in self._targets.items() if not target.in_cdm and str(target) == table]

    def is_read(self, table: str) -> bool:
        return any(
            mentions(rule, table) if self.faults(name) else table in self.compiled(name).reads
            for name, rule in self.rules.items()
        )

    def upstream(self, name: str) -> list[str]:
        """The rules whose rows this one reads."""
        tables: Iterable[str]
        try:
            tables = self.unchecked(name).reads
        except Refused:
            mentioned = (table for table in self.names.intermediates if mentions(self.rules[name], table))
            tables = [table for table in mentioned if name not in self.writers(table)]
        return [writer for table in tables for writer in self.writers(table)]

    def run_order(self) -> list[str]:
        if problems := self.reading_circles():
            raise Refused(problems)
        return list(TopologicalSorter(self._graph).static_order())

    def reading_circles(self) -> list[Problem]:
        return [self.rules[circle[0]].problem(reading_circle(circle)) for circle in circles(self._graph)]

    @cached_property
    def _graph(self) -> dict[str, list[str]]:
        return {name: self.upstream(name) for name in self.rules}

    @cached_property
    def _targets(self) -> dict[str, Target]:
        return {name: self.names.target(rule) for name, rule in self.rules.items()}

    def faults(self, name: str) -> tuple[Problem, ...]:
        try:
            self.compiled(name)
        except Refused as error:
            return error.problems
        return ()


@lru_cache(maxsize=_MOST_RECENT)
def shared(plan: Plan) -> Plan:
    """An equal one that this process has used before, with all that was worked out for it. Else this one."""
    return plan


def partner_plan(
    project: Project, partner: Partner, stands_for: str | None = None, drafts: Drafts | None = None
) -> Plan:
    """`stands_for` is the partner whose mappings apply, if this one is made up."""
    rule_set = load_rule_set(project.home, partner.rules, partner.options, drafts=drafts)
    if rule_set.functions:
        from detl.rules.sql.inlining import with_functions_inlined

        rule_set = with_functions_inlined(rule_set)
    rule_set = with_mappings(rule_set, project.home, stands_for or partner.real_name)
    if words := project_sheet(project.home, project.home / "include", "plain_words"):
        rule_set = replace(rule_set, plain_words=read_words(words, f"include/{words.name}"))
    return Plan(Names(_with_match_fields(rule_set, partner.match), partner, project.settings))


def _with_match_fields(rule_set: RuleSet, declared: Collection[str]) -> RuleSet:
    """Rules give the linkage only the fields that the partner declares. One that is left without any is off."""
    rules, given = {}, set[str]()
    extras = (name for name in MATCH_EXTRAS if MATCH_EXTRAS[name] in declared)
    unwanted = {*MATCH_FIELDS, *MATCH_EXTRAS} - {*declared, *extras}
    for name, rule in rule_set.rules.items():
        if rule.target_table == LINKAGE and not rule.target_schema:
            rule = replace(rule, rows=tuple(row for row in rule.rows if row.column not in unwanted))
            fields = {row.column for row in rule.rows}.intersection(declared)
            is_custom = bool(declared and rule.of_type("CUSTOM"))
            if not (fields or is_custom or any(row.column in MATCH_EXTRAS for row in rule.rows)):
                continue
            given.update(declared if is_custom and not fields else fields)
        rules[name] = rule
    if lacking := [name for name in declared if name not in given]:
        raise DetlError(
            f'The partner file has {lacking[0]} under `match`, but no rule of "{rule_set.name}" gives it. '
            f"Add a rule with the target table {LINKAGE} and the columns person_id and {lacking[0]}."
        )
    return replace(rule_set, rules=rules)
