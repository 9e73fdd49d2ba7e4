"""What a partner's DAG shows of its source and its rules."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from detl.errors import Refused
from detl.pipeline.setup import Setup
from detl.rules.plan import Plan
from detl.rules.sheets.project_sheets import with_mappings
from detl.rules.sheets.ruleset import RuleSet
from detl.sources.base import Source

_ALIKE = ("rules", "options", "lineage", "staging", "dialect", "match")


@dataclass(frozen=True)
class Outline:
    source: Source
    plan: Plan

    @cached_property
    def upstream(self) -> dict[str, list[str]]:
        """By rule, in the order to run them."""
        return {name: self.plan.upstream(name) for name in self.plan.run_order()}

    @cached_property
    def rule_docs(self) -> dict[str, str]:
        """They are the same for all who share the outline, since compiling for each would take most of a parse."""
        anyone = self.plan.names.partner.model_copy(update={"name": "<partner>"})
        plan = Plan(replace(self.plan.names, partner=anyone))
        return {name: _markdown(plan, name) for name in self.upstream}


Outlines = dict[tuple[object, ...], Outline]


def outline(setup: Setup, known: Outlines) -> Outline:
    """Partners that differ only in where their data is share one."""
    partner, source = setup.partner, setup.partner.source
    has_mappings = bool(with_mappings(RuleSet(), setup.project.home, partner.name).mappings)
    key = (*(getattr(partner, name) for name in _ALIKE), source.type, source.is_appended, has_mappings)
    if key not in known:
        known[key] = Outline(setup.source, setup.plan)
    return known[key]


def _markdown(plan: Plan, name: str) -> str:
    """A rule's description, and its SQL or why it has none."""
    try:
        statement = plan.unchecked(name).select
    except Refused as error:
        statement = str(error)
    description = re.sub(r"([\\`*_\[\]<>#|~!&])", r"\\\1", plan.rules[name].description)
    fence = "```"
    while fence in statement:
        fence += "`"
    return f"{description}\n\n{fence}sql\n{statement}\n{fence}"
