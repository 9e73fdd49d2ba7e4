"""A part that amends a staged one: it has the new and changed rows of that file, and names the records that go.

The other rows stay as they are staged, with their numbers. So the rules and publish see only the difference.
"""

from collections.abc import Iterable, Sequence

from detl.db.sql import ident, idents
from detl.db.temporary import Temp, TempTable
from detl.engine.runs.run import Run
from detl.model.feeds import StagedTable
from detl.model.partner_tables import ERASED, incoming, shadow
from detl.state import part_lines
from detl.state.part_lines import LOW
from detl.state.parts import Part

_GONE = TempTable("gone_records", _record="bigint", part="integer")
_MOST_UNSETTLED = 300_000


def unsettled(run: Run, table: StagedTable, part: int) -> set[int] | None:
    """The part's records that must be read again, even if their lines are the same. None if all must.

    Those that were erased are judged anew, and those that share a key are warned of anew. The numbers lack the part's.
    """
    queries, erased = [], run.own(ERASED)
    if table.key and run.db.has_rows(lost := run.own(shadow(table.name))):
        key = idents(table.key)
        rivals = f"SELECT _record FROM {run.own(table.name)} WHERE ({key}) IN (SELECT {key} FROM {lost})"
        queries += [f"SELECT _record FROM {lost}", rivals]
    if run.db.exists(erased):
        if run.db.has_rows(f"{erased} WHERE name IS NULL AND {_of(part)}"):  # emptied, and still in staging
            return None
        queries.append(f"SELECT _record FROM {erased}")
    query = (
        f"SELECT _record & {LOW} FROM ({' UNION ALL '.join(queries)}) AS r WHERE {_of(part)} LIMIT {_MOST_UNSETTLED}"
    )
    found = run.db.column(query) if queries else []
    return set(found) if len(found) < _MOST_UNSETTLED else None


def filled(run: Run, table: StagedTable, part: Part, columns: Iterable[str]) -> list[str]:
    """Those of the columns that have a value in a row that the part keeps."""
    is_gone = f"EXISTS (SELECT FROM ({part_lines.gone([part.id])}) AS gone WHERE gone._record = t._record)"
    kept = f"{run.own(table.name)} AS t WHERE {_of(part.staged_id)} AND NOT {is_gone}"
    return [name for name in columns if run.db.has_rows(f"{kept} AND {ident(name)}::text <> ''")]


def take_over(run: Run, table: StagedTable, parts: Sequence[Part]) -> Temp:
    """Gives each of these incoming parts the id of the one that it amends. Returns the records that go."""
    gone = _GONE.fill(run.db, part_lines.gone(part.id for part in parts))
    # What is left of an erased record passes to the id that is given up, and so goes at publish.
    if run.db.exists(erased := run.own(ERASED)):
        moves = f"(SELECT _record AS old, (part::bigint << 32) + (_record & {LOW}) AS new FROM {gone}) AS moves"
        run.db.run(f"UPDATE {erased} SET _record = new FROM {moves} WHERE _record = old")
        run.state.remnants.renumber(moves)
    for part in parts:
        shift = (part.staged_id - part.id) << 32
        run.db.run(f"UPDATE {run.own(incoming(table.name))} SET _record = _record + {shift} WHERE {_of(part.id)}")
        run.state.parts.succeed_amended(part)
    return gone


def _of(part: int) -> str:
    return f"_record BETWEEN {part << 32} AND {(part << 32) + LOW}"
