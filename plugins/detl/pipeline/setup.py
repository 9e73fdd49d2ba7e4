"""A partner as its files now define it: its settings, its source and its compiled rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

from detl.db.connections import Connections
from detl.db.session import Db
from detl.engine.compute.computing import Computation
from detl.model.feeds import Feed, StagedTable
from detl.model.ownership import Analysis, Ownership
from detl.model.rules import CompiledRule
from detl.project.folder import Project
from detl.project.partner import Partner
from detl.rules.plan import Plan, partner_plan, shared
from detl.rules.sheets.ruleset import Drafts
from detl.sources.base import Source, open_source
from detl.state import plans

_ownerships = WeakKeyDictionary[Plan, Sequence[Ownership]]()


@dataclass(frozen=True)
class Setup:
    """Making one, and asking it anything, opens no database."""

    project: Project
    partner: Partner
    connections: Connections
    stands_for: str | None = None  # the partner whose mappings apply, if this one is made up
    drafts: Drafts = field(default_factory=dict)

    @classmethod
    def of(cls, project: Project, partner: str, connections: Connections) -> Self:
        return cls(project, project.partner(partner), connections)

    @cached_property
    def plan(self) -> Plan:
        return shared(partner_plan(self.project, self.partner, self.stands_for, self.drafts))

    @cached_property
    def source(self) -> Source:
        return open_source(self.project.home, self.partner, self.plan.names.rule_set, self.connections)

    @property
    def feeds(self) -> list[Feed]:
        return list(self.source.feeds.values())

    @property
    def tables(self) -> list[StagedTable]:
        return [table for feed in self.feeds for table in feed.tables]

    @property
    def ownership(self) -> list[Ownership]:
        if self.plan not in _ownerships:
            from detl.rules.ownership import ownership  # which needs the SQL parser

            _ownerships[self.plan] = ownership(self.plan, self.tables)
        return [replace(each, table=table) for each, table in zip(_ownerships[self.plan], self.tables, strict=True)]

    @property
    def analysis(self) -> Analysis:
        return Analysis(self.plan.digest, self.ownership, self.plan.names.rule_set.used_columns)

    def recall(self, db: Db) -> None:
        """Takes the rules as they were last published, unless anything that they are compiled from has changed."""
        plan, name = self.plan, self.partner.name
        if not plan.is_compiled and (analysis := plans.analysis(db, name, plan.digest)):
            plan.recall(plans.rules(db, name, plan.digest))
            plan.names.rule_set.used_columns.update(analysis.used_columns)
            _ownerships[plan] = analysis.ownership

    def computation(self, vocabulary: str, rules: Sequence[CompiledRule] | None = None) -> Computation:
        """For these rules in place of the plan's, if any are given."""

        def writers(table: str) -> list[CompiledRule]:
            return [rule for rule in rules or map(self.plan.compiled, self.plan.writers(table)) if rule.fills == table]

        return Computation(self.feeds, writers, vocabulary)
