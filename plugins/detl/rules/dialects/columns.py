"""The types of the columns that a rule in a dialect names. They decide whether a comparison is one of texts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from sqlglot import exp
from sqlglot.optimizer.annotate_types import annotate_types

from detl.cdm.tables import cdm_tables
from detl.db.sql import ident
from detl.errors import ExpressionError
from detl.rules.dialects.values import DATE, FRACTION, OTHER, TEXT, TIME, WHOLE, Value, one_of, value_of
from detl.rules.sheets.marks import view_columns
from detl.rules.sheets.rule import Rule
from detl.rules.sql.names import Names

Columns = Sequence[tuple[str, Value]]

UNKNOWN: Columns = (("*", Value("")),)

_KINDS = {
    **dict.fromkeys(("varchar", "text"), TEXT),
    **dict.fromkeys(("integer", "integer64", "positiveInt", "unsignedInt"), WHOLE),
    **dict.fromkeys(("decimal", "numeric", "float"), FRACTION),
    **dict.fromkeys(("timestamp", "dateTime", "instant"), TIME),
    "date": DATE,
    "boolean": OTHER,
}
_OF_A_RECORD = {"_file": TEXT, "_line": WHOLE, "_id": TEXT, "_updated": TIME}
_SAMPLES = {TEXT: "text", DATE: "date", TIME: "timestamp", WHOLE: "bigint", "": "unknown"}


@dataclass
class Catalogue:
    names: Names
    given_by: Callable[[Rule, "Catalogue"], Columns]
    _filled: dict[str, Columns] = field(default_factory=dict)

    def columns(self, schema: str, table: str) -> Columns:
        with suppress(ExpressionError):
            found = self.names.find(schema, table)
            if found.kind == "intermediate":
                return self._of_rules(found.name)
            if kinds := self._kinds(found.kind, found.name):
                return [(name, Value("", kind)) for name, kind in kinds.items()]
        return UNKNOWN

    def _kinds(self, kind: str, table: str) -> Mapping[str, str]:
        rule_set, partner = self.names.rule_set, self.names.partner
        if kind == "lookup":
            return dict.fromkeys(rule_set.lookups[table].columns, TEXT)
        if kind == "vocabulary":
            columns = cdm_tables(self.names.settings.cdm_version)[table].columns.values()
            return {each.name: _KINDS.get(each.type.partition("(")[0], OTHER) for each in columns}
        if kind == "staged" and partner.source.gives_tables:
            return {
                c.name: TEXT if partner.staging == "text" else _KINDS[c.type] for c in rule_set.layout[table].columns
            }
        return {
            c["name"].lower(): OTHER if c.get("collection") else _KINDS.get(str(c.get("type")).rpartition("/")[2], TEXT)
            for c in (view_columns(rule_set.views[table].definition) if kind == "staged" else ())
        }

    def _of_rules(self, table: str) -> Columns:
        """A column has the type that the first rule gives it."""
        if table not in self._filled:
            self._filled[table] = UNKNOWN  # for rules that read each other in a circle
            rules = (rule for rule in self.names.rule_set.rules.values() if str(self.names.target(rule)) == table)
            found: dict[str, Value] = {}
            for name, value in (column for rule in rules for column in self.given_by(rule, self)):
                if name not in found or found[name].sql == "NULL":
                    found[name] = value
            self._filled[table] = [(name, Value("", TEXT) if v.sql == "NULL" else v) for name, v in found.items()]
        return self._filled[table]

    def note(self, node: exp.Expr) -> None:
        """Notes the columns of a table or query, whose parts are restated already."""
        columns: Columns
        if isinstance(node, exp.Table):
            columns = _of_with(node) or self.columns(node.db.lower(), node.name.lower())
        elif isinstance(node, exp.Select):
            columns = selected(node)
        elif isinstance(node, exp.SetOperation):
            columns = _stacked([_noted(node.left), _noted(node.right)])
        elif isinstance(node, exp.Values):
            rows = ([("", value_of(each)) for each in row.expressions] for row in node.expressions)
            columns = _stacked(list(rows))
        elif isinstance(node, exp.Subquery | exp.Lateral | exp.CTE | exp.Unnest):
            columns = _noted(node.this) if node.this else UNKNOWN
        else:
            return
        node.meta["columns"] = renamed(columns, [name.lower() for name in node.alias_column_names])


def renamed(columns: Columns, names: Sequence[str]) -> Columns:
    if names and "*" in dict(columns):
        return UNKNOWN
    return [(name or own, value) for name, (own, value) in zip([*names, *[""] * len(columns)], columns, strict=False)]


def sources(node: exp.Expr) -> Iterator[tuple[str, Columns]]:
    """The tables of a SELECT by alias, as far as they are restated."""
    for clause in filter(None, [node.args.get("from_"), *(node.args.get("joins") or ())]):
        source = clause.this
        while isinstance(source, exp.Subquery) and not source.alias:  # joins in brackets
            source = source.this
        if "columns" in source.meta:
            alias = source.alias_or_name or (source.this.alias if isinstance(source, exp.Lateral) else "")
            yield alias.lower(), source.meta["columns"]
        if isinstance(source, exp.Table | exp.Subquery):
            yield from sources(source)


def selected(select: exp.Select) -> Columns:
    found: list[tuple[str, Value]] = []
    for item in select.expressions:
        if isinstance(item, exp.Star | exp.Column) and item.is_star:
            tables = [each for each in sources(select) if item.text("table").lower() in ("", each[0])]
            found += [(name, replace(v, sql=ident(alias, name))) for alias, columns in tables for name, v in columns]
        else:
            found.append(((item.alias or item.meta.get("name", "")).lower(), value_of(item.unalias())))
    return found


def resolved(column: exp.Column, tables: Mapping[str, Columns]) -> tuple[Value, exp.Select | None]:
    """Its type, and the SELECT whose table has it. `tables` are the rule's own."""
    table, name, select = column.table.lower(), column.name.lower(), column.parent_select
    while True:
        among = [dict(each) for alias, each in (sources(select) if select else tables.items()) if table in ("", alias)]
        if found := [each[name] for each in among if name in each]:
            kind = OTHER if found[0].sql == "NULL" else found[0].kind
            return Value("", kind, collation=found[0].collation), select
        if not select or any(table or "*" in each for each in among):
            return Value("", _OF_A_RECORD.get(name, "")), select
        select = select.parent_select


def postgres_kind(node: exp.Expr) -> str:
    """Of an expression in PostgreSQL, whose columns have their values noted. sqlglot tells texts from the rest."""

    def typed(part: exp.Expr) -> exp.Expr:
        if isinstance(part, exp.Column | exp.Subquery | exp.Anonymous):
            return exp.cast(exp.Null(), _SAMPLES.get(value_of(part).kind, "numeric"))
        return part

    found = annotate_types(node.transform(typed), dialect="postgres").type
    if not found or found.is_type("unknown", "null"):
        return ""
    return TEXT if found.is_type(*exp.DataType.TEXT_TYPES) else OTHER


def _noted(node: exp.Expr) -> Columns:
    columns: Columns = node.meta.get("columns", UNKNOWN)
    return columns


def _of_with(table: exp.Table) -> Columns | None:
    node = None if table.db else table.parent
    while node:
        for each in node.ctes if isinstance(node, exp.Query) else ():
            first = each if "columns" in each.meta else each.this  # one that names itself has its first part's
            while isinstance(first, exp.SetOperation):
                first = first.left
            if each.alias.lower() == table.name.lower() and "columns" in first.meta:
                return renamed(_noted(first), [name.lower() for name in each.alias_column_names])
        node = node.parent
    return None


def _stacked(parts: Sequence[Columns]) -> Columns:
    if any("*" in dict(part) for part in parts):
        return UNKNOWN
    found = []
    for column in zip_longest(*parts, fillvalue=("", Value(""))):
        values = [value for _, value in column]
        found.append((column[0][0], one_of("NULL" if all(value.sql == "NULL" for value in values) else "", *values)))
    return found
