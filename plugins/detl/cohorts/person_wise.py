"""Whether a query can be computed person by person: whether it gives some persons' rows from those persons' alone.

That holds if all its tables with persons are joined by person_id, and nothing ranks or counts across persons. In
doubt the answer is no, which costs only time.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify

from detl.cdm.tables import Table

Columns = frozenset[tuple[str, str]]  # each by its table's alias, all with the same person's id
Names = frozenset[str]  # of the columns that say whose a row is. None of them for rows that need no such column
Known = Mapping[str, Names]  # by table or named step

_UNCLEAR = "detl cannot tell that it looks at each person alone"
_UNJOINED = "not all of its tables are joined by person_id"


class _Mixes(Exception):
    pass


@dataclass(frozen=True)
class _Source:
    columns: Columns
    outer_join: exp.Join | None  # the one by which its columns can be NULL


def why_not_person_wise(tree: exp.Expr | None, person: str, tables: Mapping[str, Table]) -> str | None:
    """`person` is the name of the column that gives the members."""
    schema: dict[str, object] = {name: dict.fromkeys(table.columns, "text") for name, table in tables.items()}
    known = {name: Names({"person_id"} & {*table.columns}) for name, table in tables.items()}
    if tree is None:
        return _UNCLEAR
    try:
        query = qualify(tree.copy(), dialect="postgres", schema=schema, quote_identifiers=False)
        return None if person in _rows(query, Columns(), known) else f"its {person} is not that of a table"
    except _Mixes as reason:
        return str(reason)
    except (SqlglotError, RecursionError):
        return _UNCLEAR


def _rows(query: exp.Expr, outer: Columns, known: Known) -> Names:
    """No names if the query reads no person's rows, or only those of the person in the `outer` columns."""
    if (steps := query.args.get("with_")) and steps.recursive:
        raise _Mixes("it is recursive")
    for step in steps.expressions if steps else ():
        known = {**known, step.alias: _renamed(step, _rows(step.this, Columns(), known))}
    if isinstance(query, exp.Subquery) and not query.args.get("joins"):
        names = _rows(query.this, outer, known)
    elif isinstance(query, exp.SetOperation):
        names = _combined(query, outer, known)
    elif isinstance(query, exp.Select):
        names = _selected(query, outer, known)
    elif isinstance(query, exp.Values) and not query.find(exp.Query):
        names = Names()
    else:
        raise _Mixes(_UNCLEAR)
    if names and (query.args.get("limit") or query.args.get("offset")):
        raise _Mixes("it has a LIMIT across persons")
    return names


def _combined(query: exp.SetOperation, outer: Columns, known: Known) -> Names:
    sides = [(side.named_selects, _rows(side, outer, known)) for side in (query.left, query.right)]
    (left, ours), (right, theirs) = sides
    names = Names(one for one, other in zip(left, right, strict=False) if one in ours and other in theirs)
    if (ours or theirs) and not names:
        raise _Mixes("it combines rows that are not all a person's")
    return names


def _selected(select: exp.Select, outer: Columns, known: Known) -> Names:
    joins: list[exp.Join] = select.args.get("joins") or []
    first = [(start.this, None)] if (start := select.args.get("from_")) else []
    items = [*first, *((join.this, join if join.side else None) for join in joins)]
    outer = Columns(column for column in outer if column[0] not in {item.alias_or_name for item, _ in items})
    sources = [_Source(columns, join) for item, join in items if (columns := _columns(item, outer, known))]
    if sources and any(join.side in ("RIGHT", "FULL") for join in joins):
        raise _Mixes("it has a RIGHT or FULL JOIN")
    conditions = [select.args.get("where"), *(join.args.get("on") for join in joins if not join.side)]
    sure = [source.columns for source in sources if not source.outer_join]
    same = _joined(outer, sources, conditions)
    if is_free := same is None:
        same = _joined(sure[0], sources, conditions) if sure else None
    if same is None:
        raise _Mixes(_UNJOINED)
    tables = [item for item, _ in items if isinstance(item, exp.Subquery)]
    for inner in _inner_queries(select, tables):
        if (names := _rows(inner, same, known)) and not _is_membership(inner, names, same):
            raise _Mixes("a subquery is not tied to the person by person_id")
    return _given(select, Columns().union(*sure)) if is_free else Names()


def _columns(item: exp.Expr, outer: Columns, known: Known) -> Columns:
    """Of an item in a FROM clause. A lateral one and a function's arguments are judged as subqueries."""
    names = Names()
    if isinstance(item, exp.Subquery):
        names = _renamed(item, _rows(item, outer, known))
    elif isinstance(item, exp.Table) and isinstance(item.this, exp.Identifier):
        if item.db or item.name not in known or item.args.get("joins"):
            raise _Mixes(_UNCLEAR)
        names = _renamed(item, known[item.name])
    return Columns((item.alias_or_name, name) for name in names)


def _renamed(item: exp.Expr, names: Names) -> Names:
    inner = item.this.named_selects if isinstance(item.this, exp.Query) else []
    if names and item.alias_column_names not in ([], inner):
        raise _Mixes(_UNCLEAR)
    return names


def _joined(same: Columns, sources: list[_Source], conditions: list[exp.Expr | None]) -> Columns | None:
    """With the columns of all sources, if conditions tie each of them to these."""
    for source in sources:
        own = [source.outer_join.args.get("on")] if source.outer_join else conditions
        pairs = (pair for condition in own if condition for pair in _equalities(condition))
        if source.columns <= same or any(one in source.columns and other in same for one, other in pairs):
            return _joined(same | source.columns, [each for each in sources if each is not source], conditions)
    return None if sources else same


def _equalities(condition: exp.Expr) -> Iterator[tuple[tuple[str, str] | None, tuple[str, str] | None]]:
    if isinstance(condition, exp.Where | exp.Paren | exp.And):
        for part in condition.iter_expressions():
            yield from _equalities(part)
    elif isinstance(condition, exp.EQ):
        yield _column(condition.left), _column(condition.right)
        yield _column(condition.right), _column(condition.left)


def _column(value: exp.Expr) -> tuple[str, str] | None:
    """A column that a join with USING gives is written out as a COALESCE of equal ones."""
    value = value.unalias().unnest()
    if isinstance(value, exp.Coalesce):
        parts = [value.this, *value.expressions]
        is_using = all(isinstance(each, exp.Column) and each.name == parts[0].name for each in parts)
        return _column(parts[0]) if is_using else None
    return (value.table, value.name) if isinstance(value, exp.Column) else None


def _own_nodes(select: exp.Select) -> Iterator[exp.Expr]:
    """Down to its subqueries, and without its named steps."""
    parts = (part for part in select.iter_expressions() if not isinstance(part, exp.With))
    return (node for part in parts for node in part.walk(prune=lambda node: isinstance(node, exp.Query)))


def _inner_queries(select: exp.Select, tables: list[exp.Subquery]) -> Iterator[exp.Query]:
    found = (node for node in _own_nodes(select) if isinstance(node, exp.Query))
    return (node for node in found if not any(node is table for table in tables))


def _is_membership(inner: exp.Query, names: Names, same: Columns) -> bool:
    """As in `person_id IN (SELECT person_id ...)`."""
    test = inner.parent
    return isinstance(test, exp.In) and _column(test.this) in same and inner.named_selects[0] in names


def _given(select: exp.Select, own: Columns) -> Names:
    """PostgreSQL refuses a query that gives the person's column and groups its rows across persons."""
    names = Names(each.alias_or_name for each in select.selects if _column(each) in own)
    if not names:
        raise _Mixes("a part of it gives rows that are not one person's")
    for node in _own_nodes(select):
        if isinstance(node, exp.Rollup | exp.Cube | exp.GroupingSets):
            raise _Mixes("it groups rows across persons")
        if isinstance(node, exp.Window) and not _has_person(_partition(select, node), own):
            raise _Mixes("a window function is not partitioned by person_id")
        is_distinct_on = isinstance(node, exp.Distinct) and node.args.get("on")
        if is_distinct_on and not _has_person(node.args["on"].expressions, own | {("", name) for name in names}):
            raise _Mixes("its DISTINCT ON lacks person_id")
    return names


def _partition(select: exp.Select, window: exp.Window) -> list[exp.Expr]:
    named = (each for each in select.args.get("windows") or () if each.name == window.alias and each is not window)
    return list(next(named, window).args.get("partition_by") or ())


def _has_person(keys: list[exp.Expr], own: Columns) -> bool:
    return any(_column(key) in own for key in keys)
