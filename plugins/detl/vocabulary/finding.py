"""Asking the lookup tables for concepts: by a name, by a code, and by id."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from detl.db.session import Db
from detl.db.sql import ident, template
from detl.state import stored_settings
from detl.vocabulary import codes

log = logging.getLogger("detl")

_TERMS = "terms"
_LARGE = 200_000  # concepts, from which on the index takes a noticeable time


@dataclass(frozen=True)
class Named:
    """A standard concept whose name is like a text."""

    concept_id: int
    score: float  # up to 1
    share: float  # of the text's words, that the name has


@dataclass(frozen=True)
class Target:
    concept_id: int
    is_standard: bool
    successors: str | None  # in words, where one that is not standard leads


def index_names(db: Db, cdm: str) -> None:
    """Unless they are indexed for this state of the vocabulary."""
    if stored_settings.get(db, _TERMS) != codes.refresh(db, cdm):
        if db.value("SELECT reltuples FROM pg_class WHERE oid = %s::regclass", [ident(cdm, "concept")]) > _LARGE:
            log.warning("Indexing the vocabulary's names, once. This takes a few minutes.")
        codes.rebuild(db, cdm, _TERMS, [template("vocabulary/terms", cdm=ident(cdm))], lock=_TERMS)


def completed(db: Db, text: str) -> str:
    """With the commonest word that begins so in the place of each that no name has."""
    return db.value(template("vocabulary/completed"), [text]) or ""


def by_name(db: Db, text: str, domain: str) -> list[Named]:
    with db.transaction():
        db.run("SET LOCAL enable_seqscan = off; SET LOCAL max_parallel_workers_per_gather = 0")
        return db.rows(Named, template("vocabulary/by_name"), {"text": text, "keys": [f"@{domain}"] if domain else []})


def by_code(db: Db, cdm: str, code: str, name: str) -> list[tuple[int, float | None]]:
    """Standard concepts, each with the share of the name's words that the code's own name has."""
    spellings = list({code, code.upper(), code.upper().replace(".", "")})
    return db.all(template("vocabulary/by_code", cdm=ident(cdm)), {"text": name, "codes": spellings})


def own_name(db: Db, cdm: str, vocabulary: str, code: str) -> str:
    """The name of a code that the vocabulary has, though it maps to nothing."""
    found: str | None = db.value(
        f"SELECT concept_name FROM detl.code JOIN {ident(cdm, 'concept')} ON concept_id = _source_concept "
        "WHERE _vocabulary = %s AND _code = detl.plain_code(%s, %s) AND _rank = 1",
        [vocabulary, vocabulary, code],
    )
    return found or ""


def targets(db: Db, cdm: str, ids: Sequence[int]) -> list[Target]:
    """Those that the vocabulary has, apart from local concepts."""
    return db.rows(Target, template("vocabulary/targets", cdm=ident(cdm)), [ids]) if ids else []


def standard_for(db: Db, cdm: str, concept: int) -> list[int]:
    """The concept, and those that it maps to."""
    relationships = ident(cdm, "concept_relationship")
    query = f"SELECT concept_id_2 FROM {relationships} WHERE concept_id_1 = %s AND relationship_id = 'Maps to'"
    return [concept, *db.column(query, [concept])]
