"""What the name of a concept column says about it."""

from detl.cdm.events import EVENTS

_DOMAINS = {
    **{event.prefix: event.domain for event in EVENTS},
    **dict.fromkeys(("visit", "visit_detail", "place_of_service", "admitted_from", "discharged_to"), "Visit"),
    **dict.fromkeys(("admitting_source", "discharge_to"), "Visit"),
    **{name.lower(): name for name in ("Gender", "Race", "Ethnicity", "Unit", "Route", "Payer", "Plan", "Currency")},
    "specialty": "Provider",
    "cause": "Condition",
    "condition_status": "Condition Status",
    "operator": "Meas Value Operator",
    "anatomic_site": "Spec Anatomic Site",
}


def domain_of(column: str) -> str:
    """Empty where the column takes concepts of several domains."""
    return _DOMAINS.get(column.removesuffix("_concept_id"), "")


def source_value_of(column: str) -> str:
    return column.replace("_as_concept_id", "_concept_id").removesuffix("concept_id") + "source_value"
