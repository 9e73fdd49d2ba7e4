"""A CUSTOM rule, restated as an ordinary one whose PRIMARY table is the author's SELECT."""

from dataclasses import replace

from sqlglot import exp

from detl.cdm.tables import referred_table
from detl.db.sql import ident, idents
from detl.errors import ExpressionError
from detl.rules.sheets.rule import GUARD, Rule, RuleRow
from detl.rules.sql.expression import Edit, calls, parsed, parsed_or_none, spliced, split, trimmed, whole_call
from detl.rules.sql.translation import key_text


def as_ordinary(rule: Rule, in_cdm: bool) -> Rule:
    """The SELECT gives the VALUE rows' columns in their order or, without any, the columns that it names."""
    custom = rule.of_type("CUSTOM")[0]
    select = trimmed(custom.value)
    tree = parsed(select, "")
    if not isinstance(tree, exp.Query):
        raise ExpressionError("a CUSTOM row holds one SELECT.")
    values = rule.of_type("VALUE") or [replace(custom, column=name, value="") for name in _names(tree)]
    if not tree.is_star and len(tree.selects) != len(values):
        raise ExpressionError(f"the SELECT has {len(tree.selects)} columns, but the rule has {len(values)} VALUE rows.")
    columns = [row.column for row in values]
    keys = spliced(select, (Edit(c.start, c.end, key_text(list(c.arguments))) for c in calls(select, ("ref",))))
    table = f"({keys}) AS custom ({idents(columns)})"
    rows = (
        replace(custom, type="PRIMARY", table=table, value=idents(_key(rule, columns), "custom")),
        *(replace(row, type="VALUE", value=_value(row, in_cdm)) for row in values),
        *rule.of_type(GUARD, "ORDER"),
    )
    return replace(rule, rows=rows)


def selected(rule: Rule) -> list[str]:
    """The expressions of a CUSTOM rule's SELECT, if it lists them."""
    tree = next((parsed_or_none(row.value, "") for row in rule.of_type("CUSTOM")), None)
    if not isinstance(tree, exp.Query) or tree.is_star:
        return []
    return [each.unalias().sql("postgres") for each in tree.selects]


def _names(tree: exp.Query) -> list[str]:
    if tree.is_star or not all(isinstance(each, exp.Alias | exp.Column) for each in tree.selects):
        raise ExpressionError("give each column of the SELECT the target column's name, with AS.")
    return [each.alias_or_name.lower() for each in tree.selects]


def _key(rule: Rule, columns: list[str]) -> list[str]:
    """The PRIMARY key if it names columns of the result; else the whole row."""
    parts = [part.rpartition(".")[2].strip('"').lower() for row in rule.of_type("PRIMARY") for part in split(row.value)]
    return parts if parts and set(parts) <= set(columns) else columns


def _value(row: RuleRow, in_cdm: bool) -> str:
    column = f"custom.{ident(row.column)}"
    if row.value and (call := whole_call(trimmed(row.value), "event_ref", "event_domain")) and call.arguments:
        return f"{call.name}({call.arguments[0]}, {column})"
    return f"ref({column})" if in_cdm and referred_table(row.column) else column
