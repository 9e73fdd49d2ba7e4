"""A rule's T-SQL, Oracle or MySQL, restated in PostgreSQL with the same meaning, or refused."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import sqlglot
from sqlglot import ErrorLevel, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import TokenType

from detl.errors import Refused
from detl.rules import dialect_functions as functions
from detl.rules.dialect_casts import cast
from detl.rules.dialect_functions import DATE, FRACTION, NUMBER, NUMBERS, TEXT, TIME, WHOLE, Value, kind_of
from detl.rules.expression import Edit, ExpressionError, ordering, spliced, split, tokens, trimmed
from detl.rules.joins import is_layout_name
from detl.rules.names import Names
from detl.rules.rule import Rule, RuleRow
from detl.rules.sheet import sql_name
from detl.rules.translation import OWN_FUNCTIONS

_LABELS = {"tsql": "T-SQL", "oracle": "Oracle", "mysql": "MySQL"}
# Under this prefix sqlglot takes a function for an unknown one, and leaves its arguments as they are.
_HIDDEN = "detl_call_"
# What means the same in PostgreSQL, once its parts do.
_ALIKE = {
    *(exp.Null, exp.Boolean, exp.Star, exp.Var, exp.Tuple, exp.Alias, exp.DataType, exp.DataTypeParam, exp.Escape),
    *(exp.And, exp.Or, exp.Not, exp.Is, exp.In, exp.Between, exp.Exists, exp.If),
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ),
    *(exp.Select, exp.Subquery, exp.From, exp.Join, exp.Table, exp.TableAlias, exp.Values, exp.Lateral, exp.Where),
    *(exp.Group, exp.Having, exp.Order, exp.Ordered, exp.Distinct, exp.Limit, exp.Union, exp.With, exp.CTE),
    *(exp.Count, exp.Sum, exp.Min, exp.Max, exp.Window, exp.RowNumber, exp.Rank, exp.DenseRank, exp.Lag, exp.Lead),
}
_SIGNS: Mapping[type[exp.Expr], str] = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%"}
_KINDS = {"varchar": TEXT, "text": TEXT, "integer": WHOLE, "decimal": FRACTION, "date": DATE, "timestamp": TIME}


def in_postgres(rule: Rule, names: Names) -> Rule:
    """Raises Refused with each row that cannot be translated."""
    dialects = [row.dialect or names.partner.dialect for row in rule.rows]
    if set(dialects) == {"postgres"}:
        return rule
    rows, problems, tables = [], [], _tables(rule, names)
    for row, dialect in zip(rule.rows, dialects, strict=True):
        try:
            rows.append(row if dialect == "postgres" else _Reader(dialect, names, tables).row(row))
        except ExpressionError as error:
            problems.append(row.problem(f"as {_LABELS[dialect]}, {error}"))
    if problems:
        raise Refused(problems)
    return replace(rule, rows=tuple(rows))


def _tables(rule: Rule, names: Names) -> dict[str, str]:
    """The tables that the rule's rows name, by alias."""
    found = {}
    for row in rule.rows:
        if is_layout_name(row.table, names):
            found[sql_name(row.table)] = sql_name(row.table)
        elif row.table:
            with suppress(SqlglotError, RecursionError):
                table = sqlglot.parse_one(row.table, row.dialect or names.partner.dialect, into=exp.Table)
                found[sql_name(table.alias_or_name)] = sql_name(table.name)
    return found


@dataclass(frozen=True)
class _Reader:
    dialect: str
    names: Names
    tables: Mapping[str, str]

    def row(self, row: RuleRow) -> RuleRow:
        table, value = row.table, row.value
        if table and row.type not in ("VALUE", "WHERE", "ORDER", "CUSTOM") and not is_layout_name(table, self.names):
            table = self._translated(table, "SELECT * FROM {}").removeprefix("SELECT * FROM ")
        if row.type == "CUSTOM":
            value = self._translated(value, "{}")
        elif row.type == "ORDER":
            items = map(ordering, split(value, self.dialect))
            value = ", ".join(f"{self._expression(text)} {direction}" for text, direction in items)
        elif value:
            value = ", ".join(map(self._expression, split(value, self.dialect)))
        return replace(row, table=table, value=value, dialect="postgres")

    def _expression(self, text: str) -> str:
        """In brackets, T-SQL's `a = b` is no alias."""
        return self._translated(text, "({})")[1:-1]

    def _translated(self, text: str, frame: str) -> str:
        try:
            tree = sqlglot.parse_one(frame.format(self._hidden(trimmed(text, self.dialect))), read=self.dialect)
            own = {sql_name(each.alias_or_name): sql_name(each.name) for each in tree.find_all(exp.Table)}
            reader = replace(self, tables={**self.tables, **own})
            for node in (nodes := list(tree.bfs())):
                node.comments = None
                reader._check(node)
            for node in reversed(nodes[1:]):
                reader._restate(node)
            return _sql(tree)
        except (SqlglotError, RecursionError) as error:
            near = error.errors[0]["highlight"] if isinstance(error, ParseError) and error.errors else ""
            near = near and f' near "{near.removeprefix(_HIDDEN)}"'
            raise ExpressionError(f"this has a syntax error or cannot be translated{near}.") from None

    def _hidden(self, text: str) -> str:
        known = {*OWN_FUNCTIONS, *(name.partition("/")[0] for name in functions.FUNCTIONS[self.dialect])}
        return spliced(
            text,
            (
                Edit(name.start, name.start, _HIDDEN)
                for name, after in pairwise(tokens(text, self.dialect))
                if after.token_type == TokenType.L_PAREN and text[name.start : name.end + 1].lower() in known
            ),
        )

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
        if isinstance(node, exp.Identifier):
            node.set("this", node.name.lower() if node.name.startswith("_") else sql_name(node.name))
        elif type(node) in _STEPS and not isinstance(node.parent, exp.DataTypeParam):
            value = _STEPS[type(node)](self, node)
            if value is None:
                return
            is_computed = value.literal is None and not isinstance(node, exp.Paren | exp.Column | exp.Case)
            is_blank = value.literal == "" or (isinstance(node, exp.Column) and self.names.partner.staging == "text")
            if self.dialect == "oracle" and value.kind == TEXT and (is_computed or is_blank):
                value = Value("NULL") if value.literal == "" else Value(f"nullif({value.sql}, '')", TEXT)
            done = exp.Var(this=value.sql)
            done.meta["value"] = value
            node.replace(done)

    def literal(self, node: exp.Expr) -> Value:
        if isinstance(node, exp.National) or node.is_string:
            return Value(_sql(exp.Literal.string(node.name)), TEXT, node.name)
        return Value(node.name, WHOLE if node.name.isdigit() else FRACTION, node.name)

    def column(self, node: exp.Column) -> Value:
        rule_set, kinds = self.names.rule_set, set()
        for table in [self.tables.get(node.table, "")] if node.table else self.tables.values():
            if table in rule_set.lookups and node.name in rule_set.lookups[table].columns:
                kinds.add(TEXT)
            for column in rule_set.layout[table].columns if table in rule_set.layout else ():
                if column.name == node.name:
                    kinds.add(TEXT if self.names.partner.staging == "text" else _KINDS.get(column.type, ""))
        return Value(_sql(node), kinds.pop() if len(kinds) == 1 else {"_file": TEXT, "_line": WHOLE}.get(node.name, ""))

    def brackets(self, node: exp.Paren) -> Value:
        return _value(node.this)

    def negative(self, node: exp.Neg) -> Value:
        return Value(f"(-{_value(node.this).sql})", _value(node.this).kind)

    def case(self, node: exp.Case) -> Value:
        results = [*(each.args["true"] for each in node.args["ifs"]), *filter(None, [node.args.get("default")])]
        return Value(_sql(node), kind_of(*map(_value, results)))

    def call(self, node: exp.Anonymous) -> Value:
        name = node.name.removeprefix(_HIDDEN).lower()
        return functions.called(name, [_value(each) for each in node.expressions], self.dialect)

    def cast(self, node: exp.Cast) -> Value:
        return cast(_value(node.this), node.args["to"], self.dialect)

    def convert(self, node: exp.Convert) -> Value:
        if node.args.get("safe"):
            raise ExpressionError("TRY_CONVERT has no exact counterpart in PostgreSQL. Test the value in a CASE.")
        style = node.args.get("style")
        return cast(_value(node.expression), node.this, self.dialect, _value(style) if style else None)

    def date(self, node: exp.DateStrToDate) -> Value:
        return Value(f"{_value(node.this).sql}::date", DATE)

    def extract(self, node: exp.Extract) -> Value:
        return functions.called("datepart", [_value(node.this), _value(node.expression)], "tsql")

    def interval(self, node: exp.Interval) -> Value:
        unit = functions.unit(Value(node.text("unit")))
        return Value(f"(interval '1 {unit}' * {_value(node.this).sql}::integer)", literal=unit)

    def pipes(self, node: exp.DPipe) -> Value:
        return functions.called("concat", [_value(node.this), _value(node.expression)], self.dialect)

    def like(self, node: exp.Like) -> None:
        pattern = _value(node.expression)
        if self.dialect == "tsql" and (pattern.literal is None or "[" in pattern.literal):
            raise ExpressionError("a LIKE pattern must be a literal without [ ], which PostgreSQL's LIKE lacks.")
        if self.dialect != "mysql" and not isinstance(node.parent, exp.Escape):
            node.set("expression", exp.Var(this=f"{pattern.sql} ESCAPE ''"))

    def arithmetic(self, node: exp.Binary) -> Value:
        left, sign, right = _value(node.this), _SIGNS[type(node)], _value(node.expression)
        kinds = {left.kind, right.kind}
        if right.sql.startswith("(interval") and sign in "+-":
            return functions.moved(left, sign, right)
        if (self.dialect, sign) == ("tsql", "+") and kinds in ({TEXT}, {TEXT, ""}):
            # Unlike ||, textcat() takes no number, which T-SQL would add.
            return Value(f"textcat({left.sql}, {right.sql})" if "" in kinds else f"({left.sql} || {right.sql})", TEXT)
        if kinds & {DATE, TIME}:
            return self._days(left, sign, right)
        kind = kind_of(left, right) if kinds <= set(NUMBERS) else ""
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
    **dict.fromkeys(_SIGNS, _Reader.arithmetic),
}


def _sql(node: exp.Expr) -> str:
    return node.sql("postgres", unsupported_level=ErrorLevel.RAISE)


def _value(node: exp.Expr) -> Value:
    if known := node.meta.get("value"):
        assert isinstance(known, Value)
        return known
    is_closed = isinstance(node, exp.Null | exp.Var | exp.Subquery)
    return Value(_sql(node) if is_closed else f"({_sql(node)})", WHOLE * isinstance(node, exp.Count))
