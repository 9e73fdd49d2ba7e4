"""Small batches in a process that stays warm, as a change feed would give them."""

import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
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

_BATCHES, _TIMED, _RESOURCES = 1000, 40, 100
_LARGE = 100_000  # rows
_SCANNED = "SELECT relid::regclass::text, seq_tup_read FROM pg_stat_user_tables"
CATALOG = "SELECT sum(pg_total_relation_size(oid))::float FROM pg_class WHERE relkind = 'r' AND oid < 16384"


def warm(bench: Bench) -> None:
    """Batches of 100 mixed resources in one process, which reads the project's files anew for each"""
    large, _, _ = loads.large_load(bench)
    large.rewind()
    with ProcessPoolExecutor(1) as pool:  # else the commands of later cases would report this process's memory
        pool.submit(_load, bench, large.name, large.source, large.history / "day-0001").result()


def _load(bench: Bench, name: str, source: Path, day: Path) -> None:
    bench.settle(name)
    bench.query(name, "SELECT pg_stat_reset()")
    project, seconds, sizes = Project.open(bench.home), [], {}
    counting = patch.object(psycopg.Cursor, "execute", autospec=True, side_effect=psycopg.Cursor.execute)
    with open_warehouse(bench.url_of(name), project.settings) as db:
        for number, lines in enumerate(_batches(day)):
            if number in (0, _BATCHES // 10, _BATCHES // 2):
                sizes[number] = bench.query(name, CATALOG)[0][0]
            (folder := source / f"{number + 1:04}").mkdir()
            (folder / "batch.ndjson").write_bytes(b"".join(lines))
            started = time.monotonic()
            with counting if number == _TIMED else nullcontext() as execute:
                steps.run_all(Setup(project, project.partner(name).accepting(["waiting"]), str), db)
            seconds.append(time.monotonic() - started)
            if execute:
                show("a batch", median(seconds[:_TIMED]), f"{execute.call_count:,} statements")
                ratio("batch / floor", median(seconds[:_TIMED]) / bench.kept["floor"], most=0.02)
    show(f"a batch, with {_BATCHES:,} files in the folder", median(seconds[-_TIMED:]))
    time.sleep(1)  # until the server has the statistics of the connection that ended
    table, rows = max(bench.query(name, _SCANNED), key=itemgetter(1))
    ratio(f"most rows that a batch scans, of {table}", rows / _BATCHES, most=_LARGE)
    sizes[_BATCHES] = bench.query(name, CATALOG)[0][0]
    print("  PostgreSQL's catalog:", ", ".join(f"{size / 2**20:.1f} MB after {n:,}" for n, size in sizes.items()))


def _batches(day: Path) -> list[list[bytes]]:
    lines = [line for path in sorted(day.glob("*.ndjson")) for line in path.read_bytes().splitlines(keepends=True)]
    mixed = iter(Random(0).choices(lines, k=_BATCHES * _RESOURCES))
    return [list(islice(mixed, _RESOURCES)) for _ in range(_BATCHES)]
