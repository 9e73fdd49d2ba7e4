"""What Airflow's own database says of a partner's DAG."""

from airflow.models import DagModel, DagRun, TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select

from detl.operations import attempts
from detl.operations.overview import Dag


def dag_of(partner: str, runs: int, name: str | None = None) -> Dag:
    """With so many of its latest runs, or with the one of that name."""
    id_ = f"detl_{partner}"
    started = select(DagRun.run_id, DagRun.state, DagRun.start_date, DagRun.end_date, DagRun.run_after)
    started = started.where(DagRun.dag_id == id_, DagRun.run_id == name if name else DagRun.start_date.is_not(None))
    failed = select(TaskInstance.run_id, TaskInstance.task_id).filter_by(dag_id=id_, state="failed")
    with create_session() as session:
        dag = session.execute(select(DagModel.is_stale, DagModel.is_paused).filter_by(dag_id=id_)).first()
        found = session.execute(started.order_by(DagRun.start_date.desc()).limit(runs)).all()
        tasks = session.execute(failed.where(TaskInstance.run_id.in_([each.run_id for each in found]))).all()
    by_name = {
        run: attempts.DagRun(state, start or due, end, sorted(task for of, task in tasks if of == run))
        for run, state, start, end, due in found
    }
    return Dag(bool(dag and not dag.is_stale), bool(dag and dag.is_paused), by_name)
