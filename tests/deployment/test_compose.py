import json
import re
import shutil
import stat
import subprocess
import sys

import pytest

from composed import ROOT, compose_config, write_env

pytestmark = pytest.mark.airflow


def test_the_services_are_checked_private_and_have_the_project(tmp_path):
    (project := tmp_path / "my $project #1").mkdir()
    (project / "detl.yaml").touch()
    assert write_env(tmp_path, project).returncode == 0
    done = compose_config(tmp_path / ".env")
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"]

    assert {name for name, each in services.items() if "healthcheck" not in each} == {"migrate", "follower"}
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    assert services["worker"]["deploy"]["replicas"] == 2
    mounts = {each["target"]: each for each in services["worker"]["volumes"]}
    assert set(mounts) == {"/project", "/opt/airflow/logs"}
    assert (mounts["/project"]["source"].replace("$$", "$"), mounts["/project"]["read_only"]) == (str(project), True)
    assert [services[name]["volumes"][0]["type"] for name in ("postgres", "redis")] == ["volume"] * 2
    assert {each["logging"]["driver"] for each in services.values()} == {"local"}
    writable = {each["target"] for each in services["api-server"]["volumes"] if not each.get("read_only")}
    assert writable == {"/project/include", "/opt/airflow/logs"}


def test_a_pseudonym_key_of_ones_own_reaches_the_workers(tmp_path):
    write_env(tmp_path, ROOT)
    with (tmp_path / ".env").open("a") as file:
        print("DETL_PSEUDONYM_KEY=mine", file=file)
    services = json.loads(compose_config(tmp_path / ".env").stdout)["services"]
    assert services["worker"]["environment"]["DETL_PSEUDONYM_KEY"] == "mine"


def test_the_setup_script_is_made_readable_and_root_is_warned_of(tmp_path):
    docker = shutil.copytree(ROOT / "docker", tmp_path / "docker")
    (script := docker / "create-databases.sql").chmod(0o600)
    (tmp_path / "detl.yaml").touch()
    printed = subprocess.check_output([sys.executable, docker / "write-env.py", "."], cwd=tmp_path, text=True)
    assert stat.S_IMODE(script.stat().st_mode) == 0o644
    assert ("would run as root" in printed) == (tmp_path.stat().st_uid == 0)


def test_no_secret_has_a_default(tmp_path):
    write_env(tmp_path, ROOT)
    lines = (tmp_path / ".env").read_text().splitlines()
    secrets = [line for line in lines if re.search("PASSWORD|SECRET|KEY", line.partition("=")[0])]
    assert len({line.partition("=")[2] for line in secrets}) == len(secrets) == 8
    for line in secrets:
        (tmp_path / "lacking").write_text("\n".join(each for each in lines if each != line))
        done = compose_config(tmp_path / "lacking")
        assert done.returncode and line.partition("=")[0] in done.stderr


def test_secrets_are_private_and_never_replaced(tmp_path):
    write_env(tmp_path, ROOT)
    first = (tmp_path / ".env").read_text()
    assert write_env(tmp_path, ROOT).returncode == 1
    assert ((tmp_path / ".env").read_text(), stat.S_IMODE((tmp_path / ".env").stat().st_mode)) == (first, 0o600)
