"""The command `follow`."""

import logging
import os
import signal
import threading
import time
from contextlib import suppress
from typing import Annotated

import typer

from detl.errors import DetlError, without_values
from detl.orchestration.connections import for_command_line
from detl.project.folder import Project

_GRACE = 5  # seconds for the batch at hand. `detl down` waits 8, and Docker 10
_ENDING = (signal.SIGTERM, signal.SIGINT)


def follow(
    partner: Annotated[
        str | None, typer.Argument(metavar="[PARTNER]", help="Default: all whose files say `follow`.")
    ] = None,
) -> None:
    """Keep loading a partner in small batches, until SIGTERM or Ctrl-C."""
    project, stop = Project.open(), threading.Event()
    for handler in logging.getLogger("detl").handlers:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))

    _watch_signals(stop, is_hurried=bool(partner))
    with suppress(KeyboardInterrupt):
        _follow(project, partner, stop)
    signal.signal(signal.SIGALRM, signal.SIG_IGN)


def _watch_signals(stop: threading.Event, *, is_hurried: bool) -> None:
    """In a thread, since Python's handlers wait for as long as a library's own code does, as for a silent broker."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for number in _ENDING:
        signal.signal(number, lambda *_: None)

    def watch() -> None:
        while os.read(reading, 1)[0] not in _ENDING:
            pass
        stop.set()
        if is_hurried:
            signal.alarm(_GRACE)
            time.sleep(_GRACE + 2)
            os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def _follow(project: Project, partner: str | None, stop: threading.Event) -> None:
    from detl.operations import supervisor
    from detl.operations.follower import Follower, Observer

    if not partner:
        print(f"Following: {', '.join(project.followed()) or 'no partner yet'}.", flush=True)
        return supervisor.supervise(project.home, stop)
    follower = Follower(project, project.partner(partner).name, for_command_line(project), stop)
    if "AIRFLOW_HOME" in os.environ:
        from detl.orchestration import metrics

        metrics.start()
        follower.observer = Observer(metrics.emit, lambda seconds: metrics.emit_follower(partner, seconds, True))
    print(f"Following {partner}. `detl status {partner}` shows how far it is.", flush=True)
    try:
        return follower.run()
    except Exception as error:
        raise DetlError(without_values(error)) from None
