"""A follower in a thread of the test, or in a process of its own."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from unittest.mock import patch

import psycopg

from detl.operations import follower
from detl.project.folder import Project
from detl.system.processes import wait_until


@contextmanager
def followed(site, name="p"):
    stop, pauses = threading.Event(), {"_BATCH": 0.05, "_LOOK": 0.05, "_LONGEST_PAUSE": 0.2, "_HEARTBEAT": 0.2}
    with patch.dict(os.environ, DETL_DATABASE_URL=site.url), patch.multiple(follower, **pauses):
        work = follower.Follower(Project.open(site.home), name, site.connections.__getitem__, stop)
        (thread := threading.Thread(target=work.run)).start()
        try:
            yield work
        finally:
            stop.set()
            thread.join()
            if work._reports:
                work._reports.result()


def start(site, *names):
    environment = {**os.environ, "DETL_HOME": str(site.home), "DETL_DATABASE_URL": site.url}
    with (site.home / "follow.log").open("a") as log:
        command = [sys.executable, "-m", "detl", "follow", *names]
        return subprocess.Popen(command, env=environment, stdout=log, stderr=log)


def soon(get, expected=True, seconds=90):
    def attempt():
        with suppress(psycopg.Error):
            return get()

    assert wait_until(lambda: attempt() == expected, seconds), attempt()
