"""A real export, whose resources have more shapes than the sample hospital's."""

import gzip
import re
from functools import partial
from pathlib import Path

import loads
from baseline import floor_of
from bench import Bench, ratio, show

_UUID = re.compile(rb"[0-9a-f]{4}(?=[0-9a-f]{4}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")  # its first four digits


def export(bench: Bench) -> None:
    """A tenth of the input, as copies of the NDJSON files in --export"""
    if not bench.export:
        print("  Left out: name a folder with --export.")
        return
    resources = bench.size // 10
    history = bench.input(f"{bench.export.name}-{resources}", partial(_write, bench.export, resources))
    load = loads.Warehouse(bench, "varied", history).bulk()
    show("floor", floor := floor_of(bench, "varied", history / "day-0000", load))
    ratio("bulk load / floor", load.seconds / floor.seconds, most=2.75)
    bench.drop("varied")


def _write(source: Path, resources: int, folder: Path) -> None:
    """Each copy has ids of its own, if these are UUIDs."""
    texts = {
        path.name.removesuffix(".gz"): gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for path in source.glob("*.ndjson*")
    }
    if not (lines := sum(text.count(b"\n") for text in texts.values())):
        raise SystemExit(f"{source} has no NDJSON.")
    (folder / "day-0000").mkdir()
    for name, text in texts.items():
        between = _UUID.split(text.rstrip() + b"\n")
        with (folder / "day-0000" / name).open("wb") as file:
            file.writelines((b"%04x" % copy).join(between) for copy in range(-(-resources // lines)))
