"""The cohorts and their lists. A list shows persons, so no right on a DAG is enough for it."""

import re

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field

from detl.authoring.tracing import look_up
from detl.cohorts import definitions, lists, recruit
from detl.operations import overview
from detl.orchestration import connections
from detl.state import cohort_lists
from detl.web.rendering import download, page
from detl.web.visit import Visit

router = APIRouter(prefix="/cohorts")

_SHOWN, _LOOK_UPS = 500, 20


class Question(BaseModel):
    persons: str = Field(pattern=r"^[\s,;]*([0-9]{1,18}([\s,;]+|$))+$", max_length=2000)
    reason: str = Field(pattern=r"\S", max_length=look_up.LONGEST_REASON)


@router.get("")
def all_cohorts(visit: Visit) -> Response:
    with visit.warehouse() as db:
        may_count = visit.may_read(overview.partner_names(db, visit.project))
        found = [(each, visit.may_see_list(each.name)) for each in lists.summaries(db, visit.project.settings)]
    waiting = definitions.definitions(visit.project.home).keys() - {each.name for each, _ in found}
    shown = [(each, is_open) for each, is_open in found if is_open or may_count]
    small = visit.project.settings.small_cell_count
    return page("cohorts", cohorts=shown, waiting=sorted(waiting) if may_count else [], small=small)


@router.get("/{cohort}")
def one_list(visit: Visit, cohort: str) -> Response:
    found, why_not = _list(visit, cohort, _SHOWN), look_up.why_refused(visit.project, visit.name, cohort)
    with visit.warehouse() as db:
        log = [] if why_not else cohort_lists.look_ups(db, cohort, _LOOK_UPS)
    steps = [(step.criterion, step.persons) for step in found.summary.funnel]
    return page(
        "cohort", found=found, steps=steps, shown=_SHOWN, genders=lists.GENDERS, why_no_look_up=why_not, log=log
    )


@router.get("/{cohort}/list.csv")
def as_csv(visit: Visit, cohort: str) -> Response:
    return download(f"{cohort}.csv", lists.as_csv(_list(visit, cohort)))


@router.get("/{cohort}/list.json")
def as_fhir(visit: Visit, cohort: str) -> Response:
    return download(f"{cohort}.json", recruit.as_bundle(_list(visit, cohort)), "application/fhir+json")


@router.post("/{cohort}/look-up")
def find_patients(visit: Visit, cohort: str, question: Question) -> dict[str, str]:
    if reason := look_up.why_refused(visit.project, visit.name, cohort):
        raise HTTPException(403, reason)
    persons = list(map(int, re.findall("[0-9]+", question.persons)))
    with visit.warehouse() as db:
        asked = {"who": visit.name, "why": question.reason}
        found = look_up.look_up(visit.project, connections.in_server, db, cohort, persons, **asked)
    return {"message": "\n".join(map(str, found)) or "detl did not load these persons."}


def _list(visit: Visit, cohort: str, limit: int | None = None) -> lists.ScreeningList:
    if not visit.may_see_list(cohort):
        raise HTTPException(
            403, "A list shows persons. To see it, you must be named under cohorts.readers in detl.yaml."
        )
    with visit.warehouse() as db:
        found = lists.screening_list(db, visit.project.settings, cohort, limit)
    visit.note(f"{'saw' if limit else 'downloaded'} the list of {cohort}")
    return found
