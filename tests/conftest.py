import itertools
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from databases import Databases
from detl.local.embedded import EmbeddedServer
from detl.sample.vocabulary import write_vocabulary
from detl.system.processes import collect_garbage_rarely
from site_under_test import Site

collect_garbage_rarely()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "shared_data" in item.fixturenames:
            item.add_marker("public")
        if not any(map(item.get_closest_marker, ("airflow", "public", "long"))):
            item.add_marker("quick")
    # These take long and come last by name, where one worker would run them while the others idle.
    items.sort(key=lambda item: item.path.parent.name not in ("web", "upgrade"))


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


@pytest.fixture(scope="session")
def _server(tmp_path_factory):
    """In memory where there is room, since the tests make and drop many files."""
    binaries, memory = os.environ.get("DETL_TEST_POSTGRES_BIN"), Path("/dev/shm")
    has_room = memory.is_dir() and shutil.disk_usage(memory).free > 2**33
    with TemporaryDirectory(dir=memory if has_room else tmp_path_factory.getbasetemp()) as folder:
        server = EmbeddedServer(Path(folder), binaries and Path(binaries))
        databases = Databases(server.start())
        databases.hasten()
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


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
