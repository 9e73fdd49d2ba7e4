"""Checking a CDM: on demand, after a load, and as a gate before one is published."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from detl.db.session import Db
from detl.db.sql import idents
from detl.engine.publish.transaction import Gate
from detl.engine.runs.run import Run
from detl.engine.targets.writing import Writer
from detl.errors import DetlError
from detl.project.folder import Project
from detl.project.partner import Partner
from detl.reports.quality import keeping, results
from detl.reports.quality.checks import Check
from detl.reports.quality.choosing import gate_checks, project_checks
from detl.reports.quality.results import Inspection, Result
from detl.reports.quality.scans import judge, run_checks, totals
from detl.reports.reading import FoundCdm, snapshot
from detl.state import plans, tallies

log = logging.getLogger("detl")


def gates(project: Project, partner: Partner) -> list[Gate]:
    """Refuses a `quality_gate` that names an unknown check. Opens no database."""
    return [partial(_gate, gate_checks(project, partner))] if partner.quality_gate else []


def prepare_gate(run: Run) -> None:
    """Before a publish takes its turn, the tally catches up. The gate then reads only what the run changes."""
    if run.partner.quality_gate:
        keeping.refresh(run.db, run.settings)


def record(project: Project, run: Run) -> None:
    """Judge the whole CDM and keep the results. Those of a run that another has followed stay as they are."""
    started, kept = datetime.now(UTC), keeping.refresh(run.db, project.settings)
    checks = project_checks(project)  # only now, so that a faulty threshold does not hold the tally back
    if kept.why_full:
        log.info("The quality checks read the whole CDM: %s.", kept.why_full)
    if kept.totals is None:
        with snapshot(run.db, project.settings) as cdm:
            judged = _attributed(run.db, run_checks(run.db, cdm, checks), partial(run_checks, run.db, cdm))
    else:
        judged = [judge(kept.cdm, check, kept.totals) for check in checks]
        judged = _attributed(run.db, judged, partial(_from_tally, run.db, kept.cdm))
    found = Inspection(started, datetime.now(UTC), _source(run.db, kept.cdm), judged)
    results.save(run.db, run.id, found, replace=not run.progress.is_history())
    failed = results.failures(found.results)
    if failed:
        log.warning("%s `detl quality --run %s` lists the failures.", results.tally(found.results), run.id)
    else:
        log.info("%s", results.tally(found.results))
    for each in failed:
        log.log(logging.WARNING if each.check.kind.severity == "fatal" else logging.INFO, "%s", each)


def inspect(db: Db, cdm: FoundCdm, checks: Sequence[Check], partner: str | None = None) -> Inspection:
    """Reads whole tables, and keeps nothing."""
    started, found = datetime.now(UTC), run_checks(db, cdm, checks, partner)
    return Inspection(started, datetime.now(UTC), _source(db, cdm), found)


def _attributed(
    db: Db, judged: Sequence[Result], of_partner: Callable[[Sequence[Check], str], list[Result]]
) -> list[Result]:
    """Each failure with the partners whose rows it counts."""
    failed = [each.check for each in judged if each.status == "failed" and not each.check.is_of_schema]
    counts: dict[Check, dict[str, int]] = {check: {} for check in failed}
    for partner in plans.loaded_partners(db) if failed else ():
        for each in (each for each in of_partner(failed, partner) if each.violated):
            counts[each.check][partner] = each.violated
    return [replace(each, partners=counts[each.check]) if each.check in counts else each for each in judged]


def _from_tally(db: Db, cdm: FoundCdm, checks: Sequence[Check], partner: str) -> list[Result]:
    counted = totals(db, tallies.quality_counts(partner))
    return [judge(cdm, check, counted) for check in checks]


def _source(db: Db, cdm: FoundCdm) -> dict[str, Any]:
    rows = f"SELECT {idents(cdm.standard['cdm_source'].columns)} FROM {cdm.rows('cdm_source')} AS t"
    return db.value(f"SELECT to_jsonb(s) FROM ({rows}) AS s ORDER BY 1") or {}


def _gate(checks: Sequence[Check], writer: Writer) -> None:
    """Only the partner's own rows count, so that nobody else's fault can hold it up."""
    name, cdm = writer.run.partner.name, FoundCdm.read(writer.db, writer.run.settings)
    if (totals := keeping.within_publish(writer, cdm, checks)) is None:
        found = run_checks(writer.db, cdm, checks, name)
    else:
        found = [judge(cdm, check, totals) for check in checks]
    if failed := results.failures(found):
        raise DetlError(
            f"This run fails the quality gate of {name}. The CDM is unchanged.\n"
            + "".join(f"  {each}\n" for each in failed)
            + "Mend the data or the rules, or change `quality_gate`, and run again."
        )
