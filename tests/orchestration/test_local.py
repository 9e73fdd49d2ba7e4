import dataclasses
import json
import os
import socket
import stat
import subprocess
import sys
import time
from unittest.mock import Mock
from urllib.parse import urlsplit

import psutil
import pytest
import requests

from detl.errors import DetlError, PassingError
from detl.local import airflow as local
from detl.local.airflow import LocalAirflow
from detl.local.daemon import Daemon, end
from detl.local.embedded import EmbeddedServer
from detl.local.keeper import trim_logs
from detl.local.rest import AirflowApi, ApiError, Login
from detl.project.folder import Project
from detl.system.processes import free_port, is_alive, wait_until
from running_airflow import clear, task_log

pytestmark = pytest.mark.airflow

DAG = """
import os, pathlib
from airflow.sdk import DAG, task

with DAG("trivial", schedule=None):
    @task
    def first(dag_run=None):
        print("hello", dag_run.conf["name"])

    @task
    def second():
        if not pathlib.Path(os.environ["DETL_HOME"], "mended").exists():
            raise ValueError("not mended yet")

    @task
    def third():
        pass

    first() >> second() >> third()
"""
SLEEP = [sys.executable, "-c", "import time; time.sleep(120)"]


@pytest.fixture
def airflow(tmp_path):
    home = tmp_path / "my project"
    (home / "dags").mkdir(parents=True)
    (home / "detl.yaml").touch()
    airflow = LocalAirflow(Project.open(home))
    yield airflow
    airflow.down()
    database(airflow).stop()


@pytest.fixture
def other_airflow(tmp_path, monkeypatch):
    """The variables of a user who has an Airflow of their own, and a proxy that is down."""
    other = tmp_path / "other"
    monkeypatch.setenv("AIRFLOW_HOME", str(other))
    monkeypatch.setenv("AIRFLOW_CONFIG", str(other / "airflow.cfg"))
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", f"sqlite:///{other}/airflow.db")
    monkeypatch.setenv("AIRFLOW__LOGGING__BASE_LOG_FOLDER", str(other / "logs"))
    monkeypatch.setenv("AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS", "True")
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.delenv("NO_PROXY", raising=False)
        yield other


def database(airflow):
    return EmbeddedServer(airflow.project.state / "postgres")


def daemons(airflow):
    saved = json.loads((airflow.home / "processes.json").read_text())
    return {name: Daemon(**fields) for name, fields in saved["daemons"].items()}


def working_in(folder):
    return [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(folder)]


def test_importing_does_not_import_airflow():
    code = "import sys, detl.local.airflow; sys.exit('airflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_another_airflows_variables_have_no_say(airflow, other_airflow, monkeypatch):
    monkeypatch.setenv("AIRFLOW__API__HOST", "0.0.0.0")
    environment = airflow.environment()
    assert not [name for name, value in environment.items() if str(other_airflow) in value]
    assert environment["AIRFLOW__API__HOST"] == "127.0.0.1"
    assert urlsplit(environment["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"]).port == urlsplit(database(airflow).start()).port


def test_the_warehouse_and_connections_pass_through(airflow, monkeypatch):
    passed = {"DETL_DATABASE_URL": "postgresql:///warehouse", "AIRFLOW_CONN_OMOP": "postgresql:///omop"}
    for name, value in passed.items():
        monkeypatch.setenv(name, value)
    assert airflow.environment().items() >= {**passed, "DETL_HOME": str(airflow.project.home)}.items()


def test_secrets_are_private_and_lasting(airflow):
    assert airflow.environment() == LocalAirflow(airflow.project).environment()
    assert {stat.S_IMODE(file.stat().st_mode) for file in airflow.home.glob("*.json")} == {0o600}


def test_nothing_runs_in_a_new_project(airflow):
    assert (airflow.login(), airflow.down(), airflow.project.state.exists()) == (None, False, False)


def test_a_taken_port_is_refused(airflow):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(DetlError, match=r"Port \d+ is taken"):
        airflow.up(taken.getsockname()[1])


def test_a_failed_start_names_the_log_and_leaves_nothing(airflow, monkeypatch):
    stand_in = "import sys, time; sys.argv[1] == 'db' or sys.argv[1] == 'scheduler' or time.sleep(120)"
    for launcher in ("_AIRFLOW", "_PRELOADED"):
        monkeypatch.setattr(local, launcher, (sys.executable, "-c", stand_in))
    with pytest.raises(DetlError, match=r"scheduler\.log"):
        airflow.up(free_port())
    assert not working_in(airflow.home)
    assert airflow.login() is None


def test_in_the_foreground_it_restarts_its_database_and_a_signal_stops_all(airflow):
    """With stand-ins for Airflow's components."""
    code = f"""
from detl.cli import main
from detl.local import airflow, keeper
airflow._AIRFLOW = airflow._PRELOADED = {SLEEP!r}
airflow.LocalAirflow.prepare = airflow.LocalAirflow._await_health = lambda *_: None
keeper._LOOK = 0.2
main()
"""
    command, home = [sys.executable, "-c", code, "up", "--foreground"], airflow.project.home
    with subprocess.Popen(command, cwd=home, stdout=subprocess.PIPE, text=True) as service:
        try:
            said = service.stdout.readline()
            assert airflow.login().url in said and airflow.login().password not in said
            second = subprocess.run(command, cwd=home, capture_output=True, text=True)
            assert (second.returncode, "Change or stop it there" in second.stderr) == (1, True)
            assert database(airflow).stop()
            assert wait_until((database(airflow).folder / "data/postmaster.pid").exists, 60)
        finally:
            service.terminate()
    assert (service.returncode, working_in(airflow.home), database(airflow).stop()) == (0, [], False)


def test_a_keeper_brings_back_no_old_settings_and_starts_no_other_airflow(airflow, monkeypatch):
    """With stand-ins for Airflow's components, and this process as the keeper."""
    for name in ("_AIRFLOW", "_PRELOADED"):
        monkeypatch.setattr(local, name, SLEEP)
    monkeypatch.setattr(LocalAirflow, "prepare", lambda _: None)
    monkeypatch.setattr(LocalAirflow, "_await_health", lambda *_: None)
    monkeypatch.setattr(LocalAirflow, "_start_keeper", lambda _: Daemon.this())
    airflow.up()
    assert airflow.is_kept_here()

    with monkeypatch.context() as upgraded:
        upgraded.setattr(local, "version", lambda _: "99")
        before = daemons(airflow)
        airflow.mend()
        assert daemons(airflow) == before

    monkeypatch.setenv("DETL_DATABASE_URL", "postgresql://another")
    monkeypatch.setattr(LocalAirflow, "prepare", Mock(side_effect=DetlError("No.")))
    with pytest.raises(DetlError):
        airflow.up()
    assert (airflow.is_kept_here(), airflow.mend()) == (False, [])


def test_logs_are_bounded(airflow):
    ages = {"dag_id=a/run_id=old/1.log": 91, "dag_id=a/run_id=new/1.log": 89, "dag_processor/2020-01-01/a.log": 4}
    for name, days in ages.items():
        (path := airflow.home / "logs" / name).parent.mkdir(parents=True)
        path.touch()
        for each in (path, path.parent):
            os.utime(each, (time.time() - days * 86_400,) * 2)
    with airflow.log_file("scheduler").open("ab", buffering=0) as open_log:
        open_log.write(b"x" * 21 * 2**20)
        trim_logs(airflow)
        open_log.write(b"next")
    assert airflow.log_file("scheduler").read_text() == "next"
    assert (airflow.home / "scheduler.log.1").stat().st_size == 21 * 2**20
    assert {each.name for each in airflow.home.glob("logs/*/*")} == {"run_id=new"}


def test_a_reused_pid_is_left_alone(tmp_path):
    stranger = Daemon.start(SLEEP, {}, tmp_path, tmp_path / "log")
    assert not end([dataclasses.replace(stranger, started=stranger.started - 1, folder="/elsewhere")])
    assert end([stranger])


def test_orphans_are_ended_but_not_a_database_they_started(airflow):
    folder = database(airflow).folder
    code = f"""
import pathlib, subprocess
from detl.local.embedded import EmbeddedServer
EmbeddedServer(pathlib.Path({str(folder)!r})).start()
subprocess.Popen({SLEEP!r})
"""
    home = airflow.project.home
    daemon = Daemon.start([sys.executable, "-c", code], {}, home, home / "log")
    assert wait_until(lambda: not daemon.process(), 120)
    assert end([daemon])
    assert not working_in(home)
    assert database(airflow).stop()


def test_an_absent_server_is_a_passing_fault():
    with socket.socket() as silent, pytest.raises(PassingError, match="detl up"):
        silent.bind(("127.0.0.1", 0))
        AirflowApi(Login(f"http://127.0.0.1:{silent.getsockname()[1]}", "admin", "secret")).get("dags")


def test_up_runs_a_dag_and_down_leaves_nothing(airflow, other_airflow, monkeypatch):
    (airflow.project.home / "dags" / "trivial.py").write_text(DAG)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(local, "DEFAULT_PORT", taken.getsockname()[1])
        login = airflow.up()
    started = daemons(airflow)
    assert (airflow.up(), airflow.login(), daemons(airflow)) == (login, login, started)

    api = AirflowApi(login)
    api.wait_for_dag("trivial")
    assert [dag["dag_id"] for dag in api.get("dags")["dags"]] == ["trivial"]
    api.unpause("trivial")
    run = api.trigger("trivial", {"name": "world"})
    assert api.wait("trivial", run, 180) == "failed"
    assert "hello world" in task_log(api, "trivial", run, "first", 1)
    assert "ValueError: not mended yet" in task_log(api, "trivial", run, "second", 1)

    scheduler, workers = started["scheduler"].process(), started["scheduler"].family()
    scheduler.kill()
    assert wait_until(lambda: daemons(airflow).get("scheduler", started["scheduler"]) != started["scheduler"], 60, 0.5)
    assert airflow.up() == login
    assert [name for name, daemon in daemons(airflow).items() if daemon != started[name]] == ["scheduler"]
    assert not any(map(is_alive, workers))

    (airflow.project.home / "mended").touch()
    clear(api, "trivial", run, ["second"])
    assert api.wait("trivial", run, 180) == "success"
    tries = {task["task_id"]: task["try_number"] for task in api.task_instances("trivial", run)}
    assert tries == {"first": 1, "second": 2, "third": 1}

    listening = {
        tuple(connection.laddr)
        for connection in psutil.net_connections()
        if connection.status == psutil.CONN_LISTEN and connection.pid in {p.pid for p in working_in(airflow.home)}
    }
    assert listening == {("127.0.0.1", urlsplit(login.url).port)}
    assert requests.get(f"{login.url}/api/v2/dags", proxies={"http": ""}, timeout=30).status_code == 401
    with pytest.raises(ApiError, match="401"):
        AirflowApi(dataclasses.replace(login, password="wrong")).get("dags")

    everyone = [process for daemon in daemons(airflow).values() for process in daemon.family()]
    assert [airflow.down(), airflow.down()] == [True, False]
    assert not any(map(is_alive, everyone))
    assert not working_in(airflow.home)
    assert not other_airflow.exists()
    assert database(airflow).stop()
