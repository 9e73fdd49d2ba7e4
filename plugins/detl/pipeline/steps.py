"""The steps of a run, in order. The command line calls them in one process, and a partner's DAG one per task."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

import psycopg

from detl.cohorts import refreshing
from detl.db import side_by_side
from detl.db.session import Db
from detl.engine.compute.computing import Computation
from detl.engine.extract.intake import Intake, is_finished
from detl.engine.extract.part_writer import OTHER_FILES
from detl.engine.privacy import erasure, opt_out
from detl.engine.publish import transaction, upkeep
from detl.engine.publish.transaction import Gate, Publication
from detl.engine.runs import extract_dates, lease
from detl.engine.runs.mishaps import Stopped
from detl.engine.runs.run import Run
from detl.engine.stage import file_patients, staging, validation
from detl.engine.warehouse import scratch
from detl.errors import DetlError, Refused
from detl.model.rules import CompiledRule
from detl.model.windows import Request
from detl.pipeline.admission import Admission
from detl.pipeline.setup import Setup
from detl.pipeline.starting import leased
from detl.reports import achilles, quality
from detl.reports.achilles import webapi
from detl.rules.sheets.patient_lists import read_decisions, read_opt_outs
from detl.sources.folders import assigning
from detl.state.changes import forget_old_rows
from detl.terminology import checking
from detl.terminology.moves import recorder
from detl.vocabulary import codes

_MOST_TASKS = 1000  # Airflow maps at most 1,024 by default
log = logging.getLogger("detl")


def run_all(setup: Setup, db: Db, request: Request | None = None, *, allow_deletes: bool = False) -> Run:
    setup.recall(db)
    setup.plan.all()
    with leased(setup, db, request or Request()) as run:
        for feed in _feeds(setup, run):
            extract(setup, run, feed)
        validate(setup, run, allow_deletes=allow_deletes)
        transform(setup, run, allow_deletes=allow_deletes)
    return run


def extract(setup: Setup, run: Run, feed: str, *, may_share: bool = False) -> dict[int, str]:
    """Returns the numbers of the tasks that must call `read_assigned`, each with what it starts with."""
    with lease.step(run, f"extract.{feed}"):
        if feed not in _feeds(setup, run):
            return {}
        most = min(_MOST_TASKS // len(setup.feeds), 64) if may_share else 0
        setup.source.extract(intake := Intake(run, setup.source.feeds[feed], most))
        return {} if is_finished(run, intake.feed) else assigning.tasks(run, intake.feed)


def read_assigned(setup: Setup, run: Run, feed: str, task: int) -> None:
    with lease.step(run, f"extract.{feed}.{task}"):
        if feed in setup.source.feeds:
            setup.source.read_assigned(run, setup.source.feeds[feed], task)


def validate(setup: Setup, run: Run, *, allow_deletes: bool = False) -> None:
    """Judge what was read, then stage it. Files that changed since are read again, lest two deliveries be mixed."""
    source, partner = setup.source, setup.partner
    with lease.step(run, "validate", alone=True):
        feeds = _feeds(setup, run)
        for name in feeds:
            feed = source.feeds[name]
            was_refused = validation.delivery(run, [name]).is_refused(partner.most_unreadable)
            is_outdated = (was_refused and not source.has_windows) or source.has_changed(run, feed)
            if is_outdated or not is_finished(run, feed):
                source.extract(Intake(run, feed))
        file_patients.judge(run, setup.ownership)
        delivery = validation.delivery(run, feeds)
        validation.judge(run, feeds, delivery)
        if partner.source.reads_folder and not (allow_deletes or run.state.parts.any_stays(source.feeds, OTHER_FILES)):
            raise DetlError(
                f"{source.folder} holds no file for the rule set {partner.rules}. Check `source.path`. "
                "To take all of the partner's rows out, run with --allow-deletes."
            )
        admission = Admission(run, setup, allow_deletes)
        with admission.attempt():
            admission.stage(feeds, delivery)
            extract_dates.settle(run)


def has_news(setup: Setup, run: Run) -> bool:
    """Whether the files or their tables are no longer as the run has staged them."""
    feeds = (setup.source.feeds[name] for name in _feeds(setup, run))
    with suppress(DetlError):  # validate says why, without the names of files
        return any(setup.source.has_changed(run, feed) or not staging.is_staged(run, feed) for feed in feeds)
    return True


def catch_up(setup: Setup, run: Run, step: str, *, allow_deletes: bool = False) -> None:
    """Before a rule or publish is tried again, since the source may be what was mended."""
    if step not in (failed := run.progress.failed_steps()):
        return
    if step == "publish" and not run.partner.source.reads_folder and run.state.parts.any_stopped():
        with lease.step(run, "validate", alone=True):  # such a source cannot show cheaply what has changed
            run.state.feeds.restart()
    elif not ("validate" in failed or has_news(setup, run)):
        return
    validate(setup, run, allow_deletes=allow_deletes)


def transform(setup: Setup, run: Run, *, allow_deletes: bool = False) -> None:
    """All rules, side by side where none reads the other's rows, and then publish."""
    with lease.step(run, "rules"):
        computation = setup.computation(_vocabulary(run))
        computation.look(run, setup.plan.all())

        def step(db: Db, name: str) -> None:
            rule, own = setup.plan.compiled(name), run if db is run.db else replace(run, db=db)
            try:
                computation.rule(own, rule)
            except DetlError:
                own.ledger.note_rule(rule)
                raise

        graph = {name: setup.plan.upstream(name) for name in setup.plan.run_order()}
        side_by_side.run_all(run.db, graph, step, staging.connections(run))
    publish(setup, run, allow_deletes=allow_deletes, computation=computation)


def idle_rules(setup: Setup, run: Run) -> list[str]:
    """Those with nothing to do. They need no step of their own, since publish looks at all."""
    sound = [name for name in setup.plan.run_order() if not setup.plan.faults(name)]
    with suppress(Refused):  # one reads the rows of a faulty rule, whose own step will say so
        return setup.computation(_vocabulary(run)).idle(run, map(setup.plan.compiled, sound))
    return []


def compute(setup: Setup, run: Run, name: str) -> None:
    with lease.step(run, f"rule.{name}"):
        rule = setup.plan.compiled(name)
        run.ledger.note_rule(rule)
        setup.computation(_vocabulary(run)).rule(run, rule)


def publish(
    setup: Setup,
    run: Run,
    *,
    allow_deletes: bool = False,
    rules: Sequence[CompiledRule] | None = None,
    computation: Computation | None = None,
) -> None:
    """`rules` stand in place of the plan's. Work tables that have become outdated meanwhile are computed again."""
    if run.progress.is_history():
        return
    with lease.step(run, "publish", alone=True):
        checking.settle(run.db, setup.project, setup.plan, is_scratch=run.is_scratch, warn=False)
        vocabulary = _vocabulary(run)
        if not (computation and computation.vocabulary == vocabulary):
            computation = setup.computation(vocabulary, rules)
        computation.all(run, rules or setup.plan.all())
        with nullcontext() if run.is_scratch else upkeep.indexing(run, rules or setup.plan.all(), setup.tables):
            try:
                _publish(Admission(run, setup, allow_deletes), vocabulary, rules)
            except opt_out.SourceNeeded:
                run = _read_whole(setup, run, allow_deletes)
                setup.computation(vocabulary, rules).all(run, rules or setup.plan.all())
                _publish(Admission(run, setup, allow_deletes), vocabulary, rules)
        if not run.is_scratch:
            run.state.runs.prune(run.id, run.settings.keep_days)
            scratch.remove_abandoned(run.db, run.partner)


def refresh_cohorts(setup: Setup, run: Run) -> str:
    """Raises for those that are faulty, once all others are stored."""
    outcomes = refreshing.refresh(run.db, setup.project)
    if errors := refreshing.errors(outcomes):
        raise DetlError(errors)
    return "\n".join(map(str, outcomes))


def refresh_achilles(setup: Setup, run: Run) -> achilles.Refresh:
    try:
        return achilles.refresh(run.db, setup.project.settings, setup.connections)
    except (DetlError, psycopg.Error):
        with suppress(DetlError):  # its cohorts are outdated all the same
            webapi.clear_cache(setup.project.settings, setup.connections)
        raise


def check_quality(setup: Setup, run: Run) -> None:
    quality.record(setup.project, run)


def _publish(admission: Admission, vocabulary: str, chosen: Sequence[CompiledRule] | None) -> None:
    run, setup = admission.run, admission.setup
    project, partner, rules = setup.project, setup.partner, chosen or setup.plan.all()
    gates: list[Gate] = [] if admission.allow_deletes else [admission.limit_deletes]
    if not run.is_scratch:
        quality.prepare_gate(run)
        gates += [*quality.gates(project, partner), recorder(vocabulary, setup.plan.names.rule_set, rules)]
    decisions, (listed, ids) = read_decisions(project), read_opt_outs(project, partner)
    listing = opt_out.Listing(partner.opt_out or "", listed, ids, setup.source.other_keys(run.db), decisions)
    try:
        with admission.attempt():  # a publish that is refused erases and drops nothing
            transaction.take_turn(run)
            dropped = admission.settle(is_whole_plan=not chosen)
            erased = erasure.apply(run, rules, listing, setup.ownership)
            if erased.changed_staging:
                setup.computation(vocabulary, chosen).all(run, rules)
            if not run.is_scratch:
                gates.insert(0, partial(admission.gate, rules, dropped))
            analysis = None if chosen else setup.analysis
            what = Publication(rules, vocabulary, decisions, setup.ownership, erased.leavers, analysis)
            transaction.publish(run, what, gates)
            run.state.feeds.mark_published()
            if erased.has_newcomers and not run.is_scratch:
                forget_old_rows(run.db)  # of all partners, since a linked patient's may be another's
    except Stopped:
        run.state.parts.mark_stopped()
        raise


def _read_whole(setup: Setup, run: Run, allow_deletes: bool) -> Run:
    """Makes a bulk run of it. The ledger says so only once all is staged, so that a retry starts over."""
    log.warning("Someone may no longer be opted out, so the whole source is read.")
    run = replace(run, window=replace(run.window, mode="bulk", begin=None))
    run.state.feeds.restart()
    validate(setup, run, allow_deletes=allow_deletes)
    run.progress.make_bulk()
    return run


def _feeds(setup: Setup, run: Run) -> list[str]:
    return setup.source.feeds_for(run.window.types)


def _vocabulary(run: Run) -> str:
    return codes.refresh(run.db, run.settings.cdm_schema)
