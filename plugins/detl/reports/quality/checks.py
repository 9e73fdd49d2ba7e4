"""Which checks apply to which column, and their default thresholds. Most follow from the CDM's naming."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import TypeVar

from detl.cdm.events import EVENTS
from detl.cdm.tables import NOT_LOADED, Column, Table, cdm_tables, referred_table
from detl.reports.quality.concepts import OF_ONE_GENDER, UNITS
from detl.reports.quality.kinds import KINDS, Kind

BIRTH, TOMORROW, NEXT_YEAR = "the person's birth", "tomorrow", "next year"


@dataclass(frozen=True)
class Check:
    name: str
    table: str
    field: str = ""
    other: str = ""  # what the field is held against: a table, domain, class, column or bound
    threshold: Decimal = Decimal(0)  # percent
    concepts: str = ""  # the ids of those whose rows it judges, with commas between

    @property
    def kind(self) -> Kind:
        return KINDS[self.name]

    @property
    def is_of_schema(self) -> bool:
        """The database's catalogue answers it, and it counts no rows."""
        return self.name in ("cdmTable", "cdmField")

    @property
    def place(self) -> str:
        return f"{self.table}.{self.field}" if self.field else self.table

    @property
    def key(self) -> str:
        """Tells it from all other checks."""
        return " ".join(filter(None, [self.name, self.place, self.concepts]))

    @property
    def description(self) -> str:
        return self.kind.counts.format(table=self.table, field=self.field, other=self.other)


Found = Iterator[tuple[str, str, int]]  # check type, what it is held against, threshold

# The patterns below match the end of "table.column", without "_concept_id". The first that matches counts.
_MAIN = r"\.(condition|drug|procedure|device|measurement|observation|specimen|episode)"
_MOVES = "admitted_from|admitting_source|discharged?_to"
_DOMAINS = {
    r"(?<!cost)(?<!metadata)_type": "Type Concept",
    r"(?<!specimen)\.unit": "Unit",
    rf"\.(visit|visit_detail|{_MOVES})": "Visit",
    "cdm_version|episode_event_field": "Metadata",
    "condition_status": "Condition Status",
    "country": "Geography",
    "operator": "Meas Value Operator",
    **{rf"\.{name}": name.title() for name in ("condition", "drug", "procedure", "device", "measurement", "episode")},
    **{rf"\.{name}": name.title() for name in ("gender", "race", "ethnicity", "route")},
}
_NEED_NOT_BE_STANDARD = (
    r"(?<!admitting)_source|value_as|currency|drg|revenue_code|episode_object"
    r"|^(payer_plan_period|fact_relationship|metadata)\..*"
)
_UNMAPPED = {
    r"_era\.\w+|(?<!episode)(?<!note)(?<!metadata)_type|\.visit(_detail)?": 0,
    rf"{_MAIN}|condition_status|cause|unit|person\.gender|{_MOVES}": 5,
    r"place_of_service|route|country|race|ethnicity|modifier|gender|specialty|^fact_relationship\..*": 100,
}
_UNMAPPED_SOURCES = {
    r"\.(condition|drug|procedure|device|measurement|observation|cause)_source": 10,
    r"\.(unit|episode|specialty|visit|visit_detail)_source": 100,
}
_UNMAPPED_VALUES = {
    r"\.(condition|drug|procedure|measurement|visit|cause)": 10,
    r"\.(place_of_service|visit_detail|episode|drg|revenue_code)": None,
    "": 100,
}
_BOUNDS = {
    r"person\.year_of_birth": ("1850", NEXT_YEAR),
    r"person\.month_of_birth": ("1", "12"),
    r"person\.day_of_birth": ("1", "31"),
    r"person\.birth_datetime": ("1850-01-01", TOMORROW),
    "_release_date": ("2000-01-01", TOMORROW),
    r"^metadata\..*": ("", ""),
    "_date(time)?": ("1950-01-01", TOMORROW),
    "days_supply": ("1", "365"),
    "refills": ("0", "24"),
    r"drug_exposure\.quantity": ("0.0000001", ""),
    "quantity|_count": ("1", ""),
    "dose_value|gap_days": ("0", ""),
}
_MOST_PERSONS_HAVE = (
    "visit_occurrence|condition_occurrence|drug_exposure|procedure_occurrence|measurement|observation"
    "|drug_era|condition_era"
)
_WITHIN_VISIT = {
    r"visit_detail_(start|end)_date": 1,
    "|".join(["note_date", *(f"{event.start}_date" for event in EVENTS if event.name != "specimen")]): 5,
}


@cache
def default_checks(version: str) -> tuple[Check, ...]:
    """For every table but the vocabulary's and the cohorts'."""
    checks = []
    for name, table in sorted(cdm_tables(version).items()):
        if name not in NOT_LOADED:
            places = [("", _of_table(table)), *((c.name, _of_column(table, c)) for c in table.columns.values())]
            for field, found in places:
                checks += [Check(kind, name, field, other, Decimal(limit)) for kind, other, limit in found]
    return (*checks, *_of_concepts())


def source_value_of(concept_column: str) -> str:
    """The name of the column, if there is one, that a concept was mapped from."""
    return re.sub("(_source)?_concept_id$", "_source_value", concept_column)


def _of_concepts() -> Iterator[Check]:
    for (table, gender), ids in OF_ONE_GENDER.items():
        field = f"{table.removesuffix('_occurrence')}_concept_id"
        yield Check("plausibleGenderUseDescendants", table, field, gender, Decimal(2), ",".join(map(str, ids)))
    for id_, name in (each for measurements in UNITS.values() for each in measurements.items()):
        yield Check("plausibleUnitConceptIds", "measurement", "measurement_concept_id", name, Decimal(5), str(id_))


def _of_table(table: Table) -> Found:
    yield "cdmTable", "", 0
    if table.name == "observation_period":
        yield "measurePersonCompleteness", "", 0
        yield "measureObservationPeriodOverlap", "", 0
    elif "person_id" in table.columns and table.name not in ("person", "episode"):
        yield "measurePersonCompleteness", "", 95 if re.fullmatch(_MOST_PERSONS_HAVE, table.name) else 100
    if table.name == "condition_era":
        yield "measureConditionEraCompleteness", "", 0


def _of_column(table: Table, column: Column) -> Found:
    place = f"{table.name}.{column.name}"
    yield "cdmField", "", 0
    yield "measureValueCompleteness", "", 0 if column.required else 100
    if column.required:
        yield "isRequired", "", 0
    if column.type == "integer":
        yield "cdmDatatype", "", 0
    if column.name == table.key:
        yield "isPrimaryKey", "", 0
    elif target := _referred(column.name):
        yield "isForeignKey", target, 0
    if "concept_id" in column.name:
        yield from _of_concept(place.removesuffix("_concept_id"))
    if column.name.endswith("_source_value"):
        yield from _of_source_value(table, column.name)
    low, high = _first(_BOUNDS, place) or ("", "")
    yield from ((kind, bound, 1) for kind, bound in (("plausibleValueLow", low), ("plausibleValueHigh", high)) if bound)
    if place == "cdm_source.source_release_date":
        yield "plausibleStartBeforeEnd", "cdm_release_date", 0
    elif place == "cdm_source.cdm_release_date":
        yield "plausibleTemporalAfter", "source_release_date", 0
    elif column.type in ("date", "timestamp") and "person_id" in table.columns and table.name != "person":
        yield from _of_date(table, column.name)


def _referred(column: str) -> str | None:
    if "concept_id" in column:
        return "concept"
    return {"cost_domain_id": "domain", "episode_id": "episode"}.get(column) or referred_table(column)


def _of_concept(place: str) -> Found:
    if domain := _first(_DOMAINS, place):
        yield "fkDomain", domain, 0
    if place.endswith("_era.drug"):
        yield "fkClass", "Ingredient", 0
    if not re.search(f"({_NEED_NOT_BE_STANDARD})$", place):
        yield "isStandardValidConcept", "", 0
    if (limit := _first(_UNMAPPED, place)) is not None:
        yield "standardConceptRecordCompleteness", "", limit
    if limit := _first(_UNMAPPED_SOURCES, place):
        yield "sourceConceptRecordCompleteness", "", limit


def _of_source_value(table: Table, name: str) -> Found:
    stem = name.removesuffix("_source_value")
    concept = f"{stem}_source_concept_id" if stem in ("cause", "admitting") else f"{stem}_concept_id"
    if concept in table.columns and (limit := _first(_UNMAPPED_VALUES, f".{stem}")):
        yield "sourceValueCompleteness", concept, limit


def _of_date(table: Table, name: str) -> Found:
    yield "plausibleAfterBirth", "", 1
    if table.name != "death":
        yield "plausibleBeforeDeath", "", 1
        yield "plausibleDuringLife", "", 1
    if "_end_" in name:
        start = "drug_exposure_start_date" if name == "verbatim_end_date" else name.replace("_end_", "_start_")
        yield "plausibleTemporalAfter", start if start in table.columns else name.replace("_end_", "_"), 1
    else:
        yield "plausibleTemporalAfter", BIRTH, 1
        if (end := re.sub("(_start)?_date", "_end_date", name)) in table.columns:
            yield "plausibleStartBeforeEnd", end, int(table.name != "observation_period")
    if limit := _first(_WITHIN_VISIT, name):
        yield "withinVisitDates", "", limit


T = TypeVar("T")


def _first(patterns: Mapping[str, T], place: str) -> T | None:
    return next((value for pattern, value in patterns.items() if re.search(f"({pattern})$", place)), None)
