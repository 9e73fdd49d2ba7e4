"""The command `follow`."""

import logging
import os
import signal
import threading
from contextlib import suppress
from typing import Annotated

import typer

from detl.errors import DetlError, without_values
from detl.orchestration.connections import for_command_line
from detl.project.folder import Project

_GRACE = 5  # seconds for the batch at hand. `detl down` waits 8, and Docker 10


def follow(
    partner: Annotated[
        str | None, typer.Argument(metavar="[PARTNER]", help="Default: all whose files say `follow`.")
    ] = None,
) -> None:
    """Keep loading a partner in small batches, until SIGTERM or Ctrl-C."""
    project, stop = Project.open(), threading.Event()
    for handler in logging.getLogger("detl").handlers:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))

    def end(*_: object) -> None:
        if not stop.is_set():
            threading.Thread(target=stop.set).start()  # the interrupted code may hold the event's lock
            signal.alarm(_GRACE if partner else 0)

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, end)
    with suppress(KeyboardInterrupt):
        _follow(project, partner, stop)
    signal.alarm(0)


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
