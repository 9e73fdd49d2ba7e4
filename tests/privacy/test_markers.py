"""No identifier of the input shows in anything that the DAGs and the commands give out."""

import json
import re

import pytest

import marked_input
from detl.cdm.events import MATCH_FIELDS
from detl.local.location import embedded_server
from detl.project.folder import Project
from detl.system.processes import wait_until
from marked_input import MARKER
from running_airflow import clear, finished, started, task_log, tries

pytestmark = pytest.mark.airflow

PATIENTS = 10


def marked(folder):
    """The files that hold a marker."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    return [path.name for path in files if re.search(MARKER.encode(), path.read_bytes(), re.IGNORECASE)]


def xcoms(api):
    entries = api.get("dags/~/dagRuns/~/taskInstances/~/xcomEntries", limit=100)["xcom_entries"]
    path = "dags/{dag_id}/dagRuns/{run_id}/taskInstances/{task_id}/xcomEntries/{key}"
    return [api.get(path.format(**each)) for each in entries]


def test_no_marker_reaches_the_cdm_results_logs_xcoms_reports_or_export(tmp_path, sample_vocabulary):
    with started(tmp_path / "project", sample_vocabulary) as (site, api):
        marked_input.write_csv(site.home / "data/clinic", PATIENTS)
        marked_input.write_fhir(site.home / "data/hospital", PATIENTS)
        assert {"patients.csv", "conditions.csv", "payer_transitions.csv", "all.ndjson"} <= {
            *marked(site.home / "data")
        }
        common = {"schedule": None, "match": list(MATCH_FIELDS)}
        site.partner("clinic", "synthea-csv", **common)
        site.partner("hospital", "fhir-r4", conformance="sample", **common)

        run, _ = finished(api, "detl_clinic")
        assert tries(api, "detl_clinic", run)["validate"][0] == "failed"
        assert f"patients.csv line {PATIENTS + 2} (birthdate)" in task_log(api, "detl_clinic", run, "validate")
        out = tmp_path / "out"
        out.mkdir()
        (out / "refused.csv").write_text(site.cli("problems", "clinic").stdout)
        site.partner("clinic", "synthea-csv", validation="loose", **common)
        clear(api, "detl_clinic", run, ["validate"])
        assert wait_until(lambda: api.state("detl_clinic", run) == "success", 600, 1)

        commands = [("run", "hospital")]  # which prints what its many tasks would log
        commands += [(name, each) for name in ("status", "problems") for each in ("clinic", "hospital")]
        commands += [("quality", "--json"), ("links", "--all"), ("unmapped", "--output", out / "codes.csv")]
        commands += [("report", "--output", out / "report.html"), ("export", out / "export", "--no-vocabulary")]
        for number, command in enumerate(commands):
            done = site.cli(*command)
            assert done.stdout, done.stderr
            (out / f"printed{number}").write_text(done.stdout + done.stderr)
        assert site.count("person") >= 2 * PATIENTS
        assert site.count("device_exposure WHERE detl_partner = 'hospital'") == 1
        passed = xcoms(api)
        assert passed
        (out / "airflow.json").write_text(json.dumps([passed, api.get("assets/events"), api.get("variables")]))

        assert marked(out) == []
        assert marked(site.home / ".detl/airflow") == []
        assert not re.search(MARKER, embedded_server(Project.open(site.home)).log.read_text())
        holding = site.holding(MARKER)
        assert {table.partition(".")[0] for table in holding} == {"detl_clinic", "detl_hospital"}  # staging alone
