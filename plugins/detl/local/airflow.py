"""A project's own Airflow, run in the background on loopback."""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from subprocess import DEVNULL

import msgspec
import psutil
import psycopg
from filelock import FileLock
from psycopg import sql

from detl.errors import DetlError, UsageError
from detl.local import airflow_settings
from detl.local.daemon import Daemon, end
from detl.local.embedded import PINNED_PARAMETERS
from detl.local.location import embedded_server
from detl.local.rest import AirflowApi, Login
from detl.project.folder import Project
from detl.system.processes import free_port, private_folder, wait_until, write_private

DEFAULT_PORT = 8080
_VERSION = version("apache-airflow-core")  # as a keeper found it: only `up` migrates the database for another

# -P keeps the working folder off the import path.
_AIRFLOW = (sys.executable, "-P", "-m", "airflow")
_PRELOADED = (sys.executable, "-P", "-m", "detl.orchestration.preloaded")
_KEEPER = (sys.executable, "-P", "-m", "detl.local.keeper")
_API_SERVER = "api-server"
# Not `airflow standalone`, and no log server: both listen on every interface.
_COMPONENTS = {_API_SERVER: [], "scheduler": ["--skip-serve-logs"], "dag-processor": []}
_FOLLOW = "follow"  # beside them, once a partner is followed
_STARTUP_TIMEOUT = 300


@dataclass
class _Record:
    """What `up` started, and with which settings."""

    port: int = DEFAULT_PORT
    fingerprint: str = ""
    daemons: dict[str, Daemon] = field(default_factory=dict)
    keeper: Daemon | None = None  # the process that starts them again
    is_foreground: bool = False  # it is a `detl up --foreground`

    def running(self) -> set[str]:
        return {name for name, daemon in self.daemons.items() if daemon.process()}


class LocalAirflow:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.home = project.state / "airflow"
        self._database = embedded_server(project)
        self._record_file = self.home / "processes.json"
        self._lock = FileLock(self.home / "control.lock")

    def environment(self) -> dict[str, str]:
        """A whole environment for a process that works against this Airflow. Starts the embedded database."""
        with self._locked():
            return self._environment(self._read_record().port)

    def prepare(self) -> None:
        """Create or migrate the metadata database, unless this version of Airflow already has."""
        wanted = f"Airflow {_VERSION}"
        # The note is kept in the database so that the two cannot part.
        note = "SELECT shobj_description(oid, 'pg_database') FROM pg_database WHERE datname = 'airflow'"
        with self._locked(), psycopg.connect(self._metadata_url(), autocommit=True) as connection:
            if connection.execute(note).fetchone() != (wanted,):
                self._migrate()
                connection.execute(sql.SQL("COMMENT ON DATABASE airflow IS {}").format(wanted))

    def up(self, port: int | None = None, *, foreground: bool = False) -> Login:
        """Start what is not running and wait until it is healthy. A new port or new DETL_* variables restart it.

        With `foreground`, the caller is its keeper. Else one is started.
        """
        with self._locked():
            chosen, before = self._choose_port(port), self._read_record()
            is_same = before.fingerprint == _fingerprint(self._environment(chosen))
            if before.is_foreground and before.keeper and before.keeper.process() and (foreground or not is_same):
                raise DetlError("`detl up --foreground` runs this project's Airflow. Change or stop it there.")
            if before.keeper and not is_same:  # even if this start fails, it must not bring the old settings back
                self._write_record(replace(before, keeper=None))
            self.prepare()
            try:
                login = self._start(chosen)
            except DetlError:
                # The API server binds its port only after seconds of imports, so another project may get there first.
                if port is not None or self._read_record().running() or free_port(chosen) == chosen:
                    raise
                login = self._start(free_port())
            if foreground or not (is_same and before.keeper and before.keeper.process()):
                keeper = Daemon.this() if foreground else self._start_keeper()
                self._write_record(replace(self._read_record(), keeper=keeper, is_foreground=foreground))
        if before.keeper != self._read_record().keeper:
            _dismiss(before.keeper)
        return login

    def is_kept_here(self) -> bool:
        keeper = self._read_record().keeper
        return bool(keeper and keeper.pid == os.getpid())

    def mend(self) -> list[str]:
        """For the keeper: starts what has ended, the database too. Returns what had."""
        if not self.home.is_dir():
            return []
        with self._locked():
            if not self.is_kept_here():
                return []
            record = self._read_record()
            missing = [name for name in self._commands() if name not in record.running()]
            ended = [name for name in missing if name in (*_COMPONENTS, *record.daemons)]
            ended += [] if self._database.is_running() else ["database"]
            if record.fingerprint != _fingerprint(self._environment(record.port)) or ended or missing:
                self._start(record.port)
            return ended

    def down(self) -> bool:
        """End what `up` started, but not the database. False if nothing was running."""
        if not self._record_file.exists():
            return False
        with self._locked():
            record = self._read_record()
            ended = _end(record.daemons)
            self._record_file.unlink(missing_ok=True)
        _dismiss(record.keeper)
        return ended

    def login(self) -> Login | None:
        """None unless every component is running."""
        record = self._read_record()
        return self._login(record.port) if record.running() >= set(_COMPONENTS) else None

    def log_file(self, component: str) -> Path:
        return self.home / f"{component}.log"

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            private_folder(self.home)
            with self._lock:
                yield
        except (OSError, psutil.AccessDenied) as error:
            raise self._unusable(error) from None
        except psycopg.Error:
            raise DetlError(f"Airflow's database does not answer. See {self._database.log}, and try again.") from None

    def _unusable(self, error: Exception) -> DetlError:
        return DetlError(
            f"The local Airflow in {self.home} cannot be used: {error}. "
            "Run detl as the user who created it, on a writable disk."
        )

    def _metadata_url(self) -> str:
        return f"{self._database.start('airflow')}?{PINNED_PARAMETERS}"

    def _environment(self, port: int) -> dict[str, str]:
        airflow_settings.create_missing_files(self.home)
        return airflow_settings.variables(self.project.home, self.home, self._metadata_url(), port)

    def _login(self, port: int) -> Login:
        return Login(airflow_settings.web_url(port), airflow_settings.USERNAME, airflow_settings.password(self.home))

    def _migrate(self) -> None:
        log = self.log_file("migrate")
        with log.open("wb") as output:
            command, environment = [*_AIRFLOW, "db", "migrate"], self.environment()
            done = subprocess.run(command, env=environment, cwd=self.home, stdin=DEVNULL, stdout=output, stderr=output)
        if done.returncode:
            raise DetlError(f"Airflow could not set up its database. The reason is at the end of {log}.")

    def _choose_port(self, wanted: int | None) -> int:
        record = self._read_record()
        running = record.running()
        if _API_SERVER in running and wanted in (None, record.port):
            return record.port
        if wanted is None:
            return free_port(record.port if running else DEFAULT_PORT)
        if not 0 < wanted < 65536:
            raise UsageError(f"{wanted} is not a port. Give a number from 1 to 65535.")
        if free_port(wanted) != wanted:
            raise DetlError(f"Port {wanted} is taken or reserved. Give another, or none to get a free one.")
        return wanted

    def _start(self, port: int) -> Login:
        environment = self._environment(port)
        record = self._read_record()
        if record.fingerprint != _fingerprint(environment):
            _end(record.daemons)
            record = replace(record, port=port, fingerprint=_fingerprint(environment), daemons={})
        commands = self._commands()
        missing = [name for name in commands if name not in record.running()]
        _end({name: record.daemons.pop(name) for name in missing if name in record.daemons})  # their orphans
        try:
            for name in missing:
                record.daemons[name] = Daemon.start(commands[name], environment, self.home, self.log_file(name))
                self._write_record(record)
            self._await_health(record)
        except BaseException:  # Ctrl-C too
            _end({name: daemon for name, daemon in record.daemons.items() if name in missing})
            raise
        return self._login(port)

    def _commands(self) -> dict[str, list[str]]:
        found = {
            name: [*(_AIRFLOW if name == _API_SERVER else _PRELOADED), name, *more]
            for name, more in _COMPONENTS.items()
        }
        return found | ({_FOLLOW: [sys.executable, "-P", "-m", "detl", _FOLLOW]} if self.project.followed() else {})

    def _start_keeper(self) -> Daemon:
        """With this process's variables, from which it makes the same settings."""
        environment = {**os.environ, "DETL_HOME": str(self.project.home)}
        return Daemon.start(_KEEPER, environment, self.home, self.log_file("keeper"))

    def _await_health(self, record: _Record) -> None:
        if not wait_until(lambda: not self._unready(record), _STARTUP_TIMEOUT, interval=0.5):
            for name in self._unready(record):
                raise DetlError(
                    f"Airflow's {name} was not healthy after {_STARTUP_TIMEOUT} seconds. "
                    f"See {self.log_file(name)}, then run `detl down` and `detl up`."
                )

    def _unready(self, record: _Record) -> list[str]:
        started = {}
        for name in _COMPONENTS:
            if not (process := record.daemons[name].process()):
                raise DetlError(f"Airflow's {name} ended while starting. The reason is in {self.log_file(name)}.")
            started[name] = process.create_time()
        if not record.daemons[_API_SERVER].listens_on(record.port):
            return [_API_SERVER]
        beats = AirflowApi(self._login(record.port)).heartbeats()
        if beats is None:
            return [_API_SERVER]
        # A killed component still counts as healthy for a while, so the heartbeat has to be its successor's.
        return [name for name in started if name != _API_SERVER and beats.get(name, 0) < started[name]]

    def _write_record(self, record: _Record) -> None:
        write_private(self._record_file, json.dumps(asdict(record)))

    def _read_record(self) -> _Record:
        try:
            return msgspec.json.decode(self._record_file.read_bytes(), type=_Record)
        except (FileNotFoundError, ValueError, msgspec.DecodeError):
            return _Record()
        except OSError as error:
            raise self._unusable(error) from None


def _end(daemons: dict[str, Daemon]) -> bool:
    """The API server goes last, so that interrupted tasks can still report to it."""
    workers = end([daemon for name, daemon in daemons.items() if name != _API_SERVER])
    return end([daemon for name, daemon in daemons.items() if name == _API_SERVER]) or workers


def _dismiss(keeper: Daemon | None) -> None:
    """Only the process itself, since what it has started may stay. It may be waiting for the lock."""
    if keeper and keeper.pid != os.getpid() and (process := keeper.process()):
        with suppress(psutil.NoSuchProcess):
            process.terminate()
        wait_until(lambda: not keeper.process(), 10)


def _fingerprint(environment: dict[str, str]) -> str:
    """Components that were started for another warehouse, port or database must not carry on."""
    settings = sorted(item for item in environment.items() if item[0].startswith(("AIRFLOW_", "DETL_")))
    return hashlib.sha256(json.dumps([_VERSION, settings]).encode()).hexdigest()
