"""The constants in a rule that must be a concept's id, a domain or a part of a date, wherever they stand."""

from collections.abc import Callable, Iterator

from sqlglot import exp

from detl.rules.compile.codings import listed_items
from detl.rules.sheets.rule import JOINS, Rule, RuleRow
from detl.rules.sql.expression import calls, parsed_or_none, tokens

_UNITS = "microsecond millisecond second minute hour day week month quarter year decade century millennium"
DATE_PARTS = (
    *_UNITS.split(),
    *("epoch", "dow", "doy", "isodow", "isoyear", "julian", "timezone", "timezone_hour", "timezone_minute"),
    *("centuries", "millennia", "y", "yr", "qtr", "mon", "w", "d", "h", "hr", "m", "min", "s", "sec", "ms", "us"),
)


def unknown_date_parts(text: str) -> Iterator[str]:
    """PostgreSQL looks at these only once it has a row."""
    found = [token.text.lower() for token in tokens(text)]
    parts = [
        found[n + 2] for n in range(len(found) - 3) if found[n : n + 2] == ["extract", "("] and found[n + 3] == "from"
    ]
    firsts = (call.arguments[0] for call in calls(text, ("date_part", "date_trunc")) if call.arguments)
    parts += [first.strip("'").lower() for first in firsts if first.startswith("'") and first.endswith("'")]
    return (part for part in parts if part not in DATE_PARTS and part.removesuffix("s") not in DATE_PARTS)


def constants(rule: Rule, row: RuleRow, is_meant: Callable[[str], bool]) -> Iterator[str]:
    """Those that a column of such a name can get, and those compared with such a column or function."""
    if not (tree := parsed_or_none(row.value, "" if row.type == "CUSTOM" else "SELECT ")):
        return
    for named in tree.find_all(exp.Alias):
        yield from _outcomes(rule, named.this) if is_meant(named.alias.lower()) else ()
    if row.type == "VALUE" and is_meant(row.column) and tree.expressions:
        yield from _outcomes(rule, tree.expressions[0])
    for test in tree.find_all(exp.EQ, exp.NEQ, exp.In):
        sides = [test.this, *(test.expressions or [test.args.get("expression")])]
        if any(isinstance(side, exp.Column | exp.Anonymous) and is_meant(side.name.lower()) for side in sides):
            yield from (side.name for side in sides if isinstance(side, exp.Literal))


def _outcomes(rule: Rule, node: exp.Expr | None, depth: int = 0) -> Iterator[str]:
    if isinstance(node, exp.Literal):
        yield node.name
    inner: list[exp.Expr | None] = []
    if isinstance(node, exp.Case):
        inner = [*(each.args["true"] for each in node.args["ifs"]), node.args.get("default")]
    elif isinstance(node, exp.Coalesce | exp.Nullif | exp.Paren | exp.Cast):
        inner = [node.this, *node.expressions]
    elif isinstance(node, exp.Column) and not depth:
        inner, depth = list(_listed(rule, node)), 1
    for each in inner:
        yield from _outcomes(rule, each, depth)


def _listed(rule: Rule, column: exp.Column) -> Iterator[exp.Expr]:
    """What a VALUES list or a query of the rule gives it."""
    for row in rule.of_type(*JOINS):
        for alias, name, item in listed_items(row.table):
            if name == column.name.lower() and column.table.lower() in ("", alias):
                yield item.unalias()
