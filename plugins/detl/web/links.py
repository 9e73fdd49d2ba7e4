"""The pairs of patients in doubt, and what people decide about them."""

from typing import Annotated, Literal
from uuid import UUID

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel

from detl.cdm.events import MATCH_FIELDS
from detl.errors import Problem
from detl.model.rules import Decision
from detl.operations import deciding
from detl.state import link_report
from detl.web.rendering import page
from detl.web.visit import Visit

router = APIRouter(prefix="/links")

_PAGE = 50

Word = Literal["link", "split", ""]


class Verdict(BaseModel):
    partner_1: str
    patient_1: UUID
    partner_2: str
    patient_2: UUID
    decision: Word
    was: Word


@router.get("")
def links_page(visit: Visit, start: Annotated[int, Query(ge=0, lt=2**31)] = 0, every: bool = False) -> Response:
    """A pair shows persons, so it is for those who may edit both partners."""
    if not (partners := [name for name in visit.all_partners if visit.may_edit([name])]):
        raise HTTPException(403, "Reviewing links needs the right to edit the partners' DAGs.")
    with visit.warehouse() as db:
        pairs = link_report.links(db, every=every, partners=partners, start=start, most=_PAGE + 1).pairs
        sheet = deciding.decided(db, visit.project)
    sheet = [each for each in sheet if {each.one.partner, each.other.partner} <= {*partners}]
    words = {each.keys: each.word for each in sheet}
    return page(
        "links",
        pairs=[(each, words.get(frozenset((each.patient_1, each.patient_2)), "")) for each in pairs[:_PAGE]],
        decided=sheet[::-1][start:][:_PAGE],
        fields=[name for name in (*MATCH_FIELDS, "contact") if any(name in (each.agreement or ()) for each in pairs)],
        steps={
            "Earlier": max(start - _PAGE, 0) if start else None,
            "More": start + _PAGE if pairs[_PAGE:] or sheet[start + _PAGE :] else None,
        },
        every=every,
        why_not_saved=visit.why_not_saved(partners),
    )


@router.post("/decide")
def decide(visit: Visit, verdict: Verdict) -> dict[str, str]:
    sides = ((verdict.partner_1, str(verdict.patient_1)), (verdict.partner_2, str(verdict.patient_2)))
    for partner, _ in sides:
        visit.require(partner, to_edit=True)
    visit.require_saving([verdict.partner_1, verdict.partner_2])
    pair = Decision(verdict.decision == "link", sides, Problem("", None, ""))
    with visit.warehouse() as db:
        file = deciding.decide(db, visit.project, pair, verdict.decision, verdict.was, visit.name)
    visit.note(f"chose {verdict.decision or 'undo'} for patients of {verdict.partner_1} and {verdict.partner_2}")
    return {"message": f"Saved to {file}. The next run of any partner applies it."}
