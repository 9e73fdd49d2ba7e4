"""A project and its warehouse, as tests drive and inspect them."""

import csv
import io
import json
import os
import subprocess
import sys
import textwrap
from collections import Counter
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from unittest.mock import patch

import psycopg
import pytest
import yaml

from detl.cli.commands import execute
from detl.cli.project import create_project
from detl.engine.warehouse.install import open_warehouse
from detl.model.windows import Request
from detl.operations.verification import verify
from detl.pipeline import steps
from detl.pipeline.setup import Setup
from detl.project.folder import Project
from detl.state import history

RULE_HEADER = ["rule_order", "rule_name", "target_table", "target_column", "map_type", "source_table", "source_value"]
UNCOMPARED = ("detl_run", "detl_person", "xmin", "source_release_date", "cdm_release_date")
REFERRED = ("person", "visit_occurrence", "visit_detail", "provider", "care_site", "location")
COST_TABLES = {
    "Visit": "visit_occurrence",
    "Drug": "drug_exposure",
    "Procedure": "procedure_occurrence",
    "Measurement": "measurement",
    "Observation": "observation",
    "Condition": "condition_occurrence",
    "Device": "device_exposure",
}
FACT_TABLES = {
    10: "procedure_occurrence",
    13: "drug_exposure",
    17: "device_exposure",
    19: "condition_occurrence",
    21: "measurement",
    27: "observation",
}


class Site:
    def __init__(self, home, url, version="5.4"):
        self.home, self.url, self.connections = home, url, {}
        create_project(home)
        self.write("detl.yaml", f'cdm_version: "{version}"')

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def write_ndjson(self, name, resources):
        return self.write(name, "".join(json.dumps(resource) + "\n" for resource in resources))

    def partner(self, name="p", rules="own", source=None, **settings):
        """By default a CSV partner with the rule set `own` and its files in data/<name>."""
        source = {"type": "fhir-files" if rules.startswith("fhir") else "csv", **(source or {})}
        if not {"url", "connection"} & set(source):
            source.setdefault("path", f"data/{name}")
        self.write(f"include/partners/{name}.yaml", yaml.safe_dump({"source": source, "rules": rules, **settings}))

    def rules(self, text, name="own"):
        """Writes rules.csv from lines: `rule NAME TARGET`, then `MAP TYPE table | value` or `column = value`."""
        rows, order = [RULE_HEADER], 0
        for line in filter(None, map(str.strip, text.splitlines())):
            word, _, rest = line.partition(" ")
            if word == "rule":
                order += 1
                rule = [order, *rest.split()]
            elif word in ("WHERE", "ORDER", "CUSTOM"):
                rows.append([*rule, "", word, "", rest])
            elif word.isupper():
                head, _, value = line.partition(" | ")
                kind = head[: head.index("JOIN") + 4] if "JOIN" in head else word
                rows.append([*rule, "", kind, head.removeprefix(kind).strip(), value])
            else:
                rows.append([*rule, word, "VALUE", "", rest.removeprefix("= ")])
        csv.writer(sheet := io.StringIO(), lineterminator="\n").writerows(rows)
        self.write(f"include/rules/{name}/rules.csv", sheet.getvalue())

    def layout(self, name="own", **tables):
        """Each table as `column:type ...`, where * marks the key, ! an identifier, and the type defaults to text."""
        lines = ["table,column,type,key,identifier"]
        for table, columns in tables.items():
            for column, _, type_ in (each.partition(":") for each in columns.split()):
                marks = f"{'yes' * ('*' in column)},{'yes' if '!' in column else 'no'}"
                lines.append(f"{table},{column.strip('*!')},{type_ or 'text'},{marks}")
        self.write(f"include/rules/{name}/layout.csv", "\n".join(lines))

    def setup(self, name="p", accept=()):
        project = Project.open(self.home)
        return Setup(project, project.partner(name).accepting(accept), self.connections.__getitem__)

    @contextmanager
    def db(self):
        with open_warehouse(self.url, Project.open(self.home).settings) as db:
            yield db

    def run(self, name="p", *, allow_deletes=False, accept=(), **request):
        """The run's entry in the ledger, as `--json` prints it."""
        with self.db() as db:
            run = steps.run_all(self.setup(name, accept), db, Request(**request), allow_deletes=allow_deletes)
            return history.report(db, run.id).as_json()

    def unverified(self, name="p"):
        """The tables that differ from a fresh load."""
        with self.db() as db:
            tables = verify(self.setup(name), db).tables
        return [table for table, each in tables.items() if each.missing or each.unexpected]

    def cli(self, *arguments):
        """The `detl` command, in this process."""
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        environment = {"DETL_HOME": str(self.home), "DETL_DATABASE_URL": self.url}
        with (
            patch.dict(os.environ, environment),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as ended,
        ):
            execute(list(map(str, arguments)))
        printed = (each.buffer.getvalue().decode() for each in (out, err))
        return subprocess.CompletedProcess(arguments, ended.value.code, *printed)

    def process(self, *arguments, **environment):
        """The `detl` command in a process of its own, for what depends on the environment or imports Airflow."""
        environment = {**os.environ, "DETL_HOME": str(self.home), "DETL_DATABASE_URL": self.url, **environment}
        command = [sys.executable, "-m", "detl", *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def query(self, statement, params=None):
        with psycopg.connect(self.url, autocommit=True, options="-c search_path=cdm -c TimeZone=UTC") as connection:
            cursor = connection.execute(statement, params)
            return cursor.fetchall() if cursor.description else None

    def column(self, statement, params=None):
        return [row[0] for row in self.query(statement, params)]

    def value(self, statement, params=None):
        ((value,),) = self.query(statement, params)
        return value

    def count(self, table):
        return self.value(f"SELECT count(*) FROM {table}")

    def take_key_of(self, other):
        """So that a warehouse from elsewhere can be compared with this one."""
        self.query("UPDATE detl.secret SET inner_key = %s, outer_key = %s", other.query("TABLE detl.secret")[0][1:])

    def holding(self, pattern):
        """The tables of the whole database that have a row whose text matches."""
        names = self.column(
            "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE schemaname !~ '^(pg_|information_schema)'"
        )
        parts = (f"SELECT '{name}' WHERE EXISTS (SELECT FROM {name} t WHERE (t.*)::text ~* %(p)s)" for name in names)
        return sorted(self.column(" UNION ALL ".join(parts), {"p": pattern}))

    def tables(self):
        """Every row of every table that rules can fill, as it is stored, with its version."""
        names = self.column(
            "SELECT table_name FROM information_schema.columns WHERE table_schema = 'cdm' AND column_name = 'detl_key'"
        )
        parts = (
            f"SELECT '{name}', to_jsonb(t) || jsonb_build_object('xmin', t.xmin::text) FROM {name} t" for name in names
        )
        found = {}
        for name, row in self.query(f"SELECT * FROM ({' UNION ALL '.join(parts)}) AS every ORDER BY 1, 2"):
            found.setdefault(name, []).append(row)
        return found

    def ids(self):
        """The id of each record, by table and identity."""
        rows = ((name, row) for name, rows in self.tables().items() for row in rows if row["detl_key"])
        return {(name, *_identity(row)): row[f"{name}_id"] for name, row in rows if f"{name}_id" in row}

    def content(self):
        """The CDM without its surrogate ids, run lineage and extract date. A reference that dangles raises KeyError."""
        tables = self.tables()
        named = {(name, row.get(f"{name}_id")): _identity(row) for name, rows in tables.items() for row in rows}

        def portable(name, row):
            for column, value in row.items():
                target = next((table for table in REFERRED if column.endswith(f"{table}_id")), None)
                target = COST_TABLES[row["cost_domain_id"]] if column == "cost_event_id" else target
                target = FACT_TABLES[row[f"domain_concept_id_{column[-1]}"]] if column[:-1] == "fact_id_" else target
                if value is not None and column not in (f"{name}_id", *UNCOMPARED):
                    yield column, named[target, value] if target else value

        return Counter((name, *portable(name, row)) for name, rows in tables.items() for row in rows)


def _identity(row):
    return row["detl_key"], row["detl_occurrence"], row["detl_n"]


def assert_same_content(actual, expected):
    ours, theirs = actual.content(), expected.content()
    assert (list(ours - theirs)[:3], list(theirs - ours)[:3]) == ([], [])
