"""Which of a partner's source records are whose, going by its rules, layout and views."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sqlglot import exp

from detl.cdm.tables import SHARED
from detl.errors import ExpressionError, Refused
from detl.model.feeds import StagedTable
from detl.model.ownership import Ownership
from detl.model.rules import OPT_OUT, Target
from detl.rules.analysis.naming import names_column
from detl.rules.analysis.usage import SourceColumn
from detl.rules.dialects.restating import in_postgres
from detl.rules.dialects.texts import compared
from detl.rules.plan import Plan
from detl.rules.sheets.marks import scanned_for, tagged, view_columns
from detl.rules.sheets.rule import JOINS, Rule, mentions
from detl.rules.sheets.wording import BIRTH, SEX, says
from detl.rules.sql import joins
from detl.rules.sql.expression import parsed

_COLUMN = r'(?:"?(\w+)"?\.)?"?(\w+)"?'
_OF_NO_PATIENT = SHARED[: SHARED.index("person")]


def ownership(plan: Plan, tables: Sequence[StagedTable]) -> list[Ownership]:
    """A table that says whose its records are is not judged by what it refers to, which may be someone else."""
    rules = list(plan.rules.values())
    for rule in plan.rules.values():  # a dialect's quotes and COLLATE can be read only once they are restated
        with suppress(Refused):
            rules += [restated] if (restated := in_postgres(rule, plan.names)) is not rule else []
    persons = {place for rule in rules for place in _keys(plan, rule, "PRIMARY")} | set(_of_views(plan, is_own=True))
    stated = {place for rule in rules for place in _keys(plan, rule, "VALUE")} | set(_of_views(plan, is_own=False))
    known = persons | {place for place in stated if place[0] not in dict(persons)}
    others = [rule for rule in rules if plan.names.target(rule) in map(Target, _OF_NO_PATIENT)]
    closed = {*dict(known), *(_aliases(plan, rule).get("") for rule in others)}
    equal = [((table.name, key.column), (key.table, key.to)) for table in tables for key in table.foreign_keys]
    equal += [pair for rule in rules for pair in _equalities(plan, rule)]
    known |= {one for one, other in equal if other in known and one[0] not in closed}
    merges = set(_of_views(plan, is_own=False, of_patients=True))
    listing = _listing_rules(plan, plan.writers(OPT_OUT))
    of_persons = _marking_ids(plan, dict(persons))
    owners = [
        Ownership(
            table,
            tuple(sorted(column for name, column in known if name == table.name and column in table.columns)),
            table.foreign_keys if table.name not in closed else (),
            _read_columns(table, listing),
            _marked_columns(plan, table, known - persons, has_own_id=table.name in of_persons),
            tuple(column for column in table.columns if (table.name, column) in merges),
        )
        for table in tables
    ]
    return [_with_traits(each) if _is_by_patient(each) else each for each in owners]


def _is_by_patient(owner: Ownership) -> bool:
    return not owner.table.versioned and any(owner.table.key == (column,) for column in owner.patient_columns)


def _with_traits(owner: Ownership) -> Ownership:
    columns = [name for name in owner.table.columns if name not in owner.table.key]
    births = [name for name in columns if says(name, BIRTH)]
    traits = (name for name in columns if name not in births and (name in owner.marked_columns or says(name, SEX)))
    return replace(owner, births=tuple(births), traits=tuple(traits))


def _aliases(plan: Plan, rule: Rule) -> dict[str, str]:
    """The rule's tables by alias. The PRIMARY one is also under the empty name."""
    found: dict[str, str] = {}
    for row in rule.of_type("PRIMARY", *JOINS):
        with suppress(ExpressionError):
            if named := joins.named(row, plan.names):
                table, alias = named
                found[alias] = table.name
                if row.type == "PRIMARY":
                    found[""] = table.name
    return found


def _keys(plan: Plan, rule: Rule, kind: str) -> Iterator[SourceColumn]:
    """The columns that are a patient's whole key: in a PRIMARY row of a person, or in the VALUE row of a person_id."""
    for row in rule.of_type(kind):
        if kind == "PRIMARY":
            match = plan.names.target(rule) == Target("person") and re.fullmatch(_COLUMN, row.value.lower())
        else:
            match = row.column == "person_id" and re.fullmatch(rf"ref\s*\(\s*{_COLUMN}\s*\)", row.value.lower())
        if match and (table := _aliases(plan, rule).get(match[1] or "")):
            yield table, match[2]


def _of_views(plan: Plan, is_own: bool, of_patients: bool = False) -> Iterator[SourceColumn]:
    """A Patient's own id, or else the references to one: in Patients or in other resources."""
    for name, view in plan.names.rule_set.views.items():
        is_patient = view.definition.get("resource") == "Patient"
        if is_own and is_patient:
            yield name, "_id"
        elif not is_own and is_patient == of_patients:
            columns = view_columns(view.definition)
            yield from ((name, c["name"].lower()) for c in columns if c["path"].endswith("getReferenceKey(Patient)"))


def _marking_ids(plan: Plan, of_persons: Collection[str]) -> list[str]:
    """Of the views that mark a patient's id, those that are needed: one is enough if it has a row for every Patient."""
    views = {name: view for name, view in plan.names.rule_set.views.items() if name in of_persons and tagged(view)}
    whole = [
        name for name, view in views.items() if view.definition["resource"] == "Patient" and _has_all(view.definition)
    ]
    return [name for name in views if not whole or name == whole[0] or views[name].definition["resource"] != "Patient"]


def _has_all(part: Mapping[str, Any]) -> bool:
    return not {"where", "forEach", "repeat", "unionAll"} & {*part} and all(map(_has_all, part.get("select", ())))


def _marked_columns(plan: Plan, table: StagedTable, references: set[SourceColumn], has_own_id: bool) -> tuple[str, ...]:
    if not (view := plan.names.rule_set.views.get(table.name)) or not table.versioned:
        marked = (each for each in plan.names.rule_set.layout[table.name].columns if each.identifier)
        return tuple(each.name for each in marked if not each.references and (table.name, each.name) not in references)
    return (*scanned_for(view), *(["_id"] if has_own_id else ()))


def _equalities(plan: Plan, rule: Rule) -> Iterator[tuple[SourceColumn, SourceColumn]]:
    aliases = _aliases(plan, rule)
    for row in rule.of_type(*JOINS):
        with suppress(ExpressionError):
            for equal in tree.find_all(exp.EQ) if (tree := parsed(row.value or "true")) else ():
                sides = [side for side in map(compared, (equal.left, equal.right)) if isinstance(side, exp.Column)]
                sides = [side for side in sides if side.table]
                places = [(aliases.get(side.table.lower(), ""), side.name.lower()) for side in sides]
                yield from zip(places, reversed(places), strict=True)


def _listing_rules(plan: Plan, names: Iterable[str]) -> list[Rule]:
    due, found = list(names), {}
    while due:
        if (name := due.pop()) not in found:
            found[name] = plan.rules[name]
            due += plan.upstream(name)
    return list(found.values())


def _read_columns(table: StagedTable, listing: Sequence[Rule]) -> tuple[str, ...] | None:
    readers = [rule for rule in listing if _names_table(rule, table.name)]
    return tuple(c for c in table.columns if any(names_column(rule, c) for rule in readers)) if readers else None


def _names_table(rule: Rule, name: str) -> bool:
    """And not only another table's column of that name."""
    cells = (replace(row, value=row.value if "select" in row.value.lower() else "") for row in rule.rows)
    return mentions(replace(rule, rows=tuple(cells)), name)
