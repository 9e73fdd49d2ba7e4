"""What the invented extracts share: patients with stays."""

from datetime import datetime, timedelta
from random import Random
from typing import NamedTuple

Tables = dict[str, list[dict[str, object]]]

PATIENTS = range(1, 41)
DIAGNOSES = {"E11.9": "250.00", "I10": "401.9", "J18.9": "486", "N17.9": "584.9", "I48.91": "427.31"}
DRUGS = (
    ("Metformin 500 mg", 93104801, 861007),
    ("Lisinopril 10 mg", 68180051401, 314076),
    ("Heparin", 409272001, None),
)
TESTS = (
    ("Creatinine", "2160-0", "mg/dL", 1.0),
    ("Sodium", "2951-2", "mmol/L", 140),
    ("Troponin I", None, "ng/mL", 0.3),
)


class Stay(NamedTuple):
    number: int
    patient: int
    start: datetime
    end: datetime


def stays(chance: Random) -> list[Stay]:
    starts = [datetime(2021, 1, 1, 8) + timedelta(hours=chance.randrange(20_000)) for _ in range(90)]
    return [
        Stay(n, chance.choice(PATIENTS), at, at + timedelta(hours=chance.randrange(5, 200)))
        for n, at in enumerate(starts, 1)
    ]


def born(chance: Random) -> str:
    return f"{chance.randrange(1935, 2000)}-{chance.randrange(1, 13):02}-{chance.randrange(1, 29):02}"


def result(chance: Random, usual: float) -> str:
    return "<0.2" if usual < 0.5 and chance.random() < 0.4 else f"{usual * chance.uniform(0.8, 1.2):.2f}"


def rows(header: str, cells: list[tuple[object, ...]]) -> list[dict[str, object]]:
    return [dict(zip(header.split(), row, strict=True)) for row in cells]
