"""The tasks of a partner's DAG. Each reads the project's files anew and runs one step of the pipeline."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

from airflow.sdk import BaseOperator, BaseOperatorLink, BaseSensorOperator, Context, Variable
from airflow.sdk.exceptions import AirflowFailException, DownstreamTasksSkipped

from detl.db.session import Db
from detl.engine.compute import accounting
from detl.engine.runs.run import Run
from detl.errors import DetlError, Refused
from detl.model.windows import Request, instant
from detl.orchestration import connections, metrics, openlineage
from detl.orchestration.address import web_address
from detl.orchestration.opening import opened
from detl.pipeline import starting, steps
from detl.pipeline.setup import Setup
from detl.project.partner import Partner
from detl.reports import summary
from detl.state import history

# How long a run stays live between two of its tasks. Longer than the wait before a retry.
LEASE = timedelta(minutes=10)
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
        with _opened(self.home, self.partner) as (setup, db):
            run = starting.begin(setup, db, context["run_id"], _request(setup.partner, context), LEASE)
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
        with _opened(self.home, self.partner) as (setup, db):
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
        with suppress(DetlError, AirflowFailException), _opened(self.home, self.partner) as (setup, db):
            starting.resume(setup, db, context["run_id"]).progress.fail(self.task_id, None)


class Extract(Step):
    def __init__(self, *, feed: str, **options: Any) -> None:
        super().__init__(**options)
        self.feed = feed

    def step(self, setup: Setup, run: Run, context: Context) -> list[dict[str, Any]]:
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
        steps.read_assigned(setup, run, self.share["feed"], self.share["number"])


class Validate(Step):
    def step(self, setup: Setup, run: Run, context: Context) -> None:
        steps.validate(setup, run, allow_deletes=context["params"]["allow_deletes"])
        report = history.report(run.db, run.id)
        for line in (*summary.inputs(report), *summary.problems(report)):
            self.log.info("%s", line)
        context["ti"].xcom_push("return_value", report.inputs)
        if idle := steps.idle_rules(setup, run):
            self.log.info("These rules have nothing to do, and are skipped: %s.", ", ".join(idle))
            raise DownstreamTasksSkipped(tasks=[f"rule.{name}" for name in idle])  # type: ignore[no-untyped-call]


class RunRule(Step):
    def __init__(self, *, rule: str, **options: Any) -> None:
        super().__init__(**options)
        self.rule = rule

    def step(self, setup: Setup, run: Run, context: Context) -> Mapping[str, int]:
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


@contextmanager
def _opened(home: str, partner: str) -> Iterator[tuple[Setup, Db]]:
    with opened(home) as (project, db):
        yield Setup.of(project, partner, connections.in_task), db
