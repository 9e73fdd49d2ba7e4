"""Bulk loads and days of the sample hospital."""

import os
import re
import shutil
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

import fhir_input
import orjson
from baseline import floor_of
from bench import DETL, Bench, Timing, agree, ratio, show

from detl.sample.hospital import Hospital

_CSV_ROWS, _CSV_PER_PATIENT = 2_000_000, 66.6
_SECONDS = re.compile(rb':[0-9]{2}Z"')


@dataclass
class Warehouse:
    """A FHIR partner in a database of its own."""

    bench: Bench
    name: str
    history: Path
    template: str = "sample"

    @property
    def source(self) -> Path:
        return self.bench.home / "data" / self.name

    def deliver(self, day: Path) -> None:
        shutil.copytree(day, self.source / f"{len(list(self.source.glob('*'))):04}", copy_function=os.link)

    def bulk(self) -> Timing:
        self.bench.create(self.name, self.template)
        self.bench.partner(self.name, "fhir-files", "fhir-r4", self.source)
        shutil.rmtree(self.source, ignore_errors=True)
        self.deliver(self.history / "day-0000")
        load = self.bench.run(self.name)
        show(f"bulk load of {sum(load.records.values()):,} resources", load)
        return load

    def keep(self) -> None:
        self.bench.create(f"{self.name}_kept", self.name)

    def rewind(self) -> None:
        """To just after the bulk load, which was kept."""
        self.bench.create(self.name, f"{self.name}_kept")
        for day in sorted(self.source.iterdir())[1:]:
            shutil.rmtree(day)

    def days(self, folder: Path | None = None, *, reports: bool = False) -> list[Timing]:
        timings = []
        for day in sorted(set((folder or self.history).glob("day-*")) - {self.history / "day-0000"}):
            self.deliver(day)
            timings.append(self.bench.run(self.name, reports=reports))
            show(f"day {len(timings)}: {sum(timings[-1].records.values()):,} resources", timings[-1])
        return timings

    def verify(self) -> None:
        """Ends the benchmark unless a load from scratch gives the same rows."""
        self.bench.timed(*DETL, "verify", self.name, database=self.name)


def history(bench: Bench, resources: int) -> Path:
    return bench.input(f"fhir-{resources}", partial(fhir_input.write_history, resources=resources))


def usual(days: list[Timing]) -> float:
    return median(day.seconds for day in days[1:])


def fhir(bench: Bench) -> None:
    """FHIR: a bulk load, days of changes, and a run without any"""
    large = Warehouse(bench, "large", history(bench, bench.size))
    load = large.bulk()
    large.keep()
    show("floor", floor := floor_of(bench, large.name, large.history / "day-0000", load))
    _check_counts(bench, large.name, floor.json, ("Patient", "person"), ("Encounter", "visit_occurrence"))
    days = large.days()
    show("no change", still := bench.run(large.name))
    agree("tables that a run without changes writes", [still.json["tables"]], [{}])
    ratio("bulk load / floor", load.seconds / floor.seconds, most=2.75)
    ratio("first day / floor", days[0].seconds / floor.seconds, most=0.25)
    ratio("later day / floor", usual(days) / floor.seconds, most=0.25)
    ratio("no change / floor", still.seconds / floor.seconds, most=0.025)
    ratio("disk of the partner's tables / the CDM's", _disk(bench, "detl_large") / _disk(bench, "cdm"), most=2)
    ratio("peak memory of a process, in MB", load.megabytes, most=200)
    bench.kept |= {"large": (large, load, days), "floor": floor.seconds}


def _disk(bench: Bench, schema: str) -> float:
    tables = f"pg_class WHERE relkind = 'r' AND relnamespace = '{schema}'::regnamespace"
    return bench.query("large", f"SELECT sum(pg_total_relation_size(oid))::float FROM {tables}")[0][0]


def large_load(bench: Bench) -> tuple[Warehouse, Timing, list[Timing]]:
    if "large" not in bench.kept:
        fhir(bench)
    return bench.kept["large"]


def scaling(bench: Bench) -> None:
    """Days with Achilles and the quality checks, and days of one size in a tenth of the warehouse"""
    large, large_bulk, _ = large_load(bench)
    large.rewind()
    show("the first reports", bench.run(large.name, reports=True))
    ratio("day with reports / floor", usual(large.days(reports=True)) / bench.kept["floor"], most=0.35)
    hospital = Hospital(round(bench.size / fhir_input.PER_PATIENT), day=fhir_input.DAYS, churn=0.0015)
    folder = bench.input(f"days-{bench.size}", partial(fhir_input.write_days, hospital=hospital))
    large_days = large.days(folder, reports=True)
    small = Warehouse(bench, "small", history(bench, bench.size // 10))
    small_bulk = small.bulk()
    show("the first reports", bench.run(small.name, reports=True))
    small_days = small.days(reports=True)
    small.verify()
    ratio("bulk load, 10 times the input", large_bulk.seconds / small_bulk.seconds, most=12)
    ratio("day with reports, in 10 times the warehouse", usual(large_days) / usual(small_days), most=1.5)


def csv(bench: Bench) -> None:
    """CSV: a bulk load, and then snapshots in which all files are written anew"""
    hospital, source = Hospital(round(bench.scaled(_CSV_ROWS) / _CSV_PER_PATIENT)), bench.home / "data" / "clinic"

    def snapshot(day: int) -> Timing:
        written = bench.input(f"csv-{hospital.patients}-{day}", replace(hospital, day=day).write_csv)
        shutil.rmtree(source, ignore_errors=True)
        shutil.copytree(written, source, copy_function=os.link)
        return bench.run("clinic")

    bench.create("clinic")
    bench.partner("clinic", "csv", "synthea-csv", source)
    load = snapshot(0)
    show(f"bulk load of {sum(load.records.values()):,} rows", load)
    show("floor", floor := floor_of(bench, "clinic", source, load))
    _check_counts(bench, "clinic", floor.json, ("patients", "person"), ("encounters", "visit_occurrence"))
    days = [snapshot(day) for day in (1, 2)]
    for day in days:
        changed = sum(sum(counts.values()) for counts in day.json["tables"].values())
        show(f"a snapshot that changes {changed:,} rows of the CDM", day)
    ratio("bulk load / floor", load.seconds / floor.seconds, most=2.5)
    ratio("slower snapshot / bulk load", max(day.seconds for day in days) / load.seconds, most=0.25)
    bench.drop("clinic")


def crossover(bench: Bench) -> None:
    """A tenth of the input: all resources of some of the patients are updated, then loaded as a day or in bulk"""
    base = Warehouse(bench, "base", history(bench, bench.size // 10))
    base.bulk()
    base.deliver(base.history / "day-0001")
    bench.run(base.name)
    for sixteenths in (2, 8, 16):
        name = f"updates-{bench.size}-{sixteenths}"
        base.deliver(bench.input(name, partial(_write_updates, base.history / "day-0000", sixteenths)))
        rows = []
        for mode in ("incremental", "bulk"):
            bench.create("trial", base.name)
            options = ("--mode", mode, "--accept", "rival-files")  # so many updates look like a second snapshot
            run = bench.timed(*DETL, "run", base.name, "--json", "--skip-reports", *options, database="trial")
            show(f"{sixteenths / 16:.0%} of the patients, {mode}", run)
            rows.append(run.json["tables"])
        agree("changed rows", *rows)
        shutil.rmtree(max(base.source.iterdir()))
    bench.drop("trial"), bench.drop(base.name)


def _write_updates(state: Path, sixteenths: int, folder: Path) -> None:
    """Every time moves by some seconds, so that the rows really change."""
    for path in state.iterdir():
        with path.open("rb") as lines, (folder / path.name).open("wb") as file:
            for line in lines:
                found = orjson.loads(line)
                patient = (found.get("subject") or found.get("patient") or {}).get("reference", f"/{found['id']}")
                if int(patient.rpartition("/")[2][0], 16) < sixteenths:
                    found["meta"]["lastUpdated"] = "2030-01-01T00:00:00Z"
                    file.write(_SECONDS.sub(b':59Z"', orjson.dumps(found)) + b"\n")


def _check_counts(bench: Bench, database: str, read: dict[str, int], *pairs: tuple[str, str]) -> None:
    """The floor's rows are detl's own, so the input has a say too."""
    for given, table in pairs:
        agree(f"numbers of {given}", [(read[given],)], bench.query(database, f"SELECT count(*) FROM cdm.{table}"))
