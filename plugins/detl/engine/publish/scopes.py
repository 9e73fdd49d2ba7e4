"""What is published as one: a rule, or all the rules that share a table's keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from detl.cdm.events import LINKAGE
from detl.cdm.tables import OWN_PERSON, SHARED
from detl.db.sql import literal
from detl.model.rules import CompiledRule, Reference, Target
from detl.state import given
from detl.state.published_scopes import ScopeState


@dataclass(frozen=True)
class Scope:
    name: str
    rules: tuple[CompiledRule, ...]  # none if they were removed, or if the table is only referred to
    is_referred: bool
    state: ScopeState | None  # None unless it was published before

    @property
    def target(self) -> Target | None:
        return self.rules[0].target if self.rules else None

    @property
    def rule_name(self) -> str | None:
        """None for a shared table."""
        return self.name.removeprefix("rule ") if self.name.startswith("rule ") else None

    @property
    def is_place(self) -> bool:
        """Whether its rows are institutions, whose streets are no patient's. Also in another schema than the CDM's."""
        return bool(self.target and self.target.table in ("location", "care_site"))

    @property
    def is_of_no_patient(self) -> bool:
        """Then its texts are compared with every patient's marked values."""
        return self.is_place or bool(self.target and self.target.table == "provider")

    @property
    def is_linkage(self) -> bool:
        """Also if it was, until this publish."""
        tables = [table for _, table in self.state.tables] if self.state else []
        return self.target == Target(LINKAGE) or LINKAGE + given.SUFFIX in tables

    @property
    def references(self) -> list[tuple[CompiledRule, Reference]]:
        return [(rule, reference) for rule in self.rules for reference in rule.references]

    @property
    def own_references(self) -> dict[str, Reference]:
        """Those to its own rows, which can be resolved only once these have ids."""
        return {each.column: each for _, each in self.references if each.scope == self.name}

    @property
    def rule_of_row(self) -> str:
        """An expression for the name of the rule of its resolved row `r`."""
        return f"(ARRAY[{', '.join(literal(rule.name) for rule in self.rules)}]::text[])[r._rule + 1]"

    @property
    def person(self) -> str:
        """An expression for the own id of the patient of its resolved row `r`. 0 for rows of nobody."""
        has_person = any((each.column, each.scope) == ("person_id", "person") for _, each in self.references)
        return f"coalesce(r.{OWN_PERSON.name}, r.person_id, 0)" if has_person else "0"


def in_order(rules: Sequence[CompiledRule], states: Mapping[str, ScopeState]) -> tuple[list[Scope], list[Scope]]:
    """Each after those that it refers to. First those that decide who is who, then the others."""
    referred = {reference.scope for rule in rules for reference in rule.references}
    referred |= {"person"} & {rule.scope for rule in rules}  # by the scan
    graph: dict[str, list[str]] = {name: [] for name in (*SHARED, *sorted(states)) if name in states}
    for rule in rules:
        graph.setdefault(rule.scope, []).extend(each.scope for each in rule.references if each.scope != rule.scope)
    scopes = [
        Scope(name, tuple(rule for rule in rules if rule.scope == name), name in referred, states.get(name))
        for name in TopologicalSorter(graph).static_order()
    ]
    early = {scope.name for scope in scopes if scope.name == "person" or scope.is_linkage}
    for scope in reversed(scopes):
        early.update(graph.get(scope.name, ()) if scope.name in early else ())
    return [each for each in scopes if each.name in early], [each for each in scopes if each.name not in early]
