"""How often a description or a laboratory's terse label finds its concept, and how fast, in a large vocabulary."""

import argparse
import csv
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from detl.db.session import Db
from detl.engine.warehouse.install import open_warehouse
from detl.local.embedded import EmbeddedServer
from detl.project.settings import Settings
from detl.terminology.laboratory import Test
from detl.terminology.search import Search
from detl.vocabulary import athena, codes

TABLES = {
    "conditions": ("SNOMED", "Condition"),
    "procedures": ("SNOMED", "Procedure"),
    "medications": ("RxNorm", "Drug"),
    "observations": ("LOINC", "Measurement"),
}

# Each made-up name joins two real ones and one of 200,000 further words. Three in five are standard.
PADDING = """
WITH real AS (SELECT row_number() OVER (ORDER BY concept_id) - 1 AS n, * FROM cdm.concept)
INSERT INTO cdm.concept
SELECT 1000000000 + i, left(a.concept_name, 150) || ' ' || split_part(b.concept_name, ' ', 1) || ' w' || i %% 200000,
       a.domain_id, a.vocabulary_id, a.concept_class_id, CASE WHEN i %% 5 < 3 THEN 'S' END, 'made' || i,
       a.valid_start_date, a.valid_end_date
FROM generate_series(1::bigint, %(more)s) AS i
JOIN real AS a ON a.n = i %% %(real)s
JOIN real AS b ON b.n = i * 7919 / 13 %% %(real)s
"""


Question = tuple[str, str, Test, set[int]]  # a name, a domain, what else is known, and the right concepts
ANSWER = "SELECT _concept FROM detl.code WHERE _vocabulary = %s AND _code = ANY(%s) AND _rank = 1"


def descriptions(db: Db, folder: Path) -> Iterator[Question]:
    """Synthea's, each with the concept that the vocabulary gives its code."""
    for table, (vocabulary, domain) in TABLES.items():
        with (folder / f"{table}.csv").open(encoding="utf-8") as file:
            for code, name in sorted({(row["CODE"], row["DESCRIPTION"]) for row in csv.DictReader(file)}):
                if concepts := db.column(ANSWER, [vocabulary, [code]]):
                    yield name, domain, Test(), set(concepts)


def labels(db: Db) -> Iterator[Question]:
    """Invented, and model-labelled."""
    with Path(__file__).with_name("laboratory_labels.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            test = Test(row["unit"], row["specimen"], row["has_numbers"] == "yes")
            yield row["label"], "Measurement", test, set(db.column(ANSWER, ["LOINC", row["loinc"].split()]))


def measure(db: Db, asked: dict[str, list[Question]]) -> None:
    codes.refresh(db, "cdm")
    started = time.monotonic()
    search = Search(db, "cdm")
    print(f"{db.value('SELECT count(*) FROM cdm.concept'):,} concepts, indexed in {time.monotonic() - started:.0f} s")
    for kind, questions in asked.items():
        first, among, times = 0, 0, []
        for name, domain, test, right in questions:
            started = time.monotonic()
            found = [each.concept_id for each in search.find(name, domain=domain, any_domain=True, test=test)]
            times.append(1000 * (time.monotonic() - started))
            first, among = first + bool(right & {*found[:1]}), among + bool(right & {*found})
        print(f"  of {len(questions)} {kind}, {first} find their concept first, and {among} among the first three")
        print(f"    a search takes {statistics.mean(times):.0f} ms on average, at most {max(times):.0f} ms")
    size = db.value("SELECT pg_size_pretty(pg_total_relation_size('detl.concept_term'))")
    print(f"  the index takes {size}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vocabulary", type=Path, help="an Athena download")
    parser.add_argument("synthea", type=Path, help="a folder of Synthea's CSV files")
    parser.add_argument("--concepts", type=int, default=0, help="measure again, padded to so many concepts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        server = EmbeddedServer(Path(folder))
        try:
            with open_warehouse(server.start(), Settings()) as db:
                real = athena.load(db, Settings(), arguments.vocabulary)["concept"]
                asked = {"descriptions": list(descriptions(db, arguments.synthea)), "labels": list(labels(db))}
                asked["labels without their facts"] = [(a, b, Test(), right) for a, b, _, right in asked["labels"]]
                measure(db, asked)
                if arguments.concepts > real:
                    db.run(PADDING, {"more": arguments.concepts - real, "real": real})
                    db.run("ANALYZE cdm.concept")
                    measure(db, asked)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
