"""`detl follow` without a partner: a process for each whose file says `follow`."""

import logging
import subprocess
import sys
import threading
from pathlib import Path

from detl.errors import DetlError
from detl.project.folder import Project

_LOOK = 3  # seconds

log = logging.getLogger("detl")


def supervise(home: Path, stop: threading.Event) -> None:
    """One that ends is started again. One whose file has become faulty stays, to go on once that is mended."""
    children: dict[str, subprocess.Popen[bytes]] = {}
    try:
        while not stop.is_set():
            wanted = _wanted(home, list(children))
            for name, child in list(children.items()):
                if name not in wanted:
                    child.terminate()
                if child.poll() is not None:
                    log.warning("The follower of %s has ended with the status %s.", name, children.pop(name).returncode)
            for name in (name for name in wanted if name not in children):
                children[name] = subprocess.Popen([sys.executable, "-P", "-m", "detl", "follow", name])
            stop.wait(_LOOK)
    finally:
        for child in children.values():
            child.terminate()
        for child in children.values():
            child.wait()


def _wanted(home: Path, running: list[str]) -> list[str]:
    try:
        project = Project.open(home)
    except (DetlError, OSError):
        return running
    return project.followed(or_faulty=running)
