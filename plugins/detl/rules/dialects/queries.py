"""Where a query compares, groups or sorts texts, it is given their keys."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from detl.errors import ExpressionError
from detl.rules.dialects import texts
from detl.rules.dialects.columns import Columns, selected, sources
from detl.rules.dialects.values import TEXT, WHOLE, Value, node_of, sql_of, value_of

_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
COMPARISONS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.In, *_ORDERINGS)
# A name's type is known once the tables are restated, and ORDER BY may name what is selected.
_FIRST = ("with_", "from_", "this", "joins", "group", "expressions")


def parts(root: exp.Expr, dialect: str) -> Iterator[exp.Expr]:
    """Each node below the root after its own parts, once it is in a form that can take keys."""
    due = [(each, False) for each in root.iter_expressions()]
    while due:
        node, is_open = due.pop()
        if is_open:
            yield node
            continue
        if dialect != "postgres":
            node = _as_grouping(node) if dialect != "oracle" or node.args.get("order") else node
            _spell_out(node)
        inner = sorted(node.iter_expressions(), key=lambda each: (*_FIRST, each.arg_key).index(each.arg_key))
        due += [(node, True), *((each, False) for each in reversed(inner))]


def give_keys(node: exp.Expr, dialect: str) -> None:
    if isinstance(node, exp.In) and (query := node.args.get("query")):
        _in_query(node, query, dialect)
    elif isinstance(node, COMPARISONS):
        _compare(list(node.iter_expressions()), dialect, isinstance(node, _ORDERINGS))
    elif isinstance(node, exp.Case) and node.this:
        _compare([node.this, *(each.this for each in node.args["ifs"])], dialect)
    elif isinstance(node, exp.Ordered):
        _compare([node.this], dialect, is_ordering=True)
    elif isinstance(node, exp.Window):
        _tell_apart(node.args.get("partition_by") or (), dialect)
    elif isinstance(node, exp.Distinct) and isinstance(node.parent, exp.Count):
        _tell_apart(node.expressions, dialect)
    elif isinstance(node, exp.Group) and node.parent:
        node.parent.meta["grouped"] = _tell_apart(node.expressions, dialect)
    elif isinstance(node, exp.Join) and (node.args.get("using") or node.method):
        _check_using(node, dialect)
    elif _is_recursive(node) and node.args.get("distinct") and _any_key(node.meta["columns"], dialect):
        raise ExpressionError("a recursive UNION cannot ignore letter case in PostgreSQL. Write UNION ALL.")


def of_the_group(value: Value, node: exp.Expr, select: exp.Select | None) -> Value:
    """A group's texts may be spelled differently, and the vendors give any of them. This is the first by bytes."""
    own = value.sql.replace('"', "")
    grouped = [each.replace('"', "") for each in select.meta.get("grouped", ())] if select else []
    is_column = isinstance(node, exp.Column)
    if not any(
        own == each or (is_column and (each.endswith(f".{own}") or own.endswith(f".{each}"))) for each in grouped
    ):
        return value
    while node.parent and node.parent is not select:
        node = node.parent
        is_aggregate = isinstance(node, exp.AggFunc) and not (
            isinstance(node.parent, exp.Window) and node.arg_key == "this"
        )
        if is_aggregate and node.parent_select is select:
            return value
    is_after = node.arg_key in ("expressions", "having", "order", "windows")
    return replace(value, sql=f'min({value.sql} COLLATE "C")') if is_after else value


def _compare(sides: Sequence[exp.Expr], dialect: str, is_ordering: bool = False) -> None:
    for nodes in zip(*map(_items, sides), strict=False):
        values = [value_of(node) for node in nodes]
        for node, value, key in zip(nodes, values, texts.keys(values, dialect, is_ordering=is_ordering), strict=True):
            if key != value.sql:
                node.replace(node_of(Value(key, TEXT)))


def _items(side: exp.Expr) -> list[exp.Expr]:
    return list(side.expressions) if isinstance(side, exp.Tuple) else [side]


def _tell_apart(nodes: Sequence[exp.Expr], dialect: str) -> list[str]:
    """Returns those that were given a key."""
    keyed = [node for node in nodes if _any_key([("", value_of(node))], dialect) and value_of(node).literal is None]
    for node in keyed:
        _compare([node], dialect)
    return [value_of(node).sql for node in keyed]


def _any_key(columns: Columns, dialect: str) -> bool:
    return any(texts.key(value, dialect) != value.sql for _, value in columns)


def _in_query(node: exp.In, query: exp.Expr, dialect: str) -> None:
    items, columns = _items(node.this), [value for _, value in query.meta["columns"]]
    if len(items) != len(columns):
        raise ExpressionError("IN needs a sub-query with one column for each value.")
    names = [f"c{number}" for number in range(1, len(items) + 1)]
    inner = [node_of(replace(value, sql=name, literal=None)) for name, value in zip(names, columns, strict=True)]
    _compare([node.this, row := exp.Tuple(expressions=inner)], dialect)
    if (keys := [sql_of(each) for each in row.expressions]) != names:
        keyed = f"(SELECT {', '.join(keys)} FROM {sql_of(query)} AS _rows ({', '.join(names)}))"
        query.replace(exp.Var(this=keyed))


def _check_using(join: exp.Join, dialect: str) -> None:
    names = {each.name for each in join.args.get("using") or ()}
    columns = join.this.meta.get("columns", ())
    shared = [(name, replace(value, sql=name)) for name, value in columns if name in (*names, "*") or not names]
    if _any_key(shared, dialect):
        raise ExpressionError("USING and NATURAL cannot ignore letter case in PostgreSQL. Write the join with ON.")


def _is_recursive(node: exp.Expr) -> bool:
    cte = node.parent
    if not (isinstance(node, exp.Union) and isinstance(cte, exp.CTE)):
        return False
    return any(each.name.lower() == cte.alias.lower() for each in node.find_all(exp.Table))


def _as_grouping(node: exp.Expr) -> exp.Expr:
    """DISTINCT and UNION become a GROUP BY over their rows, and a UNION's ORDER BY moves there too."""
    if not isinstance(node, exp.Select | exp.Union) or node.meta.get("is_inner") or _is_recursive(node):
        return node
    is_covered = isinstance(node.parent, exp.Union) and node.parent.args.get("distinct") and not node.args.get("limit")
    is_distinct = node.args.get("distinct") and not is_covered
    if not (is_distinct or (isinstance(node, exp.Union) and node.args.get("order"))):
        return node
    if any(each.is_star for each in node.selects):
        raise ExpressionError("to compare texts here, detl must know the columns. Name them in place of *.")
    names = [exp.to_identifier(f"c{number}") for number in range(1, len(node.selects) + 1)]
    columns = [exp.column(name, "_rows") for name in names]
    outer = exp.Select(group=exp.Group(expressions=[each.copy() for each in columns]) if is_distinct else None)
    for item, column in zip(node.selects, columns, strict=True):
        name = item.args.get("alias") if isinstance(item, exp.Alias) else isinstance(item, exp.Column) and item.this
        outer.append("expressions", exp.Alias(this=column, alias=name.copy()) if name else column)
    for each in order.expressions if (order := node.args.get("order")) else ():
        each.set("this", exp.Literal.number(_position(each.this, node.selects)))
    for clause in ("order", "limit"):
        outer.set(clause, own.pop() if (own := node.args.get(clause)) else None)
    node.replace(outer)
    node.meta["is_inner"] = True
    alias = exp.TableAlias(this=exp.to_identifier("_rows"), columns=names)
    outer.set("from_", exp.From(this=exp.Subquery(this=node, alias=alias)))
    return outer


def _position(node: exp.Expr, items: Sequence[exp.Expr]) -> int:
    if node.is_int:
        return int(node.name)
    name = node.name.lower() if isinstance(node, exp.Column) else None
    found = [n for n, item in enumerate(items, 1) if not node.text("table") and item.output_name.lower() == name]
    found += [n for n, item in enumerate(items, 1) if item.unalias() == node]
    found += [n for n, item in enumerate(items, 1) if item.unalias() == exp.column(name or "")]
    if not found:
        raise ExpressionError("with DISTINCT or UNION, ORDER BY can only name what is selected.")
    return found[0]


def _spell_out(node: exp.Expr) -> None:
    """A key is made of an expression, so one takes the place of its number or alias."""
    if isinstance(node, exp.Group) and isinstance(select := node.parent, exp.Select):
        own = {name for _, columns in sources(select) for name, _ in columns}
        for each in node.expressions:
            index = _index(each, [item.alias.lower() for item in select.expressions])
            if index is not None and (each.is_int or own.isdisjoint({each.name.lower(), "*"})):
                if select.is_star:
                    raise ExpressionError("beside *, GROUP BY must name its columns.")
                if not isinstance(item := select.expressions[index].unalias(), exp.Literal | exp.Null):
                    each.replace(item.copy())
    elif isinstance(node, exp.Order) and isinstance(select := node.parent, exp.Select):
        columns = selected(select)
        for each in (ordered.this for ordered in node.expressions):
            if (index := _index(each, [name for name, _ in columns])) is not None:
                value = columns[index][1]
                is_text = value.kind in (TEXT, "") and value.literal is None and value.sql != "NULL"
                each.replace(node_of(value if is_text else Value(str(index + 1), WHOLE)))


def _index(node: exp.Expr, names: list[str]) -> int | None:
    if node.is_int and 0 < int(node.name) <= len(names):
        return int(node.name) - 1
    is_named = isinstance(node, exp.Column) and not node.table and node.name.lower() in names
    return names.index(node.name.lower()) if is_named else None
