"""A rule's FROM clause, and the way back from a changed row of any table in it to the PRIMARY records."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from detl.db.sql import ident
from detl.errors import ExpressionError
from detl.model.partner_tables import pending
from detl.rules.sheets.rule import RuleRow
from detl.rules.sheets.sheet import sql_name
from detl.rules.sql.expression import NAME, parsed
from detl.rules.sql.names import Found, Names
from detl.rules.sql.translation import Translator

FROM = "SELECT 1 FROM (SELECT) AS _one, "  # makes a statement of a query, VALUES or a function in a table's place

_TABLE = re.compile(rf"(?:({NAME})\.)?({NAME})(?:\s+(?:as\s+)?({NAME}))?", re.IGNORECASE)


@dataclass(frozen=True)
class Relation:
    row: RuleRow
    sql: str
    alias: str
    found: Found | None = None  # None: a query, VALUES or a function
    condition: str = ""

    def clause(self, kind: str = "", sql: str = "") -> str:
        if self.row.type in ("PRIMARY", "CUSTOM"):
            return f"FROM {sql or self.sql}"
        return f"{kind or self.row.type} {sql or self.sql} ON {self.condition}"

    @property
    def has_records(self) -> bool:
        return bool(self.found and self.found.has_records)


def relation(row: RuleRow, translator: Translator) -> Relation:
    if not row.table:
        raise ExpressionError("the source table is empty.")
    table = named(row, translator.names)
    if table:
        translator.found.append(table[0])
    found, alias = table or (None, "")
    if row.type == "PRIMARY":
        translator.primary = ident(alias) if alias else ""
    sql = (
        f"{found.sql} AS {ident(alias)}"
        if found
        else translator.expression(derived_text(row), joins=False, prefix=FROM)
    )
    condition = translator.expression(row.value or "true", joins=False) if row.type != "PRIMARY" else ""
    if found and condition and (understood := translator.is_understood(found, alias)):
        condition = f"({condition}) AND {understood}"
    return Relation(row, sql, alias, found, condition)


def is_layout_name(text: str, names: Names) -> bool:
    """As the layout spells it, which may be with spaces."""
    return sql_name(text) in names.staged and not re.search(r"[(.]", text)


def named(row: RuleRow, names: Names) -> tuple[Found, str] | None:
    if is_layout_name(row.table, names):
        return names.find(row.schema, name := sql_name(row.table)), name
    if match := _TABLE.fullmatch(row.table):
        schema, table, alias = (part.strip('"') if '"' in part else part.lower() for part in match.groups(""))
        return names.find(schema or row.schema, table.lower()), alias or table.lower()
    return None


def derived_text(row: RuleRow) -> str:
    return row.table if row.type == "PRIMARY" or re.match(r"lateral\b", row.table, re.I) else f"LATERAL {row.table}"


def affected(relations: list[Relation], schema: str) -> Iterator[tuple[str, str]]:
    """Pending rows hold both versions. Where two tables changed, the first one finds the record."""
    record = f"SELECT {ident(relations[0].alias)}._record"
    for index, each in enumerate(relations):
        if each.found and each.has_records:
            changed = each.clause("JOIN", f"{ident(schema, pending(each.found.name))} AS {ident(each.alias)}")
            yield each.found.name, "\n".join([record, *(before.clause() for before in relations[:index]), changed])


def join_columns(relations: list[Relation]) -> Iterator[tuple[str, str]]:
    """The columns of staging tables that joins compare as they are, and that an index would therefore serve."""
    tables = {each.alias: each.found.name for each in relations if each.found and each.has_records}
    for each in relations[1:]:
        tree = parsed(each.condition)
        for equal in tree.find_all(exp.EQ) if tree else ():
            sides = [side for side in (equal.left, equal.right) if isinstance(side, exp.Column)]
            if len(sides) == 2 and all(side.table.lower() in tables for side in sides):
                yield from ((tables[side.table.lower()], side.name.lower()) for side in sides)
