"""How the partners and the warehouse are doing, for `detl status` and the web pages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import ClassVar, NoReturn
from zoneinfo import ZoneInfo

from croniter import croniter

from detl.cdm.catalog import read_tables
from detl.cdm.tables import NOT_LOADED, cdm_tables
from detl.db.session import Db
from detl.db.sql import ident
from detl.errors import DetlError, counted
from detl.operations.attempts import Attempt, DagRun, attempts
from detl.pipeline.setup import Setup
from detl.project.folder import Project
from detl.project.partner import Follow, Partner
from detl.project.settings import Settings
from detl.reports.summary import TIME
from detl.state import given, history, plans, used_ids
from detl.state.failures import Failures
from detl.state.followers import Followers, FollowerState
from detl.state.parts import Parts
from detl.state.published_scopes import Scopes

_NOT_FOLLOWED, _LAGGING, _REPORTS = "not followed", "lagging", "reports fail"
_FAILURES = 200  # the latest, which are matched with the runs
_LARGEST = {"smallint": 2**15 - 1, "integer": 2**31 - 1}


@dataclass(frozen=True)
class IdUse:
    WARNING: ClassVar = 0.7  # the shares used
    ERROR: ClassVar = 0.95

    table: str
    used: int  # the largest id ever given
    largest: int  # that its column holds

    @property
    def share(self) -> float:
        return self.used / self.largest


@dataclass(frozen=True)
class Dag:
    """What Airflow knows of a partner."""

    exists: bool
    is_paused: bool
    runs: Mapping[str, DagRun]  # the latest that have started, by name


@dataclass(frozen=True)
class Notice:
    """Something that needs an operator."""

    label: str
    text: str
    advice: str
    run: int | None = None  # the one that tells more


@dataclass(frozen=True)
class PartnerStatus(history.Status):
    state: str
    notices: list[Notice]
    attempts: list[Attempt]
    is_late: bool
    fault: str | None  # of its file or its rules
    follower: FollowerState | None


def partner_names(db: Db, project: Project) -> list[str]:
    """With those whose file is gone while their rows stay."""
    return sorted({*project.partner_names(), *plans.loaded_partners(db)})


def partner_status(db: Db, project: Project, name: str, runs: int, dag: Dag | None = None) -> PartnerStatus:
    status, fault = history.status(db, name, runs), _fault(db, project, name)
    listed, started = {run.name for run in status.runs}, dag.runs if dag else {}
    recent = {id_: run for id_, run in started.items() if id_ in listed or not history.named_run(db, name, id_)}
    tried = attempts(status.runs, Failures(db, name).latest(_FAILURES), recent)[:runs]
    due = late_from(project.partner(name), status.loaded_at) if status.loaded_at and not fault else None
    is_late = due is not None and due < datetime.now(UTC)
    follower, follow = Followers(db, name).get(), None if fault else project.partner(name).follow
    notices = [*_of_files(project, name, fault), *_of_follower(name, follower, follow)]
    notices += [] if follower and follower.is_alive and follower.error else _of_attempt(name, tried)
    if is_late:
        text = f"It has missed its schedule. Its last complete load was at {status.loaded_at:{TIME}}."
        notices.append(Notice("late", text, "See that its DAG is on and the scheduler runs, and trigger it."))
    if dag and not fault and not dag.exists:
        advice = "A new partner gets one within a minute. Else see that the DAG processor runs, and its import errors."
        notices.append(Notice("no DAG", "Airflow has no DAG for it.", advice))
    elif dag and not fault and dag.is_paused:
        notices.append(Notice("paused", "Its DAG is paused, so Airflow starts no run.", "Switch the DAG on."))
    notices += _of_records(db, name, status)
    state = notices[0].label if fault else tried[0].outcome if tried else "never run"
    return PartnerStatus(
        **vars(status), state=state, notices=notices, attempts=tried, is_late=is_late, fault=fault, follower=follower
    )


def attempt(db: Db, run: history.Heading, dag: Dag) -> Attempt:
    runs = history.listed_runs(db, run.partner, None, run.name)
    found = attempts(runs, Failures(db, run.partner).latest(_FAILURES), dag.runs)
    return next(each for each in found if each.run == run.run)


def _fault(db: Db, project: Project, name: str) -> str | None:
    """What keeps it from having a DAG, or its rules from running."""
    try:
        setup = Setup.of(project, name, _no_connection)
        setup.partner.cron()
        if not plans.is_published(db, name, setup.plan.digest):
            _ = setup.plan.all(), setup.feeds
    except DetlError as error:
        return str(error)
    return None


def _no_connection(name: str) -> NoReturn:
    raise AssertionError("No source is opened here.")


def _of_files(project: Project, name: str, fault: str | None) -> Iterator[Notice]:
    if name not in project.partner_names():
        text = f"include/partners/{name}.yaml is gone. Its rows stay in the CDM, and are no longer updated."
        yield Notice("no file", text, f"Put the file back, or take the rows out with `detl partner remove {name}`.")
    elif fault:
        yield Notice("faulty", fault, f"Mend what it names. `detl check {name}` shows whether that is all.")


def _of_follower(name: str, found: FollowerState | None, follow: Follow | None) -> Iterator[Notice]:
    """One that was stopped is missed only if the partner's file asks for one."""
    if not (found and found.is_alive):
        if follow or (found and not found.has_ended):
            how = "was stopped" if found and found.has_ended else "has died"
            text = (
                f"Its follower {how}. It was last seen at {found.seen_at:{TIME}}." if found else "It has no follower."
            )
            yield Notice(_NOT_FOLLOWED, text, f"See its log, and start `detl follow {name}`. Nothing is lost.")
        return
    if found.error:
        yield Notice("failed", f"Its follower cannot load: {found.error}", "It tries again by itself.")
    if found.lag_seconds > (follow or Follow()).max_lag_minutes * 60:
        text = f"Its follower is {counted(round(found.lag_seconds / 60), 'minute')} behind the source."
        yield Notice(_LAGGING, text, "It may be catching up, or waiting for another run.")
    if found.report_error:
        yield Notice(_REPORTS, f"Its batches are published, but: {found.report_error}", "Mend the cause.")


def _of_attempt(name: str, tried: Sequence[Attempt]) -> Iterator[Notice]:
    if tried and (last := tried[0]).outcome in ("failed", "abandoned"):
        again = "clear the failed task in its DAG run" if last.is_of_dag else f"run `detl run {name}` again"
        text = last.error or "The run stopped without a word, as when its process is killed. The CDM is unchanged."
        text = f"The load is published. {text}" if last.state == "published" else text
        yield Notice(last.outcome, text, f"Mend the cause, and {again}.", last.run)


def _of_records(db: Db, name: str, status: history.Status) -> Iterator[Notice]:
    unread, run = Parts(db, name).set_aside()
    if unread:
        advice = f"`detl problems {name}` lists their lines. Have the partner deliver them again."
        yield Notice("set aside", f"{counted(unread, 'record')} could not be read, and did not load.", advice, run)
    outcomes = (each for scope in Scopes(db, name).all().values() for each in scope.set_aside)
    if rejected := sum(each.rows for each in outcomes if each.outcome == "rejected"):
        run = next((each.run for each in status.runs if each.state == "published"), None)
        text = f"{counted(rejected, 'row')} did not load, since a value is missing or does not fit."
        yield Notice("rejected", text, "The run gives the reasons and lines. Mend the records or the rule.", run)


def staleness(db: Db, project: Project, name: str) -> str | None:
    """Why the partner's data is stale, if it is. One that has never begun a run has none."""
    status = partner_status(db, project, name, 1)
    if not status.runs:
        return None
    if status.fault:
        return f"{name} is no longer loaded. {status.fault}"
    if any(each.label in (_NOT_FOLLOWED, _LAGGING, _REPORTS) for each in status.notices):
        told = (each.text for each in status.notices if each.label in (_NOT_FOLLOWED, _LAGGING, _REPORTS, "failed"))
        return f"{name}: {' '.join(told)}"
    if status.is_late:
        return f"{name} has missed its schedule. Its last complete load was at {status.loaded_at:{TIME}}."
    days, changed = project.partner(name).stale_after_days, history.last_change(db, name)
    if days and changed and datetime.now(UTC) - changed > timedelta(days=days):
        return f"No row of {name} has changed since {changed:{TIME}}. Does its source still deliver?"
    return None


def late_from(partner: Partner, loaded: datetime) -> datetime | None:
    """Halfway between the next two times of the schedule, so that a run has time to finish."""
    if not (cron := partner.cron()):
        return None
    times = croniter(cron, loaded.astimezone(ZoneInfo(partner.zone)))
    first, second = times.get_next(float), times.get_next(float)
    return datetime.fromtimestamp((first + second) / 2, UTC)


def id_use(db: Db, settings: Settings) -> list[IdUse]:
    """Of the tables that have given an id, the one nearest its limit first."""
    counted, found = used_ids.last_ids(db), []
    for name, table in read_tables(db, settings.cdm_schema).items():
        if table.key and name in cdm_tables(settings.cdm_version) and name not in NOT_LOADED:
            taken = db.value(f"SELECT max({ident(table.key)}) FROM {ident(settings.cdm_schema, name)}") or 0
            counters = (ident(settings.cdm_schema, name), ident(given.SCHEMA, name + given.SUFFIX))
            used = max(taken, *(counted.get(each, 0) for each in counters))
            found.append(IdUse(name, used, _LARGEST.get(table.columns[table.key].type, 2**63 - 1)))
    return sorted((each for each in found if each.used), key=lambda each: (-each.share, each.table))
