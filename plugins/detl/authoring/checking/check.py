"""`detl check`: the faults of a partner's rules and views, found without its data."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import psycopg

from detl.authoring.checking.doubts import Doubts
from detl.authoring.checking.rule_check import RuleCheck, Verdict
from detl.authoring.checking.view_check import check_views
from detl.db.session import Db, is_passing
from detl.db.sql import ident
from detl.engine.compute import intermediates
from detl.engine.compute.work import typed_select
from detl.engine.extract.intake import definition
from detl.engine.runs.run import Run, onlooker
from detl.engine.targets import destinations
from detl.errors import Problem, Refused
from detl.files.limits import MOST_COLUMNS, TOO_WIDE
from detl.model.feeds import StagedTable
from detl.model.partner_tables import work_table
from detl.model.rules import CompiledRule
from detl.pipeline.setup import Setup
from detl.reports import quality
from detl.rules.analysis.circles import circle_problems
from detl.rules.plan import Plan
from detl.rules.sheets.concepts import read_concepts
from detl.rules.sheets.mappings import mappings_table
from detl.rules.sheets.marks import unmarked_lookalikes
from detl.rules.sheets.patient_lists import read_decisions, read_opt_outs, unknown_partners
from detl.rules.sql.vouching import words_table
from detl.terminology import checking
from detl.vocabulary.local import LocalConcept

_MOST_DEFINED = 1590  # PostgreSQL's 1,600 columns, less detl's own
_WITH_IDS = ("stem", "observation_period", "person")  # their rows go to tables of other names


@dataclass(frozen=True)
class Checked:
    problems: Sequence[Problem]
    rules: int = 0
    views: int = 0
    incomplete: Sequence[str] = ()  # rules with rows that can be judged only once a problem is mended
    warnings: Sequence[Problem] = ()
    cohorts: int = 0


def check(setup: Setup, db: Db, *, is_trusted: bool = True) -> Checked:
    """PostgreSQL plans each rule against empty tables, in a transaction that is rolled back.

    Planning can call a rule's functions, so rules whose author may not run SQL as this user are only parsed.
    """
    partner = setup.partner.model_copy(update={"name": f"$check{uuid.uuid4().hex[:12]}"})
    scratch = replace(setup, partner=partner, stands_for=setup.partner.name)
    try:
        plan = scratch.plan
    except Refused as error:
        return Checked(error.problems)
    rule_set = plan.names.rule_set
    views = len(rule_set.views) if not setup.partner.source.gives_tables else 0
    tables, problems = check_views(rule_set) if views else (scratch.tables, [])
    if too_wide := [_width(table) for table in tables if len(table.columns) > _MOST_DEFINED]:
        return Checked(too_wide)
    with _empty_staging(onlooker(db, setup.project.settings, scratch.partner), plan, tables) as run:
        rules = _Rules(run, plan, plan.names.staged - {table.name for table in tables}, is_trusted)
        problems += rules.problems()
        for rule in plan.rules.values():
            exists = bool(destinations.real_table(run, plan.names.target(rule)))
            problems += plan.identifiers.problems(rule, target_exists=exists)
        problems += plan.identifiers.setting_problems()
        doubts, faulty = Doubts(plan.names, setup.partner.name), {(each.file, each.line) for each in problems}
        problems += [each for each in doubts.problems() if (each.file, each.line) not in faulty]
        local: list[LocalConcept] = []
        try:
            local = read_concepts(setup.project.home)
            problems += checking.problems(db, setup.plan, local, by_data=is_trusted)
        except Refused as error:
            problems += error.problems
        warnings = [*doubts.warnings(run, local), *(_width(t) for t in tables if len(t.columns) > MOST_COLUMNS)]
    for read in (quality.gates, read_opt_outs):
        try:
            read(setup.project, setup.partner)
        except Refused as error:
            problems += error.problems
    try:
        problems += unknown_partners(db, setup.project, read_decisions(setup.project))
    except Refused as error:
        problems += error.problems
    problems.sort(key=lambda problem: (problem.file, problem.line or 0))
    incomplete = [name for name in plan.rules if not rules.verdicts[name].is_complete]
    warnings += unmarked_lookalikes(rule_set)
    return Checked(list(dict.fromkeys(problems)), len(plan.rules), views, incomplete, warnings)


def _width(table: StagedTable) -> Problem:
    return Problem(table.name, None, f"the rules read {len(table.columns):,} of its columns. {TOO_WIDE}")


@contextmanager
def _empty_staging(run: Run, plan: Plan, tables: Sequence[StagedTable]) -> Iterator[Run]:
    rule_set = plan.names.rule_set
    with run.db.rolled_back():
        run.db.run(f"CREATE SCHEMA {ident(run.schema)}")
        for table in tables:
            run.db.run(definition(run.own(table.name), table))
        others = (mappings_table({}), rule_set.systems_table, words_table(frozenset()))
        for constant in (*rule_set.lookups.values(), *others):
            run.db.run(f"CREATE TABLE IF NOT EXISTS {run.own(constant.name)} ({constant.definition})")
        yield run


class _Rules:
    """Each rule is judged after those whose rows it reads, since they decide its columns' types."""

    def __init__(self, run: Run, plan: Plan, unknown: set[str], is_trusted: bool) -> None:
        self.is_trusted = is_trusted
        self.run, self.plan, self.unknown = run, plan, unknown | set(plan.names.intermediates)
        self.verdicts: dict[str, Verdict] = {}
        self._begun: set[str] = set()
        self._clashes: list[Problem] = []

    def problems(self) -> Iterator[Problem]:
        for name in self.plan.rules:
            self._judge(name)
            yield from self.verdicts[name].problems
        yield from self._clashes
        yield from self.plan.reading_circles()
        sound = [replace(each.sound, reads=()) for each in self.verdicts.values() if each.sound]
        yield from circle_problems(sound)
        yield from self._references_without_ids(sound)

    def _references_without_ids(self, rules: Sequence[CompiledRule]) -> Iterator[Problem]:
        referred = {reference.scope for rule in rules for reference in rule.references}
        for rule in (rule for rule in rules if rule.scope in referred and rule.target.table not in _WITH_IDS):
            if not any(each.table.key for each in destinations.destinations(self.run, rule.target, ())):
                message = f"{rule.target} gives its rows no id, so no row can point to one. Join a table instead."
                pointers = ((other, each) for other in rules for each in other.references if each.scope == rule.scope)
                yield from (other.problem(message, each.column) for other, each in pointers)

    def _judge(self, name: str) -> None:
        if name in self._begun:
            return
        self._begun.add(name)
        for other in self.plan.upstream(name):
            self._judge(other)
        rule = self.plan.rules[name]
        self.verdicts[name] = RuleCheck(self.run, self.plan.names, rule, self.unknown, self.is_trusted).verdict()
        target = self.plan.names.target(rule)
        if not target.in_cdm and str(target) not in (*self.plan.names.staged, *self.plan.names.rule_set.lookups):
            self._create(str(target))

    def _create(self, table: str) -> None:
        names = self.plan.writers(table)
        writers = [sound for name in names if name in self.verdicts and (sound := self.verdicts[name].sound)]
        if len(writers) < len(names):
            return
        rule = writers[0]
        try:
            with self.run.db.transaction():
                for count, rule in enumerate(writers, 1):
                    work = self.run.own(work_table(rule.name))
                    self.run.db.run_one(f"CREATE TABLE {work} AS {typed_select(self.run, rule).text()} WITH NO DATA")
                    rows = intermediates.winners(self.run, writers[:count], "true")
                    self.run.db.run(f"DROP TABLE IF EXISTS {self.run.own(table)}")
                    self.run.db.run(f"CREATE TABLE {self.run.own(table)} AS {rows} WITH NO DATA")
        except psycopg.Error as error:
            if is_passing(error):
                raise
            advice = f"A column of {table} has the type that the first rule gives it. Convert this rule's value."
            self._clashes.append(rule.problem(f"{error.diag.message_primary}. {advice}"))
            return
        self.unknown.remove(table)
        for rule in writers:
            given = {row.column for row in self.plan.rules[rule.name].of_type("VALUE")}
            self.unknown.update(f"{table}.{column}" for column in given - {*rule.columns, *rule.blanks})
