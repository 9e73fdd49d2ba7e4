"""A PostgreSQL server of one test's own, with durable commits, which it may crash."""

import os
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from databases import Databases
from detl.local.embedded import EmbeddedServer
from detl.system.processes import is_alive, wait_until
from site_under_test import Site


@contextmanager
def own_server(folder, vocabulary, sites):
    binaries = os.environ.get("DETL_TEST_POSTGRES_BIN")
    server = EmbeddedServer(folder, binaries and Path(binaries))
    try:
        databases = Databases(server.start())
        yield server, *(Site(sites / name, databases.warehouse(vocabulary)) for name in ("site", "bulk"))
    finally:
        server.stop()


def crash(server):
    postmaster = psutil.Process(int((server.folder / "data/postmaster.pid").read_text().split()[0]))
    postmaster.suspend()
    family = [postmaster, *postmaster.children()]
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGKILL)
    assert wait_until(lambda: not any(map(is_alive, family)), 30)
