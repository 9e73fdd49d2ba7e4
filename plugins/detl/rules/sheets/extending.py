"""How a rule set's rules and views change those of the set that it extends."""

import re
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from detl.errors import Problem, suggestion
from detl.rules.sheets.rule import ABOUT, GUARD, JOINS, Rule, RuleRow, mentions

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
            rules[name] = amended(base[name], rule)
    return rules


def amended(base: Rule, changes: Rule) -> Rule:
    """A join keeps its place, since later joins may read it."""
    added, rows = list(changes.rows), []
    for row in base.rows:
        if row.type == "ORDER" and changes.of_type("ORDER"):
            continue
        if row.type == GUARD and any(new.column == row.column for new in changes.of_type("VALUE")):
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
    return (row.type, row.column) if row.type in ("VALUE", ABOUT) else ()


def completed(view: Any, inherited: Any, rules: Iterable[Rule]) -> Any:
    """A view that replaces another, with those of the other's columns that it lacks and built-in rules read.

    So a copy goes on working when a release adds a column. It is empty if the copy lacks the loop that it is in.
    """
    view = deepcopy(view)
    selects = dict(reversed(list(_selects(view, ()))))
    had = {str(each.get("name")).lower() for _, select in _selects(view, ()) for each in _parts(select, "column")}
    if not (had and _parts(view, "select") and view.get("resource") == inherited.get("resource")):
        return view
    built_in = [replace(rule, rows=tuple(row for row in rule.rows if row.is_built_in)) for rule in rules]
    for loops, select in _selects(inherited, ()):
        for column in _parts(select, "column"):
            if (name := str(column.get("name")).lower()) not in had and any(mentions(r, name) for r in built_in):
                had.add(name)
                place, added = (selects[loops], column) if loops in selects else (view, {**column, "path": "{}"})
                place["select"] = [*_parts(place, "select"), {"column": [added]}]
    return view


def _selects(part: Any, loops: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each with the paths that it loops over, from the outermost."""
    if isinstance(part, dict):
        loops += tuple(str(part[key]) for key in ("forEach", "forEachOrNull", "repeat") if key in part)
        yield loops, part
        for inner in _parts(part, "select"):
            yield from _selects(inner, loops)
        for inner in _parts(part, "unionAll"):
            yield from _selects(inner, (*loops, str(id(inner))))


def _parts(part: Any, key: str) -> list[dict[str, Any]]:
    found = part.get(key)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []
