"""Running independent statements on several connections at once."""

import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from graphlib import TopologicalSorter
from typing import TypeVar

import psycopg

from detl.db.session import Db, connect

Job = TypeVar("Job", bound=Hashable)


def run_all(db: Db, graph: Mapping[Job, Collection[Job]], work: Callable[[Db, Job], object], connections: int) -> None:
    """Each job after those that the graph lists for it. After a failure none starts, and the first job's is raised."""
    order = TopologicalSorter(graph)
    if connections < 2 or len(graph) < 2 or not db.can_share:
        for job in order.static_order():
            work(db, job)
        return
    with ExitStack() as stack:
        sessions = _Sessions(db, stack)
        running: dict[Future[object], Job] = {}
        errors: dict[Job, BaseException] = {}
        ready: list[Job] = []
        order.prepare()
        with ThreadPoolExecutor(connections) as pool:
            try:
                while running or (order.is_active() and not errors):
                    ready += order.get_ready()
                    while ready and len(running) < connections and not errors:
                        job = ready.pop(0)
                        running[pool.submit(sessions.call, work, job)] = job
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        if error := future.exception():
                            errors[running.pop(future)] = error
                        else:
                            order.done(running.pop(future))
            except BaseException:  # such as Ctrl-C
                sessions.cancel()
                raise
    if errors:
        raise next(errors[job] for job in graph if job in errors)


@contextmanager
def meanwhile(db: Db, work: Callable[[Db], object]) -> Iterator[None]:
    """Work that may fail or be left undone, on a connection of its own. It must hold no lock while it waits for one."""
    with connect(db.url) as other, ThreadPoolExecutor(1) as pool:
        running = pool.submit(work, other)
        try:
            yield
        except BaseException:
            while not running.done():  # a request is lost if it comes between two statements
                with suppress(psycopg.Error):
                    other.connection.cancel_safe()
                wait([running], 0.1)
            raise


class _Sessions:
    """The caller's own connection, and more as they are needed."""

    def __init__(self, db: Db, stack: ExitStack) -> None:
        self._db, self._stack, self._lock = db, stack, threading.Lock()
        self._all, self._idle = [db], [db]

    def call(self, work: Callable[[Db, Job], object], job: Job) -> object:
        with self._lock:
            if not self._idle:
                is_second = len(self._all) == 1
                self._all.append(self._db.helper if is_second else self._stack.enter_context(connect(self._db.url)))
                self._idle.append(self._all[-1])
            db = self._idle.pop()
        try:
            return work(db, job)
        finally:
            self._idle.append(db)

    def cancel(self) -> None:
        for db in self._all:
            with suppress(psycopg.Error):
                db.connection.cancel_safe()
