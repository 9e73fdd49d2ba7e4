"""A rule's T-SQL, Oracle or MySQL, restated in PostgreSQL with the same meaning, or refused."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import TokenType

from detl.errors import ExpressionError, Problem, refuse
from detl.rules.dialects import functions, queries, texts
from detl.rules.dialects.casts import cast
from detl.rules.dialects.columns import UNKNOWN, Catalogue, Columns, postgres_kind, renamed, resolved, sources
from detl.rules.dialects.values import (
    DATE,
    FRACTION,
    NUMBER,
    NUMBERS,
    OTHER,
    TEXT,
    TIME,
    WHOLE,
    Value,
    kind_of,
    node_of,
    one_of,
    quoted,
    sql_of,
    value_of,
)
from detl.rules.sheets.rule import JOINS, Rule, RuleRow
from detl.rules.sheets.sheet import sql_name
from detl.rules.sql.expression import Edit, ordering, spliced, split, tokens, trimmed
from detl.rules.sql.joins import is_layout_name
from detl.rules.sql.names import Names
from detl.rules.sql.translation import OWN_FUNCTIONS

_LABELS = {"tsql": "T-SQL", "oracle": "Oracle", "mysql": "MySQL"}
# Under this prefix sqlglot takes a function for an unknown one, and leaves its arguments as they are.
_HIDDEN = "detl_call_"
# What means the same in PostgreSQL, once its parts do.
_ALIKE = {
    *(exp.Null, exp.Boolean, exp.Star, exp.Var, exp.Tuple, exp.Alias, exp.DataType, exp.DataTypeParam, exp.Escape),
    *(exp.And, exp.Or, exp.Not, exp.Is, exp.Exists, exp.If, *queries.COMPARISONS),
    *(exp.Select, exp.Subquery, exp.From, exp.Join, exp.Table, exp.TableAlias, exp.Values, exp.Lateral, exp.Where),
    *(exp.Group, exp.Having, exp.Order, exp.Ordered, exp.Distinct, exp.Limit, exp.Union, exp.With, exp.CTE),
}
_COUNTING = (exp.Count, exp.RowNumber, exp.Rank, exp.DenseRank)
_OVER_ROWS = (*_COUNTING, exp.Sum, exp.Min, exp.Max, exp.Lag, exp.Lead, exp.Window)
_SIGNS: Mapping[type[exp.Expr], str] = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%"}


def in_postgres(rule: Rule, names: Names) -> Rule:
    """Raises Refused with each row that cannot be translated."""
    if {row.dialect or names.partner.dialect for row in rule.rows} == {"postgres"}:
        return rule
    rows, problems, _ = _read(rule, Catalogue(names, lambda writer, catalogue: _read(writer, catalogue)[2]))
    refuse(problems)
    return replace(rule, rows=rows)


def _read(rule: Rule, catalogue: Catalogue) -> tuple[tuple[RuleRow, ...], list[Problem], Columns]:
    """The rule's rows restated, the faults of those that cannot be, and the columns that the rule gives."""
    tables: dict[str, Columns] = {}
    rows, problems, given = {}, {}, {}
    for row in dict.fromkeys([*rule.of_type("PRIMARY", "CUSTOM"), *rule.of_type(*JOINS), *rule.rows]):
        reader = _Reader(row.dialect or catalogue.names.partner.dialect, catalogue, tables)
        try:
            restated, given[row] = reader.row(row)
        except ExpressionError as error:
            if reader.dialect != "postgres":
                problems[row] = row.problem(f"as {_LABELS[reader.dialect]}, {error}")
        else:
            if reader.dialect != "postgres":
                rows[row] = restated
        if row.type == "CUSTOM":
            named = [each.column.lower() for each in rule.of_type("VALUE")]
            tables["custom"] = renamed(tables.get("custom", UNKNOWN), named)
    values = [(row.column.lower(), given.get(row, Value(""))) for row in rule.of_type("VALUE")]
    return (
        tuple(rows.get(row, row) for row in rule.rows),
        [problems[row] for row in rule.rows if row in problems],
        tables["custom"] if rule.of_type("CUSTOM") else values,
    )


@dataclass(frozen=True)
class _Reader:
    """Of a row in PostgreSQL, it only finds the types."""

    dialect: str
    catalogue: Catalogue
    tables: dict[str, Columns]  # the rule's, by alias, as far as they are read

    def row(self, row: RuleRow) -> tuple[RuleRow, Value]:
        table, text, value = row.table, self._hidden(row.value), Value("NULL")
        if table and row.type in ("PRIMARY", *JOINS):
            table = self._table(row)
        if row.type == "CUSTOM":
            query = self._translated(text, "{}")
            text, self.tables["custom"] = self._sql(query), query.meta.get("columns", UNKNOWN)
        elif row.type == "ORDER":
            text = ", ".join(map(self._order, split(text, self.dialect))) if self.dialect != "postgres" else text
        elif text:
            items = [self._expression(item) for item in split(text, self.dialect)]
            text, value = ", ".join(map(self._sql, items)), value_of(items[0])
        return replace(row, table=table, value=text, dialect="postgres"), value

    def _table(self, row: RuleRow) -> str:
        if is_layout_name(row.table, self.catalogue.names):
            self.tables[sql_name(row.table)] = self.catalogue.columns(row.schema, sql_name(row.table))
            return row.table
        select = self._translated(self._hidden(row.table), "SELECT * FROM {}")
        self.tables.update(sources(select))
        if row.schema and isinstance(table := select.args["from_"].this, exp.Table) and not table.db:
            self.tables[table.alias_or_name.lower()] = self.catalogue.columns(row.schema, table.name.lower())
        return self._sql(select).removeprefix("SELECT * FROM ")

    def _order(self, item: str) -> str:
        """NULL is the lowest value, but in Oracle the highest."""
        text, direction = ordering(item)
        if not re.search(r"\snulls\s+(first|last)$", item, re.IGNORECASE):
            is_first = direction.startswith("ASC") != (self.dialect == "oracle")
            direction = direction.replace("LAST", "FIRST") if is_first else direction
        return f"{texts.key(value_of(self._expression(text)), self.dialect, is_ordering=True)} {direction}"

    def _expression(self, text: str) -> exp.Expr:
        """In brackets, T-SQL's `a = b` is no alias."""
        return self._translated(text, "({})")

    def _translated(self, text: str, frame: str) -> exp.Expr:
        with self._syntax():
            tree = sqlglot.parse_one(frame.format(trimmed(text, self.dialect)), read=self.dialect)
            for node in tree.bfs() if self.dialect != "postgres" else ():
                node.comments = None
                self._check(node)
            root = tree if frame == "({})" and isinstance(tree, exp.Paren) else exp.Paren(this=tree)
            for node in queries.parts(root, self.dialect):
                self.catalogue.note(node)
                (self._note_type if self.dialect == "postgres" else self._restate)(node)
            result: exp.Expr = root.this
            if self.dialect == "postgres" and frame == "({})":
                self._note_type(result, is_result=True)
            return result

    def _sql(self, node: exp.Expr) -> str:
        with self._syntax():
            return sql_of(node)

    @contextmanager
    def _syntax(self) -> Iterator[None]:
        try:
            yield
        except (SqlglotError, RecursionError) as error:
            near = error.errors[0]["highlight"] if isinstance(error, ParseError) and error.errors else ""
            near = near and f' near "{near.removeprefix(_HIDDEN)}"'
            raise ExpressionError(f"this has a syntax error or cannot be translated{near}.") from None

    def _note_type(self, node: exp.Expr, is_result: bool = False) -> None:
        if isinstance(node, exp.Column):
            node.meta.update(name=node.name, value=replace(resolved(node, self.tables)[0], sql=node.name))
        elif isinstance(node, exp.Anonymous) and node.name.lower() in OWN_FUNCTIONS:
            node.meta["value"] = Value(node.name, functions.own_kind(node.name.lower()))
        elif not isinstance(node, exp.Null | exp.Subquery | exp.Alias | exp.Star):
            is_item = isinstance(node.parent, exp.Select | exp.Tuple) and node.arg_key == "expressions"
            if is_result or is_item or (isinstance(node.parent, exp.Alias) and node.arg_key == "this"):
                node.meta["value"] = Value(node.key, postgres_kind(node), node.name if node.is_string else None)

    def _hidden(self, text: str) -> str:
        if self.dialect == "postgres":
            return text
        known = {*OWN_FUNCTIONS, *(name.partition("/")[0] for name in functions.FUNCTIONS[self.dialect])}
        text = f"+{text}"  # at the start, sqlglot takes MySQL's REPLACE for a statement
        edits = (
            Edit(name.start, name.start, _HIDDEN)
            for name, after in pairwise(tokens(text, self.dialect))
            if after.token_type == TokenType.L_PAREN and text[name.start : name.end + 1].lower() in known
        )
        return spliced(text, edits)[1:]

    def _check(self, node: exp.Expr) -> None:
        is_known = type(node) in (*_ALIKE, *_STEPS, exp.Identifier)
        if isinstance(node, exp.Anonymous):
            is_known = node.name.startswith(_HIDDEN)
        if isinstance(node, exp.DPipe):  # Oracle reads `a || b + c` from the left
            is_known = self.dialect == "oracle" and not isinstance(node.expression, exp.Add | exp.Sub)
        if isinstance(node, exp.Cast):
            is_known &= not (node.args.get("format") or node.args.get("default"))
        if not is_known or node.args.get("join_mark"):
            text = node.sql(self.dialect).replace(_HIDDEN, "").replace(_HIDDEN.upper(), "")
            raise ExpressionError(f"{text} has no exact counterpart in PostgreSQL. docs/dialects.md lists what has.")

    def _restate(self, node: exp.Expr) -> None:
        """Its parts are restated already."""
        queries.give_keys(node, self.dialect)
        if isinstance(node, exp.Identifier):
            node.set("this", node.name.lower() if node.name.startswith("_") else sql_name(node.name))
        elif type(node) in _STEPS and not isinstance(node.parent, exp.DataTypeParam):
            value = _STEPS[type(node)](self, node)
            if value is None:
                return
            is_column = isinstance(node, exp.Column)
            is_computed = value.literal is None and not isinstance(node, exp.Paren | exp.Column | exp.Case)
            is_blank = value.literal == "" or (is_column and self.catalogue.names.partner.staging == "text")
            if self.dialect == "oracle" and value.kind == TEXT and (is_computed or is_blank):
                value = Value("NULL") if value.literal == "" else Value(f"nullif({value.sql}, '')", TEXT)
            select = resolved(node, self.tables)[1] if isinstance(node, exp.Column) else node.parent_select
            done = node_of(queries.of_the_group(value, node, select))
            done.meta.update(name=node.name if is_column else "", is_national=isinstance(node, exp.National))
            if is_column and isinstance(node.parent, exp.Select) and done.name != sql_of(node):
                done = exp.Alias(this=done, alias=node.this.copy())
            node.replace(done)

    def literal(self, node: exp.Expr) -> Value:
        if isinstance(node, exp.National) or node.is_string:
            return Value(quoted(node.name), TEXT, node.name)
        return Value(node.name, WHOLE if node.name.isdigit() else FRACTION, node.name)

    def column(self, node: exp.Column) -> Value | None:
        return None if node.is_star else replace(resolved(node, self.tables)[0], sql=sql_of(node))

    def collate(self, node: exp.Collate) -> Value:
        return texts.collated(value_of(node.this), node.expression.name.strip('"'), self.dialect)

    def today(self, node: exp.Expr) -> Value:
        is_date = isinstance(node, exp.CurrentDate) and self.dialect != "oracle"  # Oracle's DATE has a time
        return Value(*(functions.TODAY if is_date else functions.NOW))

    def over_rows(self, node: exp.Expr) -> Value | None:
        call = node.this if isinstance(node, exp.Window) else node
        if (isinstance(node.parent, exp.Window) and node.arg_key == "this") or isinstance(call, exp.Identifier):
            return None
        if isinstance(call, _COUNTING) or not isinstance(call, _OVER_ROWS):
            return Value(sql_of(node), WHOLE if isinstance(call, _COUNTING) else "")
        argument = call.this.expressions[0] if isinstance(call.this, exp.Distinct) else call.this
        value = value_of(argument)
        if isinstance(call, exp.Sum):  # PostgreSQL's sum of whole numbers would not divide as one
            cast = "::bigint" if value.kind == WHOLE and self.dialect == "tsql" else ""
            return Value(sql_of(node) + cast, value.kind or OTHER)
        if isinstance(call, exp.Min | exp.Max) and (ranked := texts.ranked([value], self.dialect)):
            argument.replace(exp.Var(this=ranked[0]))
            return one_of(f"({sql_of(node)})[2]", value)
        return one_of(sql_of(node), value)

    def brackets(self, node: exp.Paren) -> Value:
        return value_of(node.this)

    def negative(self, node: exp.Neg) -> Value:
        return Value(f"(-{value_of(node.this).sql})", value_of(node.this).kind)

    def case(self, node: exp.Case) -> Value:
        results = [*(each.args["true"] for each in node.args["ifs"]), *filter(None, [node.args.get("default")])]
        return one_of(sql_of(node), *map(value_of, results))

    def call(self, node: exp.Anonymous) -> Value:
        name = node.name.removeprefix(_HIDDEN).lower()
        values = [value_of(each) for each in node.expressions]
        if (collation := one_of("", *values).collation) == texts.BINARY:
            raise ExpressionError("in a function, BINARY makes bytes of letters. Write COLLATE utf8mb4_0900_bin.")
        value = functions.called(name, values, self.dialect)
        return replace(value, collation=collation) if value.kind == TEXT else value

    def cast(self, node: exp.Cast) -> Value:
        return cast(value_of(node.this), node.args["to"], self.dialect)

    def convert(self, node: exp.Convert) -> Value:
        if node.args.get("safe"):
            raise ExpressionError("TRY_CONVERT has no exact counterpart in PostgreSQL. Test the value in a CASE.")
        style = node.args.get("style")
        return cast(value_of(node.expression), node.this, self.dialect, value_of(style) if style else None)

    def date(self, node: exp.DateStrToDate) -> Value:
        return Value(f"{value_of(node.this).sql}::date", DATE)

    def extract(self, node: exp.Extract) -> Value:
        return functions.called("datepart", [value_of(node.this), value_of(node.expression)], "tsql")

    def interval(self, node: exp.Interval) -> Value:
        unit = functions.unit(Value(node.text("unit")))
        return Value(f"(interval '1 {unit}' * {value_of(node.this).sql}::integer)", literal=unit)

    def pipes(self, node: exp.DPipe) -> Value:
        return functions.called("concat", [value_of(node.this), value_of(node.expression)], self.dialect)

    def like(self, node: exp.Like) -> None:
        value, pattern = value_of(node.this), value_of(node.expression)
        whole = node.parent if isinstance(node.parent, exp.Escape) else node
        escape = "" if whole is node else whole.expression.name
        if self.dialect == "tsql":
            if pattern.literal is None or "[" in pattern.literal:
                raise ExpressionError("a LIKE pattern must be a literal without [ ], which PostgreSQL's LIKE lacks.")
            regex = texts.tsql_like(value, pattern, escape, pads=not node.expression.meta.get("is_national"))
            whole.replace(node_of(Value(f"({value.sql} {'!~' if node.args.get('negate') else '~'} {regex})", OTHER)))
            return
        if self.dialect == "mysql" and escape.isalpha():
            raise ExpressionError(
                "a letter cannot be the ESCAPE, since its case would not count. Take a sign, such as !."
            )
        left, right = texts.searched([value, pattern], self.dialect)
        if texts.BINARY in (value.collation, pattern.collation):
            left, right = (f"convert_to({each}, 'UTF8')" for each in (left, right))
        if self.dialect == "oracle" and whole is node:
            right += " ESCAPE ''"
        node.set("this", exp.Var(this=left))
        node.set("expression", exp.Var(this=right))

    def arithmetic(self, node: exp.Binary) -> Value:
        left, sign, right = value_of(node.this), _SIGNS[type(node)], value_of(node.expression)
        kinds = {left.kind, right.kind}
        if right.sql.startswith("(interval") and sign in "+-":
            return functions.moved(left, sign, right)
        if (self.dialect, sign) == ("tsql", "+") and kinds in ({TEXT}, {TEXT, ""}):
            # Unlike ||, textcat() takes no number, which T-SQL would add.
            sql = f"textcat({left.sql}, {right.sql})" if "" in kinds else f"({left.sql} || {right.sql})"
            return one_of(sql, left, right)
        if kinds & {DATE, TIME}:
            return self._days(left, sign, right)
        kind = kind_of(left, right) if kinds <= set(NUMBERS) else OTHER
        divisor = f"nullif({right.sql}, 0)" if self.dialect == "mysql" and sign in "/%" else right.sql
        if sign == "/" and self.dialect != "tsql":
            return Value(f"({left.sql}::numeric / {divisor})", FRACTION)
        if sign == "/" and NUMBER in kinds and FRACTION not in kinds:
            raise ExpressionError("this may divide whole numbers or decimals. CAST it to the one that is meant.")
        return Value(f"({left.sql} {sign} {divisor})", kind)

    def _days(self, left: Value, sign: str, right: Value) -> Value:
        if self.dialect == "oracle" and sign == "-" and {left.kind, right.kind} <= {DATE, TIME}:
            return Value(f"(extract(epoch FROM {left.sql}::timestamp - {right.sql}::timestamp) / 86400)", FRACTION)
        if self.dialect == "mysql" or sign not in "+-" or left.kind not in (DATE, TIME) or right.kind not in NUMBERS:
            raise ExpressionError("this arithmetic on a date differs in PostgreSQL. Use a date function or a CAST.")
        if (left.kind, right.kind) == (DATE, WHOLE):
            return Value(f"({left.sql} {sign} {right.sql}::integer)", DATE)
        return Value(f"({left.sql} {sign} {right.sql} * interval '1 day')", TIME)


_STEPS: Mapping[type[exp.Expr], Callable[..., Value | None]] = {
    exp.Literal: _Reader.literal,
    exp.National: _Reader.literal,
    exp.Column: _Reader.column,
    exp.Paren: _Reader.brackets,
    exp.Neg: _Reader.negative,
    exp.Case: _Reader.case,
    exp.Anonymous: _Reader.call,
    exp.Cast: _Reader.cast,
    exp.Convert: _Reader.convert,
    exp.DateStrToDate: _Reader.date,
    exp.Extract: _Reader.extract,
    exp.Interval: _Reader.interval,
    exp.DPipe: _Reader.pipes,
    exp.Like: _Reader.like,
    exp.Collate: _Reader.collate,
    exp.CurrentDate: _Reader.today,
    exp.CurrentTimestamp: _Reader.today,
    **dict.fromkeys(_OVER_ROWS, _Reader.over_rows),
    **dict.fromkeys(_SIGNS, _Reader.arithmetic),
}
