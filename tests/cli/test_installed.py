"""detl as it is installed outside its checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from detl.sample.hospital import Hospital

pytestmark = pytest.mark.airflow

ROOT = Path(__file__).parents[2]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_runs_when_installed_from_git_and_a_wheel_has_the_same_files(tmp_path, site):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    repository, environment, uv = tmp_path / "repository", tmp_path / "environment", (sys.executable, "-m", "uv")
    shutil.copytree(ROOT, repository, ignore=shutil.ignore_patterns(".*", "__pycache__", "detl-demo", "tests"))
    git = ("git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org")
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        call(*git, *arguments)
    call(*uv, "venv", "--python", sys.executable, environment)
    pinned = ("--constraints", ROOT / "requirements.txt")
    call(*uv, "pip", "install", "--no-compile-bytecode", "--python", environment, *pinned, f"git+{repository.as_uri()}")
    call(*uv, "build", "--wheel", "--out-dir", tmp_path, repository)
    shutil.rmtree(repository)

    (installed,) = environment.glob("lib/*/site-packages")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name: wheel.read(name) for name in wheel.namelist() if name.startswith("detl/")}
    files = (path for path in installed.glob("detl/**/*") if path.is_file() and path.suffix != ".pyc")
    assert packed == {path.relative_to(installed).as_posix(): path.read_bytes() for path in files}

    before = site.tables(), site.count("concept")
    real = {**os.environ, "DETL_DATABASE_URL": site.url, "PYTHONDONTWRITEBYTECODE": ""}
    printed = call(environment / "bin" / "detl", "demo", "--patients", "10", cwd=tmp_path, env=real)
    records = sum(Hospital(10, seed=2).write_fhir(tmp_path / "expected").values())
    assert f"detl_hospital (bulk) read {records:,} records" in printed
    assert "detl_clinic (incremental)" in printed
    assert re.search(r"Since the day before:\s+run \d+ +person \d+ +(entered|left)", printed)
    assert f"Persons linked across partners: {Hospital(10, seed=2).write_claims(tmp_path / 'plan')} (" in printed
    assert (site.tables(), site.count("concept")) == before
    assert yaml.safe_load((tmp_path / "detl-demo/detl.yaml").read_text())["web_saving"]  # as the README offers it

    for line, said in ((printed.splitlines()[-2], "postgresql://detl:"), (printed.splitlines()[-1], "Stopped.")):
        assert call(line, shell=True, cwd="/", env=real | {"PATH": os.defpath}).startswith(said)

    export = (environment / "bin" / "detl", "export", "--no-vocabulary")
    call(*export, tmp_path / "csv", cwd=site.home, env=real)
    parquet = (*export, tmp_path / "parquet", "--format", "parquet")
    refused = subprocess.run(parquet, cwd=site.home, env=real, capture_output=True, text=True)
    assert refused.returncode == 1
    assert refused.stderr.startswith('Parquet needs the extra "parquet".')
    site.partner("feed", "fhir-r4", source={"type": "fhir-kafka", "url": "kafka://127.0.0.1:1", "topics": ["t"]})
    following = (environment / "bin" / "detl", "run", "feed")
    refused = subprocess.run(following, cwd=site.home, env=real, capture_output=True, text=True)
    assert refused.returncode == 1
    assert refused.stderr.startswith('fhir-kafka needs the extra "kafka".')
