"""The part of Airflow's REST API that it takes to run a DAG and see how it went."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import quote

import requests

from detl.errors import DetlError, PassingError
from detl.system.processes import wait_until

_POLL = 1  # seconds


@dataclass(frozen=True)
class Login:
    url: str
    username: str
    password: str = field(repr=False)


class ApiError(DetlError):
    """Airflow refused a request."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class AirflowApi:
    """Paths start below /api/v2, as in `get("dags")`."""

    def __init__(self, login: Login) -> None:
        self._login = login
        self._token: str | None = None

    def get(self, path: str, **params: Any) -> Any:
        return self._call("GET", path, params=params)

    def post(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        return self._call("POST", path, json=body)

    def patch(self, path: str, body: Mapping[str, Any]) -> Any:
        return self._call("PATCH", path, json=body)

    def heartbeats(self) -> dict[str, float] | None:
        """When each healthy component last reported, as a Unix time. None if the API server does not answer."""
        try:
            health = self._send("GET", "api/v2/monitor/health")
        except DetlError:
            return None
        return {
            name.replace("_", "-"): datetime.fromisoformat(beat).timestamp()
            for name, part in health.items()
            if part and part["status"] == "healthy" and (beat := part.get(f"latest_{name}_heartbeat"))
        }

    def wait_for_dag(self, dag_id: str, timeout: float = 120) -> None:
        if not wait_until(lambda: self._has_dag(dag_id), timeout, _POLL):
            errors = self.get("importErrors")["import_errors"]
            reasons = "".join(f"\n{error['filename']}: {error['stack_trace'].strip()}" for error in errors)
            raise DetlError(f"Airflow found no DAG {dag_id} in {timeout:g} seconds. Check the dags folder.{reasons}")

    def unpause(self, dag_id: str) -> None:
        self.patch(_path("dags", dag_id), {"is_paused": False})

    def trigger(self, dag_id: str, conf: Mapping[str, Any] | None = None) -> str:
        """The new run's id."""
        run = self.post(_path("dags", dag_id, "dagRuns"), {"logical_date": None, "conf": conf or {}})
        return str(run["dag_run_id"])

    def state(self, dag_id: str, run_id: str) -> str:
        return str(self.get(_path("dags", dag_id, "dagRuns", run_id))["state"])

    def wait(self, dag_id: str, run_id: str, timeout: float = 600) -> str:
        """The run's final state: "success" or "failed"."""
        if not wait_until(lambda: self.state(dag_id, run_id) in ("success", "failed"), timeout, _POLL):
            raise DetlError(
                f"The run {run_id} of {dag_id} is still {self.state(dag_id, run_id)} after {timeout:g} seconds. "
                f"Follow it at {self._login.url}, and check that the DAG is not paused."
            )
        return self.state(dag_id, run_id)

    def task_instances(self, dag_id: str, run_id: str) -> list[dict[str, Any]]:
        path = _path("dags", dag_id, "dagRuns", run_id, "taskInstances")
        found: list[dict[str, Any]] = []
        while page := self.get(path, offset=len(found), limit=100, order_by="id")["task_instances"]:
            found += page
        return found

    def _has_dag(self, dag_id: str) -> bool:
        try:
            return not self.get(_path("dags", dag_id))["is_stale"]
        except ApiError as error:
            if error.status != 404:
                raise
            return False

    def _call(self, method: str, path: str, **options: Any) -> Any:
        if not self._token:
            credentials = {"username": self._login.username, "password": self._login.password}
            self._token = self._send("POST", "auth/token", json=credentials)["access_token"]
        return self._send(method, f"api/v2/{path.lstrip('/')}", **options)

    def _send(self, method: str, path: str, **options: Any) -> Any:
        with requests.Session() as session:
            session.trust_env = False  # neither a proxy nor ~/.netrc has a part in a call to loopback
            session.headers["Accept"] = "application/json"
            if self._token:
                session.headers["Authorization"] = f"Bearer {self._token}"
            try:
                response = session.request(method, f"{self._login.url}/{path}", timeout=60, **options)
                if response.ok:
                    return response.json() if response.content else None
            except requests.RequestException:
                raise PassingError(f"Airflow does not answer at {self._login.url}. Start it with `detl up`.") from None
        # The answer to a malformed request repeats it, which for a login includes the password.
        reason = response.reason if path == "auth/token" else response.text[:500]
        raise ApiError(f"Airflow answered {method} /{path} with {response.status_code}: {reason}", response.status_code)


def _path(*parts: str) -> str:
    return "/".join(quote(part, safe="") for part in parts)
