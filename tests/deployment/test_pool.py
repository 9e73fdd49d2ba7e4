"""Behind a real PgBouncer."""

import os
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg
import pytest

from composed import needed
from detl.db.connections import Connection
from detl.system.processes import free_port, wait_until
from small_clinic import PEOPLE, set_up

TRACKED = ["application_name", "client_encoding", "DateStyle", "TimeZone", "standard_conforming_strings"]  # PgBouncer's
LEFT = """
SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val AND name <> ALL (%s)
UNION ALL SELECT 'a lock' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""


@contextmanager
def pooled(url, folder, **settings):
    server, port = urlsplit(url), free_port()
    settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": "", "auth_type": "any"}
    settings |= {"user": "nobody"} if os.geteuid() == 0 else {}
    target = f"host=127.0.0.1 port={server.port} user={server.username} password={server.password}"
    lines = ["[databases]", f"* = {target}", "[pgbouncer]", *(f"{name} = {value}" for name, value in settings.items())]
    (file := folder / "pgbouncer.ini").write_text("\n".join(lines))
    with subprocess.Popen([needed("pgbouncer"), "--quiet", file]) as process:
        try:
            assert wait_until(lambda: free_port(port) != port, 30)
            yield url.replace(f":{server.port}/", f":{port}/")
        finally:
            process.terminate()


def left_on_its_connections(url, count):
    connections = [psycopg.connect(url) for _ in range(count)]
    try:
        # Each transaction holds another.
        return [row for each in connections for row in each.execute(LEFT, [TRACKED])]
    finally:
        for each in connections:
            each.close()


@pytest.mark.parametrize("round_robin", [0, 1])
@pytest.mark.parametrize("open_already", [1, 2, 3])
def test_a_pool_by_transaction_is_refused_and_left_clean(site, tmp_path, round_robin, open_already):
    set_up(site)
    with pooled(site.url, tmp_path, pool_mode="transaction", server_round_robin=round_robin) as site.url:
        left_on_its_connections(site.url, open_already)
        for command in (["doctor"], ["run", "p"], ["quality"]):
            done = site.cli(*command)
            assert (done.returncode, "pool_mode = session" in done.stdout + done.stderr) == (1, True)
        assert left_on_its_connections(site.url, 4) == []


def test_a_pool_by_session_works(site, tmp_path):
    set_up(site)
    direct = site.url
    with pooled(direct, tmp_path, pool_mode="session") as site.url:
        assert [site.cli(*command).returncode for command in (["doctor"], ["run", "p"], ["verify", "p"])] == [0, 0, 0]
        assert left_on_its_connections(site.url, 4) == []
    site.url = direct
    assert site.count("person") == 2


def test_a_source_behind_a_pool_is_read_or_refused_and_left_clean(site, databases, tmp_path):
    set_up(site)
    with pooled(databases.empty(), tmp_path, pool_mode="transaction") as url:
        site.partner("g", "fhir-r4", {"type": "fhir-gateway", "url": url})
        assert "pool_mode = session" in site.cli("run", "g").stderr

        parts = urlsplit(url)
        site.connections["c"] = Connection("c", "postgres", parts.hostname, parts.port, parts.path[1:], "any", "any")
        site.layout(people="*id born:integer"), site.rules(PEOPLE)
        site.partner(source={"type": "csv", "connection": "c", "queries": {"people": "SELECT 'a' AS id, 1980 AS born"}})
        site.run()
        assert (site.count("person"), left_on_its_connections(url, 2)) == (1, [])
