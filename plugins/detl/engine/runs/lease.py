"""The lease, by which only one of a partner's runs is live.

A partner's latest run holds the lease. It is live while one of its steps holds the partner's lock, which ends with the
step's connection, and for the lease's length after that unless a step has failed.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

import psycopg

from detl.db.session import Db, translated
from detl.engine.runs.run import Run
from detl.errors import DetlError, PassingError
from detl.model.windows import Window
from detl.state.runs import Progress, Runs, partner_lock

_LOCK = partner_lock("%s")


class Superseded(DetlError):
    pass


def begin(db: Db, partner: str, name: str, window: Callable[[], Window], length: timedelta) -> int | None:
    """A new run's id. None while another run is live. The window is settled once none is."""
    with db.transaction():
        if not try_lock(db, partner):
            return None
        runs = Runs(db, partner)
        if (latest := runs.latest()) and latest.state == "running":
            if latest.is_fresh and latest.name != name:
                return None
            Progress(db, latest.id).supersede()
        return runs.add(name, length, window())


def is_free(db: Db, partner: str) -> bool:
    """Whether a run could begin now."""
    with db.transaction():
        latest = Runs(db, partner).latest()
        return try_lock(db, partner) and not (latest and latest.state == "running" and latest.is_fresh)


def try_lock(db: Db, partner: str) -> bool:
    """Whether no step is at work. None can then start until the transaction ends."""
    return bool(db.value(f"SELECT pg_try_advisory_xact_lock({_LOCK})", [partner]))


@contextmanager
def held(db: Db, partner: str, *, alone: bool = False) -> Iterator[None]:
    """Keep newer runs waiting. `alone` also waits for this run's other steps."""
    kind = "" if alone else "_shared"
    db.run(f"SELECT pg_advisory_lock{kind}({_LOCK})", [partner])
    try:
        yield
    finally:
        with suppress(psycopg.Error):  # a lost connection holds nothing
            db.run(f"SELECT pg_advisory_unlock{kind}({_LOCK})", [partner])


@contextmanager
def step(run: Run, name: str, *, alone: bool = False) -> Iterator[None]:
    with held(run.db, run.partner.name, alone=alone):
        _refuse_superseded(run)
        run.progress.enter(name)
        run.known_tables.clear()
        run.unknown_tables.clear()
        try:
            yield
        except BaseException as error:
            if isinstance(error, DetlError):
                run.labels().hide_in(error, run.partner.real_name)
            reason = translated(error) if isinstance(error, psycopg.Error) else error
            if not isinstance(reason, PassingError):
                with suppress(psycopg.Error):
                    run.progress.fail(name, str(reason) if isinstance(reason, DetlError) else None)
            raise
        finally:
            with suppress(psycopg.Error):
                run.progress.renew()


def _refuse_superseded(run: Run) -> None:
    if (latest := run.state.runs.latest()) and latest.id != run.id:
        raise Superseded(
            f"The newer run {latest.name} has taken over from this one, with all that was read and not published. "
            "To load again, trigger a new run."
        )
