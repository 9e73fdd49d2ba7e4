"""A project and its warehouse, as a task or a callback opens them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airflow.sdk.exceptions import AirflowFailException

from detl.db.session import Db
from detl.engine.warehouse.install import open_warehouse
from detl.errors import DetlError, PassingError, without_values
from detl.local.location import warehouse_url
from detl.orchestration import connections
from detl.project.folder import Project
from detl.system import workers
from detl.system.processes import collect_garbage_rarely


@contextmanager
def opened(home: str) -> Iterator[tuple[Project, Db]]:
    """Only a passing fault is left for Airflow to retry."""
    collect_garbage_rarely()
    try:
        project = Project.open(Path(home))
        with open_warehouse(warehouse_url(project, connections.in_task), project.settings) as db:
            yield project, db
    except (PassingError, OSError, MemoryError):
        raise
    except DetlError as error:
        raise AirflowFailException(str(error)) from None
    except Exception as error:
        if type(error).__module__.startswith("airflow"):
            raise
        raise AirflowFailException(without_values(error)) from None
    finally:
        workers.stop()
