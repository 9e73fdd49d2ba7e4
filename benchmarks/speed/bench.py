"""A project on the embedded server, and the timing of commands in it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psycopg

from detl.sample.vocabulary import write_vocabulary

PAPER_SIZE = 3_800_000
DETL = (sys.executable, "-m", "detl")


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float  # of the largest process
    output: str

    @property
    def json(self) -> dict:
        return json.loads(self.output)

    @property
    def records(self) -> dict[str, int]:
        """What a run of detl read, by type or table."""
        return {name: each["records"] for name, each in self.json["inputs"].items() if each.get("records")}


@dataclass
class Bench:
    folder: Path
    size: int
    url: str = ""
    export: Path | None = None
    minutes: int = 30
    kept: dict = field(default_factory=dict)  # what one case has measured and another needs

    @property
    def home(self) -> Path:
        return self.folder / "project"

    def scaled(self, number: int) -> int:
        return round(number * self.size / PAPER_SIZE)

    def input(self, name: str, write: Callable[[Path], object]) -> Path:
        """A folder that is written once."""
        if not (folder := self.folder / "input" / name).exists():
            shutil.rmtree(draft := folder.with_name("draft"), ignore_errors=True)
            draft.mkdir(parents=True)
            write(draft)
            draft.rename(folder)
        return folder

    def url_of(self, database: str) -> str:
        return f"{self.url.rpartition('/')[0]}/{database}" if database else self.url

    def query(self, database: str, statement: str) -> list[tuple]:
        with psycopg.connect(self.url_of(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def server_version(self) -> str:
        return f"PostgreSQL {self.query('', 'SHOW server_version')[0][0]}"

    def create(self, database: str, template: str = "sample") -> None:
        self.drop(database)
        self.query("", f"CREATE DATABASE {database} TEMPLATE {template} STRATEGY file_copy")

    def drop(self, database: str) -> None:
        self.query("", f"DROP DATABASE IF EXISTS {database} WITH (FORCE)")

    def partner(self, name: str, kind: str, rules: str, path: Path) -> None:
        settings = {"source": {"type": kind, "path": str(path)}, "rules": rules, "schedule": None}
        (self.home / "include" / "partners" / f"{name}.yaml").write_text(json.dumps(settings))

    def settle(self, database: str) -> None:
        """What a night would do, so that no measurement pays for the writes of the one before."""
        self.query(database, "VACUUM")
        self.query("", "CHECKPOINT")
        os.sync()

    def timed(self, *command: object, database: str = "") -> Timing:
        if self.url:
            self.settle(database)
        environment = os.environ | ({"DETL_DATABASE_URL": self.url_of(database)} if database else {})
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            started = time.monotonic()
            process = subprocess.Popen(map(str, command), cwd=self.home, env=environment, stdout=output, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.monotonic() - started
            output.seek(0), errors.seek(0)
            if status:
                raise SystemExit(f"A command failed:\n{output.read()[-2000:]}{errors.read()[-2000:]}")
            return Timing(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output.read())

    def run(self, database: str, *, reports: bool = False) -> Timing:
        """Of the partner that is named like the database."""
        options = () if reports else ("--skip-reports",)
        return self.timed(*DETL, "run", database, "--json", *options, database=database)


@contextmanager
def opened(folder: Path, size: int) -> Iterator[Bench]:
    bench = Bench(folder, size)
    shutil.rmtree(bench.home, ignore_errors=True)
    subprocess.run([*DETL, "init", bench.home], check=True, capture_output=True)
    try:
        bench.url = bench.timed(*DETL, "db", "url").output.strip()
        bench.create("sample", "template1")
        bench.timed(*DETL, "vocab", "load", bench.input("vocabulary", write_vocabulary), database="sample")
        yield bench
    finally:
        subprocess.run([*DETL, "down"], cwd=bench.home, capture_output=True)
        shutil.rmtree(bench.home)


def show(what: str, timing: Timing | float, note: str = "") -> None:
    seconds, memory = (timing.seconds, f"{timing.megabytes:.0f} MB") if isinstance(timing, Timing) else (timing, "")
    print(f"  {what:58}{seconds:>9.2f} s{memory:>9}  {note}", flush=True)


def ratio(what: str, value: float, *, most: float | None = None, least: float | None = None) -> None:
    is_met = (most is None or value <= most) and (least is None or value >= least)
    target = f"at most {most:g}" if most else f"at least {least:g}"
    print(f"  > {what:56}{value:>9.3f}    {target}: {'met' if is_met else 'MISSED'}", flush=True)


def agree(what: str, ours: object, theirs: object) -> None:
    if ours != theirs or not ours:
        raise SystemExit(f"The {what} do not agree:\n{ours}\n{theirs}")


def digest(rows: str) -> str:
    """A query for the number of rows, and a sum that does not depend on their order."""
    return f"SELECT count(*), sum(hashtextextended(r::text, 0)::numeric) FROM ({rows}) AS r"
