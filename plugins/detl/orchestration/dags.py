"""One DAG per partner file. Building them reads the project's files and nothing else."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any

import pendulum
from airflow.sdk import DAG, Asset, BaseOperator, CronDataIntervalTimetable, Param, TaskGroup, get_parsing_context

from detl.engine.publish.gates import SMALL_TABLE
from detl.errors import DetlError
from detl.orchestration import alerts, connections, tasks
from detl.orchestration.outline import Outlines, outline
from detl.pipeline.setup import Setup
from detl.project.folder import Project
from detl.project.partner import MISHAPS
from detl.sources.base import Source

_FIRST_DAY = (2000, 1, 1)  # how far back a backfill can go
_AFTER_SKIPS = "none_failed"  # shares and rules are skipped when they have nothing to do
_STEPS: dict[str, Callable[..., BaseOperator]] = {
    "begin": tasks.Begin,
    "validate": tasks.Validate,
    "watermark": tasks.SetWatermark,
    "achilles": tasks.RefreshAchilles,
    "quality": tasks.CheckQuality,
    "cohort_errors": tasks.FailForCohorts,
}


def partner_dags(home: str | Path | None = None, *, notifiers: Sequence[alerts.Notifier] = ()) -> dict[str, DAG]:
    """By id, for a DAG file's globals. The project is $DETL_HOME, else `home`. A faulty partner gets none.

    The `notifiers` hear of failed runs and new candidates, and from one more DAG of stale data.
    """
    project = _project(home)
    dags, errors = _build(project, notifiers, with_docs=True)
    for error in errors:
        logging.getLogger("detl").warning(error)
    if notifiers:
        for id_, dag in dags.items():
            dag.on_failure_callback = alerts.failure_callbacks(notifiers, str(project.home), id_.removeprefix("detl_"))
            dag.has_on_failure_callback = True
    if notifiers or project.followed():
        dags[alerts.WATCH_DAG] = alerts.watch_dag(notifiers, project)
    return dags


def check_partners(home: str | Path | None = None) -> None:
    """Raises if a partner has no DAG, with the reasons."""
    if errors := _build(_project(home), (), with_docs=False)[1]:
        raise DetlError("\n\n".join(errors))


def _project(home: str | Path | None) -> Project:
    return Project.open(Path(home) if home and not os.environ.get("DETL_HOME") else None)


def _build(
    project: Project, notifiers: Sequence[alerts.Notifier], *, with_docs: bool
) -> tuple[dict[str, DAG], list[str]]:
    only = get_parsing_context().dag_id  # a task needs no DAG but its own
    dags, errors, outlines = {}, [], Outlines()
    for name in project.partner_names():
        try:
            if only in (None, f"detl_{name}"):
                dags[f"detl_{name}"] = _dag(
                    Setup.of(project, name, connections.in_task), outlines, notifiers, with_docs
                )
        except (DetlError, OSError) as error:
            errors.append(f"Partner {name} has no DAG:\n{error}")
    return dags, errors


def _dag(setup: Setup, outlines: Outlines, notifiers: Sequence[alerts.Notifier], with_docs: bool) -> DAG:
    running = get_parsing_context().task_id or ""
    group, name = running.split(".", 1) if "." in running else ("", running)
    is_step = running in (*_STEPS, "publish", "cohorts")
    if is_step or group == "extract" or (group == "rule" and name in setup.plan.rules):
        # A task builds a DAG of itself alone. Finding the edges would take longer than most tasks do.
        with _new_dag(setup, setup.source) as dag:
            with TaskGroup(group) if group else nullcontext():
                task = _task(setup, name, group, notifiers)
            if group == "extract":
                _shares(setup, [task])  # else the task would not tell Airflow how many it leaves
        return dag
    found = outline(setup, outlines)
    docs = found.rule_docs if with_docs else {}
    with _new_dag(setup, found.source) as dag:
        begin = _task(setup, "begin")
        with TaskGroup("extract"):
            extracts = [_task(setup, feed, "extract") for feed in found.source.feeds]
        read = [_shares(setup, extracts)] if setup.partner.source.reads_folder else extracts
        validate = _task(setup, "validate", trigger_rule=_AFTER_SKIPS)
        with TaskGroup("rule"):
            rules = {name: _task(setup, name, "rule", doc_md=docs.get(name)) for name in found.upstream}
        publish, watermark, *reports = (_task(setup, name) for name in ("publish", "watermark", "achilles", "quality"))
        begin >> extracts
        validate.set_upstream(read)
        for name, task in rules.items():
            task.set_upstream([rules[writer] for writer in found.upstream[name]] or validate)
        publish.set_upstream(list(rules.values()))  # each, since a rule that follows another may be skipped
        publish >> watermark >> reports
        publish >> _task(setup, "cohorts", notifiers=notifiers) >> _task(setup, "cohort_errors")
    return dag


def _shares(setup: Setup, extracts: Sequence[BaseOperator]) -> Any:
    first, *others = (each.output for each in extracts)
    return tasks.ExtractShare.partial(
        task_id="extract_share",
        home=str(setup.project.home),
        partner=setup.partner.name,
        map_index_template="{{ task.share.label }}",
    ).expand(share=first.concat(*others))


def _task(
    setup: Setup, name: str, group: str = "", notifiers: Sequence[alerts.Notifier] = (), **options: Any
) -> BaseOperator:
    options |= {"task_id": name, "home": str(setup.project.home), "partner": setup.partner.name}
    if group == "extract":
        return tasks.Extract(feed=name, **options)
    if group == "rule":
        return tasks.RunRule(rule=name, trigger_rule=_AFTER_SKIPS, **options)
    if name == "publish":
        return tasks.Publish(outlets=[Asset(f"detl_{setup.partner.name}")], trigger_rule=_AFTER_SKIPS, **options)
    if name == "cohorts":
        return tasks.RefreshCohorts(notifiers=notifiers, **options)
    return _STEPS[name](**options)


@contextmanager
def _new_dag(setup: Setup, source: Source) -> Iterator[DAG]:
    partner = setup.partner
    with DAG(
        f"detl_{partner.name}",
        description=f"Loads {partner.name} ({partner.source.type}) into OMOP with the rule set {partner.rules}",
        schedule=_schedule(setup),
        start_date=pendulum.datetime(*_FIRST_DAY, tz=partner.zone),
        catchup=False,
        auto_register=False,
        max_active_runs=1,
        tags=["detl", partner.source.type],
        default_args={
            "owner": "detl",
            "retries": partner.retries,
            "retry_delay": timedelta(seconds=20),
            "retry_exponential_backoff": 2,
            "max_retry_delay": timedelta(minutes=5),
        },
    ) as dag:
        yield dag
    for name, field in _form(setup, source).items():  # only now, or Airflow would copy the form for each task
        dag.params[name] = field


def _schedule(setup: Setup) -> CronDataIntervalTimetable | None:
    """A plain cron string would give a backfill's runs no span of time to read."""
    partner = setup.partner
    return CronDataIntervalTimetable(cron, timezone=partner.zone) if (cron := partner.cron()) else None


def _form(setup: Setup, source: Source) -> dict[str, Param]:
    share = f"{setup.partner.max_deletes:.0%}"
    too_many = f"more than {share} of the partner's rows would go from a table in which it has {SMALL_TABLE} or more"
    modes = (
        "auto: bulk the first time, then incremental. A bulk load reads all again, and keeps ids. "
        'A backfill drops all of these fields unless you tick "Override parameters on existing runs" above.'
    )
    time: dict[str, Any] = {"type": ["null", "string"], "format": "date-time"}
    note = "" if source.has_windows else " This source has no times to select by, and ignores it."
    return {
        "mode": Param("auto", enum=["auto", "bulk", "incremental"], title="Mode", description=modes),
        "begin": Param(None, title="Begin", description=f"Default: the watermark.{note}", **time),
        "end": Param(None, title="End", description=f"Default: all there is.{note}", **time),
        "resource_types": Param(
            None,
            type=["null", "array"],
            items={"type": "string"},
            examples=source.types,
            title="Tables" if setup.partner.source.gives_tables else "Resource types",
            description="Default: all. With a choice, the watermark stays." if source.types else "Not for this source.",
        ),
        "extract_date": Param(
            None,
            type=["null", "string"],
            format="date",
            title="Extract date",
            description="When the data left its source. Default: as the source tells.",
        ),
        "allow_deletes": Param(
            False, type="boolean", title="Allow deletes", description=f"Publish even if {too_many}."
        ),
        "accept": Param(
            None,
            type=["null", "array"],
            items={"type": "string"},
            examples=list(MISHAPS),
            title="Accept",
            description="Publish despite these kinds of likely mishap. A run that is stopped names its kind.",
        ),
    }
