"""Unmapped codes, the search for their concepts, and the mappings."""

from dataclasses import asdict
from typing import Annotated, Any

import psycopg
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from detl.db.session import Db
from detl.errors import PassingError
from detl.pipeline.setup import Setup
from detl.rules.sheets.mappings import key_of
from detl.rules.sheets.project_sheets import own_mappings
from detl.terminology import worklist
from detl.terminology.laboratory import Test
from detl.terminology.listing import listed, mappings_of
from detl.terminology.saving import Change, remove_mapping, save_mapping
from detl.terminology.search import Search
from detl.terminology.unmapped import Unmapped, unmapped
from detl.web.rendering import download
from detl.web.visit import Visit, Words

router = APIRouter(prefix="/partners/{partner}")

_PAGE, _MAPPINGS = 50, 200
_SUGGESTED = 1000  # in the file
_FOUND = 15


class Code(BaseModel):
    vocabulary: str = Field(max_length=500)
    code: str = Field(max_length=500)
    seen: list[int] | None = Field(default=None, max_length=1000)  # the targets that the page showed


class Mapping(Code):
    concept: int = Field(ge=0, lt=2**31)
    name: str = Field(default="", max_length=500)
    is_shared: bool = False


@router.get("/unmapped")
def unmapped_page(visit: Visit, partner: str, start: Annotated[int, Query(ge=0)] = 0) -> Response:
    """`start` is a code's place, which a saved mapping does not move."""
    setup = visit.setup(partner)
    with visit.warehouse() as db:
        found = _unmapped(db, setup, is_shared=not visit.may_edit([partner]))
        later = [each for each in found.codes if each.place >= start]
        shown = worklist.with_suggestions(db, visit.project.settings.cdm_schema, later[:_PAGE], _PAGE)
    earlier = [each.place for each in found.codes if each.place < start][-_PAGE:]
    steps = {"Costlier": earlier[:1], "More": [each.place for each in later[_PAGE:][:1]]}
    return visit.page("unmapped", partner, found=found, shown=shown, steps=steps, **_rights(visit, partner))


@router.get("/mapped")
def mapped_page(visit: Visit, partner: str, text: Words = "", start: Annotated[int, Query(ge=0)] = 0) -> Response:
    """A mapped code may be a text that only one patient has, so it is for editors."""
    visit.require(partner, to_edit=True)
    with visit.warehouse() as db:
        every = listed(db, visit.project, partner)
    found = [each for each in every if text.casefold() in " ".join(map(str, vars(each).values())).casefold()]
    shown = {"total": len(every), "found": found, "text": text, "start": start, "step": _MAPPINGS}
    return visit.page("mapped", partner, **shown, **_rights(visit, partner))


@router.get("/unmapped.csv")
def usagi_file(visit: Visit, partner: str) -> Response:
    setup = visit.setup(partner)
    with visit.warehouse() as db:
        codes = _unmapped(db, setup, is_shared=True).codes
        codes = worklist.with_suggestions(db, visit.project.settings.cdm_schema, codes, _SUGGESTED)
    return download(f"{partner}-codes.csv", worklist.content(codes))


@router.get("/concepts")
def concepts(
    visit: Visit, partner: str, text: Words, domain: Words = "", unit: Words = "", specimen: Words = ""
) -> list[dict[str, Any]]:
    visit.require(partner)
    with visit.warehouse() as db:
        search = Search(db, visit.project.settings.cdm_schema)
        return list(map(asdict, search.typed(text, domain, test=Test(unit, specimen), limit=_FOUND)))


@router.post("/mappings")
def map_code(visit: Visit, partner: str, mapping: Mapping) -> dict[str, str]:
    visit.require(partner, to_edit=True)
    visit.require_saving(visit.all_partners if mapping.is_shared else [partner])
    whose = None if mapping.is_shared else partner
    change = Change(whose, mapping.vocabulary, mapping.code, visit.name, mapping.seen, mapping.name)
    with visit.warehouse() as db:
        told = save_mapping(db, visit.project, change, [mapping.concept])
    visit.note(f"mapped a code to {mapping.concept} for {change.partner or 'all partners'}")
    return {"message": " ".join(told)}


@router.post("/mappings/remove")
def unmap_code(visit: Visit, partner: str, code: Code) -> dict[str, str]:
    visit.require(partner, to_edit=True)
    key, project = key_of(code.vocabulary, code.code), visit.project
    is_shared = mappings_of(project, partner).get(key) == mappings_of(project, None).get(key)
    visit.require_saving([partner] if key in own_mappings(project.home, partner) else visit.all_partners)
    change = Change(None if is_shared else partner, code.vocabulary, code.code, visit.name, code.seen)
    with visit.warehouse() as db:
        told = remove_mapping(db, visit.project, change)
    visit.note(f"removed a mapping of {partner}")
    return {"message": " ".join(told)}


def _unmapped(db: Db, setup: Setup, *, is_shared: bool) -> Unmapped:
    try:
        return unmapped(db, [setup.plan.names], is_shared=is_shared)
    except psycopg.errors.LockNotAvailable:
        raise PassingError(f"{setup.partner.name} is being loaded. Try again when that is done.") from None


def _rights(visit: Visit, partner: str) -> dict[str, object]:
    return {"why_not_saved": visit.why_not_saved([partner]), "may_share": visit.may_edit(visit.all_partners)}
