"""A background process that a later command can find again and end, with everything it started."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from detl.system.processes import is_alive, wait_until

_GRACE = 8  # seconds between asking a process to end and killing it


@dataclass(frozen=True)
class Daemon:
    pid: int
    started: float
    folder: str

    @classmethod
    def start(cls, command: Sequence[str], environment: Mapping[str, str], folder: Path, log: Path) -> "Daemon":
        with log.open("ab") as output:
            child = subprocess.Popen(
                command,
                env=environment,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        daemon = cls(child.pid, _start_time(psutil.Process(child.pid)), str(folder.resolve()))
        threading.Thread(target=child.wait, daemon=True).start()  # so that a long-lived caller keeps no zombie
        return daemon

    @classmethod
    def this(cls) -> "Daemon":
        return cls(os.getpid(), _start_time(psutil.Process()), str(Path.cwd()))

    def process(self) -> psutil.Process | None:
        """None if it has ended, even if its pid is in use again."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if abs(_start_time(process) - self.started) < 0.005 and is_alive(process):
                return process
        return None

    def family(self) -> set[psutil.Process]:
        """The process and its descendants, including those that lost their parent."""
        leader = self.process()
        roots = [process for process in psutil.process_iter() if self._in_session(process, certain=bool(leader))]
        return {member for root in roots for member in _tree(root) if is_alive(member)}

    def listens_on(self, port: int) -> bool:
        for process in self.family():
            with suppress(psutil.Error):
                if any(c.status == psutil.CONN_LISTEN and c.laddr.port == port for c in process.net_connections()):
                    return True
        return False

    def _in_session(self, process: psutil.Process, certain: bool) -> bool:
        try:
            return os.getsid(process.pid) == self.pid and (certain or self._is_orphan(process))
        except (OSError, psutil.Error):
            return False

    def _is_orphan(self, process: psutil.Process) -> bool:
        """Without its leader, a session with this number could be a stranger's."""
        try:
            return process.cwd() == self.folder
        except psutil.AccessDenied:  # a worker that has run a task closes itself to inspection
            return process.uids().real == os.getuid() and process.name().startswith("airflow")


def end(daemons: Sequence[Daemon]) -> bool:
    """End the daemons and their families. False if none of them was left."""
    members: set[psutil.Process] = set()
    for request in (signal.SIGTERM, signal.SIGKILL):
        members.update(*(daemon.family() for daemon in daemons))
        for member in members:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(request)
        wait_until(lambda: not any(map(is_alive, members)), _GRACE)
    return bool(members)


def _tree(process: psutil.Process) -> Iterator[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        # A task may be starting the embedded database, which is not Airflow's to end.
        if process.name() not in ("pg_ctl", "postgres"):
            yield process
            for child in process.children():
                yield from _tree(child)


def _start_time(process: psutil.Process) -> float:
    """On Linux, counted from boot: the calendar time that it reports moves whenever the clock is set."""
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)
