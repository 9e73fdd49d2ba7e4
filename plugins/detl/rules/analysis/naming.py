"""Whether rules name a column.

That decides what is staged, where a column that is missed would silently give wrong rows. It is also asked of rules
that are faulty, or in a dialect that is not known yet. So it goes by their words alone, and errs towards yes.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from detl.errors import ExpressionError
from detl.rules.sheets.rule import CONDITIONS, Rule, RuleRow, mentioning, mentions
from detl.rules.sheets.ruleset import RuleSet


def uses_column(rule_set: RuleSet, table: str, column: str) -> bool:
    known = rule_set.used_columns.setdefault(table, {})
    if column not in known:
        others, rules = {*rule_set.layout, *rule_set.views, *rule_set.lookups} - {table}, rule_set.rules.values()
        known[column] = any(mentions(rule, table) and names_column(rule, column, others) for rule in rules)
    return known[column]


def decides(rule_set: RuleSet, table: str, name: str) -> bool:
    """Whether files must have a layout's column, and it deletes a record, is in a condition or can deny a finding."""
    column = next(each for each in rule_set.layout[table].columns if each.name == name)
    others, rules = {*rule_set.layout, *rule_set.lookups} - {table}, rule_set.rules.values()
    conditions = (replace(rule, rows=tuple(filter(_is_deciding, rule.rows))) for rule in rules if mentions(rule, table))
    return not column.optional and (column.delete_flag or any(names_column(c, name, others) for c in conditions))


def _is_deciding(row: RuleRow) -> bool:
    return row.type in CONDITIONS or row.column.startswith("value_")


def names_column(rule: Rule, column: str, others: Collection[str] = ()) -> bool:
    """`others` are tables whose own column of this name does not count."""
    if "*" in rule.plain_text and re.search(r"(\.|select\s|distinct\s|,)\s*\*", rule.plain_text):
        return True
    if not (rows := list(mentioning(rule, column))):
        return False
    try:
        before = [word for row in rows for word in _before(f"{row.table}\n,{row.value}", column, row.dialect)]
    except ExpressionError:
        return True
    aliases = {word for row in rule.rows for word in row.table.lower().split()[1:]}
    return any(word != "nulls" and (word not in others or word in aliases) for word in before)


def _before(text: str, column: str, dialect: str) -> Iterator[str]:
    """For each time that the text names the column: its table, the word NULLS, or nothing."""
    from sqlglot.tokenizer_core import TokenType

    from detl.rules.sql.expression import tokens

    found = tokens(text, dialect or "postgres")
    for index, token in enumerate(found):
        word = token.text.lower()
        if token.token_type != TokenType.STRING and column in (word.replace(" ", "_"), *word.split()):
            previous = ["", "", *(each.text.lower() for each in found[max(index - 2, 0) : index])]
            yield {".": previous[-2], "nulls": "nulls"}.get(previous[-1], "")
