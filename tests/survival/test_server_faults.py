"""PostgreSQL crashes, or runs out of disk."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from detl.errors import PassingError
from detl.system.processes import wait_until
from ordeal import STEPS, assert_as_bulk, deliver, set_up, take_all, watched
from own_server import crash, own_server

pytestmark = pytest.mark.long

BEFORE_PUBLISH, PUBLISH = STEPS[:-3], [("publish",)]
# Holds a publish after it has written the persons, visits and events.
HOLD = """
CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(60); RETURN NULL; END';
CREATE TRIGGER hold AFTER UPDATE ON condition_era EXECUTE FUNCTION hold()
"""


def test_a_crash_before_publish_and_one_during_it(tmp_path, sample_vocabulary):
    with own_server(tmp_path / "postgres", sample_vocabulary, tmp_path) as (server, site, bulk):
        set_up(site)
        with watched(site):
            take_all(site, BEFORE_PUBLISH)
            crash(server)
            with pytest.raises(PassingError):
                take_all(site, PUBLISH)
            server.start()
            take_all(site, PUBLISH)
        assert site.count("condition_occurrence") == 30

        deliver(site, 1)
        site.query(HOLD)
        with watched(site), ThreadPoolExecutor() as pool:
            take_all(site, BEFORE_PUBLISH)
            publishing = pool.submit(take_all, site, PUBLISH)
            assert wait_until(lambda: site.count("pg_stat_activity WHERE wait_event = 'PgSleep'"), 50)
            crash(server)
            assert isinstance(publishing.exception(), PassingError)
            server.start()
            assert site.query("SELECT year_of_birth, count(*) FROM person GROUP BY 1") == [(1950, 30)]
            assert site.count("detl.run WHERE watermark IS NOT NULL") == 1
            site.query("DROP TRIGGER hold ON condition_era")
            take_all(site, PUBLISH)
        assert_as_bulk(site, bulk, 1)


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("a small file system cannot be mounted: that takes root on Linux")
    yield folder
    subprocess.run(["umount", folder], check=True)


def test_a_full_disk_in_each_step(tmp_path, small_disk, sample_vocabulary):
    size, ballast, failed = 600, small_disk / "ballast", set()
    with own_server(small_disk / "postgres", sample_vocabulary, tmp_path) as (server, site, bulk):
        set_up(site, 0, size)
        site.run()
        deliver(site, 1, size)
        with watched(site):
            for step in STEPS[:-1]:
                with ballast.open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(small_disk).free - 2**14)
                try:
                    take_all(site, [step])
                except PassingError as error:
                    assert "No space left" in str(error) or "cannot be reached" in str(error) or "lost" in str(error)
                    failed.add(step[0])
                    ballast.unlink()
                    server.start()
                    take_all(site, [step])
                ballast.unlink(missing_ok=True)
        assert failed >= {"extract", "validate", "compute", "publish", "refresh_achilles"}
        assert_as_bulk(site, bulk, 1, size)
