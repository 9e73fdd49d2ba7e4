"""Beginning a run, and finding it again in a later task."""

import logging
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import timedelta

from detl.db.session import Db
from detl.db.upkeep import ensure_schema
from detl.engine.runs import lease, secret
from detl.engine.runs.run import Run, find_run
from detl.errors import PassingError, Refused, UsageError, suggestion
from detl.model.partner_tables import partner_schema
from detl.model.windows import RERUN, Request, Window, no_window, window
from detl.pipeline.setup import Setup
from detl.reports import quality
from detl.rules.sheets.patient_lists import read_decisions, read_opt_outs, unknown_partners
from detl.state import followers
from detl.state.failures import BEGIN, Failures
from detl.state.runs import BY_COMMAND, Runs
from detl.terminology import checking
from detl.vocabulary import codes

log = logging.getLogger("detl")


@contextmanager
def leased(setup: Setup, db: Db, request: Request) -> Iterator[Run]:
    """A new run, as soon as no other is live. Its lease ends with the connection."""
    _check(request, setup.source.types)  # a mistyped command is no failure of the partner's
    name, waited = f"{BY_COMMAND}{uuid.uuid4().hex[:12]}", False
    while True:
        with lease.held(db, setup.partner.name):
            is_noted = not (setup.partner.is_scratch or request.is_batch)  # a follower notes its own failures
            with Failures(db, setup.partner.name).noted(name, BEGIN) if is_noted else nullcontext():
                run = begin(setup, db, name, request, timedelta(0))
            if run:
                try:
                    yield run
                except PassingError as error:  # here no retry follows
                    run.progress.fail("run", str(error))
                    raise
                return
        if not waited:
            log.warning("Waiting for another run of %s to end.", setup.partner.name)
        waited = True
        time.sleep(0.2 + uuid.uuid4().int % 100 / 200)  # two that wait must not keep meeting


def begin(setup: Setup, db: Db, name: str, request: Request, lease_length: timedelta) -> Run | None:
    """None while another run of the partner is live."""
    project, partner = setup.project, setup.partner
    codes.require(db, project.settings.cdm_schema)
    _check(request, setup.source.types)
    quality.gates(project, partner)  # refuse a faulty gate before the work, not after it
    read_opt_outs(project, partner)
    decisions = read_decisions(project)
    if not partner.is_scratch and (unknown := list(unknown_partners(db, project, decisions))):
        raise Refused(unknown)
    secret.settle(db, secret.supplied(project, setup.connections), binds=not partner.is_scratch)
    if partner.match and (project.settings.linkage.secret_connection or not partner.is_scratch):
        secret.settle_network(db, project, setup.connections)
    checking.settle(db, project, setup.plan, is_scratch=partner.is_scratch, warn=True)
    with db.transaction():
        has_begun = lease.begin(db, partner.name, name, lambda: _window(setup, db, request), lease_length)
        if not (request.is_batch or partner.is_scratch):
            followers.ask_for_turn(db, partner.name, is_waiting=not has_begun)
        if not has_begun:
            return None
        ensure_schema(db, partner_schema(partner.name))
        return resume(setup, db, name)


def resume(setup: Setup, db: Db, name: str) -> Run:
    return replace(find_run(db, setup.project.settings, setup.partner, name), folder=setup.source.listing)


def _check(request: Request, known: Sequence[str]) -> None:
    if request.begin and request.end and request.begin >= request.end:
        raise UsageError("The begin must be before the end.")
    if request.types and not known:
        raise UsageError("FHIR files and topics cannot be read by resource type, since each may hold any.")
    for name in request.types:
        if name not in known:
            raise UsageError(f'The rule set reads no "{name}".{suggestion(name, known)} It reads: {", ".join(known)}.')


def _window(setup: Setup, db: Db, request: Request) -> Window:
    if request.mode == RERUN:
        return no_window(RERUN)
    source = setup.source
    recorded, now = Runs(db, setup.partner.name).watermark(), source.clock()
    if source.has_windows:
        return window(request, recorded, now, source.overlap)
    if request.begin or request.end:
        log.warning("This source has no times to select by, so all that is new is read, whatever the begin and end.")
    return replace(
        window(Request(request.mode, types=request.types, is_batch=request.is_batch), recorded, now, timedelta(0)),
        begin=None,
    )
