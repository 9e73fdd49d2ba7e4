"""DataQualityDashboard's table- and field-level check types, under its names and in its categories."""

from dataclasses import dataclass

SEVERITIES = ("fatal", "convention", "characterization")
CATEGORIES = ("Conformance", "Completeness", "Plausibility")


@dataclass(frozen=True)
class Kind:
    name: str
    severity: str
    category: str
    subcategory: str | None
    counts: str  # a violation in words, with {table}, {field} and {other}
    context: str = "Verification"


_RELATIONAL, _VALUE = ("Conformance", "Relational"), ("Conformance", "Value")
_TEMPORAL, _ATEMPORAL = ("Plausibility", "Temporal"), ("Plausibility", "Atemporal")
_COMPLETE = ("Completeness", None)
_FATAL, _CONVENTION, _CHARACTER = SEVERITIES
_UNMAPPED = "Rows whose {field} is 0, or is empty beside a source value"
_AFTER_DEATH = "Rows whose {field} is more than 60 days after the person's death"

_ALL = (
    Kind("cdmTable", _FATAL, *_RELATIONAL, "The table {table} is missing"),
    Kind("measurePersonCompleteness", _CONVENTION, *_COMPLETE, "Persons without a row in {table}", "Validation"),
    Kind(
        "measureConditionEraCompleteness",
        _CONVENTION,
        *_COMPLETE,
        "Persons with a mapped condition and no condition era",
        "Validation",
    ),
    Kind("measureObservationPeriodOverlap", _FATAL, *_TEMPORAL, "Persons whose observation periods overlap or adjoin"),
    Kind("cdmField", _FATAL, *_RELATIONAL, "The column {field} is missing"),
    Kind("isRequired", _FATAL, *_RELATIONAL, "Rows without the required {field}", "Validation"),
    Kind("cdmDatatype", _FATAL, *_VALUE, "Rows whose {field} is not an integer"),
    Kind("isPrimaryKey", _FATAL, *_RELATIONAL, "Rows that share their {field} with another"),
    Kind("isForeignKey", _FATAL, *_RELATIONAL, "Rows whose {field} is not in the table {other}"),
    Kind("fkDomain", _CONVENTION, *_VALUE, "Rows whose {field} is not of the domain {other}"),
    Kind("fkClass", _CONVENTION, "Conformance", "Computational", "Rows whose {field} is not of the class {other}"),
    Kind("isStandardValidConcept", _CONVENTION, *_VALUE, "Rows whose {field} is not standard, or no longer valid"),
    Kind("measureValueCompleteness", _CHARACTER, *_COMPLETE, "Rows whose {field} is empty"),
    Kind("standardConceptRecordCompleteness", _CONVENTION, *_COMPLETE, _UNMAPPED),
    Kind("sourceConceptRecordCompleteness", _CONVENTION, *_COMPLETE, _UNMAPPED),
    Kind("sourceValueCompleteness", _CONVENTION, *_COMPLETE, "Distinct values of {field} that have {other} 0"),
    Kind("plausibleValueLow", _CHARACTER, *_ATEMPORAL, "Rows whose {field} is below {other}"),
    Kind("plausibleValueHigh", _CHARACTER, *_ATEMPORAL, "Rows whose {field} is above {other}"),
    Kind("plausibleTemporalAfter", _CHARACTER, *_TEMPORAL, "Rows whose {field} is before {other}"),
    Kind("plausibleDuringLife", _CHARACTER, *_TEMPORAL, _AFTER_DEATH),
    Kind("withinVisitDates", _CHARACTER, "Plausibility", None, "Rows whose {field} is over 7 days outside their visit"),
    Kind("plausibleAfterBirth", _CHARACTER, *_TEMPORAL, "Rows whose {field} is before the person's birth"),
    Kind("plausibleBeforeDeath", _CHARACTER, *_TEMPORAL, _AFTER_DEATH),
    Kind("plausibleStartBeforeEnd", _CHARACTER, *_TEMPORAL, "Rows whose {field} is after {other}"),
)

KINDS = {kind.name: kind for kind in _ALL}
