"""The commands that start and stop the local servers: `up`, `down` and `demo`."""

import os
import shlex
import shutil
import sys
import sysconfig
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detl.cdm.events import MATCH_FIELDS
from detl.cli import opening
from detl.cli.cohorts import funnel_lines, move_lines
from detl.cli.project import create_project
from detl.cohorts.definitions import FOLDER
from detl.errors import DetlError, UsageError
from detl.local.location import embedded_server
from detl.project.folder import Project
from detl.reports import summary
from detl.state import history, link_report

if TYPE_CHECKING:
    from detl.local.rest import AirflowApi

_FOLDER = "detl-demo"
_TRIAL = "kidney-trial"
_SETTINGS = "web_saving: true\nlinkage:\n  precedence: [hospital, clinic, plan]\n"
_MARK = ".detl-demo"
_PARTNERS = {"clinic": ("csv", "synthea-csv"), "hospital": ("fhir-files", "fhir-r4"), "plan": ("csv", "claims")}


def up(
    port: Annotated[int | None, typer.Option(help="Default: 8080, or any free one.")] = None,
    foreground: Annotated[
        bool, typer.Option("--foreground", help="Stay until stopped, then stop everything. For systemd.")
    ] = False,
) -> None:
    """Start Airflow's web UI and scheduler, and the embedded database, in the background on this machine only."""
    from detl.local.airflow import LocalAirflow
    from detl.local.keeper import keep

    airflow = LocalAirflow(Project.open())
    print("Starting Airflow. This takes about half a minute.", file=sys.stderr)
    login = airflow.up(port, foreground=foreground)
    if not foreground:
        print(f"Airflow:  {login.url}\nUser:     {login.username}\nPassword: {login.password}")
        print("A new DAG is paused until you switch it on or trigger it. `detl down` stops everything.")
        return
    _say(f"Airflow is at {login.url}. The passwords are in {airflow.home / 'passwords.json'}.")  # not in a journal
    keep(airflow)
    if airflow.is_kept_here():  # else `detl down` is at it
        stop(airflow.project)


def down() -> None:
    """Stop Airflow and the embedded database. Their data stays."""
    print("Stopped." if stop(Project.open()) else "Nothing was running.")


def stop(project: Project) -> bool:
    from detl.local.airflow import LocalAirflow

    return any([LocalAirflow(project).down(), embedded_server(project).stop()])


def demo(
    patients: Annotated[int, typer.Option(min=10, max=100_000, help="For the clinic, and for the hospital.")] = 100,
    keep: Annotated[bool, typer.Option("--keep", help="Leave Airflow running, to look at the DAGs.")] = False,
) -> None:
    """Load a synthetic clinic, hospital and health plan through Airflow: in bulk, then a day of changes."""
    from detl.local.airflow import LocalAirflow
    from detl.local.rest import AirflowApi
    from detl.sample.hospital import Hospital

    had_url = os.environ.pop("DETL_DATABASE_URL", None)  # the sample vocabulary must not reach a real warehouse
    project = _new_project(Path(os.environ.get("DETL_HOME") or ".") / _FOLDER)
    clinic, hospital, data = Hospital(patients, seed=1), Hospital(patients, seed=2), project.home / "data"
    try:
        _say(f"Writing {patients} synthetic patients as CSV, and {patients} more as FHIR, to {data}")
        clinic.write_csv(data / "clinic")
        hospital.write_fhir(data / "hospital" / "day-0000")
        _say(f"A health plan has claims for {hospital.write_claims(data / 'plan')} of the hospital's patients")
        _load_vocabulary(project)
        _say("Starting Airflow")
        login = LocalAirflow(project).up()
        _run_dags(project, AirflowApi(login), "Bulk load")
        clinic.next_day().write_csv(data / "clinic")
        hospital.next_day().write_fhir_changes(data / "hospital")
        hospital.next_day().write_claims(data / "plan")
        _run_dags(project, AirflowApi(login), "One day later")
    finally:
        if not keep:
            stop(project)
    if keep:
        _say(f"\nAirflow is at {login.url}, user {login.username}, password {login.password}.")
    # In full, since whoever started it with `uv run` has no detl on their PATH.
    program = shutil.which("detl", path=sysconfig.get_path("scripts"))
    command = shlex.join([program] if program else [sys.executable, "-m", "detl"])
    command = f"{'DETL_DATABASE_URL= ' if had_url else ''}DETL_HOME={shlex.quote(str(project.home))} {command}"
    _say(f"\nTo see the DAGs, to get the CDM's address, and to stop both:\n  {command} up\n  {command} db url")
    _say(f"  {command} down")


def _say(text: str) -> None:
    print(text, flush=True)


def _new_project(folder: Path) -> Project:
    from detl.sample.insurer import CLAIMS_RULES

    if (folder / _MARK).exists():
        stop(Project.open(folder))
        if set(Project.open(folder).partner_names()) - set(_PARTNERS):
            raise UsageError(f"{folder} has partners of yours. Move it away, since the demo would replace it.")
        shutil.rmtree(folder)
    elif folder.exists():
        raise UsageError(f"{folder} exists, and is not an earlier demo. Run the demo in another folder.")
    create_project(folder)
    (folder / _MARK).touch()
    (folder / "detl.yaml").write_text(_SETTINGS, encoding="utf-8")
    shutil.copytree(CLAIMS_RULES, folder / "include" / "rules" / "claims", copy_function=shutil.copyfile)
    (folder / FOLDER / f"{_TRIAL}.sql").write_bytes(files("detl.sample").joinpath(f"{_TRIAL}.sql").read_bytes())
    for name, (type_, rules) in _PARTNERS.items():
        text = f"source:\n  type: {type_}\n  path: data/{name}\nrules: {rules}\nschedule: null\n"
        text += f"match: [{', '.join(MATCH_FIELDS)}]\n"
        (folder / "include" / "partners" / f"{name}.yaml").write_text(text, encoding="utf-8")
    return Project.open(folder)


def _load_vocabulary(project: Project) -> None:
    from detl.sample.vocabulary import write_vocabulary
    from detl.vocabulary import athena

    write_vocabulary(folder := project.home / "data" / "vocabulary")
    with opening.warehouse(project) as db:
        athena.load(db, project.settings, folder)


def _run_dags(project: Project, api: "AirflowApi", title: str) -> None:
    from detl.cohorts.lists import screening_list

    _say(f"\n{title}")
    started, runs = {}, []
    for name in _PARTNERS:
        api.wait_for_dag(f"detl_{name}")
        api.unpause(f"detl_{name}")
        started[name] = api.trigger(f"detl_{name}")
    for name, run_id in started.items():
        if api.wait(f"detl_{name}", run_id, timeout=3600) != "success":
            raise DetlError(f"The DAG detl_{name} failed. Its logs are in {project.state / 'airflow' / 'logs'}.")
        with opening.warehouse(project) as db:
            run = history.named_run(db, name, run_id)
            assert run
            runs.append(run.id)
            report = history.report(db, run.id)
        records = sum(counts.get("records", 0) for counts in report.inputs.values())
        _say(f"  detl_{name} ({report.mode}) read {records:,} records")
        _say("\n".join(f"    {line}" for line in summary.tables(report)))
    with opening.warehouse(project) as db:
        linked, trial = link_report.links(db), screening_list(db, project.settings, _TRIAL)
    _say(f"  Persons linked across partners: {linked.persons:,} (pairs by pass: {summary.counts(linked.passes)})")
    _say("\n  ".join([f"  The screening list of {_TRIAL}:", *funnel_lines(trial.summary)]))
    if any(each.run not in runs for each in trial.moves):
        _say("\n  ".join(["  Since the day before:", *move_lines([m for m in trial.moves if m.run in runs])]))
