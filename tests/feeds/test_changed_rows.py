"""Queries that are read from a watermark, on PostgreSQL and on MariaDB."""

import random
import shutil
import subprocess
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote, urlsplit

import psycopg
import pytest

import small_clinic
from detl.db.connections import Connection
from detl.errors import DetlError
from detl.system.processes import wait_until
from fake_partner import years
from seeds import SEEDS

THEN = datetime(2024, 3, 1, 12)


@pytest.fixture(scope="module")
def mariadb():
    pymysql = pytest.importorskip("pymysql", reason="PyMySQL is not installed")
    if not (program := shutil.which("mariadbd")):
        pytest.skip("MariaDB's mariadbd is not on the PATH")
    with TemporaryDirectory() as folder:
        options = [f"--datadir={folder}", f"--socket={folder}/socket", "--skip-networking", "--skip-grant-tables"]
        options += ["--innodb-log-file-size=4M", "--user=root"]
        server = subprocess.Popen([program, "--no-defaults", *options], stderr=subprocess.DEVNULL)
        try:
            assert wait_until(lambda: Path(folder, "socket").exists(), 60)
            yield partial(pymysql.connect, unix_socket=f"{folder}/socket", autocommit=True)
        finally:
            server.kill()
            server.wait()


@pytest.fixture(params=["postgres", "mysql"])
def execute(request, site, databases):
    """Runs a statement in the partner's database, which has the table `people`."""
    if request.param == "postgres":
        url = urlsplit(databases.empty())
        login = {"login": url.username, "password": unquote(url.password or "")}
        site.connections["x"] = Connection("x", "postgres", url.hostname, url.port, url.path[1:], **login)
        connection, time = psycopg.connect(url.geturl(), autocommit=True), "timestamp"
    else:
        connect = request.getfixturevalue("mariadb")
        site.connections["x"] = Connection("x", "mysql", open=partial(connect, database="ward"))
        connection, time = connect(), "datetime"
        for statement in ("DROP DATABASE IF EXISTS ward", "CREATE DATABASE ward", "USE ward"):
            connection.cursor().execute(statement)
    with closing(connection):
        run = connection.cursor().execute
        run(f"CREATE TABLE people (id varchar(9), born integer, changed {time} NULL, version integer, gone integer)")
        yield run


def set_up(site, changed="changed", flag=False, **query):
    columns = "people,id,text,yes,no,\npeople,born,integer,,no,\n" + "people,gone,text,,no,1\n" * flag
    site.write("include/rules/own/layout.csv", "table,column,type,key,identifier,delete_flag\n" + columns)
    site.rules(small_clinic.PEOPLE)
    sql = f"SELECT id, born, {changed}{', gone' * flag} FROM people WHERE id LIKE '%';"
    site.partner(source={"connection": "x", "queries": {"people": {"sql": sql, "changed": changed, **query}}})


def put(execute, id_, born, day, gone=0):
    execute("DELETE FROM people WHERE id = %s", [id_])
    when = None if day is None else THEN + timedelta(days=day)
    execute("INSERT INTO people VALUES (%s, %s, %s, %s, %s)", [id_, born, when, day and day * 10_000, gone])


def rows_read(site):
    return site.value("SELECT (counts -> 'records' ->> 'people')::integer FROM detl.part ORDER BY id DESC LIMIT 1")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("changed", "flag"), [("changed", False), ("version", True)])
def test_any_history_gives_what_the_table_has(site, execute, seed, changed, flag):
    chance, expected = random.Random(seed), {}
    set_up(site, changed, flag)
    for day in range(1, 6):
        for id_ in chance.sample("abcdefghijkl", 5):
            if day > 1 and chance.random() < 0.4:
                put(execute, id_, 1900, day, gone=1) if flag else execute("DELETE FROM people WHERE id = %s", [id_])
                expected.pop(id_, None)
            else:
                put(execute, id_, expected.setdefault(id_, 1950) + day, day)
                expected[id_] += day
        site.run()
        assert years(site) == expected
    assert site.unverified() == []


def test_only_changes_are_read_with_those_that_were_committed_late(site, execute):
    set_up(site)
    for n in range(1, 21):
        put(execute, f"p{n}", 1950, n)
    site.run()
    put(execute, "p1", 1951, 20 - 1 / 24)
    put(execute, "p2", 1952, None)
    put(execute, "p3", 1953, 100_000)  # a slip, which must not carry the watermark away
    site.run()
    assert rows_read(site) == 4
    put(execute, "p4", 1954, 21)
    site.run()
    assert [years(site)[f"p{n}"] for n in range(1, 6)] == [1951, 1952, 1953, 1954, 1950]


@pytest.mark.parametrize("execute", ["postgres"], indirect=True)
def test_what_the_column_misses_is_found(site, execute):
    set_up(site)
    put(execute, "a", 1950, 1)
    put(execute, "b", 1950, 9)
    site.run()
    put(execute, "restored", 1960, 2)
    site.run()
    assert set(years(site)) == {"a", "b", "restored"}
    put(execute, "a", 1951, 1)
    site.run()
    assert "person" in site.unverified()
    set_up(site, reconcile_days=0)
    site.run()
    assert years(site)["a"] == 1951


@pytest.mark.parametrize("execute", ["postgres"], indirect=True)
def test_a_column_that_cannot_be_followed_is_named(site, execute):
    put(execute, "a", 1950, 1)
    set_up(site)
    for changed, message in (("chnaged", 'no column "chnaged".*changed'), ("id", "needs a time or a whole number")):
        query = {"sql": "SELECT id, born, changed FROM people", "changed": changed}
        site.partner(source={"connection": "x", "queries": {"people": query}})
        with pytest.raises(DetlError, match=message):
            site.run()


@pytest.mark.parametrize("execute", ["postgres"], indirect=True)
def test_bad_rows_among_the_changes_are_judged_against_the_whole_table(site, execute):
    execute("INSERT INTO people SELECT n, 1950, '2024-01-01'::date - n FROM generate_series(1, 2000) AS n")
    set_up(site)
    query = {"sql": "SELECT nullif(id, 'none') AS id, born, changed FROM people", "changed": "changed"}
    site.partner(source={"connection": "x", "queries": {"people": query}}, validation="loose")
    site.run()
    execute("INSERT INTO people SELECT 'none', 1950, '2024-02-01' FROM generate_series(1, 12)")
    put(execute, "new", 1960, 1)
    site.run(accept=["rejected"])
    site.run()
    assert site.count("person") == 2001
