"""An identifier is planted in every string that the built-in sets' cases have, and then looked for everywhere."""

import copy
import csv
import json
import random
import re
from itertools import count, cycle

import pytest

from detl.rules.sheets.ruleset import load_rule_set
from detl.system.resources import INCLUDE
from seeds import SEEDS
from web_server import serving

pytestmark = pytest.mark.airflow

PLANTED = r"zq[b-w]{4}|\b[v-y]u\b|987-65-4[0-9]{3}|8642135[67][0-9]"
# Where a name is expected, nothing tells a stranger's from a clinician's, an institution's or a town's.
NAMES = {"name", "given", "family", "prefix", "line", "address", "city", "district", "county"}
OF_NO_PATIENT = ("Organization", "Location", "Practitioner", "PractitionerRole", "organizations", "providers", "payers")
LENIENT = {"max_unreadable": 1, "accept": ["rejected", "waiting", "shared-id", "other-server"], "schedule": None}


class Planter:
    def __init__(self, seed):
        self.chance, self.numbers = random.Random(seed), count()
        self.given, self.family, self.relative = self.name(), self.name(), (self.name(), self.name())
        self.number, self.others_number = (f"8642135{n}{self.chance.randrange(10)}" for n in (7, 6))
        self.related = self.name()
        self.short = cycle(["Vu", "Wu", "Xu", "Yu"])  # one that many patients have would be listed for mapping

    def name(self):
        return "Zq" + "".join(self.chance.choices("bcdfghklmnprstvw", k=4))

    def texts(self, table, *path):
        """What identifies the patient or a relative, and then a stranger."""
        yield from (self.number, f"{self.given} {self.family}", f"987-65-4{self.chance.randrange(1000):03}")
        yield self.others_number  # which is another patient's, since it is planted as an identifier too
        is_town = path[-1] in ("city", "district", "county")
        may_share = (is_town and table in OF_NO_PATIENT) or (
            table == "Practitioner" and path[-1] in ("given", "family")
        )
        if not may_share:  # a town and a clinician can have a patient's surname
            yield from (self.family, f"{self.family} residence")
        if table[0].isupper():
            yield from (" ".join(self.relative).upper(), *([] if is_town or may_share else [self.related]))
        is_name = NAMES & {*path} or path in (("id",), ("practitioner", "display"))
        if is_town and table not in OF_NO_PATIENT:
            yield f"c/o {self.name()}"
        elif not (is_name and table in OF_NO_PATIENT):
            yield self.chance.choice(["{} {}", "per {}, {}", "call {} {} first"]).format(self.name(), self.name())
            yield self.chance.choice([self.name(), self.name().upper(), self.name().lower(), next(self.short)])


def values(value, path=()):
    """The paths of the texts and numbers, each with whether it is a text."""
    if not isinstance(value, dict | list | bool):
        yield path, isinstance(value, str)
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from values(value[key], (*path, key))


def planted_resources(planter):
    """A copy of a resource for each of its type's elements and each text."""
    files = sorted((INCLUDE / "rules").glob("fhir-*/tests/*/input/*.ndjson"))
    seen = set()
    for number, file in enumerate(files):
        text = re.sub(r'("id": ?"|"reference": ?"\w+/)', rf"\g<1>c{number}-", file.read_text())
        for resource in map(json.loads, text.splitlines()):
            if resource["resourceType"] == "Patient":
                resource["name"] = [{"given": [planter.given], "family": planter.family}]
                resource["identifier"] = [*resource.get("identifier", ()), {"value": planter.number}]
                resource["contact"] = [{"name": {"given": planter.relative[:1], "family": planter.relative[1]}}]
                whose = {"id": f"of-{resource.get('id')}", "patient": {"reference": f"Patient/{resource.get('id')}"}}
                yield {"resourceType": "RelatedPerson", "name": [{"family": planter.related}], **whose}
            yield resource
            for path, is_text in values(resource):
                kind = (resource["resourceType"], *(key for key in path if isinstance(key, str)))
                if kind not in seen:
                    seen.add(kind)
                    planted = planter.texts(*kind) if is_text else [int(planter.number), int(planter.others_number)]
                    yield from (with_text(resource, path, each, planter) for each in planted)


def with_text(resource, path, text, planter):
    place = clone = copy.deepcopy(resource) | {"id": f"copy{next(planter.numbers)}"}
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = text
    return clone


def plant_tables(source, folder, planter, has_own):
    """`has_own`: the files give a patient's name and number."""
    folder.mkdir(parents=True)
    for file in source.iterdir():
        rows = list(csv.DictReader(file.read_text().splitlines()))
        own = (
            {"FIRST": planter.given, "LAST": planter.family, "DRIVERS": planter.number}
            if file.stem == "patients"
            else {}
        )
        rows = [row | own for row in rows]
        for column in list(rows[0]):
            for text in planter.texts(file.stem, column.lower()):
                if has_own or not (planter.family in text or text in (planter.number, planter.others_number)):
                    keys = {key: f"c{next(planter.numbers)}" for key in rows[0] if key in ("Id", "CLM_ID", "PDE_ID")}
                    rows.append(rows[0] | keys | {column: text})
        with (folder / file.name).open("w", newline="") as out:
            writer = csv.DictWriter(out, rows[0])
            writer.writeheader(), writer.writerows(rows)


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_that_is_planted_is_found(site, tmp_path, seed, caplog):
    planter, out = Planter(seed), tmp_path / "out"
    resources = list(planted_resources(planter))
    read = {view.definition["resource"] for view in load_rule_set(site.home, "fhir-mii").views.values()}
    assert read <= {each["resourceType"] for each in resources}
    assert len(resources) > 2000
    for name in ("fhir-r4", "fhir-mii"):
        site.partner(name, name, **LENIENT)
        site.write_ndjson(f"data/{name}/all.ndjson", resources)
        faulty = {"resourceType": "Patient", "id": "faulty", "birthDate": "never"}
        site.write_ndjson(f"data/{name}/{planter.given}_{planter.family}.ndjson", [faulty])
    for name, case in (("synthea-csv", "patient"), ("synpuf", "claims")):
        site.partner(name, name, validation={"preset": "loose", "length": "off"}, **LENIENT)
        plant_tables(
            INCLUDE / "rules" / name / "tests" / case / "input", site.home / "data" / name, planter, case == "patient"
        )
    partners = ("fhir-r4", "fhir-mii", "synthea-csv", "synpuf")
    site.write("detl.yaml", "small_cell_count: 0")  # so that Achilles shows all that it has
    commands = [(command, name) for name in partners for command in ("run", "status", "problems", "check")]
    commands += [("quality", "--json"), ("links", "--all"), ("report", "--output", out / "report.html")]
    commands += [("export", out / "export", "--no-vocabulary")]
    out.mkdir()
    for number, command in enumerate(commands):
        done = site.cli(*command)
        assert done.returncode == 0 or command[0] in ("quality", "check"), (command, done.stderr)
        (out / f"printed{number}").write_text(done.stdout + done.stderr + caplog.text)
    site.write("detl.yaml", "")
    assert site.cli("unmapped", "--output", out / "codes.csv").returncode == 0
    with serving(site) as server:
        pages = [
            "",
            "data",
            *(f"partners/{name}{page}" for name in partners for page in ("", "/unmapped", "/unmapped.csv")),
        ]
        pages += [f"partners/{name}/runs/{id_}" for name, id_ in site.query("SELECT partner, id FROM detl.run")]
        for number, page in enumerate(pages):
            answer = server.call("viewer", page)
            assert (page, answer.status_code) == (page, 200)
            (out / f"page{number}").write_text(answer.text)

    places = "SELECT table_schema || '.' || table_name, column_name FROM information_schema.columns"
    holding = [table for table in site.holding(PLANTED) if "detl_" not in table.partition(".")[0]]
    leaks = {
        (table, column, value)
        for table, column in site.query(places)
        if table in holding and (table, column) not in (("detl.part", "path"), ("detl.part", "rank"))
        for value in site.column(f"SELECT {column}::text FROM {table} WHERE {column}::text ~* %s LIMIT 3", [PLANTED])
    }
    assert not leaks, "\n".join(map(str, sorted(leaks)))
    found = (
        (path, re.search(f".{{0,60}}(?:{PLANTED})", path.read_text(), re.I))
        for path in out.rglob("*")
        if path.is_file()
    )
    assert not (leaks := {path.name: match[0] for path, match in found if match}), str(leaks)
    assert len(site.holding(PLANTED)) > 40
    assert site.value("SELECT sum((counts ->> 'withheld')::integer) FROM detl.run_rule") > 300
