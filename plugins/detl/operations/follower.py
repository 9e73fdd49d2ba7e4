"""`detl follow`: a process that stays warm, and loads a partner in small batches until it is stopped.

Each batch is a run like any other, from the project's files as they are then. So it may be killed at any time.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

import psycopg

from detl.db.connections import Connections
from detl.db.session import Db
from detl.engine.runs import lease
from detl.engine.runs.run import Run
from detl.engine.warehouse.install import open_warehouse
from detl.errors import DetlError, PassingError
from detl.local.location import warehouse_url
from detl.model.windows import Request
from detl.pipeline import steps
from detl.pipeline.setup import Setup
from detl.project.folder import Project
from detl.project.partner import Follow
from detl.state import history, migrations
from detl.state.followers import Followers
from detl.state.runs import Runs
from detl.system import workers

# Seconds: between two looks at the source, two batches' starts and two signs of life, and at most between two tries.
_LOOK, _BATCH, _HEARTBEAT, _LONGEST_PAUSE = 0.25, 1.0, 5.0, 30.0

log = logging.getLogger("detl")


@dataclass(frozen=True)
class Observer:
    batch: Callable[[history.Report], None]
    lag: Callable[[float], None]


class Follower:
    def __init__(self, project: Project, partner: str, connections: Connections, stop: threading.Event) -> None:
        self.project, self.partner, self.connections, self.stop = project, partner, connections, stop
        self.observer: Observer | None = None
        self._setup: Setup | None = None  # of the last batch, unless that failed
        self._loaded: object = None  # the source's outlook before that batch
        self._batched_at = self._noted_at = self._reported_at = -float("inf")
        self._failures, self._error = 0, ""
        self._faults: dict[str, str] = {}  # of what follows a batch
        self._reports: Future[str] | None = None
        self._reported = 0  # the last change when they began

    def run(self) -> None:
        """Waits out whatever fails, since a person can mend that without starting it anew."""
        while not self.stop.is_set():
            try:
                self.project = Project.open(self.project.home)
                with open_warehouse(warehouse_url(self.project, self.connections), self.project.settings) as db:
                    self._serve(db)
            except (DetlError, OSError) as error:
                self.stop.wait(self._failed(error))

    def _serve(self, db: Db) -> None:
        state, settings = Followers(db, self.partner), self.project.settings
        if not state.enter():
            raise PassingError(f"Another process follows {self.partner}. This one takes over when that ends.")
        try:
            while not self.stop.is_set() and self.project.settings == settings:
                try:
                    self.stop.wait(self._until(_BATCH) if self._turn(db, state) else _LOOK)
                except (DetlError, OSError) as error:
                    pause = self._failed(error)
                    self._note(state, None)
                    self._tidy(db)
                    self.stop.wait(pause)
        finally:
            if self.stop.is_set():
                with suppress(psycopg.Error):
                    state.leave()

    def _turn(self, db: Db, state: Followers) -> bool:
        """Returns whether it has loaded a batch."""
        looked_at, setup = time.monotonic(), self._setup or self._fresh_setup()
        outlook = setup.source.outlook()
        is_current = self._setup is not None and outlook is not None and outlook == self._loaded
        is_due = (
            not self._setup or not self._until(_follow(setup).poll_seconds) or (outlook is not None and not is_current)
        )
        if is_due := is_due and not state.is_turn_wanted() and lease.is_free(db, self.partner):
            self._batch(db, state, outlook, looked_at)
        elif time.monotonic() - self._noted_at > _HEARTBEAT:
            self._note(state, looked_at if is_current else None)
        self._tidy(db)
        return is_due

    def _batch(self, db: Db, state: Followers, outlook: object, looked_at: float) -> None:
        migrations.stored(db)  # refuses a warehouse that a newer detl has migrated meanwhile
        self._batched_at, setup = looked_at, self._fresh_setup()
        try:
            run = steps.run_all(setup, db, Request(is_batch=True))
        finally:
            workers.stop()
        if self._failures:
            log.warning("%s is being loaded again.", self.partner)
        self._setup, self._loaded, self._failures, self._error = setup, outlook, 0, ""
        self._note_fault("cohorts", _failure_of(partial(steps.refresh_cohorts, setup, run)))
        self._note(state, looked_at)
        if self.observer:
            self.observer.batch(history.report(db, run.id))
        if not self._reports and looked_at - self._reported_at > _follow(setup).report_minutes * 60:
            self._reported_at, self._reported = looked_at, run.state.runs.last_change()
            self._reports = _meanwhile(partial(_report, setup, run))

    def _tidy(self, db: Db) -> None:
        """Adds up the batches that the reports have seen. Failed ones need no reports."""
        reports = self._reports
        if reports and reports.done():
            self._reports = None
            self._note_fault("reports", reports.result())
        if not self._reports and (reports or self._failures):
            Runs(db, self.partner).fold_batches(self._reported)

    def _fresh_setup(self) -> Setup:
        self.project = Project.open(self.project.home)
        return Setup.of(self.project, self.partner, self.connections)

    def _note(self, state: Followers, caught_up_at: float | None) -> None:
        self._noted_at = time.monotonic()
        since = None if caught_up_at is None else timedelta(seconds=self._noted_at - caught_up_at)
        state.note(self._error or None, "\n".join(filter(None, self._faults.values())) or None, since)
        if self.observer and (found := state.get()):
            self.observer.lag(found.lag_seconds)

    def _note_fault(self, step: str, fault: str) -> None:
        if fault and fault != self._faults.get(step):
            log.warning("%s", fault)
        self._faults[step] = fault

    def _failed(self, error: Exception) -> float:
        """Returns how long to wait. An error is logged once, however often it comes."""
        if str(error) != self._error:
            log.warning("%s\nThe follower of %s keeps trying.", error, self.partner)
        self._setup, self._error, self._failures = None, str(error), self._failures + 1
        return float(min(2 ** min(self._failures - 1, 10), _LONGEST_PAUSE))

    def _until(self, seconds: float) -> float:
        """The time that is left of so long after the last batch began."""
        return max(self._batched_at + seconds - time.monotonic(), 0)


def _follow(setup: Setup) -> Follow:
    return setup.partner.follow or Follow()


def _report(setup: Setup, run: Run) -> str:
    def on_own_connection(step: Callable[[Setup, Run], object]) -> None:
        with open_warehouse(run.db.url, run.settings) as db:
            step(setup, replace(run, db=db))

    faults = (_failure_of(partial(on_own_connection, step)) for step in (steps.refresh_achilles, steps.check_quality))
    return "\n".join(filter(None, faults))


def _failure_of(step: Callable[[], object]) -> str:
    try:
        step()
    except DetlError as error:
        return str(error)
    return ""


def _meanwhile(work: Callable[[], str]) -> Future[str]:
    """In a thread that does not keep the process from ending. A report that is cut off leaves nothing behind."""
    future = Future[str]()

    def call() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future
