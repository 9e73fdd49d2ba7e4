"""Telling Airflow's notifiers of failed runs, stale data and new candidates. Their templates get `alert`."""

import copy
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, cast
from urllib.parse import quote

import pendulum
from airflow.sdk import DAG, Asset, AssetAlias, BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

from detl.db.session import Db
from detl.errors import DetlError, PassingError, counted
from detl.operations import overview
from detl.orchestration import metrics
from detl.orchestration.opening import opened
from detl.project.folder import Project
from detl.state import cohorts, history, stored_settings
from detl.state.failures import Failures
from detl.state.followers import Followers

Notifier = Callable[[Context], object]
WATCH_DAG = "detl.freshness"  # no partner's DAG has a dot
CANDIDATES = "detl_candidates"  # the alias of the cohorts' assets
_LINES = 10  # of an error


@dataclass(frozen=True)
class Alert:
    kind: str  # "failure", "stale" or "candidates"
    partner: str
    title: str
    text: str


def send(notifiers: Sequence[Notifier], alert: Alert, context: Context) -> bool:
    """Whether all took it. One that fails does not keep it from the others."""
    failed = 0
    for notifier in notifiers:
        try:
            # A notifier overwrites its templates with their result.
            copy.copy(notifier)(cast(Context, {**context, "alert": alert}))
        except Exception:
            logging.getLogger("detl").exception("A notifier failed.")
            failed += 1
    return not failed


def failure_callbacks(notifiers: Sequence[Notifier], home: str, partner: str) -> list[Callable[[Context], None]]:
    """For a DAG, so that a run alerts once however many of its tasks fail."""

    def failed(context: Context) -> None:
        text = f"The run {context['run_id']} of {context['dag'].dag_id} failed. {_reason(home, partner, context)}"
        send(notifiers, Alert("failure", partner, f"detl: {context['dag'].dag_id} failed", text), context)

    return [failed] if notifiers else []


def announce_candidates(notifiers: Sequence[Notifier], db: Db, partner: str, context: Context) -> None:
    """Those who have entered a cohort since a task last told. Only their numbers leave the warehouse."""
    with db.transaction():
        counts = cohorts.announce(db, f"{context['dag'].dag_id} {context['run_id']}")
        for name, count in counts.items():
            asset = Asset(f"detl_cohort_{quote(name)}")
            context["outlet_events"][AssetAlias(CANDIDATES)].add(asset, extra={"new_candidates": count})
        text = "\n".join(f"{name}: {counted(count, 'new candidate')}" for name, count in counts.items())
        if counts and not send(notifiers, Alert("candidates", partner, "detl: new candidates", text), context):
            raise PassingError("The alert about new candidates was not sent. The lists are up to date.")


def watch_dag(notifiers: Sequence[Notifier], project: Project) -> DAG:
    home = str(project.home)
    with DAG(
        WATCH_DAG,
        description="Alerts when a partner's data is stale",
        schedule="*/5 * * * *" if project.followed() else "@hourly",
        start_date=pendulum.datetime(2000, 1, 1),
        catchup=False,
        auto_register=False,
        is_paused_upon_creation=False,
        max_active_runs=1,
        tags=["detl"],
        on_failure_callback=failure_callbacks(notifiers, home, ""),
    ) as dag:
        CheckFreshness(task_id="check", home=home, notifiers=notifiers, owner="detl", retries=1)
    return dag


class CheckFreshness(BaseOperator):
    """Alerts once a day for as long as a partner is stale. Also tells what followers cannot tell themselves."""

    def __init__(self, *, home: str, notifiers: Sequence[Notifier], **options: Any) -> None:
        super().__init__(outlets=[AssetAlias(CANDIDATES)], **options)
        self.home, self._notifiers = home, notifiers

    def execute(self, context: Context) -> None:
        today, unsent = datetime.now(UTC).date().isoformat(), []
        with opened(self.home) as (project, db):
            followers = {name: found for name in project.partner_names() if (found := Followers(db, name).get())}
            for name, each in followers.items():
                metrics.emit_follower(name, each.lag_seconds, each.is_alive)
            for name in project.partner_names():
                if not (text := overview.staleness(db, project, name)):
                    continue
                self.log.warning("%s", text)
                alert = Alert("stale", name, f"detl: the data of {name} is stale", text)
                with db.transaction() as transaction:
                    is_due = stored_settings.change(db, f"alerted {name}", today)
                    if is_due and not send(self._notifiers, alert, context):
                        unsent.append(name)
                        transaction.force_rollback = True
            if followers:
                announce_candidates(self._notifiers, db, ", ".join(followers), context)
        if unsent:
            raise AirflowFailException(f"The alert for {', '.join(unsent)} was not sent. The next run tries again.")


def _reason(home: str, partner: str, context: Context) -> str:
    try:
        with opened(home) as (_, db):
            run = history.named_run(db, partner, context["run_id"])
            failed = (each.error for each in Failures(db, partner).latest(_LINES) if each.name == context["run_id"])
    except (DetlError, AirflowFailException, OSError) as error:
        return str(error).partition("\n")[0]
    outcome = "Its load is published." if run and run.state == "published" else "The CDM is unchanged."
    lines = ((run and run.error) or next(failed, "The failed task's log has the reason.")).split("\n")[:_LINES]
    return "\n".join([outcome if partner and outcome not in lines[0] else "", *lines])
