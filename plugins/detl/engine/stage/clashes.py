"""Rows of a layout's table that have one key, and are no versions of one record."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from detl.db.sql import ident, idents, template
from detl.engine.runs.mishaps import Finding
from detl.engine.runs.run import Run
from detl.engine.stage.delivery_checks import SEVERAL
from detl.engine.stage.rivals import is_news, size, staying
from detl.engine.stage.staging import Overlap
from detl.errors import Problem
from detl.model.ownership import Ownership
from detl.model.partner_tables import shadow
from detl.state.parts import CountedPart

_MEND = "Add a column to the layout's key, or load each facility's files as a partner of its own."
_NO_BIRTH = "'^(0001|1[78][0-9]{2}|1900|9999)'"  # as a patient has who is not identified yet
_WIDEN = "Add it in the layout. If the later rows are versions, set `validation.duplicate_key: off`."


class Use(NamedTuple):
    """What the rules do with a table."""

    is_joined: bool  # other tables' rows may get their patient from this one's, so that one clash gives a false row
    loaded: Sequence[str]  # the columns that give values


def findings(
    run: Run, whose: Ownership, parts: Sequence[CountedPart], overlaps: Sequence[Overlap], use: Use
) -> Iterator[Finding]:
    """It mostly takes several clashes, and most of the repeated keys, since an event may move to another patient."""
    staged, is_snapshot = staying(parts), run.partner.source.is_snapshot
    new = [each for each in overlaps if each.by_place and is_news(staged, each.loser, each.winner)]
    together = [each for each in new if staged[each.loser].delivery == staged[each.winner].delivery]
    later, key = [each for each in new if each not in together], ", ".join(whose.table.key)
    patients = [each for each in whose.patient_columns if each not in whose.table.key]
    if whose.births and whose.traits:
        is_dated = " AND ".join(f"coalesce(lost.{ident(each)}::text, '') !~ {_NO_BIRTH}" for each in whose.births)
        is_other = is_unlike = f"{is_dated} AND {_share(whose.births)} > 0 AND {_share(whose.traits)} >= 0.5"
        what, is_grave = "seems to be another patient with this key, and would get this one's events", True
    else:
        rest = [each for each in use.loaded if each not in (*whose.table.key, *patients)]
        is_other = f"{_share(patients)} > 0"
        is_unlike = f"{is_other} AND {_share(rest)} >= 0.5"  # a merge of two patients changes little else
        if not is_snapshot:
            is_other += f" AND {_share(rest)} IS DISTINCT FROM 0"
        what, is_grave = "has this key for another patient, and would replace this row", use.is_joined and is_snapshot
    for among, is_stranger, fewest in ((together, is_other, 1 if is_grave else 2), (later, is_unlike, SEVERAL)):
        if not (whose.patient_columns and sum(each.by_place for each in among) >= fewest):
            continue
        pairs = [(each.loser, each.winner, staged[each.winner].delivery) for each in among]
        for row in _first_strangers(run, whose, pairs, is_stranger):
            if fewest == 1 or (row.strangers >= fewest and 2 * row.strangers > row.losers):
                more = f" So it is for {row.strangers - 1:,} more." if row.strangers > 1 else ""
                message = (
                    f"{staged[row.winner].path} line {row.winners_line} {what}.{more} "
                    "Is the key unique only within a facility, a patient or a day?"
                )
                yield Finding("shared-id", Problem(staged[row.loser].path, row.line, message, key), _MEND)
                return
    if is_snapshot and run.partner.validation.duplicate_key != "off":
        yield from _narrow_keys(staged, together, key)


def _first_strangers(run: Run, whose: Ownership, pairs: Sequence[tuple[int, ...]], is_stranger: str) -> list[Any]:
    """One for each delivery, so that a bulk run stops at nothing that the daily ones let pass."""
    table, values = whose.table, ", ".join(map(str, set(pairs)))
    tables = {"rows": run.own(table.name), "shadow": run.own(shadow(table.name)), "key": idents(table.key)}
    return run.db.all(template("stage/strangers", pairs=values, is_stranger=is_stranger, **tables))


def _share(columns: Sequence[str]) -> str:
    """Of those that both rows have, the ones that differ."""
    differing = ("nullif(lost.{0}::text, '') <> nullif(won.{0}::text, '')".format(ident(each)) for each in columns)
    return f"(SELECT avg(differs::integer) FROM unnest(ARRAY[{', '.join(differing)}]::boolean[]) AS differs)"


def _narrow_keys(staged: Mapping[int, CountedPart], overlaps: Sequence[Overlap], key: str) -> Iterator[Finding]:
    """A query's author has chosen among such rows, by its order."""
    for id_, count in ((each.loser, each.by_place) for each in overlaps if each.loser == each.winner):
        if staged[id_].file and count >= SEVERAL and 4 * count >= size(staged[id_]):
            message = (
                f"{count:,} of its {size(staged[id_]):,} rows would give way to later ones with the same key and other "
                "values. Does the key lack a column, such as a line's number?"
            )
            yield Finding("shared-id", Problem(staged[id_].path, None, message, key), _WIDEN)
