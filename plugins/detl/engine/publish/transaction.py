"""One transaction that takes the CDM from before a run to after it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import psycopg

from detl.engine.compute import accounting, work
from detl.engine.derive import cdm_source, derived_tables
from detl.engine.persons import election, linkage, moving
from detl.engine.privacy import covering, long_numbers, marking
from detl.engine.privacy.covering import Leavers
from detl.engine.publish.scope_updater import ScopeUpdater
from detl.engine.publish.scopes import in_order
from detl.engine.runs import extract_dates
from detl.engine.runs.run import Run
from detl.engine.targets.writing import Writer
from detl.errors import DetlError, PassingError
from detl.model.ownership import Analysis, Ownership
from detl.model.partner_tables import pending, touched_table
from detl.model.rules import DERIVED_RULE, CompiledRule, Decision
from detl.state import plans
from detl.vocabulary import codes

# Sees the CDM as it would be, and raises to keep it as it was.
Gate = Callable[[Writer], None]


def take_turn(run: Run) -> None:
    """Keeps other publishes waiting until the transaction ends."""
    run.db.lock(f"publish {run.schema}" if run.is_scratch else "publish")


@dataclass(frozen=True)
class Publication:
    """What is published. The rules' work tables must be up to date, for this state of the vocabulary."""

    rules: Sequence[CompiledRule]
    vocabulary: str
    decisions: Sequence[Decision]
    ownership: Sequence[Ownership] = ()
    leavers: Leavers | None = None
    analysis: Analysis | None = None  # if the rules are all that the partner's files define


def publish(run: Run, what: Publication, gates: Sequence[Gate] = ()) -> None:
    try:
        with run.db.transaction():
            take_turn(run)
            if codes.state(run.db, run.settings.cdm_schema) != what.vocabulary:
                raise PassingError("The vocabulary changed during the run. Nothing is lost: try again.")
            run.progress.set_extract_date(extract_dates.of(run))
            writer = _write(run, what)
            accounting.record_outcomes(run, what.rules)
            for gate in gates:
                gate(writer)
            _clear_changes(run, what.rules)
            plans.save(run.db, run.partner.name, what.rules, what.analysis)
            run.ledger.clear_errors()
            run.ledger.record_changes(writer.counts)
            run.progress.publish(has_changed=writer.changed())
    except psycopg.errors.SequenceGeneratorLimitExceeded:
        raise DetlError(
            "A table has run out of ids. Change its id column, and those that refer to it, to bigint."
        ) from None


def _write(run: Run, what: Publication) -> Writer:
    writer, rules = Writer(run), what.rules
    remarked = marking.update(run, rules, what.ownership)
    if what.leavers:
        covering.take_out(writer, what.leavers)
    long_numbers.recheck(run, remarked)
    states = run.state.scopes.all()
    states.pop(DERIVED_RULE, None)
    early, late = in_order(rules, states)
    updater = ScopeUpdater(writer, [*early, *late], what.vocabulary, what.ownership, remarked)
    for scope in early:
        updater.update(scope)
    _settle_persons(writer, what)
    states = run.state.scopes.all()  # moving rows to other persons may have outdated some
    for scope in late:
        updater.update(replace(scope, state=states.get(scope.name)))
    election.elect(writer, "death", rules)
    writer.delete_doomed(("visit_detail", "visit_occurrence"))
    derived_tables.update(writer, rules, what.vocabulary)
    writer.delete_doomed(("person", "provider", "care_site", "location"))
    cdm_source.update(writer, is_leaving=not rules)
    if writer.changed():
        run.state.changes.record(run.id, writer.persons, is_batch=run.window.is_batch)
    writer.ids.save()
    return writer


def _settle_persons(writer: Writer, what: Publication) -> None:
    if writer.run.window.mode == "bulk":
        writer.touch_all()
    moves = None if writer.run.is_scratch else linkage.update(writer, what.decisions, is_leaving=not what.rules)
    election.elect(writer, "person", what.rules)
    if moves:  # only now, since a foreign key needs the person of a patient who is split off
        moving.move(writer, moves)


def _clear_changes(run: Run, rules: Sequence[CompiledRule]) -> None:
    current = [rule.name for rule in rules]
    for name in run.state.work.of().keys() - current:
        work.drop(run, name)
    tables = [run.own(name) for name in (*map(pending, run.state.staged.of()), *map(touched_table, current))]
    if filled := run.db.filled(tables):
        run.db.run(f"TRUNCATE {', '.join(filled)}")
