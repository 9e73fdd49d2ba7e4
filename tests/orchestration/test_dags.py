"""Parsing a project's DAG files, in a process that can reach no database."""

import json
import os
import subprocess
import sys

import pytest

from site_under_test import Site

pytestmark = pytest.mark.airflow

PARSE = """
import json, sys, psycopg
def refuse(*arguments, **options):
    raise SystemExit("a database was opened")
psycopg.connect = psycopg.Connection.connect = refuse
from airflow.dag_processing.dagbag import DagBag
from airflow.providers_manager import ProvidersManager
bag = DagBag(sys.argv[1])
dags = {
    name: {
        "edges": {task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks},
        "docs": {task.task_id: task.doc_md for task in dag.tasks},
        "form": list(dag.params),
    }
    for name, dag in bag.dags.items()
}
fields = [name for name in ProvidersManager().connection_form_widgets if "__fhir__" in name]
json.dump({"dags": dags, "errors": bag.import_errors, "fields": fields}, open(sys.argv[2], "w"))
"""


def test_each_sound_partner_has_a_dag_and_the_faulty_ones_an_import_error(tmp_path):
    site = Site(tmp_path / "project", "")
    site.layout(a="id")
    site.rules(
        "rule first middle\nPRIMARY a | a.id\nv = '{{ x }}'\nrule second own.result\nPRIMARY middle | middle.v\nv = now()"
    )
    site.partner("own")
    site.partner("synthea", "synthea-csv")
    site.partner("twin", "synthea-csv", schedule=None)
    site.partner("server", "fhir-r4", {"type": "fhir-server", "connection": "absent"})
    site.partner("cron", schedule="every day")
    site.partner("lost", "synthea")
    command = [sys.executable, "-c", PARSE, site.home / "dags", tmp_path / "found.json"]
    subprocess.run(
        command, env={**os.environ, "AIRFLOW_HOME": str(tmp_path / "airflow")}, check=True, capture_output=True
    )
    found = json.loads((tmp_path / "found.json").read_text())

    assert sorted(found["dags"]) == ["detl_own", "detl_server", "detl_synthea", "detl_twin"]
    assert found["dags"]["detl_own"]["edges"] == {
        "begin": [],
        "extract.a": ["begin"],
        "extract_share": ["extract.a"],
        "validate": ["extract_share"],
        "rule.first": ["validate"],
        "rule.second": ["rule.first"],
        "publish": ["rule.first", "rule.second"],
        "watermark": ["publish"],
        "achilles": ["watermark"],
        "quality": ["watermark"],
        "cohorts": ["publish"],
        "cohort_errors": ["cohorts"],
    }
    assert "'{{ x }}' AS \"v\"" in found["dags"]["detl_own"]["docs"]["rule.first"]
    assert "One visit per encounter" in found["dags"]["detl_synthea"]["docs"]["rule.encounters"]
    assert 'FROM "detl_<partner>"."encounters"' in found["dags"]["detl_twin"]["docs"]["rule.encounters"]
    assert {"extract.Patient", "extract.Observation"} < set(found["dags"]["detl_server"]["edges"])
    assert found["dags"]["detl_server"]["form"] == [
        "mode",
        "begin",
        "end",
        "resource_types",
        "extract_date",
        "allow_deletes",
        "accept",
    ]
    ((file, error),) = found["errors"].items()
    assert file.endswith("detl_partner_errors.py")
    assert "cron.yaml (schedule)" in error
    assert 'Did you mean "synthea-csv"?' in error
    assert "extra__fhir__token_url" in found["fields"]
    assert not (site.home / ".detl").exists()
