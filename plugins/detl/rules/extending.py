"""How a rule set's rules change those of the set that it extends."""

import re
from collections.abc import Mapping
from dataclasses import replace

from detl.errors import Problem, suggestion
from detl.rules.rule import JOINS, Rule, RuleRow

# The last name, before any list of columns.
_ALIAS = re.compile(r'(\w+)"?\s*(\([\w\s,"]*\))?$')


def extended(base: Mapping[str, Rule], own: Mapping[str, Rule], problems: list[Problem]) -> dict[str, Rule]:
    """A rule with a PRIMARY or CUSTOM row replaces the one of its name. A rule without amends it."""
    rules = dict(base)
    for name, rule in own.items():
        if not base or rule.of_type("PRIMARY", "CUSTOM"):
            rules[name] = rule
        elif name not in base:
            message = "the rule has no PRIMARY row, and there is no inherited rule of its name to amend."
            problems.append(rule.problem(message + suggestion(name, base)))
        elif rule.target_table != base[name].target_table:
            problems.append(rule.problem(f"the rule that this one amends has the target {base[name].target_table}."))
        elif base[name].of_type("CUSTOM"):
            problems.append(rule.problem("a CUSTOM rule cannot be amended. Replace it whole."))
        else:
            rules[name] = _amended(base[name], rule)
    return rules


def _amended(base: Rule, changes: Rule) -> Rule:
    """A join keeps its place, since later joins may read it."""
    added, rows = list(changes.rows), []
    for row in base.rows:
        if row.type == "ORDER" and changes.of_type("ORDER"):
            continue
        successor = next((new for new in added if _subject(row) and _subject(new) == _subject(row)), None)
        rows.append(added.pop(added.index(successor)) if successor else row)
    return replace(
        base,
        description=f"{base.description} {changes.description}".strip(),
        rows=(*rows, *added),
        option=changes.option or base.option,
    )


def alias_of(row: RuleRow) -> str:
    """The name by which the rule's other rows know this row's table."""
    alias = _ALIAS.search(row.table)
    return (alias[1] if alias else row.table).lower()


def _subject(row: RuleRow) -> tuple[str, ...]:
    if row.type in JOINS:
        return "JOIN", alias_of(row)
    return ("VALUE", row.column) if row.type == "VALUE" else ()
