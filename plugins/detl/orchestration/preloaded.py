"""Airflow's command line with detl imported beforehand.

The scheduler forks a process for each task, and the DAG processor one for each reading of a file. Each would import
the same modules anew, which takes longer than most rules do.
"""

import gc
import importlib

_MODULES = (
    "detl.orchestration.dags",
    "detl.sources.tables.csv_files",
    "detl.sources.resources.fhir_files",
    "detl.rules.compile.compiler",
    "detl.rules.analysis.identifiers",
    "detl.rules.ownership",
    "detl.cohorts.compiling",
    "sqlglot.dialects.postgres",
)


def preload() -> None:
    for name in _MODULES:
        importlib.import_module(name)
    gc.freeze()  # else each fork's first collection copies all of their memory


if __name__ == "__main__":
    from airflow.__main__ import main  # not for a task's worker processes, which import this module too

    preload()
    main()  # type: ignore[no-untyped-call]
