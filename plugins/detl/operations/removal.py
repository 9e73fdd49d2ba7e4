"""`detl partner remove`: a run that publishes no rule."""

import time
from datetime import timedelta

from detl.db.session import Db
from detl.db.upkeep import ensure_schema
from detl.engine.publish.transaction import Publication, publish
from detl.engine.runs import lease
from detl.engine.runs.run import find_run
from detl.errors import UsageError, suggestion
from detl.model.windows import no_window
from detl.project.folder import Project
from detl.project.partner import Partner
from detl.project.source_settings import source_settings
from detl.rules.sheets.patient_lists import read_decisions
from detl.state import history, runs
from detl.state.changes import forget_old_rows
from detl.vocabulary import codes, shown_mappings

_REMOVAL = "removal"  # the mode and name of its run


def require_loaded(db: Db, partner: str) -> None:
    known = runs.partners(db)
    if partner not in known:
        raise UsageError(f'This warehouse has never had a partner "{partner}".{suggestion(partner, known)}')


def remove_partner(project: Project, db: Db, name: str) -> history.Report:
    """The partner's file is not needed. Its ledger and its patients' ids are kept."""
    require_loaded(db, name)
    decisions, vocabulary = read_decisions(project), codes.refresh(db, project.settings.cdm_schema)
    while not lease.begin(db, name, _REMOVAL, lambda: no_window(_REMOVAL), timedelta(minutes=1)):
        time.sleep(0.5)
    partner = Partner(name=name, rules="none", source=source_settings({"type": "csv", "path": "."}))
    run = find_run(db, project.settings, partner, _REMOVAL)
    with lease.step(run, "publish", alone=True), db.transaction():
        ensure_schema(db, run.schema)
        publish(run, Publication((), vocabulary, decisions))
        shown_mappings.show(db, project.settings.cdm_schema, name, ())
        forget_old_rows(db)
        run.state.forget()
        run.state.runs.forget_watermark()
    return history.report(db, run.id)
