"""What a partner's DAG shows of its rules. Partners that differ only in where their data is share the compiling."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from detl.errors import Refused
from detl.pipeline import Pipeline
from detl.rules.plan import Plan
from detl.rules.project_sheets import with_mappings
from detl.rules.ruleset import RuleSet
from detl.sql import ident
from detl.warehouse.model import partner_schema

_ALIKE = ("rules", "options", "lineage", "staging", "dialect", "match")


class RuleOutline(NamedTuple):
    description: str
    statement: str  # or why there is none
    upstream: list[str]

    @property
    def markdown(self) -> str:
        description = re.sub(r"([\\`*_\[\]<>#|~!&])", r"\\\1", self.description)
        fence = "`" * max([2, *map(len, re.findall("`+", self.statement))]) + "`"
        return f"{description}\n\n{fence}sql\n{self.statement}\n{fence}"


class Outline(NamedTuple):
    feeds: list[str]
    types: list[str]
    has_windows: bool
    rules: Mapping[str, RuleOutline]  # in the order to run them


@dataclass
class Outlines:
    _known: dict[object, tuple[str, Outline]] = field(default_factory=dict)

    def of(self, pipeline: Pipeline) -> Outline:
        partner, source = pipeline.partner, pipeline.partner.source
        has_mappings = bool(with_mappings(RuleSet(), pipeline.project.home, partner.name).mappings)
        key = (*(getattr(partner, name) for name in _ALIKE), source.type, source.delivery, has_mappings)
        if key not in self._known:
            self._known[key] = partner.name, outline(pipeline)
        first, found = self._known[key]
        theirs, ours = (ident(partner_schema(name)) for name in (first, partner.name))
        rules = {name: r._replace(statement=r.statement.replace(theirs, ours)) for name, r in found.rules.items()}
        return found._replace(rules=rules)


def outline(pipeline: Pipeline, *, with_rules: bool = True) -> Outline:
    source, plan = pipeline.source, pipeline.plan
    rules = {name: _rule(plan, name) for name in plan.run_order()} if with_rules else {}
    return Outline(list(source.feeds) if with_rules else [], source.types, source.has_windows, rules)


def _rule(plan: Plan, name: str) -> RuleOutline:
    try:
        statement = plan.unchecked(name).select
    except Refused as error:
        statement = str(error)
    return RuleOutline(plan.rules[name].description, statement, plan.upstream(name))
