"""What only whole tables can show: duplicate keys, orphan foreign keys, and what a row that is set aside displaces."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from detl.cdm.catalog import read_table
from detl.db.sql import ident, idents, template
from detl.db.temporary import Temp, TempTable
from detl.engine.runs.run import Run
from detl.engine.stage.validation import PRINTED
from detl.errors import Problem, Refused
from detl.model.feeds import StagedTable
from detl.model.partner_tables import incoming
from detl.state.parts import PARTS

_LISTED = 10_000
_ASIDE = TempTable("aside", _record="bigint", _line="bigint")  # and the key


def warn_of_duplicate_keys(run: Run, table: StagedTable, losers: Temp) -> None:
    """A later delivery may repeat a key: that is an update."""
    level = run.partner.validation.level("duplicate_key")
    if level != "off":
        rows = f"SELECT _record, _line FROM {losers} WHERE _is_rival"
        message = "a later row has the same key" + (
            ", and is used in place of this one." if level == "warning" else "."
        )
        _report(run, "duplicate_key", _found(run, rows, ", ".join(table.key), message))


def warn_of_orphans(run: Run, tables: Iterable[StagedTable], new_parts: list[int], shrunk: Collection[str]) -> None:
    """In new rows, and in all rows that point to a table which may have lost some. As an error, in all rows."""
    level, problems = run.partner.validation.level("orphan"), []
    for table in tables if level != "off" else ():
        for key in table.foreign_keys:
            is_whole = key.table in shrunk or level == "error"
            if not (new_parts or is_whole):
                continue
            column = f"child.{ident(key.column)}::text"
            rows = (
                f"SELECT child._record, child._line FROM {run.own(table.name)} AS child WHERE {column} <> '' "
                f"AND NOT EXISTS (SELECT FROM {run.own(key.table)} AS parent "
                f"WHERE parent.{ident(key.to)}::text = {column})"
            )
            if not is_whole:
                rows += f" AND child._record >= {min(new_parts) << 32} "
                rows += f"AND child._record >> 32 IN (SELECT unnest(ARRAY{new_parts}))"
            problems += _found(run, rows, key.column, f"{key.table} has no row with this {key.to}.")
    _report(run, "orphan", problems)


@contextmanager
def watching_displaced(run: Run, table: StagedTable) -> Iterator[None]:
    """Around a table's change. A bulk load would not have the earlier version either, so it goes, but not unsaid."""
    before = read_table(run.db, run.schema, table.name) if table.key else None
    if not (before and set(table.key) <= set(before.columns)):
        yield
        return
    same = " AND ".join(f"t.{ident(name)}::text = aside.{ident(name)}::text" for name in table.key)
    is_staged = f"EXISTS (SELECT FROM {run.own(table.name)} AS t WHERE {same})"
    aside = _ASIDE.fill(
        run.db,
        f"SELECT {idents(table.key)}, _record, _line FROM {run.own(incoming(table.name))} AS aside "
        f"WHERE _gone = 'rejected' AND {is_staged}",
    )
    yield
    message = "this row is set aside, so the version that was loaded before is taken out until it is mended."
    warn(run, f"SELECT _record, _line FROM {aside} WHERE NOT {is_staged}", ", ".join(table.key), message)


def warn_of_unknown_displaced(run: Run, files: Iterable[str]) -> None:
    message = (
        "the rows that are set aside count as absent from the snapshot: any that were loaded before are taken out "
        "until they are mended."
    )
    run.report("warning", (Problem(file, None, message) for file in files))


def warn(run: Run, rows: str, column: str, message: str) -> None:
    run.report("warning", _found(run, rows, column, message))


def _report(run: Run, check: str, problems: list[Problem]) -> None:
    """A refusal takes the staging back."""
    if problems and run.partner.validation.level(check) == "error":
        more = [Problem("more", None, "mend these first.")] if len(problems) > PRINTED else []
        raise Refused(problems[:PRINTED] + more, f"The delivery fails `validation.{check}`. The CDM is unchanged.")
    run.report("warning", problems)


def _found(run: Run, rows: str, column: str, message: str) -> list[Problem]:
    found = run.db.all(template("stage/places", rows=rows, parts=PARTS, limit=_LISTED))
    problems = [Problem(row.path, row.line, message, column) for row in found]
    if found and found[0].total > _LISTED:
        problems.append(Problem(found[-1].path, None, f"{found[0].total - _LISTED:,} more rows: {message}", column))
    return problems
