"""The concepts that a definition names. One that the vocabulary lacks would silently match no row."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from detl.cohorts.definitions import Definition
from detl.db.session import Db
from detl.db.sql import ident
from detl.errors import Problem


class NamedConcept(NamedTuple):
    by: Literal["concept_id", "concept_code"]
    value: str
    line: int | None
    where: str = ""


def lacking(db: Db, cdm: str, definition: Definition, named: Sequence[NamedConcept]) -> Iterator[Problem]:
    ids = [each.value for each in named if each.by == "concept_id" and _is_id(each.value)]
    codes = [each.value for each in named if each.by == "concept_code"]
    concept = ident(cdm, "concept")
    known = db.all(
        f"SELECT 'concept_id', concept_id::text FROM {concept} WHERE concept_id = ANY(%s::integer[]) UNION ALL "
        f"SELECT 'concept_code', concept_code FROM {concept} WHERE concept_code = ANY(%s::text[])",
        [ids, codes],
    )
    found = {("concept_id", "0"), *map(tuple, known)}
    for each in (each for each in dict.fromkeys(named) if each[:2] not in found):
        what = each.value if each.by == "concept_id" else f'with the code "{each.value}"'
        advice = "Correct the definition, or load a vocabulary that has it."
        yield definition.problem(f"the vocabulary has no concept {what}. {advice}", each.line, each.where)


def _is_id(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 10 and int(text) < 2**31
