"""Ports, secrets and waiting, for the servers that detl runs in the background."""

import gc
import os
import socket
import time
from collections.abc import Callable
from pathlib import Path

import psutil

LOOPBACK = "127.0.0.1"


def free_port(preferred: int = 0) -> int:
    """A loopback port that nothing listens on: the preferred one if possible."""
    with socket.socket() as probe:
        # As the servers do; otherwise connections that have just closed make a port look taken.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, preferred))
        except OSError:
            probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def private_folder(path: Path) -> None:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.chmod(0o700)


def write_private(path: Path, text: str) -> None:
    """Write a file for its owner's eyes only. A crash leaves the old content or the new."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with open(draft, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def is_alive(process: psutil.Process) -> bool:
    """Zombies count as ended: in a container there may be no init process to collect them."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition: Callable[[], object], timeout: float, interval: float = 0.05) -> bool:
    """Whether the condition came true in time."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(interval)
    return True


def collect_garbage_rarely() -> None:
    """Rows make millions of containers and no cycles. At Python's default, looking for some slows flattening."""
    gc.set_threshold(300_000, 50, 50)
