"""A PostgreSQL server that lives in one folder, for projects that name no other."""

import fcntl
import secrets
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil
import psycopg
from filelock import FileLock
from psycopg import pq, sql

from detl.errors import DetlError
from detl.local.embedded_programs import PATIENCE, USER, Programs
from detl.system.processes import LOOPBACK, free_port, is_alive, private_folder, wait_until, write_private

# A query string for the URL, with which PG* variables meant for another server cannot divert a connection.
PINNED_PARAMETERS = f"hostaddr={LOOPBACK}&sslmode=disable&gssencmode=disable&channel_binding=disable"


@dataclass(frozen=True)
class _Postmaster:
    process: psutil.Process
    port: int


class EmbeddedServer:
    def __init__(self, folder: Path, binaries: Path | None = None) -> None:
        self.folder = folder.absolute()
        self.log = self.folder / "server.log"
        self._binaries = binaries
        self._data = self.folder / "data"
        self._pid_file = self._data / "postmaster.pid"
        self._password_file = self.folder / "password"
        self._port_file = self.folder / "port"
        self._in_use_file = self.folder / "in-use.lock"

    def start(self, database: str = "detl") -> str:
        """The URL of a database, after creating and starting whatever is missing."""
        with self._locked():
            port = self._serving_port() or self._launch()
            self._ensure_database(port, database)
            return self._url(port, database)

    def is_running(self) -> bool:
        return self._postmaster() is not None

    def stop(self) -> bool:
        """Roll back open transactions and shut down. False if the server was not running."""
        if not self.folder.is_dir():
            return False
        with self._locked():
            server = self._postmaster()
            if not server:
                return False
            with suppress(psutil.NoSuchProcess):
                server.process.send_signal(signal.SIGINT)
            if not wait_until(lambda: not is_alive(server.process), PATIENCE):
                raise self._failure("is still shutting down")
            return True

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            private_folder(self.folder)
            with FileLock(self.folder / "control.lock"):
                yield
        except (OSError, psutil.AccessDenied) as error:
            raise DetlError(
                f"The embedded database in {self.folder} cannot be used: {error}. "
                "Run detl as the user who created it, on a writable disk, or set DETL_DATABASE_URL."
            ) from None

    def _serving_port(self) -> int | None:
        """None if no server runs. Waits for one that is on its way up or down."""
        deadline = time.monotonic() + PATIENCE
        while server := self._postmaster():
            if pq.PGconn.ping(self._conninfo(server.port).encode()) == pq.Ping.OK:
                return server.port
            if time.monotonic() > deadline:
                raise self._failure("runs but does not accept connections")
            time.sleep(0.1)
        return None

    def _postmaster(self) -> _Postmaster | None:
        try:
            lines = self._pid_file.read_bytes().splitlines()
            process = psutil.Process(int(lines[0]))
            if process.name() == "postgres" and is_alive(process) and self._is_ours(process):
                return _Postmaster(process, int(lines[3]))
        except (FileNotFoundError, IndexError, ValueError, psutil.NoSuchProcess):
            pass
        return None

    def _is_ours(self, process: psutil.Process) -> bool:
        """After a reboot, or in a copy of the project, postmaster.pid may name some other server."""
        try:
            return self._data.samefile(process.cwd())
        except psutil.AccessDenied:  # even root may not look, in a container
            with self._in_use_file.open("a") as in_use:
                return not _try_lock(in_use)

    def _launch(self) -> int:
        programs = Programs.find(self._binaries, self.log)
        version = programs.major_version()
        if not self._data.exists():
            self._create(programs)
        self._check_version(version)
        for _ in range(3):
            port = free_port(self._last_port())
            with self._claimed() as descriptor:
                self._pid_file.unlink(missing_ok=True)
                started = programs.start(self._data, port, inherit=descriptor)
            if started:
                self._port_file.write_text(str(port))
                return port
            if free_port(port) == port:  # so the fault is not that someone else was quicker to take it
                break
        raise self._failure("did not start")

    @contextmanager
    def _claimed(self) -> Iterator[int]:
        """A lock for the server to inherit, which lasts until the last of its processes has ended.

        A pid cannot show that the data is unused: workers outlive a killed server, and another container's
        processes are invisible.
        """
        with self._in_use_file.open("a") as in_use:
            if not wait_until(lambda: _try_lock(in_use), timeout=30):
                raise DetlError(
                    f"{self._data} is in use by a server in another container, or by the remains of a killed one. "
                    "Run `detl down` there, or end those postgres processes."
                )
            yield in_use.fileno()

    def _create(self, programs: Programs) -> None:
        """The data folder gets its name last, so one that exists is complete and is never deleted here."""
        for abandoned in self.folder.glob("unfinished-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        write_private(self._password_file, secrets.token_hex(24))
        draft = Path(tempfile.mkdtemp(prefix="unfinished-", dir=self.folder))
        if not programs.initdb(draft, self._password_file):
            raise self._failure("could not be created")
        draft.rename(self._data)

    def _check_version(self, version: str) -> None:
        marker = self._data / "PG_VERSION"
        if not marker.is_file():
            raise DetlError(f"{self._data} is not a PostgreSQL data folder. Restore it, or move it away to start anew.")
        made_by = marker.read_text().strip()
        if made_by != version:
            raise DetlError(
                f"{self._data} was made by PostgreSQL {made_by}, and PostgreSQL {version} cannot open it. "
                f"Set DETL_POSTGRES_BIN to the bin folder of PostgreSQL {made_by}, or move it away to start anew."
            )

    def _last_port(self) -> int:
        try:
            return int(self._port_file.read_text())
        except (FileNotFoundError, ValueError):
            return 0

    def _ensure_database(self, port: int, name: str) -> None:
        try:
            with psycopg.connect(self._conninfo(port), autocommit=True) as connection:
                if not connection.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchone():
                    connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        except psycopg.Error:
            raise self._failure(f"did not let detl open the database {name}") from None

    def _conninfo(self, port: int) -> str:
        return f"{self._url(port, 'postgres')}?{PINNED_PARAMETERS}&options=&connect_timeout=30"

    def _url(self, port: int, database: str) -> str:
        if not self._password_file.is_file():
            raise DetlError(f"{self._password_file} is missing. Restore it, or move {self.folder} away to start anew.")
        return f"postgresql://{USER}:{self._password_file.read_text().strip()}@{LOOPBACK}:{port}/{database}"

    def _failure(self, what: str) -> DetlError:
        return DetlError(
            f"The embedded database {what}. The reason is at the end of {self.log}. "
            "Mend that, or set DETL_DATABASE_URL to use another server."
        )


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
