"""Registers, loaded as partners by the `detl` command. Each record becomes a person and nothing more."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

from detl.cdm.events import MATCH_FIELDS
from detl.sample.vocabulary import write_vocabulary

Registers = dict[str, list[dict[str, str]]]  # by partner
Pairs = set[frozenset[str]]  # of records' ids

_PERSON = {
    **dict.fromkeys(("gender_concept_id", "race_concept_id", "ethnicity_concept_id"), "0"),
    "year_of_birth": "coalesce(substring(people.birth_date FROM '^(?:19..|20[01].)')::integer, 1900)",
    "person_source_value": "people.id",
}
_IDS = "SELECT person_id AS own_id, person_source_value AS id, detl_partner AS partner FROM detl.person$given"
_LINKED = f"""
WITH ids AS (SELECT * FROM detl.link JOIN ({_IDS}) AS ids USING (own_id, partner))
SELECT a.id, b.id FROM ids AS a JOIN ids AS b ON a.person_id = b.person_id AND a.partner < b.partner
"""
_DOUBTED = (
    f"SELECT a.id, b.id FROM detl.link_pair JOIN ({_IDS}) AS a USING (own_id) JOIN ({_IDS}) AS b ON b.own_id = other_id"
)


class Network:
    def __init__(self, home: Path) -> None:
        self.home, self.url = home, ""

    def detl(self, *arguments: str) -> str:
        environment = os.environ | ({"DETL_DATABASE_URL": self.url} if self.url else {})
        return subprocess.check_output(
            [sys.executable, "-m", "detl", *arguments], cwd=self.home, env=environment, text=True
        )

    def load(self, lists: Registers) -> float:
        """Into a new warehouse. Returns the seconds."""
        self.url = ""
        with psycopg.connect(url := self.detl("db", "url").strip(), autocommit=True) as connection:
            connection.execute("DROP DATABASE IF EXISTS network WITH (FORCE)")
            connection.execute("CREATE DATABASE network")
        self.url = f"{url.rpartition('/')[0]}/network"
        self.detl("vocab", "load", "vocabulary")
        fields = [name for name in MATCH_FIELDS if name in next(iter(lists.values()))[0]]
        self._write_rules(fields)
        for name in lists:
            settings = {"source": {"type": "csv", "path": name}, "rules": "people", "match": fields}
            (self.home / f"include/partners/{name}.yaml").write_text(
                json.dumps(settings | {"skip_scan": "person_source_value"})
            )
        return sum(self.run(name, rows) for name, rows in lists.items())

    def run(self, partner: str, rows: list[dict[str, str]]) -> float:
        self._write(f"{partner}/people.csv", [rows[0], *(row.values() for row in rows)])
        started = time.monotonic()
        self.detl("run", partner, "--skip-reports")
        return time.monotonic() - started

    def linked(self) -> Pairs:
        return self._pairs(_LINKED)

    def without_family_checks(self, partner: str) -> Pairs:
        (settings := self.home / "detl.yaml").write_text("linkage: {family_checks: false}")
        self.detl("run", partner, "--skip-reports")
        settings.write_text("")
        return self.linked()

    def in_doubt(self) -> Pairs:
        return self._pairs(f"{_DOUBTED} WHERE NOT is_linked")

    def _pairs(self, query: str) -> Pairs:
        with psycopg.connect(self.url) as connection:
            return set(map(frozenset, connection.execute(query)))

    def _write_rules(self, fields: list[str]) -> None:
        layout = [("people", name, "text", "", "yes" if name not in ("sex", "birth_date") else "no") for name in fields]
        header = ("table", "column", "type", "key", "identifier")
        self._write("include/rules/people/layout.csv", [header, ("people", "id", "text", "yes", "no"), *layout])
        rules = {"person": _PERSON, "linkage": {"person_id": "ref(people.id)"} | {f: f"people.{f}" for f in fields}}
        rows = [
            ("rule_order", "rule_name", "target_table", "target_column", "map_type", "source_table", "source_value")
        ]
        for order, (table, values) in enumerate(rules.items(), 1):
            rows.append((order, f"to_{table}", table, "", "PRIMARY", "people", "people.id"))
            rows += [(order, f"to_{table}", table, column, "VALUE", "", value) for column, value in values.items()]
        self._write("include/rules/people/rules.csv", rows)

    def _write(self, name: str, rows: list) -> None:
        (path := self.home / name).parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)


@contextmanager
def opened() -> Iterator[Network]:
    with tempfile.TemporaryDirectory() as folder:
        network = Network(Path(folder))
        network.detl("init", folder)
        write_vocabulary(network.home / "vocabulary")
        try:
            yield network
        finally:
            network.url = ""
            network.detl("down")
