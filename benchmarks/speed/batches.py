"""Small batches in a process that stays warm, as a change feed would give them."""

import time
from itertools import islice
from operator import itemgetter
from pathlib import Path
from random import Random
from statistics import median
from unittest.mock import patch

import loads
import psycopg
from bench import Bench, ratio, show

from detl.engine.warehouse.install import open_warehouse
from detl.pipeline import steps
from detl.pipeline.setup import Setup
from detl.project.folder import Project

_BATCHES, _RESOURCES = 40, 100
_LARGE = 100_000  # rows
_SCANNED = "SELECT relid::regclass::text, seq_tup_read FROM pg_stat_user_tables"
CATALOG = "SELECT sum(pg_total_relation_size(oid))::float FROM pg_class WHERE relkind = 'r' AND oid < 16384"


def warm(bench: Bench) -> None:
    """Batches of 100 mixed resources in one process, which reads the project's files anew for each"""
    large, _, _ = loads.large_load(bench)
    large.rewind()
    bench.settle(large.name)
    bench.query(large.name, "SELECT pg_stat_reset()")
    project, seconds, before = Project.open(bench.home), [], bench.query(large.name, CATALOG)[0][0]
    counting = patch.object(psycopg.Cursor, "execute", autospec=True, side_effect=psycopg.Cursor.execute)
    with open_warehouse(bench.url_of(large.name), project.settings) as db:

        def load(number: int, lines: list[bytes]) -> None:
            (large.source / f"{number:04}").mkdir()
            (large.source / f"{number:04}" / "batch.ndjson").write_bytes(b"".join(lines))
            started = time.monotonic()
            steps.run_all(Setup(project, project.partner(large.name).accepting(["waiting"]), str), db)
            seconds.append(time.monotonic() - started)

        *timed, last = _batches(large.history / "day-0001")
        for number, lines in enumerate(timed, 1):
            load(number, lines)
        with counting as execute:
            load(_BATCHES, last)
    show("a batch", median(seconds), f"{execute.call_count:,} statements")
    ratio("batch / floor", median(seconds) / bench.kept["floor"], most=0.02)
    time.sleep(1)  # until the server has the statistics of the connection that ended
    table, rows = max(bench.query(large.name, _SCANNED), key=itemgetter(1))
    ratio(f"most rows that a batch scans, of {table}", rows / _BATCHES, most=_LARGE)
    growth = bench.query(large.name, CATALOG)[0][0] - before
    print(f"  PostgreSQL's catalog grew by {growth / 2**20:.1f} MB in {_BATCHES} batches")


def _batches(day: Path) -> list[list[bytes]]:
    lines = [line for path in sorted(day.glob("*.ndjson")) for line in path.read_bytes().splitlines(keepends=True)]
    mixed = iter(Random(0).choices(lines, k=_BATCHES * _RESOURCES))
    return [list(islice(mixed, _RESOURCES)) for _ in range(_BATCHES)]
