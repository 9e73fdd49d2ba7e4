"""A health plan's members and claims, as the rule set in `claims/` reads them."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from detl.sample.records import Chart, Event

CLAIMS_RULES = Path(__file__).parent / "claims"


class Member(NamedTuple):
    member_no: str
    card_no: str
    ssn: str
    first_name: str
    last_name: str
    born: date
    sex: str
    zip: str = ""
    covered_from: date = date(2020, 1, 1)
    covered_to: date = date(2024, 12, 31)


class Claim(NamedTuple):
    claim_no: str
    member_no: str
    served_on: date
    vocabulary: str
    code: str


def write_members(folder: Path, members: Iterable[Member], claims: Iterable[Claim] = ()) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for table, header, rows in (("members", Member._fields, members), ("claims", Claim._fields, claims)):
        with (folder / f"{table}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([header, *rows])


def write_claims(folder: Path, charts: Iterable[Chart]) -> int:
    """The plan insures every other patient, and is billed for their diagnoses. Returns how many that are."""
    insured = [chart for chart in charts if chart.number % 2 and chart.patient.id in chart.records()]
    write_members(folder, map(_member, insured), _claims(insured))
    return len(insured)


def _member(chart: Chart) -> Member:
    """It writes names in capitals and an SSN without dashes, and lacks that of every third member."""
    patient = chart.patient
    card = chart.coverages[0].id if chart.coverages else ""
    ssn = patient.ssn.replace("-", "") if chart.number % 3 else ""
    names = patient.given.upper(), patient.family.upper()
    return Member(_number(chart), card, ssn, *names, patient.birth, patient.gender, patient.address.zip)


def _claims(charts: Sequence[Chart]) -> Iterator[Claim]:
    for chart in charts:
        events = (each for each in chart.records().values() if isinstance(each, Event) and not each.voided)
        for each in events:
            if each.kind == "condition" and each.patient == chart.patient.id:
                yield Claim(each.id, _number(chart), each.start.date(), each.concept.vocabulary, each.concept.code)


def _number(chart: Chart) -> str:
    return f"M{chart.seed}-{chart.number:07}"
