"""The catalogue in the form of an Athena download."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from detl.cdm.tables import cdm_tables
from detl.sample.catalogue import CONCEPTS
from detl.vocabulary.codes import SAMPLE_RELEASE

Row = tuple[str | int, ...]

_ALWAYS_VALID = ("19700101", "20991231", "")
_REVERSE = {"Maps to": "Mapped from", "Maps to value": "Value mapped from"}


def _concepts() -> Iterator[Row]:
    for concept in CONCEPTS.values():
        classification = (concept.domain, concept.vocabulary, concept.concept_class, "S" if concept.standard else "")
        yield concept.id, concept.name, *classification, concept.code, *_ALWAYS_VALID


def _mappings() -> Iterator[Row]:
    for concept in CONCEPTS.values():
        for relationship, targets in (("Maps to", concept.maps_to), ("Maps to value", concept.maps_to_value)):
            for target in targets:
                yield concept.id, target, relationship, *_ALWAYS_VALID
                yield target, concept.id, _REVERSE[relationship], *_ALWAYS_VALID


def _ancestors() -> Iterator[Row]:
    for concept in CONCEPTS.values():
        if concept.standard:
            yield concept.id, concept.id, 0, 0
        for ingredient in concept.ingredients:
            yield ingredient, concept.id, 2, 2


def _distinct(attribute: str) -> list[str]:
    return sorted({getattr(concept, attribute) for concept in CONCEPTS.values()})


def _tables() -> dict[str, Iterable[Row]]:
    relationships = [(name, reverse) for pair in _REVERSE.items() for name, reverse in (pair, pair[::-1])]
    return {
        "concept": _concepts(),
        "concept_relationship": _mappings(),
        "concept_ancestor": _ancestors(),
        "concept_synonym": (),
        "drug_strength": (),
        # Each row below names a concept of its own. Concept 0 satisfies those foreign keys without fifty more concepts.
        "domain": [(name, name, 0) for name in _distinct("domain")],
        "concept_class": [(name, name, 0) for name in _distinct("concept_class")],
        "vocabulary": [(name, name, "detl", SAMPLE_RELEASE, 0) for name in _distinct("vocabulary")],
        "relationship": [(name, name, 0, 0, reverse, 0) for name, reverse in relationships],
    }


def write_vocabulary(folder: Path | str) -> None:
    """Write the nine tab-separated files, replacing any that are there."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in _tables().items():
        text = "".join("\t".join(map(str, row)) + "\n" for row in (cdm_tables("5.4")[name].columns, *rows))
        (folder / f"{name.upper()}.csv").write_text(text, encoding="utf-8", newline="")
