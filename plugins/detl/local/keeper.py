"""Keeping a local Airflow going: starting again what has ended, and bounding its logs."""

import logging
import shutil
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

from detl.local.airflow import LocalAirflow
from detl.local.location import embedded_server
from detl.project.folder import Project

_LOOK, _PAUSE, _TRIM = 5, 30, 600  # seconds between looks, after a failed start, and between trims
_LARGEST_LOG = 20 * 2**20
_PARSER_DAYS = 3  # it logs each reading of each DAG file

log = logging.getLogger("detl")


def keep(airflow: LocalAirflow) -> None:
    """For as long as this process is the keeper, and gets no signal to end."""
    stop, trimmed = threading.Event(), 0.0
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    while not stop.wait(_LOOK) and airflow.is_kept_here():
        try:
            for name in airflow.mend():
                log.warning("%s Airflow's %s had ended, and was started again.", time.strftime("%FT%T%z"), name)
            if abs(time.time() - trimmed) > _TRIM:
                trimmed = time.time()
                trim_logs(airflow)
        except Exception as error:  # such as while packages are being replaced
            log.warning("%s %s", time.strftime("%FT%T%z"), error)
            stop.wait(_PAUSE)


def trim_logs(airflow: LocalAirflow) -> None:
    """A server keeps its log open, so that is copied and emptied."""
    for file in (*airflow.home.glob("*.log"), embedded_server(airflow.project).log):
        with suppress(OSError):
            if file.stat().st_size > _LARGEST_LOG:
                with suppress(OSError):  # on a full disk, emptying it matters more
                    shutil.copy(file, f"{file}.1")
                file.write_bytes(b"")
    _remove_old(airflow.home / "logs" / "dag_processor", _PARSER_DAYS)
    _remove_old(airflow.home / "logs", max(Project.open(airflow.project.home).settings.keep_days, 1))


def _remove_old(folder: Path, days: float) -> None:
    before = time.time() - days * 86_400
    old = []
    for path in folder.rglob("*"):
        with suppress(OSError):
            old += [path] if path.lstat().st_mtime < before else []
    for path in sorted(old, reverse=True):  # a folder after what is in it
        with suppress(OSError):
            path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()


if __name__ == "__main__":
    keep(LocalAirflow(Project.open()))
