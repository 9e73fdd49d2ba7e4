"""The indexes that OHDSI's tools expect, by the column that each starts with."""

from collections.abc import Iterable

from detl.cdm.events import EVENTS
from detl.db.session import Db
from detl.db.sql import ident

STANDARD = {
    "concept": ("concept_code", "vocabulary_id", "domain_id", "concept_class_id"),
    "concept_relationship": ("concept_id_1", "concept_id_2", "relationship_id"),
    "concept_ancestor": ("ancestor_concept_id", "descendant_concept_id"),
    "concept_synonym": ("concept_id",),
    "drug_strength": ("drug_concept_id", "ingredient_concept_id"),
    "person": ("gender_concept_id",),
    "observation_period": ("person_id",),
    "visit_occurrence": ("person_id", "visit_concept_id"),
    "visit_detail": ("person_id", "visit_detail_concept_id", "visit_occurrence_id"),
    **{event.name: ("person_id", f"{event.prefix}_concept_id", "visit_occurrence_id") for event in EVENTS},
    "specimen": ("person_id", "specimen_concept_id"),
    "death": ("person_id",),
    "note": ("person_id", "note_type_concept_id", "visit_occurrence_id"),
    "note_nlp": ("note_id", "note_nlp_concept_id"),
    "fact_relationship": ("domain_concept_id_1", "domain_concept_id_2", "relationship_concept_id"),
    "payer_plan_period": ("person_id",),
    "cost": ("cost_event_id",),
    "drug_era": ("person_id", "drug_concept_id"),
    "dose_era": ("person_id", "drug_concept_id"),
    "condition_era": ("person_id", "condition_concept_id"),
}

_LEADING_COLUMNS = """
SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
WHERE indrelid = %s::regclass AND indisvalid AND indpred IS NULL
"""


def standard_indexes(db: Db, schema: str, table: str) -> list[str]:
    return missing_indexes(db, ident(schema, table), STANDARD.get(table, ()))


def missing_indexes(db: Db, table: str, columns: Iterable[str]) -> list[str]:
    """Statements for the columns that no index starts with, whatever its name and whoever made it."""
    indexed = db.column(_LEADING_COLUMNS, [table])
    wanted = (column for column in dict.fromkeys(columns) if column not in indexed)
    return [f"CREATE INDEX ON {table} ({ident(column)})" for column in wanted]
