"""Airflow's API server alone, with detl's pages and several users."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import requests

from detl.local import airflow_settings
from detl.local.airflow import LocalAirflow
from detl.local.location import embedded_server
from detl.local.rest import AirflowApi, Login
from detl.project.folder import Project
from detl.system.processes import free_port, wait_until

USERS = "admin:admin,editor:user,viewer:viewer,only_north:user"


class Server:
    def __init__(self, url, passwords):
        self.url, self.passwords = url, passwords

    def session(self, user=None):
        """With the cookie that a browser has after signing in."""
        session = requests.Session()
        session.trust_env = False
        session.headers["Origin"] = self.url
        if user:
            token = session.post(f"{self.url}/auth/token", json={"username": user, "password": self.passwords[user]})
            session.cookies["_token"] = token.json()["access_token"]
        return session

    def call(self, user, path, body=None, **headers):
        with self.session(user) as session:
            return session.request("POST" if body else "GET", f"{self.url}/detl/{path}", json=body, headers=headers)


def follow(frame, *links):
    """Waits for each new page: a click on the old one, while it is being replaced, is lost."""
    for name in links:
        link = frame.get_by_role("link", name=name, exact=True)
        link.evaluate("() => document.body.dataset.left = true")
        link.click()
        frame.locator("body:not([data-left]) main").wait_for()


@contextmanager
def serving(site):
    project = Project.open(site.home)
    local, port = LocalAirflow(project), free_port()
    url = airflow_settings.web_url(port)
    try:
        local.prepare()
        environment = local.environment() | {
            "DETL_DATABASE_URL": site.url,
            "PYTHONPATH": str(Path(__file__).parent),
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API__BASE_URL": url,
            "AIRFLOW__CORE__AUTH_MANAGER": "per_dag_auth.PerDag",
        }
        settings = local.home / "airflow.cfg"
        settings.write_text(settings.read_text().replace("admin:admin", USERS))
        with local.log_file("api-server").open("w") as log:
            command = [sys.executable, "-m", "airflow", "api-server"]
            process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            assert wait_until(lambda: AirflowApi(Login(url, "", "")).heartbeats() is not None, 180, 0.5)
            yield Server(url, json.loads((local.home / "passwords.json").read_text()))
        finally:
            process.terminate()
            process.wait()
    finally:
        embedded_server(project).stop()
