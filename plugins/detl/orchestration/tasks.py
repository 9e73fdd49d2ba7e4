"""The tasks of a partner's DAG. Each reads the project's files anew and runs one step of the pipeline."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from airflow.sdk import AssetAlias, BaseOperator, BaseOperatorLink, BaseSensorOperator, Context, Variable
from airflow.sdk.exceptions import AirflowFailException, AirflowRuntimeError, DownstreamTasksSkipped

from detl.cohorts import refreshing
from detl.db.session import Db
from detl.engine.compute import accounting
from detl.engine.runs.run import Run
from detl.errors import DetlError, Refused
from detl.model.windows import Request, instant
from detl.orchestration import alerts, connections, metrics, openlineage
from detl.orchestration.address import web_address
from detl.orchestration.opening import opened
from detl.pipeline import starting, steps
from detl.pipeline.setup import Setup
from detl.project.partner import Partner
from detl.reports import summary
from detl.state import cohorts, history, plans
from detl.state.failures import BEGIN, Failures
from detl.state.runs import BY_COMMAND, Progress, Runs

# How long a run stays live between two of its tasks. Longer than the wait before a retry.
LEASE = timedelta(minutes=10)
_PUBLISHED = "This run is published, so this task has nothing to do. To read the source again, trigger a new run."
_PARTS = {"extract": "read", "extract_share": "read", "validate": "problems", "publish": "changes"}


class RunPage(BaseOperatorLink):
    """A button on a task that leads to its part of the run's page."""

    name = "D-ETL"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        step, _, rule = operator.task_id.partition(".")
        part = f"rule-{rule}" if step == "rule" else _PARTS.get(step, "")
        return f"{web_address()}partners/{operator.partner}/dag-run?id={quote(ti_key.run_id, safe='')}#{part}"


class Begin(BaseSensorOperator):
    """Takes the partner's lease. While another run has it, waits without holding a worker."""

    operator_extra_links = (RunPage(),)

    def __init__(self, *, home: str, partner: str, **options: Any) -> None:
        super().__init__(mode="reschedule", poke_interval=10, timeout=timedelta(days=7), **options)
        self.home, self.partner = home, partner

    def poke(self, context: Context) -> bool:
        with _opened(self, context) as (setup, db):
            run = _begin(setup, db, context)
            if run:
                self.log.info("This is run %s in the ledger, in %s mode.", run.id, run.window.mode)
            else:
                self.log.info("Waiting for another run of %s to end.", self.partner)
            return run is not None


class Step(BaseOperator):
    operator_extra_links = (RunPage(),)

    def __init__(self, *, home: str, partner: str, **options: Any) -> None:
        super().__init__(**options)
        self.home, self.partner = home, partner
        self.on_failure_callback = [*self.on_failure_callback, self._give_up_lease]
        self._lineage = openlineage.Lineage([], [])

    def execute(self, context: Context) -> Any:
        with _opened(self, context) as (setup, db):
            params = context["params"]
            partner = setup.partner.accepting(params.get("accept") or ()).dated(params.get("extract_date"))
            setup = replace(setup, partner=partner)
            setup.recall(db)
            return self.step(setup, starting.resume(setup, db, context["run_id"]), context)

    def step(self, setup: Setup, run: Run, context: Context) -> Any:
        raise NotImplementedError

    def get_openlineage_facets_on_complete(self, _: object) -> Any:
        return self._lineage.for_airflow()

    def _give_up_lease(self, context: Context) -> None:
        """After the last retry, and when the task was killed. If this fails too, the lease expires."""
        with suppress(DetlError, AirflowFailException), opened(self.home) as (_, db):
            if run := history.named_run(db, self.partner, context["run_id"]):
                Progress(db, run.id).fail(self.task_id, None)


class Extract(Step):
    def __init__(self, *, feed: str, **options: Any) -> None:
        super().__init__(**options)
        self.feed = feed

    def step(self, setup: Setup, run: Run, context: Context) -> list[dict[str, Any]]:
        if run.progress.is_published():
            self.log.info(_PUBLISHED)
            return []
        shares = steps.extract(setup, run, self.feed, may_share=True)
        if shares:
            self.log.info("The files are left to %s tasks of extract_share.", len(shares))
        self._lineage = openlineage.of_extract(setup, run, self.feed)
        return [{"feed": self.feed, "number": number, "label": label} for number, label in shares.items()]


class ExtractShare(Step):
    """Mapped over what the extract tasks leave."""

    def __init__(self, *, share: Mapping[str, Any], **options: Any) -> None:
        super().__init__(**options)
        self.share = share

    def step(self, setup: Setup, run: Run, context: Context) -> None:
        if not run.progress.is_published():
            steps.read_assigned(setup, run, self.share["feed"], self.share["number"])


class Validate(Step):
    def step(self, setup: Setup, run: Run, context: Context) -> None:
        if run.progress.is_published():
            is_edited = not plans.is_published(run.db, self.partner, setup.plan.digest)
            is_due = not run.progress.is_history() and _will_publish(context)
            if not (is_due and (is_edited or steps.has_news(setup, run)) and (again := _begin(setup, run.db, context))):
                self.log.info(_PUBLISHED)
                return
            self.log.info(
                "The source or the rules have changed, so this goes on as run %s in the ledger.", (run := again).id
            )
        steps.validate(setup, run, allow_deletes=context["params"]["allow_deletes"])
        report = history.report(run.db, run.id)
        for line in (*summary.inputs(report), *summary.problems(report)):
            self.log.info("%s", line)
        context["ti"].xcom_push("return_value", report.inputs)
        if idle := steps.idle_rules(setup, run):
            self.log.info("These rules have nothing to do, and are skipped: %s.", ", ".join(idle))
        _skip(*(f"rule.{name}" for name in idle), *(["cohorts"] if refreshing.is_idle(run.db, setup.project) else []))


class RunRule(Step):
    def __init__(self, *, rule: str, **options: Any) -> None:
        super().__init__(**options)
        self.rule = rule

    def step(self, setup: Setup, run: Run, context: Context) -> Mapping[str, int]:
        if run.progress.is_history():
            self.log.info(_PUBLISHED)
            return {}
        steps.catch_up(setup, run, self.task_id, allow_deletes=context["params"]["allow_deletes"])
        with suppress(Refused):  # the step says why, and records it
            rule = setup.plan.compiled(self.rule)
            self.log.info("%s\n%s;", rule.description, rule.select)
        steps.compute(setup, run, self.rule)
        counts = dict(accounting.rule_input(run, rule := setup.plan.compiled(self.rule)))
        self._lineage = openlineage.of_rule(setup, run, rule)
        self.log.info("%s", summary.counts(counts))
        return counts


class Publish(Step):
    def step(self, setup: Setup, run: Run, context: Context) -> Mapping[str, history.Counts]:
        steps.catch_up(setup, run, self.task_id, allow_deletes=context["params"]["allow_deletes"])
        steps.publish(setup, run, allow_deletes=context["params"]["allow_deletes"])
        report = history.report(run.db, run.id)
        for line in (*summary.rules(report), *summary.tables(report)):
            self.log.info("%s", line)
        context["outlet_events"][self.outlets[0]].extra = {"run": run.id, "tables": report.as_json()["tables"]}
        metrics.emit(report)
        self._lineage = openlineage.of_publish(run)
        return report.tables


class SetWatermark(Step):
    """Copies the ledger's watermark to the Variable, once the data is committed."""

    def step(self, setup: Setup, run: Run, context: Context) -> str | None:
        current, recorded = _watermark(run.partner), run.state.runs.watermark()
        has_moved = history.heading(run.db, run.id).watermark
        was_set_back = current and run.window.begin and current < run.window.begin
        if not (recorded and has_moved) or was_set_back:
            self.log.info("The watermark stays: this run has not read all since it.")
            return None
        Variable.set(_variable(run.partner), recorded.isoformat(), "Set it back to have that span of time read again.")
        return recorded.isoformat()


class RefreshAchilles(Step):
    def step(self, setup: Setup, run: Run, context: Context) -> None:
        self.log.info("%s", steps.refresh_achilles(setup, run))


class CheckQuality(Step):
    def step(self, setup: Setup, run: Run, context: Context) -> None:
        steps.check_quality(setup, run)


class RefreshCohorts(Step):
    """Airflow drops a failed task's asset events, so a faulty cohort fails the next task and not this one."""

    def __init__(self, *, notifiers: Sequence[alerts.Notifier], **options: Any) -> None:
        super().__init__(outlets=[AssetAlias(alerts.CANDIDATES)], **options)
        self._notifiers = notifiers

    def step(self, setup: Setup, run: Run, context: Context) -> None:
        outcomes = refreshing.refresh(run.db, setup.project)
        for outcome in outcomes:
            self.log.info("%s", outcome)
        alerts.announce_candidates(self._notifiers, run.db, self.partner, context)
        if not refreshing.errors(outcomes):
            _skip("cohort_errors")


class FailForCohorts(Step):
    def step(self, setup: Setup, run: Run, context: Context) -> None:
        faulty = [each.error for each in cohorts.stored(run.db).values() if each.error]
        if faulty:
            raise DetlError("\n".join(["The load is published, but these cohorts could not be computed:", *faulty]))


def _skip(*tasks: str) -> None:
    """Ends this task as a success."""
    if tasks:
        raise DownstreamTasksSkipped(tasks=list(tasks))  # type: ignore[no-untyped-call]


def _variable(partner: Partner) -> str:
    return f"detl.{partner.name}.watermark"


def _watermark(partner: Partner) -> datetime | None:
    text = Variable.get(_variable(partner), default=None)
    return instant(text and str(text), f"The Variable {_variable(partner)}", partner.zone)


def _request(partner: Partner, context: Context) -> Request:
    """A scheduled run reads from the watermark, so that no missed day leaves a gap. A backfill reads its interval."""
    params = context["params"]
    begin, end = (instant(params.get(name), name.title(), partner.zone) for name in ("begin", "end"))
    if context["dag_run"].run_type == "backfill" and not (begin or end):
        interval = context.get("data_interval_start"), context.get("data_interval_end")
        begin, end = (instant(time.isoformat() if time else None, "The interval", partner.zone) for time in interval)
    return Request(params["mode"], begin, end, tuple(params.get("resource_types") or ()), _watermark(partner))


def _begin(setup: Setup, db: Db, context: Context) -> Run | None:
    """A DAG run that is marked or deleted by hand cannot give up its lease, so Airflow is asked about it."""
    latest, ours = Runs(db, setup.partner.name).latest(), context["run_id"]
    is_anothers = latest and latest.state == "running" and latest.name != ours
    if latest and is_anothers and not latest.name.startswith(BY_COMMAND) and not _is_live(latest.name, context):
        Progress(db, latest.id).fail(BEGIN, history.ENDED)
    return starting.begin(setup, db, ours, _request(setup.partner, context), LEASE)


def _will_publish(context: Context) -> bool:
    """Not if an earlier task alone was cleared."""
    states = context["ti"].get_task_states(context["dag"].dag_id, task_ids=["publish"], run_ids=[context["run_id"]])
    return not states.get(context["run_id"], {}).get("publish")


def _is_live(dag_run: str, context: Context) -> bool:
    try:
        return context["ti"].get_dagrun_state(context["dag"].dag_id, dag_run) in ("queued", "running")
    except AirflowRuntimeError as error:
        return (error.error.detail or {}).get("status_code") != HTTPStatus.NOT_FOUND


@contextmanager
def _opened(task: Begin | Step, context: Context) -> Iterator[tuple[Setup, Db]]:
    with opened(task.home) as (project, db), Failures(db, task.partner).noted(context["run_id"], task.task_id):
        yield Setup.of(project, task.partner, connections.in_task), db
