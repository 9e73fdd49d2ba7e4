"""Warnings that only whole tables can give: duplicate keys and orphan foreign keys."""

from collections.abc import Collection, Iterable

from detl.errors import Problem
from detl.sql import ident
from detl.warehouse import ledger
from detl.warehouse.model import StagedTable
from detl.warehouse.runs import Run

_LISTED = 100


def warn_of_duplicate_keys(run: Run, table: StagedTable) -> None:
    """A later delivery may repeat a key: that is an update."""
    rows = "SELECT _record, _line FROM pg_temp.losers WHERE _is_rival"
    warn(run, rows, ", ".join(table.key), "a later row has the same key, and is used in place of this one.")


def warn_of_orphans(run: Run, tables: Iterable[StagedTable], new_parts: list[int], shrunk: Collection[str]) -> None:
    """In new rows, and in all rows that point to a table which may have lost some."""
    for table in tables:
        for key in table.foreign_keys:
            if not (new_parts or key.table in shrunk):
                continue
            column = f"child.{ident(key.column)}"
            rows = (
                f"SELECT child._record, child._line FROM {run.own(table.name)} AS child WHERE {column} IS NOT NULL "
                f"AND NOT EXISTS (SELECT FROM {run.own(key.table)} AS parent "
                f"WHERE parent.{ident(key.to)}::text = {column}::text)"
            )
            if key.table not in shrunk:
                rows += f" AND child._record >= {min(new_parts) << 32}"
            warn(run, rows, key.column, f"{key.table} has no row with this {key.to}.")


def warn(run: Run, rows: str, column: str, message: str) -> None:
    found = run.db.all(
        f"SELECT part.path, found._line AS line, count(*) OVER () AS total FROM ({rows}) AS found "
        f"JOIN detl.part ON part.id = found._record >> 32 ORDER BY 1, 2 LIMIT {_LISTED}"
    )
    problems = [Problem(row.path, row.line, message, column) for row in found]
    if found and found[0].total > _LISTED:
        problems.append(Problem(found[-1].path, None, f"{found[0].total - _LISTED:,} more rows: {message}", column))
    ledger.add_problems(run, "warning", problems)
