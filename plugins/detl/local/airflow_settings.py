"""How the local Airflow is configured, and its secrets."""

import base64
import json
import os
import secrets
import sysconfig
from pathlib import Path

from detl.errors import DetlError
from detl.system.processes import LOOPBACK, write_private

USERNAME = "admin"

_PASSWORD_FILE = "passwords.json"
_KEY_FILE = "keys.json"

# Written once, so that the owner of a bigger machine can change it.
_AIRFLOW_CFG = f"""\
# Settings of this project's local Airflow. They apply after `detl down` and `detl up`.
# Addresses, folders, the database and the secrets are set by detl and cannot be changed here.

[core]
# Add others as name:role, with commas between. Airflow writes their passwords into {_PASSWORD_FILE}.
simple_auth_manager_users = {USERNAME}:admin
# Each worker is a process that is started in advance.
parallelism = 4
min_serialized_dag_update_interval = 0
dagbag_import_timeout = 120

[dag_processor]
parsing_processes = 1
refresh_interval = 5
# A partner file or a rule can change while the DAG file does not.
min_file_process_interval = 20
dag_file_processor_timeout = 180

[scheduler]
# How soon a task that `detl down` interrupted is taken up again.
orphaned_tasks_check_interval = 10

[database]
# The warehouse shares this server's connections.
sql_alchemy_pool_size = 3

[workers]
# A load may keep every core busy.
execution_api_timeout = 30
"""


def fernet_key() -> str:
    return base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()


def create_missing_files(home: Path) -> None:
    files = {
        "airflow.cfg": _AIRFLOW_CFG,
        _PASSWORD_FILE: json.dumps({USERNAME: secrets.token_hex(10)}),
        _KEY_FILE: json.dumps({"fernet": fernet_key(), "jwt": secrets.token_hex(64), "api": secrets.token_hex(32)}),
    }
    for name, text in files.items():
        if not (home / name).exists():
            write_private(home / name, text)


def password(home: Path) -> str:
    return _secret(home / _PASSWORD_FILE, USERNAME)


def web_url(port: int) -> str:
    return f"http://{LOOPBACK}:{port}"


def variables(project: Path, home: Path, database_url: str, port: int) -> dict[str, str]:
    """This process's environment, with whatever configures another Airflow replaced."""
    metadata = database_url.replace("postgresql:", "postgresql+psycopg:", 1)
    # Tasks report to the API server over HTTP, with a token that no proxy should see.
    no_proxy = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), LOOPBACK]))
    return {
        **{name: value for name, value in os.environ.items() if _passes_through(name)},
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]),
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
        "DETL_HOME": str(project),
        "AIRFLOW_HOME": str(home),
        "AIRFLOW_CONFIG": str(home / "airflow.cfg"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(project / "dags"),
        "AIRFLOW__CORE__PLUGINS_FOLDER": str(project / "plugins"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{web_url(port)}/execution/",
        "AIRFLOW__CORE__FERNET_KEY": _secret(home / _KEY_FILE, "fernet"),
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "False",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / _PASSWORD_FILE),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": metadata,
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_ASYNC": metadata,
        "AIRFLOW__API__HOST": LOOPBACK,
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": web_url(port),
        "AIRFLOW__API__SECRET_KEY": _secret(home / _KEY_FILE, "api"),
        "AIRFLOW__API_AUTH__JWT_SECRET": _secret(home / _KEY_FILE, "jwt"),
        "AIRFLOW__SCHEDULER__SCHEDULER_HEALTH_CHECK_SERVER_HOST": LOOPBACK,
        "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "False",
        # The default is one folder in /tmp for all users.
        "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH": str(home / "bundles"),
    }


def _passes_through(name: str) -> bool:
    """Connections do, since detl.yaml and partner files may name them."""
    return not name.startswith("AIRFLOW_") or name.startswith("AIRFLOW_CONN_")


def _secret(file: Path, name: str) -> str:
    try:
        return str(json.loads(file.read_bytes())[name])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise DetlError(
            f"{file} is damaged. Restore it, or delete it and run `detl down` and `detl up` to get a new one."
        ) from None
