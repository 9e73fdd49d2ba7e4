"""The event tables, and `stem`: one generic event that is routed to them by its concept's domain."""

from dataclasses import dataclass, replace
from functools import cache

from detl.cdm.tables import FHIR_LINEAGE, RECORDED, Column, Table, cdm_tables, table_of


@dataclass(frozen=True)
class EventTable:
    name: str
    domain: str
    prefix: str
    start: str  # the date columns' names, without "_date" and "_datetime"
    end: str | None = None

    def stem_name(self, column: str) -> str:
        """What the stem calls one of this table's columns."""
        for suffix in ("concept_id", "type_concept_id", "source_value", "source_concept_id"):
            if column == f"{self.prefix}_{suffix}":
                return suffix
        for suffix in ("date", "datetime"):
            if column == f"{self.start}_{suffix}":
                return f"start_{suffix}"
            if column == f"{self.end}_{suffix}":
                return f"end_{suffix}"
        return column


EVENTS = (
    EventTable("condition_occurrence", "Condition", "condition", "condition_start", "condition_end"),
    EventTable("drug_exposure", "Drug", "drug", "drug_exposure_start", "drug_exposure_end"),
    EventTable("procedure_occurrence", "Procedure", "procedure", "procedure", "procedure_end"),
    EventTable("device_exposure", "Device", "device", "device_exposure_start", "device_exposure_end"),
    EventTable("measurement", "Measurement", "measurement", "measurement"),
    EventTable("specimen", "Specimen", "specimen", "specimen"),
    EventTable("observation", "Observation", "observation", "observation"),
)

# Where an event goes whose domain has no table of its own.
OTHER_EVENTS = "observation"

# The target that takes what patients are matched by. It is no table of the CDM.
LINKAGE = "linkage"
MATCH_FIELDS = ("member_id", "ssn", "given_name", "family_name", "birth_date", "sex", "postal_code")
# What else a rule can give the linkage, each with the field that a partner must declare for it.
MATCH_EXTRAS = {"further_names": "given_name", "birth_order": "birth_date", "contact": "family_name"}
TRAITS = "traits"  # the column that holds those, hashed
PASSES = {
    "member id": ("member_id",),
    "SSN": ("ssn", "birth_date"),
    "name": ("given_name", "family_name", "birth_date", "sex"),
}

# The domain_id and domain concept by which cost and fact_relationship name a table.
DOMAINS = {
    "person": ("Person", 56),
    "care_site": ("Care site", 57),
    "provider": ("Provider", 55),
    "visit_occurrence": ("Visit", 8),
    "procedure_occurrence": ("Procedure", 10),
    "drug_exposure": ("Drug", 13),
    "device_exposure": ("Device", 17),
    "condition_occurrence": ("Condition", 19),
    "measurement": ("Measurement", 21),
    "observation": ("Observation", 27),
    "specimen": ("Specimen", 36),
    "note": ("Note", 5085),
}


def main_concept(table: str) -> str | None:
    """The one column of a target whose several standard concepts give several rows."""
    if table == "stem":
        return "concept_id"
    return next((f"{event.prefix}_concept_id" for event in EVENTS if event.name == table), None)


def recorded_column(table: str) -> tuple[Column, ...]:
    return (RECORDED,) if main_concept(table) else ()


@cache
def stem_table(version: str) -> Table:
    columns = {"domain_id": Column("domain_id", "text", True)}
    for event in EVENTS:
        table = cdm_tables(version)[event.name]
        for column in table.columns.values():
            name = event.stem_name(column.name)
            if column.name != table.key:
                required = name in ("person_id", "concept_id", "type_concept_id")
                columns.setdefault(name, replace(column, name=name, required=required))
    return table_of("stem", *columns.values())


def target_names(version: str) -> tuple[str, ...]:
    return ("stem", LINKAGE, *cdm_tables(version))


@cache
def cdm_target(table: str, version: str) -> Table:
    """The columns that a rule can give."""
    if table == LINKAGE:
        fields = (Column(name, "text") for name in (*MATCH_FIELDS, *MATCH_EXTRAS))
        return table_of(table, Column("person_id", "bigint", True), *fields, Column(TRAITS, "text[]"))
    found = stem_table(version) if table == "stem" else cdm_tables(version)[table]
    return table_of(table, *found.columns.values(), *FHIR_LINEAGE, *recorded_column(table), key=found.key)
