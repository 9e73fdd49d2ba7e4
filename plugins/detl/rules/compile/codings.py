"""Which code stands behind a rule's concept column, so that `detl unmapped` can find it again in staging."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from detl.cdm.domains import domains_of
from detl.db.sql import literal
from detl.model.rules import Coding
from detl.rules.sql.expression import parsed_or_none
from detl.rules.sql.joins import Relation
from detl.rules.sql.lookups import Lookup
from detl.rules.sql.names import Names
from detl.rules.sql.translation import Translator

_LAST_ID = 2**31 - 1


def codings(
    column: str, text: str, used: Sequence[Lookup], relations: Sequence[Relation], translator: Translator
) -> list[Coding]:
    """`text` is the author's value, and `used` its concept() calls that became joins."""
    if not used:
        found = _named_vocabularies(text, relations, translator.names)
        return [Coding(column, literal(found.pop()))] if len(found) == 1 else []
    # Each call that gives 0 gives an id of its own instead. The one that comes out is the one to map.
    marks = {lookup: _LAST_ID - number for number, lookup in enumerate(used)}
    marked = {}
    for lookup, mark in marks.items():
        concept, domains = lookup.concept, domains_of(column)
        is_zero = f"{concept} = 0 OR {domains.refuse(lookup.domain)}" if domains else f"{concept} = 0"
        marked[concept] = f"CASE WHEN {is_zero} THEN {mark} ELSE {concept} END"
    sql = translator.with_answers(text, marked)
    return [
        Coding(column, lookup.system, lookup.code, f"({sql})::text = '{mark}'", _origins(lookup.code, relations))
        for lookup, mark in marks.items()
    ]


def _origins(code: str, relations: Sequence[Relation]) -> tuple[tuple[str, str, str], ...]:
    """A column without its table's name may be any table's."""
    columns = (column for node in _behind(code, relations) for column in node.find_all(exp.Column))
    found = (
        (each.alias, each.found.name, column.name.lower())
        for column in columns
        for each in relations
        if each.found and column.table.lower() in ("", each.alias)
    )
    return tuple(dict.fromkeys(found))


def _named_vocabularies(text: str, relations: Sequence[Relation], names: Names) -> set[str | None]:
    """Of the concept() calls behind a value. None stands for one that is not a constant."""
    systems = names.rule_set.systems
    calls = (call for node in _behind(text, relations) for call in node.find_all(exp.Anonymous))
    firsts = (call.expressions[0] for call in calls if call.name.lower() == "concept" and call.expressions)
    return {systems.get(first.name, first.name) if first.is_string else None for first in firsts}


def _behind(text: str, relations: Sequence[Relation]) -> Iterator[exp.Expr]:
    """An expression, and what gives the columns that it takes from a VALUES list or a query."""
    if not (tree := parsed_or_none(text, "SELECT ")):
        return
    yield tree
    wanted = {(column.table.lower(), column.name.lower()) for column in tree.find_all(exp.Column)}
    for each in relations if wanted else ():
        for alias, name, item in () if each.found else listed_items(each.row.table):
            if wanted & {(alias, name), ("", name)}:
                yield item


def listed_items(table: str) -> Iterator[tuple[str, str, exp.Expr]]:
    """Each expression of a VALUES list or query, with the alias and the column's name that the rule knows it by."""
    tree = parsed_or_none(table, "SELECT 1 FROM ")
    if not (tree and (source := tree.find(exp.From))):
        return
    alias, inner = source.find(exp.TableAlias), source.find(exp.Values, exp.Select)
    if not (alias and inner):
        return
    rows = [inner.expressions] if isinstance(inner, exp.Select) else [row.expressions for row in inner.expressions]
    for row in rows:
        for index, item in enumerate(row):
            name = alias.columns[index].name if index < len(alias.columns) else item.alias_or_name
            yield alias.name.lower(), name.lower(), item
