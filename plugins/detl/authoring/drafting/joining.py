"""How surveyed tables lead to each other, and SQL for their columns."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from detl.authoring.drafting.survey import Column, Table
from detl.db.sql import ident
from detl.rules.sheets.wording import says

# The words that PostgreSQL or sqlglot does not take for a table without quotes, and that a file may be named.
_RESERVED = re.compile(r"all|case|check|column|end|group|order|table|user|values|select|from|to|in|on|set|left|limit")
_ASIDE = "refer|supervis|previous|parent|mother|guarantor|billing"


class Join(NamedTuple):
    table: Table
    condition: str


@dataclass(frozen=True)
class Reached:
    """A column, and the joins that lead to its table."""

    table: Table
    column: Column
    joins: tuple[Join, ...] = ()

    def __str__(self) -> str:
        return of(self.table, self.column)


def plain(name: str) -> str:
    return name if re.fullmatch(r"[a-z][a-z0-9_]*", name) and not _RESERVED.fullmatch(name) else ident(name)


def of(table: Table, column: Column | None) -> str:
    return f"{plain(table.name)}.{plain(column.name)}" if column else ""


def as_text(table: Table, column: Column) -> str:
    return of(table, column) if column.type in ("varchar", "text") else f"{of(table, column)}::text"


def key_of(table: Table) -> list[str]:
    return [of(table, table.columns[name]) for name in table.key]


def links(table: Table) -> list[Column]:
    """Those that say what its own rows belong to."""
    return [each for each in table.columns.values() if each.references and not says(each.name, _ASIDE)]


def is_to_key(parent: Table, link: Column) -> bool:
    """And not to the patient of a table that has several rows for each."""
    assert link.references
    return parent.key == link.references[1:] or parent.columns[link.references[1]].tally.distinct >= 0.9 * parent.rows


def join(tables: Mapping[str, Table], table: Table, link: Column) -> Join:
    assert link.references
    parent = tables[link.references[0]]
    return Join(parent, f"{of(parent, parent.columns[link.references[1]])} = {of(table, link)}")


def reach(
    tables: Mapping[str, Table], table: Table, find: Callable[[Table], Column | None], depth: int = 2
) -> Reached | None:
    """In the table itself, or in one that its rows belong to, the most detailed first."""
    if column := find(table):
        return Reached(table, column)
    ways = [link for link in links(table) if depth and link.references and is_to_key(tables[link.references[0]], link)]
    for each in sorted((join(tables, table, link) for link in ways), key=lambda each: -each.table.rows):
        if found := reach(tables, each.table, find, depth - 1):
            return replace(found, joins=(each, *found.joins))
    return None
