"""A task or its connection ends without warning, at ever later points, until a try gets through."""

import itertools
import multiprocessing
import os
import random
import signal
import socket
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import psycopg
import pytest

from detl.errors import PassingError
from ordeal import STEPS, assert_as_bulk, deliver, set_up, take, take_all, watched
from seeds import SEEDS

pytestmark = pytest.mark.long


def killed_after(statements, site, step):
    """Whether the step was killed before it was done."""

    def task():
        with site.db() as db:
            count, execute = itertools.count(1), psycopg.Cursor.execute

            def fatal(*arguments, **options):
                result = execute(*arguments, **options)
                if next(count) == statements:
                    os.kill(os.getpid(), signal.SIGKILL)
                return result

            psycopg.Cursor.execute = fatal
            take(site, db, *step)

    (process := multiprocessing.get_context("fork").Process(target=task)).start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return bool(process.exitcode)


def results(site):
    return site.query("SELECT * FROM results.achilles_results WHERE analysis_id IN (1, 3, 200, 401) ORDER BY 1, 2")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_kill_9_in_every_step(site, new_site, seed):
    chance = random.Random(seed)
    set_up(site)
    for day, first in enumerate((3, 2)):
        deliver(site, day)
        with watched(site):
            for step in STEPS:
                statements = first
                while killed_after(statements, site, step):
                    statements += chance.randint(statements // 2, 2 * statements)
                assert statements > first, step
    assert_as_bulk(site, bulk := new_site(), 1)
    assert bulk.cli("achilles").returncode == 0
    assert results(site) == results(bulk) != []
    assert site.value("SELECT max(person_id) FROM person") == 31


@contextmanager
def cut_connection(site, should_cut):
    """The site's connections go through a relay, which drops one after passing on a message that `should_cut` picks."""
    url, port = site.url, urlsplit(site.url).port

    def relay(source, target, is_watched):
        with suppress(OSError), source:
            while data := source.recv(2**16):
                if is_watched and should_cut(data):
                    source.shutdown(socket.SHUT_RDWR)
                    target.sendall(data)
                    target.shutdown(socket.SHUT_WR)
                    return
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for ends in ((client, server, True), (server, client, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=relay, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        site.url = url.replace(f":{port}/", f":{listener.getsockname()[1]}/")
        try:
            yield
        finally:
            site.url = url
            listener.shutdown(socket.SHUT_RDWR)


def test_a_dropped_connection_costs_one_try(site, new_site):
    set_up(site)
    site.run()
    deliver(site, 1)
    with watched(site):
        for tries in itertools.count():
            count = itertools.count()
            with cut_connection(site, lambda _: next(count) == int(5 * 1.5**tries)), suppress(PassingError):  # noqa: B023
                site.run()
                break
    assert tries > 8
    assert_as_bulk(site, new_site(), 1)


def test_a_commit_whose_answer_is_lost_is_not_applied_twice(site, new_site):
    def is_the_commit(data):
        met.append(b"state = 'published', published_at" in data)
        return any(met) and b"COMMIT" in data

    set_up(site)
    take_all(site, STEPS[:-3])
    met = []
    with cut_connection(site, is_the_commit), pytest.raises(PassingError):
        take_all(site, [("publish",)])
    take_all(site, STEPS[-3:])
    assert site.query("SELECT created, updated FROM detl.run_table WHERE target = 'person'") == [(30, 0)]
    assert site.count("pg_indexes WHERE tablename = 'condition_occurrence'") > 1
    assert_as_bulk(site, new_site(), 0)
