"""How many tables and columns `detl scaffold` gets right, wrong or misses, on extracts of different shapes."""

import argparse
import csv
import random
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import claims
import cryptic
import held_out
import wards

import network
from detl.authoring.drafting.scaffold import scaffold
from detl.cli.project import create_project
from detl.pipeline.setup import Setup
from detl.project.folder import Project
from detl.rules.analysis.usage import usages

# A key has a line for each right rule: `table -> target: role=column role=column|other_table.column`.
ROLES = {
    "person": "person_id",
    "visit": "visit_occurrence_id",
    "provider": "provider_id",
    "care_site": "care_site_id",
    "concept": "concept_id",
    "start": r".*start_date(time)?|death_date",
    "end": r".*end_date(time)?",
    "value": "value_as_number",
    "unit": "unit_source_value",
    "low": "range_low",
    "high": "range_high",
    "quantity": "quantity",
    "days_supply": "days_supply",
    "route": "route_source_value",
    "birth": "year_of_birth",
    "kind": "visit(_detail)?_source_value",
    **{name: f"{name}_source_value" for name in ("gender", "race", "ethnicity")},
}

Rule = tuple[str, str, dict[str, set[str]]]  # a table, a target, and by role its columns as table.column


def expected(key: str) -> Iterator[Rule]:
    for line in filter(None, map(str.strip, key.splitlines())):
        table, target, *roles = line.replace("->", " ").replace(":", " ").split()
        pairs = (role.split("=") for role in roles)
        yield table, target, {r: {c if "." in c else f"{table}.{c}" for c in names.split("|")} for r, names in pairs}


def drafted(folder: Path, home: Path) -> Iterator[Rule]:
    create_project(home)
    scaffold(Project.open(home), folder, "p")
    plan = Setup.of(Project.open(home), "p", str).plan
    plan.all()
    for each in usages(plan.names):
        fields = ((role, f) for f in each.fields for role, name in ROLES.items() if re.fullmatch(name, f.column))
        roles = {role: {".".join(source) for source in field.sources} for role, field in fields if field.sources}
        if roles.get("end") == roles.get("start"):  # for want of an end
            roles.pop("end", None)
        yield each.tables[0], each.target, roles


def score(right: list[Rule], given: list[Rule]) -> tuple[Counter[str], Counter[str], list[str]]:
    """A table is wrong if it has a rule too many, and missed if it lacks one. A rule too many is wrong throughout."""
    tables, columns, faults = Counter[str](), Counter[str](), []
    for table in dict.fromkeys(rule[0] for rule in right):
        left, outcome = [rule for rule in given if rule[0] == table], "right"
        for _, target, wanted in (rule for rule in right if rule[0] == table and rule[1] != "none"):
            alike = (r for r in left if r[1] == target)
            found = next((r for r in alike if not (code := wanted.get("concept")) or code & _codes(r)), None)
            roles = left.pop(left.index(found))[2] if found else {}
            outcome = outcome if found else "missed"
            for role in sorted({*wanted, *roles}):
                fits = wanted.get(role, set()) & (
                    _codes(found) if found and role == "concept" else roles.get(role, set())
                )
                columns[verdict := "right" if fits else "wrong" if role in roles else "missed"] += 1
                faults += [] if fits else [f"{verdict}: {table} -> {target} {role} {sorted(roles.get(role, ()))}"]
        columns["wrong"] += sum(len(rule[2]) for rule in left)
        faults += [f"wrong: {table} -> {rule[1]} {sorted(_codes(rule))}" for rule in left]
        tables["wrong" if left else outcome] += 1
    return tables, columns, faults


def _codes(rule: Rule) -> set[str]:
    """In a table with a column for each kind of measurement, those columns stand for codes."""
    return rule[2].get("concept") or rule[2].get("value") or set()


def write(tables: dict[str, list[dict[str, object]]], folder: Path) -> Path:
    folder.mkdir(parents=True)
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with synpuf/ and rosita/, to score those too")
    parser.add_argument("--faults", nargs="*", default=(), metavar="EXTRACT", help="list these extracts' faults")
    parser.add_argument("--held-out", action="store_true", help="score the extract that is not for tuning")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        place, invented = Path(name), [wards, network, cryptic, *[held_out][: arguments.held_out]]
        extracts = {m.__name__: (write(m.tables(random.Random(0)), place / m.__name__), m.KEY) for m in invented}
        if data := arguments.data:
            extracts["synpuf"] = data / "synpuf", claims.SYNPUF
            extracts["rosita"] = (
                write(claims.rosita(data / "rosita", random.Random(0)), place / "rosita"),
                claims.ROSITA,
            )
        print(f"{'':10}{'tables right, wrong, missed':>30}{'columns':>20}")
        for extract, (folder, key) in extracts.items():
            *counts, faults = score(list(expected(key)), list(drafted(folder, place / f"{extract}-project")))
            tables, columns = (", ".join(str(each[v]) for v in ("right", "wrong", "missed")) for each in counts)
            print(
                "\n  ".join(
                    [f"{extract:10}{tables:>30}{columns:>20}", *(faults if extract in arguments.faults else ())]
                )
            )


if __name__ == "__main__":
    main()
