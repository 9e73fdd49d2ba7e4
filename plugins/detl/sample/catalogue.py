"""The concepts that the hospital uses, read from concepts.csv.

Codes are real, so the sample also loads with a real vocabulary. Ids are OHDSI's, but for two stand-ins whose
mappings are chosen for their shape: one code with targets in two domains, and one with a "Maps to value".
"""

import csv
from importlib.resources import files

from msgspec import Struct, convert


class Concept(Struct, frozen=True, cache_hash=True):
    id: int
    vocabulary: str
    code: str
    domain: str
    concept_class: str
    name: str
    maps_to: tuple[int, ...] = ()  # a standard concept maps to itself
    maps_to_value: tuple[int, ...] = ()
    ingredients: tuple[int, ...] = ()

    @property
    def standard(self) -> bool:
        return self.maps_to == (self.id,)


def _concept(row: dict[str, str]) -> Concept:
    lists = {name: row[name].split() for name in ("maps_to", "maps_to_value", "ingredients")}
    lists["maps_to"] = lists["maps_to"] or [row["id"]]
    return convert({**row, **lists, "concept_class": row["class"]}, Concept, strict=False)


def _read() -> dict[int, Concept]:
    lines = files("detl.sample").joinpath("concepts.csv").read_text(encoding="utf-8").splitlines()
    nothing = Concept(0, "None", "No matching concept", "Metadata", "Undefined", "No matching concept")
    return {concept.id: concept for concept in (nothing, *map(_concept, csv.DictReader(lines)))}


CONCEPTS = _read()

# Used by the hospital and left out of its vocabulary, so that some records get concept 0.
UNMAPPED = (
    Concept(0, "SNOMED", "10939881000119104", "Condition", "Clinical Finding", "Unhealthy alcohol drinking behavior"),
    Concept(0, "LOINC", "70274-6", "Measurement", "Survey", "Generalized anxiety disorder 7 item total score"),
)

_BY_CODE = {(concept.vocabulary, concept.code): concept for concept in (*CONCEPTS.values(), *UNMAPPED)}


def find_concept(vocabulary: str, code: str) -> Concept:
    """The source concept of a code. Its id is 0 if the code is one of UNMAPPED."""
    return _BY_CODE[vocabulary, code]
