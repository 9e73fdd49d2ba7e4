import os
import pwd
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest

from detl.errors import DetlError
from detl.local.embedded import EmbeddedServer
from detl.system.processes import is_alive, wait_until

pytestmark = pytest.mark.long

START = """
import pathlib, sys
from detl.local.embedded import EmbeddedServer
print(EmbeddedServer(pathlib.Path(sys.argv[1])).start())
"""
ROOT = os.geteuid() == 0


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    server = EmbeddedServer(tmp_path_factory.mktemp("embedded") / 'it\'s a "$folder" ü' / "postgres")
    yield server
    server.stop()


@pytest.fixture
def fresh(tmp_path):
    server = EmbeddedServer(tmp_path / "postgres")
    yield server
    server.stop()


def value(url, query):
    with psycopg.connect(url) as connection:
        cursor = connection.execute(query)
        return cursor.fetchone()[0] if cursor.description else None


def postmaster(server):
    return psutil.Process(int((server.folder / "data" / "postmaster.pid").read_text().split()[0]))


def start_elsewhere(folder, prefix=()):
    return subprocess.Popen([*prefix, sys.executable, "-c", START, folder], stdout=subprocess.PIPE, text=True)


def test_a_second_start_finds_the_same_server(shared):
    url, process = shared.start(), postmaster(shared)
    assert (shared.start(), postmaster(shared)) == (url, process)
    assert value(url, "SELECT current_user || '@' || current_database()") == "detl@detl"


def test_it_holds_further_databases(shared):
    assert value(shared.start("other"), "SELECT current_database()") == "other"


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("listen_addresses", "127.0.0.1"),
        ("unix_socket_directories", ""),
        ("server_encoding", "UTF8"),
        ("fsync", "on"),
        ("synchronous_commit", "on"),
        ("wal_buffers", "64MB"),
        ("wal_level", "minimal"),
    ],
)
def test_settings(shared, setting, expected):
    assert value(shared.start(), f"SHOW {setting}") == expected


def test_only_the_private_password_lets_one_in(shared):
    url = shared.start()
    password = urlsplit(url).password
    with pytest.raises(psycopg.OperationalError, match="authentication failed"):
        psycopg.connect(url, password="wrong")
    assert stat.S_IMODE((shared.folder / "password").stat().st_mode) == 0o600
    assert password not in " ".join(postmaster(shared).cmdline()) + shared.log.read_text()


def test_variables_meant_for_another_server_are_ignored(shared, monkeypatch):
    shared.stop()
    monkeypatch.setenv("PGSSLMODE", "require")
    monkeypatch.setenv("PGDATA", str(shared.folder / "elsewhere"))
    monkeypatch.setenv("PGOPTIONS", "-c no_such_setting=1")
    assert shared.start()


def test_the_log_holds_no_values(shared):
    url = shared.start()
    with pytest.raises(psycopg.DataError):
        value(url, "SELECT 'Jane Roe'::int")
    with pytest.raises(psycopg.OperationalError), psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE t (name text CHECK (pg_terminate_backend(pg_backend_pid(), 1000)))")
        with connection.cursor().copy("COPY t FROM STDIN") as copy:
            copy.write_row(["Jane Roe"])
    assert "terminating connection" in shared.log.read_text()
    assert "Jane Roe" not in shared.log.read_text()


def test_it_runs_unprivileged_and_opens_no_folder(tmp_path, fresh):
    tmp_path.chmod(0o700)
    fresh.start()
    uid = postmaster(fresh).uids().effective
    assert uid not in {user.pw_uid for user in pwd.getpwall()} if ROOT else uid == os.geteuid()
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path, fresh.folder, fresh.folder / "data")} == {0o700}


def test_it_needs_only_the_rights_of_a_default_container(fresh):
    rights = ["setpriv", "--bounding-set=-all,+chown,+dac_override,+fowner,+kill,+setgid,+setuid,+setpcap"]
    urls = [start_elsewhere(fresh.folder, rights if ROOT else []).communicate(timeout=120)[0] for _ in range(2)]
    assert urls[0] == urls[1]
    assert value(urls[0].strip(), "SELECT 1") == 1


def test_an_ordinary_user_keeps_their_server():
    # Root cannot lend its interpreter to another user, so this one reads through a capability.
    user = "--reuid=1 --regid=1 --clear-groups --securebits=+no_setuid_fixup"
    as_user = f"setpriv {user} --inh-caps=+dac_override --ambient-caps=+dac_override".split() if ROOT else []
    owner = 1 if ROOT else os.geteuid()
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, owner, -1)
        server = EmbeddedServer(Path(home) / "postgres")
        try:
            url = start_elsewhere(server.folder, as_user).communicate(timeout=120)[0].strip()
            assert server.stop()
            assert server.start() == url
            assert {path.stat().st_uid for path in server.folder.rglob("*")} == {owner}
        finally:
            server.stop()


def test_simultaneous_callers_get_one_server_that_outlives_them(fresh):
    callers = [start_elsewhere(fresh.folder) for _ in range(3)]
    urls = {caller.communicate(timeout=120)[0].strip() for caller in callers}
    assert urls == {fresh.start()}
    assert os.getsid(postmaster(fresh).pid) != os.getsid(0)


def test_stop_says_whether_it_ran(shared, fresh):
    shared.start()
    assert [shared.stop(), shared.stop(), fresh.stop()] == [True, False, False]
    assert not fresh.folder.exists()


def test_the_port_is_kept_unless_taken(shared):
    url = shared.start()
    shared.stop()
    assert shared.start() == url
    shared.stop()
    with socket.create_server(("127.0.0.1", urlsplit(url).port)):
        moved = shared.start()
    assert moved != url
    assert value(moved, "SELECT 1") == 1


def test_commits_survive_a_crash(shared):
    value(shared.start(), "CREATE TABLE kept AS SELECT 7 AS n")
    process = postmaster(shared)
    process.kill()
    wait_until(lambda: not is_alive(process), 10)
    assert value(shared.start(), "SELECT n FROM kept") == 7


@pytest.mark.parametrize(
    "content", ["", "rubbish", f"{os.getpid()}\n/data\n0\n1\n"], ids=["empty", "rubbish", "reused"]
)
def test_a_stale_pid_file_is_no_obstacle(shared, content):
    shared.start()
    shared.stop()
    (shared.folder / "data" / "postmaster.pid").write_text(content)
    assert not shared.stop()
    assert value(shared.start(), "SELECT 1") == 1


def test_a_copy_is_a_server_of_its_own(shared, fresh):
    shared.start()
    shared.stop()
    shutil.copytree(shared.folder, fresh.folder)
    url = shared.start()
    shutil.copy(shared.folder / "data" / "postmaster.pid", fresh.folder / "data")
    assert not fresh.stop()
    assert fresh.start() != url
    assert value(url, "SELECT 1") == 1


def test_an_interrupted_creation_is_repeated(fresh):
    leftover = fresh.folder / "unfinished-1"
    leftover.mkdir(parents=True)
    (leftover / "PG_VERSION").write_text("18\n")
    assert value(fresh.start(), "SELECT 1") == 1
    assert not leftover.exists()


def test_data_of_another_version_is_refused(fresh):
    (fresh.folder / "data").mkdir(parents=True)
    (fresh.folder / "data" / "PG_VERSION").write_text("14\n")
    with pytest.raises(DetlError, match=r"made by PostgreSQL 14.*DETL_POSTGRES_BIN"):
        fresh.start()


def test_missing_programs_are_named(fresh, tmp_path, monkeypatch):
    monkeypatch.setenv("DETL_POSTGRES_BIN", str(tmp_path))
    with pytest.raises(DetlError, match="has no program initdb"):
        fresh.start()


def test_a_failed_start_names_the_log(fresh):
    fresh.start()
    fresh.stop()
    (fresh.folder / "data" / "postgresql.auto.conf").write_text("shared_buffers = plenty\n")
    with pytest.raises(DetlError, match=r"did not start.*server\.log"):
        fresh.start()
    assert "plenty" in fresh.log.read_text()
