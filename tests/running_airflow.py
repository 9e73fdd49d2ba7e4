"""A real Airflow for tests, driven over the REST API."""

from contextlib import contextmanager
from urllib.parse import quote

from detl.local.airflow import LocalAirflow
from detl.local.location import embedded_server
from detl.local.rest import AirflowApi
from detl.project.folder import Project
from site_under_test import Site

PATIENT_VIEW = {
    "resource": "Patient",
    "select": [{"column": [{"name": "id", "path": "id"}, {"name": "born", "path": "birthDate", "type": "integer"}]}],
}


@contextmanager
def started(home, sample_vocabulary):
    """A project on its embedded database, started as a user starts it."""
    site = Site(home, "")
    try:
        site.url = site.cli("db", "url").stdout.strip()
        assert site.cli("vocab", "load", sample_vocabulary).returncode == 0
        printed = site.process("up", DETL_DATABASE_URL="").stdout
        login = LocalAirflow(Project.open(site.home)).login()
        assert login.url in printed
        assert login.password in printed
        yield site, AirflowApi(login)
    finally:
        stopped = site.process("down").stdout
    assert stopped == "Stopped.\n"
    assert not embedded_server(Project.open(site.home)).stop()


def finished(api, dag, conf=None):
    api.wait_for_dag(dag)
    api.unpause(dag)
    run = api.trigger(dag, conf)
    return run, api.wait(dag, run)


def tries(api, dag, run):
    return {each["task_id"]: (each["state"], each["try_number"]) for each in api.task_instances(dag, run)}


def clear(api, dag, run, tasks, include_downstream=True):
    """Have these tasks and all that follow them run again, as the DAG now defines them."""
    which = {"dag_run_id": run, "task_ids": list(tasks), "include_downstream": include_downstream, "only_failed": False}
    api.post(f"dags/{dag}/clearTaskInstances", {**which, "dry_run": False, "run_on_latest_version": True})


def task_log(api, dag, run, task, try_number=1):
    path, lines = f"dags/{dag}/dagRuns/{quote(run, safe='')}/taskInstances/{task}/logs/{try_number}", []
    for entry in api.get(path, full_content=True)["content"]:
        lines.append(str(entry["event"]))
        lines += (f"{error['exc_type']}: {error['exc_value']}" for error in entry.get("error_detail") or ())
    return "\n".join(lines)
