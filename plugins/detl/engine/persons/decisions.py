"""Manual links and splits, from the names that their file gives to the patients' own ids."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from detl.db.session import Db
from detl.db.sql import literal
from detl.db.temporary import Temp, TempTable
from detl.engine.persons.matching import Groups
from detl.engine.runs.run import Run
from detl.errors import Problem, refuse
from detl.model.rules import Decision
from detl.state.links import Pair
from detl.state.pseudonym_key import salt

_SIDES = TempTable("sides", line="integer", side="integer", partner="text", patient="text", hash="uuid")
_NAMED = TempTable("deciding", line="integer", side="integer", partner="text", keys="uuid[]")


def resolve(run: Run, decisions: Sequence[Decision]) -> dict[Pair, bool]:
    """True for a link. A decision waits while a patient that it names is not loaded."""
    found = run.db.all(
        f"SELECT line, side, partner, p.person_id AS own_id FROM {named_patients(run.db, decisions)} "
        f"LEFT JOIN {run.given('person')} AS p ON (p.detl_partner, p.detl_occurrence) = (partner, 1) "
        "AND p.detl_key = ANY (keys)"
    )
    message = "{} has no loaded patient with this key, so the decision waits."
    unknown = (row for row in sorted(found) if row.own_id is None)
    waiting = (
        replace(decisions[row.line].place, message=message.format(row.partner), where=f"patient_{row.side + 1}")
        for row in unknown
    )
    run.report("warning", waiting)
    ids = {(row.line, row.side): row.own_id for row in found}
    pairs = [(sorted({ids[n, 0], ids[n, 1]}), each) for n, each in enumerate(decisions) if ids[n, 0] and ids[n, 1]]
    refuse(contradictions(pairs))
    return {(pair[0], pair[1]): each.is_link for pair, each in pairs if len(pair) == 2}


def named_patients(db: Db, decisions: Sequence[Decision]) -> Temp:
    """Each decision's two. A patient is named by their key, or by the hash from `detl links`."""
    sides = _SIDES.create(db)
    named = ((line, *each) for line, decision in enumerate(decisions) for each in enumerate(decision.patients))
    sides.copy((line, side, *patient, _hash(patient[1])) for line, side, patient in named)
    key = f"detl.row_key(patient, {salt('partner || ' + literal(' person'))})"
    return _NAMED.fill(db, f"SELECT line, side, partner, ARRAY[hash, {key}] AS keys FROM {sides}")


def _hash(patient: str) -> uuid.UUID | None:
    with suppress(ValueError):
        return uuid.UUID(patient)
    return None


def contradictions(pairs: Sequence[tuple[list[int], Decision]]) -> list[Problem]:
    """Each decision comes with its patients' own ids."""
    linked = Groups((pair[0], pair[-1]) for pair, each in pairs if each.is_link)
    splits = (each for pair, each in pairs if not each.is_link and linked.first(pair[0]) == linked.first(pair[-1]))
    message = "this splits two patients that other lines link. Remove one of the decisions."
    return [replace(each.place, message=message) for each in splits]
