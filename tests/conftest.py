import itertools
import os
from pathlib import Path

import psycopg
import pytest

from detl.processes import collect_garbage_rarely
from detl.project import Settings
from detl.sample import write_vocabulary
from detl.vocabulary import athena
from detl.warehouse.embedded import EmbeddedServer
from detl.warehouse.install import open_warehouse
from site_under_test import Site

collect_garbage_rarely()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("DETL_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"No test may skip here: {report.longrepr}"
    return report


@pytest.fixture(autouse=True, scope="session")
def _own_environment(tmp_path_factory):
    """No test may reach the warehouse or the Airflow of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AIRFLOW") or name in ("DETL_HOME", "DETL_DATABASE_URL"):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("DETL_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("the public test data is missing: set DETL_TEST_DATA to its folder")
    return folder.resolve()


class Databases:
    """Fresh databases on one server. Copies of a template share its vocabulary and pseudonym key."""

    def __init__(self, url):
        self._url, self._numbers, self._templates, self.made = url, itertools.count(), {}, []

    def execute(self, statement):
        with psycopg.connect(self._url, autocommit=True) as connection:
            connection.execute(statement)

    def url(self, name):
        return f"{self._url.rpartition('/')[0]}/{name}"

    def empty(self, template="template1"):
        name = f"test{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        self.made.append(name)
        return self.url(name)

    def warehouse(self, vocabulary, version="5.4"):
        if (vocabulary, version) not in self._templates:
            settings = Settings(cdm_version=version)
            with open_warehouse(self.empty(), settings) as db:
                athena.load(db, settings, vocabulary)
            self._templates[vocabulary, version] = self.made.pop()
        return self.empty(self._templates[vocabulary, version])


@pytest.fixture(scope="session")
def _server(tmp_path_factory):
    binaries = os.environ.get("DETL_TEST_POSTGRES_BIN")
    server = EmbeddedServer(tmp_path_factory.mktemp("postgres"), binaries and Path(binaries))
    databases = Databases(server.start())
    for setting in ("fsync", "synchronous_commit", "full_page_writes", "autovacuum"):
        databases.execute(f"ALTER SYSTEM SET {setting} = off")
    databases.execute("SELECT pg_reload_conf()")
    yield databases
    server.stop()


@pytest.fixture
def databases(_server):
    yield _server
    while _server.made:
        _server.execute(f"DROP DATABASE {_server.made.pop()} WITH (FORCE)")


@pytest.fixture(scope="session")
def sample_vocabulary(tmp_path_factory):
    write_vocabulary(folder := tmp_path_factory.mktemp("vocabulary"))
    return folder


@pytest.fixture
def new_site(databases, sample_vocabulary, tmp_path):
    numbers = itertools.count()

    def make(vocabulary=sample_vocabulary, version="5.4"):
        return Site(tmp_path / f"site{next(numbers)}", databases.warehouse(vocabulary, version), version)

    return make


@pytest.fixture
def site(new_site):
    """A project without partners, and a warehouse with the sample vocabulary."""
    return new_site()
