"""include/concepts.csv: a site's own concepts."""

import re
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from detl.errors import Problem, refuse
from detl.rules.sheets.project_sheets import project_sheet
from detl.rules.sheets.sheet import SheetRow, read_sheet
from detl.vocabulary.local import FIRST_ID, LocalConcept

REQUIRED = ("concept_id", "concept_name", "domain_id", "vocabulary_id", "concept_code")
_DATES = {"valid_start_date": "1970-01-01", "valid_end_date": "2099-12-31"}
_OPTIONAL = ("concept_class_id", "standard_concept", *_DATES, "invalid_reason")
_LENGTHS = {"concept_name": 255, "domain_id": 20, "vocabulary_id": 20, "concept_class_id": 20, "concept_code": 50}


def read_concepts(home: Path, draft: Path | None = None) -> list[LocalConcept]:
    """Empty for a project without the file. A `draft` is read in its place."""
    path = draft or project_sheet(home, home / "include", "concepts")
    rows = read_sheet(path, f"include/concepts{path.suffix}", REQUIRED, _OPTIONAL) if path else []
    refuse(row.problem(fault) for row in rows for fault in _faults(row))
    concepts = list(map(_concept, rows))
    refuse(_repeats(concepts))
    return concepts


def _faults(row: SheetRow) -> Iterator[str]:
    yield from (f"{column} is empty." for column in REQUIRED if not row[column])
    yield from (f"{name} is longer than {most} characters." for name, most in _LENGTHS.items() if len(row[name]) > most)
    id_ = row["concept_id"].removesuffix(".0")
    if id_ and not (re.fullmatch("[0-9]{10}", id_) and FIRST_ID <= int(id_) < 2**31):
        yield f"a local concept's id is a whole number from {FIRST_ID} to {2**31 - 1}, with all its digits."
    if row["standard_concept"].upper() not in ("", "S", "C"):
        yield "standard_concept is S, C or empty."
    if row["invalid_reason"].upper() not in ("", "D", "U"):
        yield "invalid_reason is D, U or empty."
    elif row["invalid_reason"] and row["standard_concept"]:
        yield "a concept with an invalid_reason cannot be standard."
    try:
        if _day(row, "valid_start_date") > _day(row, "valid_end_date"):
            yield "valid_end_date is before valid_start_date."
    except ValueError:
        yield "valid_start_date and valid_end_date are days such as 2024-12-31, or empty."


def _day(row: SheetRow, column: str) -> date:
    return date.fromisoformat(re.sub(r"[ T]00:00:00$", "", row[column]) or _DATES[column])


def _concept(row: SheetRow) -> LocalConcept:
    return LocalConcept(
        concept_id=int(row["concept_id"].removesuffix(".0")),
        concept_name=" ".join(row["concept_name"].split()),
        domain_id=row["domain_id"],
        vocabulary_id=row["vocabulary_id"],
        concept_class_id=row["concept_class_id"] or "Undefined",
        standard_concept=row["standard_concept"].upper() or None,
        concept_code=str(row["concept_code"]),
        valid_start_date=_day(row, "valid_start_date"),
        valid_end_date=_day(row, "valid_end_date"),
        invalid_reason=row["invalid_reason"].upper() or None,
        place=row.problem(""),
    )


def _repeats(concepts: list[LocalConcept]) -> Iterator[Problem]:
    first: dict[object, LocalConcept] = {}
    for each in concepts:
        for what, key in (("id", each.concept_id), ("code", (each.vocabulary_id, each.concept_code))):
            if (other := first.setdefault(key, each)) is not each:
                yield each.problem(f"line {other.place.line} has this {what} already.")
