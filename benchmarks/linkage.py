"""Links three partners' registers of a sample population, and counts the links against the known answer."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import psycopg

from detl.cdm.events import MATCH_FIELDS
from detl.sample.insurer import CLAIMS_RULES, Claim, Member, write_members
from detl.sample.vocabulary import write_vocabulary

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from linked_population import registers, who

PARTNERS = ("north", "south", "plan")
# Each member has one claim, whose code is the member's number.
PERSONS = "SELECT person_id, detl_partner, condition_source_value FROM cdm.condition_occurrence"


def detl(home: Path, *arguments: str) -> str:
    return subprocess.check_output([sys.executable, "-m", "detl", *arguments], cwd=home, text=True)


def add_partner(home: Path, name: str, members: list[Member]) -> None:
    claims = (Claim(each.member_no, each.member_no, each.covered_from, "SNOMED", each.member_no) for each in members)
    write_members(home / name, members, claims)
    settings = f"source: {{type: csv, path: {name}}}\nrules: claims\nmatch: [{', '.join(MATCH_FIELDS)}]\n"
    settings += "skip_scan: [source_value]\n"
    (home / f"include/partners/{name}.yaml").write_text(settings)


def pairs(rows: list[tuple[int, str, str]]) -> set[tuple[str, str]]:
    """Of members of different partners who have the same number in front."""
    groups = defaultdict(list)
    for person, partner, member in sorted(rows):
        groups[person].append((partner, member))
    return {(a[1], b[1]) for group in groups.values() for a, b in combinations(group, 2) if a[0] != b[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("people", type=int)
    people = parser.parse_args().people
    for name in ("DETL_HOME", "DETL_DATABASE_URL"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        detl(home, "init", folder)
        shutil.copytree(CLAIMS_RULES, home / "include/rules/claims")
        write_vocabulary(home / "vocabulary")
        try:
            detl(home, "vocab", "load", "vocabulary")
            for name, members in registers(people, PARTNERS).items():
                add_partner(home, name, members)
                started = time.monotonic()
                detl(home, "run", name, "--skip-reports")
                print(f"{name:6}{len(members):>10,} members{time.monotonic() - started:>8.1f} s", flush=True)
            with psycopg.connect(detl(home, "db", "url").strip()) as connection:
                rows = connection.execute(PERSONS).fetchall()
            print(*detl(home, "links").splitlines()[:4], sep="\n")
        finally:
            detl(home, "down")
    found, true = pairs(rows), pairs([(who(member), partner, member) for _, partner, member in rows])
    print(f"true pairs {len(true):,}, found {len(found & true):,} ({len(found & true) / len(true):.1%})")
    print(f"false pairs {len(found - true):,}")


if __name__ == "__main__":
    main()
