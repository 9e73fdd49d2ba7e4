"""Keeping fifty of ATLAS's definitions up to date."""

import json
import shutil
import sys
import time
from functools import partial
from pathlib import Path
from random import Random
from statistics import median

import fhir_input
import loads
from bench import Bench, agree, digest, ratio, show

from detl.cohorts import refreshing
from detl.engine.warehouse.install import open_warehouse
from detl.pipeline import steps
from detl.pipeline.setup import Setup
from detl.project.folder import Project
from detl.sample.hospital import Hospital

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from cohort_tables import circes_script
from random_cohorts import definition

_COHORTS = 50


def cohorts(bench: Bench) -> None:
    """Fifty cohorts: in full, after days, and after days of one size in a tenth of the warehouse"""
    large, _, _ = loads.large_load(bench)
    large.rewind()
    drawn, folder = [definition(Random(n)) for n in range(_COHORTS)], bench.home / "include/cohorts"
    small = loads.Warehouse(bench, "small", loads.history(bench, bench.size // 10))
    small.bulk()
    for number, each in enumerate(drawn):
        (folder / f"{number:02}.json").write_text(json.dumps(each))
    show("the first refresh, which compiles them", _refresh(large))
    days = _days(large, large.history)
    followed = bench.query(large.name, digest("TABLE results.detl_cohort"))
    show("in full", full := _refresh(large, full=True))
    agree("members", followed, bench.query(large.name, digest("TABLE results.detl_cohort")))
    show("Circe's own scripts", _by_scripts(large, drawn))
    ratio("after a day / in full", median(days) / full, most=0.1)
    hospital = Hospital(round(bench.size / fhir_input.PER_PATIENT), day=fhir_input.DAYS, churn=0.0015)
    large_days = _days(large, bench.input(f"days-{bench.size}", partial(fhir_input.write_days, hospital=hospital)))
    show("the first refresh in a tenth of the warehouse", _refresh(small))
    ratio("after a day, in 10 times the warehouse", median(large_days) / median(_days(small, small.history)), most=1.5)
    shutil.rmtree(folder)


def _refresh(warehouse: loads.Warehouse, *, full: bool = False) -> float:
    project = Project.open(warehouse.bench.home)
    with open_warehouse(warehouse.bench.url_of(warehouse.name), project.settings) as db:
        started = time.monotonic()
        if errors := refreshing.errors(refreshing.refresh(db, project, full=full)):
            raise SystemExit(errors)
        return time.monotonic() - started


def _days(warehouse: loads.Warehouse, folder: Path) -> list[float]:
    project, seconds = Project.open(warehouse.bench.home), []
    for day in sorted(set(folder.glob("day-*")) - {folder / "day-0000"}):
        warehouse.deliver(day)
        with open_warehouse(warehouse.bench.url_of(warehouse.name), project.settings) as db:
            run = steps.run_all(Setup(project, project.partner(warehouse.name).accepting(["waiting"]), str), db)
            persons = db.value("SELECT count(*) FROM detl.touched_person WHERE run = %s", [run.id])
        seconds.append(_refresh(warehouse))
        show(f"after a day that changes {persons:,} persons", seconds[-1])
    return seconds


def _by_scripts(warehouse: loads.Warehouse, drawn: list[dict]) -> float:
    """Each on a connection of its own, as WebAPI runs them, but without nested loops."""
    bench, seconds = warehouse.bench, 0.0
    ours = "SELECT subject_id::integer, cohort_start_date, cohort_end_date FROM results.detl_cohort"
    ours += " JOIN results.detl_cohort_definition USING (cohort_definition_id) WHERE cohort_definition_name = "
    for number, script in enumerate(map(circes_script, drawn)):
        with open_warehouse(bench.url_of(warehouse.name), Project.open(bench.home).settings) as db:
            started = time.monotonic()
            db.run(f"SET enable_nestloop = off; {script}")
            seconds += time.monotonic() - started
            theirs = db.one(digest("SELECT subject_id, cohort_start_date, cohort_end_date FROM target"))
            agree(f"members of {number}", db.one(digest(f"{ours}'{number:02}'")), theirs)
    return seconds
