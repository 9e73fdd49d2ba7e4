"""Looking up Airflow connections, inside a task, in the web server or from the command line."""

import os
import sys
from contextlib import redirect_stdout
from functools import partial
from typing import Any

from detl.db.connections import Connection, Connections
from detl.errors import DetlError
from detl.project.folder import Project


def in_task(name: str) -> Connection:
    from airflow.sdk import BaseHook
    from airflow.sdk.exceptions import AirflowNotFoundException

    try:
        return _plain(name, BaseHook.get_connection(name))
    except AirflowNotFoundException:
        raise _unknown(name) from None


def in_server(name: str) -> Connection:
    """In a process that may open Airflow's database."""
    from airflow.models import Connection as Stored
    from airflow.sdk.exceptions import AirflowException

    try:
        return _plain(name, Stored.get_connection_from_secrets(name))
    except AirflowException:
        raise _unknown(name) from None


def for_command_line(project: Project) -> Connections:
    """Those of the Airflow that AIRFLOW_HOME names, else of the project's own."""
    return partial(_outside_task, project)


def _outside_task(project: Project, name: str) -> Connection:
    variable = os.environ.get(f"AIRFLOW_CONN_{name.upper()}")
    if "AIRFLOW_HOME" not in os.environ and "airflow" not in sys.modules:
        from detl.local.airflow import LocalAirflow
        from detl.local.airflow_settings import fernet_key

        local = LocalAirflow(project)
        if variable:
            os.environ["AIRFLOW_HOME"] = str(project.state / "airflow-client")
            os.environ.setdefault("AIRFLOW__CORE__FERNET_KEY", fernet_key())  # nothing is stored, but Airflow warns
        elif local.home.is_dir():
            os.environ.update(local.environment())
        else:
            raise DetlError(
                f'The connection "{name}" cannot be looked up. Set AIRFLOW_HOME to the folder of the Airflow that '
                f"has it, such as ~/airflow, or set the variable AIRFLOW_CONN_{name.upper()}."
            )
    with redirect_stdout(sys.stderr):  # Airflow logs to standard output
        return in_server(name)


def _unknown(name: str) -> DetlError:
    return DetlError(
        f'Airflow has no usable connection "{name}". Add it under Admin, Connections, '
        f"or set the variable AIRFLOW_CONN_{name.upper()}."
    )


def _plain(name: str, found: Any) -> Connection:
    place = (found.conn_type or "", found.host or "", found.port, found.schema or "")
    login = (found.login or "", found.password or "")
    return Connection(name, *place, *login, found.extra_dejson, lambda: found.get_hook().get_conn())
