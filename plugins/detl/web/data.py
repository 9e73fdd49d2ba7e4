"""The whole CDM: Achilles results, quality, and their trends."""

from collections import Counter

from fastapi import APIRouter, HTTPException, Response

from detl.authoring.tracing.trace_check import trace_check
from detl.cdm.events import EVENTS
from detl.db.session import Db
from detl.operations import overview
from detl.orchestration import connections
from detl.reports import trends
from detl.reports.achilles.figures import figures
from detl.reports.quality import results
from detl.reports.quality.checks import default_checks
from detl.reports.quality.kinds import SEVERITIES
from detl.web.rendering import page
from detl.web.visit import Visit, Words

router = APIRouter()

_TABLES = ("visit_occurrence", *(event.name for event in EVENTS))


@router.get("/data")
def data_page(visit: Visit) -> Response:
    with visit.warehouse() as db:
        _require_all(visit, db)
        achilles, trend, sizes = figures(db, visit.project.settings), trends.quality(db), trends.sizes(db)
        checked = results.load(db, trend[-1].run).results if trend else []
        failures = [
            (each, {name: trends.failing_since(db, trend, each.check.key, name) for name in each.partners})
            for each in results.failures(checked)
        ]
    rows = {table: {f"#{run}": each[table] for run, each in sizes.items()} for table in ("person", *_TABLES)}
    severities = {f"#{each.run}": Counter(r.check.kind.severity for r in each.failed.values()) for each in trend}
    return page(
        "data",
        small=visit.project.settings.small_cell_count,
        achilles=achilles,
        persons=rows.pop("person"),
        events={table: series for table, series in rows.items() if any(series.values())},
        latest=trend[-1] if trend else None,
        statuses=Counter(each.status for each in checked),
        failures=failures,
        failed={name: {run: counts[name] for run, counts in severities.items()} for name in SEVERITIES},
    )


@router.get("/data/check")
def check_page(visit: Visit, id: Words) -> Response:
    if not (
        check := next((each for each in default_checks(visit.project.settings.cdm_version) if each.key == id), None)
    ):
        raise HTTPException(404, "There is no such check.")
    with visit.warehouse() as db:
        _require_all(visit, db)
        found = trace_check(visit.project, connections.in_server, db, check)
    return page("check", check=check, violators=found, with_file=visit.all_partners)


def _require_all(visit: Visit, db: Db) -> None:
    if not visit.may_read(overview.partner_names(db, visit.project)):
        raise HTTPException(403, "These figures cover all partners, so they need the right to read all their DAGs.")
