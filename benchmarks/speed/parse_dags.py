"""Times, after the imports, one building of the current project's DAGs, then that of empty ones of the same shape."""

import json
import os
import time
from pathlib import Path


def main() -> None:
    os.environ["AIRFLOW_HOME"] = str(Path(".detl/parsing").resolve())
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import DAG, Param

    from detl.orchestration.dags import partner_dags
    from detl.orchestration.preloaded import preload

    preload()
    with DAG(
        "warm", schedule="@daily", params={"mode": Param("auto", enum=["auto"])}
    ):  # Airflow imports more at its first DAG
        EmptyOperator(task_id="first")
    started = time.perf_counter()
    dags = partner_dags()
    ours = time.perf_counter() - started
    for name, dag in dags.items():
        with DAG(f"empty_{name}", schedule=None):
            tasks = {task.task_id: EmptyOperator(task_id=task.task_id) for task in dag.tasks}
            for task in dag.tasks:
                tasks[task.task_id].set_upstream([tasks[each] for each in task.upstream_task_ids])
    empty = time.perf_counter() - started - ours
    count = sum(len(dag.tasks) for dag in dags.values())
    print(json.dumps({"ours": ours, "empty": empty, "dags": len(dags), "tasks": count}))


if __name__ == "__main__":
    main()
