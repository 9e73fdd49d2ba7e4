"""The operator's pages: all partners, one partner, one run."""

from contextlib import suppress

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import RedirectResponse

from detl.db.session import Db
from detl.engine.stage import validation
from detl.errors import DetlError
from detl.operations import overview
from detl.operations.attempts import Attempt
from detl.reports import summary
from detl.state import history
from detl.state.ledger import CHANGES
from detl.web.dag_state import dag_of
from detl.web.rendering import download, page, url
from detl.web.visit import Visit, Words

router = APIRouter()

_GLANCE, _HISTORY = 14, 60  # runs
_PROBLEMS = 200
_GRAVEST_FIRST = ("error", "set aside", "warning", "note")


@router.get("/")
def all_partners(visit: Visit) -> Response:
    with visit.warehouse() as db:
        names = [name for name in overview.partner_names(db, visit.project) if visit.may_read([name])]
        found = {name: _status(visit, db, name, _GLANCE) for name in names}
        ids = overview.id_use(db, visit.project.settings) if found else []
    total = sum(count for each in found.values() for count in each.rows.values())
    return page("partners", partners=found, total=total, ids=ids, may_add=visit.may_edit(visit.all_partners or ["new"]))


@router.get("/partners/{partner}")
def one_partner(visit: Visit, partner: str) -> Response:
    with visit.warehouse() as db:
        visit.require(partner, db)
        status = _status(visit, db, partner, _HISTORY)
    published = [run for run in reversed(status.runs) if run.state == "published"]
    series = {change: {_label(run): run.changes[change] for run in published} for change in CHANGES}
    settings = None
    with suppress(DetlError):  # the status says what is wrong
        settings = visit.project.partner(partner)
    return visit.page("partner", partner, status=status, settings=settings, series=series, took=_took)


@router.get("/partners/{partner}/dag-run")
def of_dag_run(visit: Visit, partner: str, id: Words) -> Response:
    """Where a task's link leads. A run that was refused at its start has no page."""
    with visit.warehouse() as db:
        visit.require(partner, db)
        run = history.named_run(db, partner, id)
    return RedirectResponse(url("partners", partner, "runs", run.id) if run else url("partners", partner))


@router.get("/partners/{partner}/runs/{run}")
def one_run(visit: Visit, partner: str, run: int) -> Response:
    with visit.warehouse() as db:
        visit.require(partner, db)
        report = history.report(db, _own_run(db, partner, run))
        attempt = overview.attempt(db, report, dag_of(partner, 1, report.name))
    problems = sorted(report.problems, key=lambda each: _GRAVEST_FIRST.index(each.severity))[:_PROBLEMS]
    shown = {"run": report, "attempt": attempt, "problems": problems, "moves": summary.remapped(report)}
    return visit.page("run", partner, took=_took, **shown)


@router.get("/partners/{partner}/runs/{run}/problems.csv")
def problems_file(visit: Visit, partner: str, run: int) -> Response:
    with visit.warehouse() as db:
        visit.require(partner, db)
        rows = history.listed_problems(db, _own_run(db, partner, run), with_staged=False)
    return download(f"{partner}-run-{run}-problems.csv", validation.as_csv(rows).encode("utf-8-sig"))


def _status(visit: Visit, db: Db, partner: str, runs: int) -> overview.PartnerStatus:
    return overview.partner_status(db, visit.project, partner, runs, dag_of(partner, runs))


def _own_run(db: Db, partner: str, run: int) -> int:
    if not history.reported_run(db, partner, run):
        raise HTTPException(404, f"There is no run {run} of {partner}.")
    return run


def _label(run: history.Heading) -> str:
    return f"{run.started_at:%m-%d} #{run.run}"


def _took(run: Attempt) -> str:
    if not run.ended_at:
        return ""
    seconds = round((run.ended_at - run.started_at).total_seconds())
    return f"{seconds // 60} min {seconds % 60} s" if seconds >= 60 else f"{seconds} s"
