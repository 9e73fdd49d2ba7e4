"""Manual links and splits, from the names that their file gives to the patients' own ids."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from detl.db.session import Db
from detl.db.sql import fingerprint, ident, literal
from detl.db.temporary import Temp, TempTable
from detl.engine.persons.matching import Groups
from detl.engine.runs.mishaps import Finding, stop_at
from detl.engine.runs.run import Run
from detl.errors import Problem, refuse
from detl.model.partner_tables import directory_table, partner_schema
from detl.model.rules import Decision
from detl.state import link_report, stored_settings
from detl.state.link_report import Side
from detl.state.links import Pair
from detl.state.opt_outs import OptOuts
from detl.state.pseudonym_key import salt

_SIDES = TempTable("sides", line="integer", side="integer", partner="text", patient="text", hash="uuid")
_NAMED = TempTable("deciding", line="integer", side="integer", partner="text", keys="uuid[]")


class Unknown(NamedTuple):
    """A decision with a key that no patient has had."""

    is_link: bool
    sides: tuple[Side, Side]
    problem: Problem


def resolve(run: Run, decisions: Sequence[Decision]) -> tuple[dict[Pair, bool], list[Unknown]]:
    """True for a link. A decision waits while a patient that it names is not loaded."""
    found = {(row.line, row.side): row for row in link_report.sides(run.db, named_patients(run.db, decisions))}
    pairs, inherited, unknown = [], [], []
    for line, each in enumerate(decisions):
        sides = found[line, 0], found[line, 1]
        if all(side.is_loaded for side in sides):
            pairs.append((sorted({side.own_id for side in sides}), each))
        elif all(heirs := [_heir(run, side) for side in sides]):
            inherited.append((sorted(set(heirs)), each))
            continue
        for side in [s for s in sides if not (s.own_id or OptOuts(run.db, s.partner).has_any(s.keys))][:1]:
            message = f"{side.partner} has had no patient with this key, so the decision waits."
            problem = replace(each.place, message=message, where=f"patient_{side.side + 1}")
            unknown.append(Unknown(each.is_link, sides, problem))
    refuse(contradictions(pairs))
    for heirs, each in sorted(inherited, key=lambda pair: pair[1].is_link):  # splits first
        if not contradictions([*pairs, (heirs, each)]):
            pairs.append((heirs, each))
    return {(pair[0], pair[1]): each.is_link for pair, each in pairs if len(pair) == 2}, unknown


def names_of(partner: str) -> str:
    """The table of all keys by which its patients can be named, if it has been loaded."""
    return ident(partner_schema(partner), directory_table("person"))


def _heir(run: Run, side: Side) -> int:
    """The patient, or the one that they were merged into. That one inherits decisions that none contradicts."""
    if side.is_loaded:
        return side.own_id
    db, names = run.db, names_of(side.partner)
    if not db.exists(names):
        return 0
    heirs = f"SELECT id FROM {names} WHERE name = ANY (%s::uuid[]) AND wins"
    return db.value(f"SELECT min(person_id) FROM {run.given('person')} WHERE person_id IN ({heirs})", [side.keys]) or 0


def check_unknown(run: Run, unknown: Sequence[Unknown]) -> None:
    """Once the links are made. A split that may be meant for one of them stops the runs, until one accepts it."""
    run.report("warning", (each.problem for each in unknown))
    message = "no patient has had this key, and a link stands that this split may be meant to undo."
    findings = (
        Finding("split", replace(each.problem, message=message), "Write the key as the source does.")
        for each in unknown
        if not each.is_link
        and link_report.may_be_linked(run.db, *each.sides)
        and stored_settings.change(run.db, f"split {fingerprint([side.keys for side in each.sides])}", "accepted")
    )
    stop_at(run, findings)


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
