"""The columns by which a row of the CDM names another, other than concepts."""

from collections.abc import Iterator
from typing import NamedTuple

from detl.cdm.events import DOMAINS
from detl.cdm.tables import Table, referred_table
from detl.db.sql import literal

_PLAIN = {
    "note_id": "note",
    "episode_id": "episode",
    "episode_parent_id": "episode",
    "payer_plan_period_id": "payer_plan_period",
}
# Each with the column whose concept is named after the table that is meant.
_BY_FIELD = {
    "measurement_event_id": "meas_event_field_concept_id",
    "observation_event_id": "obs_event_field_concept_id",
    "note_event_id": "note_event_field_concept_id",
    "event_id": "episode_event_field_concept_id",
}


class Reference(NamedTuple):
    column: str
    target: str  # an expression over the row `t` for the table's name
    is_required: bool


def references(table: Table, concept: str) -> Iterator[Reference]:
    """`concept` is that table."""
    for column in table.columns.values():
        if column.name != table.key and (target := _target(column.name, concept)):
            yield Reference(column.name, target, column.required)


def _target(column: str, concept: str) -> str | None:
    if table := _PLAIN.get(column) or referred_table(column):
        return literal(table)
    if field := _BY_FIELD.get(column):
        return f"(SELECT lower(split_part(concept_name, '.', 1)) FROM {concept} WHERE concept_id = t.{field})"
    if column == "cost_event_id":
        cases = (f"WHEN {literal(domain.lower())} THEN '{table}'" for table, (domain, _) in DOMAINS.items())
        return f"CASE lower(t.cost_domain_id) {' '.join(cases)} END"
    if column.startswith("fact_id_"):
        cases = (f"WHEN {id_} THEN '{table}'" for table, (_, id_) in DOMAINS.items())
        return f"CASE t.domain_concept_id_{column[-1]} {' '.join(cases)} END"
    return None
