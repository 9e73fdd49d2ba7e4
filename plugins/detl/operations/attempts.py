"""A partner's tries at loading, as the ledger and Airflow tell them together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from detl.state.failures import BEGIN, Failure
from detl.state.history import ENDED, Counts, ListedRun
from detl.state.ledger import CHANGES
from detl.state.runs import BY_COMMAND

_NO_REASON = "Its log has the reason."


@dataclass(frozen=True)
class DagRun:
    state: str
    started_at: datetime
    ended_at: datetime | None
    failed_tasks: Sequence[str] = ()


@dataclass(frozen=True)
class Attempt:
    name: str
    state: str  # as in the ledger
    started_at: datetime
    ended_at: datetime | None = None
    error: str | None = None  # if it is published: of a later step
    run: int | None = None  # None: it did not get as far as the ledger
    mode: str = ""
    changes: Counts = field(default_factory=lambda: dict.fromkeys(CHANGES, 0))

    @property
    def outcome(self) -> str:
        return "failed" if self.error else self.state

    @property
    def is_of_dag(self) -> bool:
        return not self.name.startswith(BY_COMMAND) and self.mode != "removal"


def attempts(runs: Sequence[ListedRun], failures: Sequence[Failure], dag_runs: Mapping[str, DagRun]) -> list[Attempt]:
    """The latest first, as are the arguments. A name that several runs have stands for the latest of them."""
    failures = [each for each in failures if not _is_retried(each, dag_runs.get(each.name))]
    latest = {run.name: run for run in reversed(runs)}
    found = [
        _completed(_stored(run), failures, dag_runs.get(run.name)) if latest[run.name] is run else _stored(run)
        for run in runs
    ]
    found += _unbegun(latest, failures, dag_runs)
    return sorted(
        found, key=lambda each: (each.state == "published" and each.ended_at) or each.started_at, reverse=True
    )


def _is_retried(failure: Failure, dag_run: DagRun | None) -> bool:
    return bool(dag_run and dag_run.state in ("queued", "running") and failure.step not in dag_run.failed_tasks)


def _stored(run: ListedRun) -> Attempt:
    ended = run.published_at or (None if run.state == "running" else run.seen_at)
    return Attempt(run.name, run.state, run.started_at, ended, run.error, run.run, run.mode, run.changes)


def _completed(stored: Attempt, failures: Sequence[Failure], dag_run: DagRun | None) -> Attempt:
    own = [each for each in failures if each.name == stored.name and each.step != BEGIN]
    reasons = [f"The task {each.step} failed. {each.error}" for each in own if each.failed_at >= stored.started_at]
    if dag_run and dag_run.state == "failed" and dag_run.failed_tasks:
        reasons = reasons or [f"The task {dag_run.failed_tasks[0]} failed, or was marked so. {_NO_REASON}"]
    if stored.state == "published":
        is_settled = not reasons or (dag_run and dag_run.state == "success")
        return stored if is_settled else replace(stored, error="\n".join(reasons))
    if stored.state == "failed":
        return replace(stored, error=stored.error or "\n".join(reasons) or _NO_REASON)
    if not dag_run or stored.state == "superseded":
        return stored
    if dag_run.state in ("queued", "running"):
        return replace(stored, state="running", ended_at=None)
    return replace(stored, state="failed", ended_at=dag_run.ended_at, error="\n".join([ENDED, *reasons]))


def _unbegun(
    runs: Mapping[str, ListedRun], failures: Sequence[Failure], dag_runs: Mapping[str, DagRun]
) -> Iterator[Attempt]:
    refused = {each.name: each for each in failures if each.step == BEGIN}
    yield from (Attempt(name, "failed", each.failed_at, each.failed_at, each.error) for name, each in refused.items())
    for name, each in dag_runs.items():
        if name not in runs and name not in refused and each.state in ("running", "failed"):
            error = f"It failed before it began to read. {_NO_REASON}" if each.state == "failed" else None
            yield Attempt(name, each.state, each.started_at, each.ended_at, error)
