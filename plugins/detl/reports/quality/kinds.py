"""DataQualityDashboard's check types, under its names and in its categories."""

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

    @property
    def mend(self) -> str:
        """What usually does."""
        return next(text for names, text in _MENDS.items() if self.name in names.split())

    @property
    def is_of_codes(self) -> bool:
        """Mapping codes mends it."""
        return self.name in _OF_CODES.split()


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
    Kind(
        "plausibleGenderUseDescendants",
        _CHARACTER,
        *_ATEMPORAL,
        "Rows of {table} that only a {other} can have, of persons who are not {other}",
        "Validation",
    ),
    Kind("plausibleUnitConceptIds", _CHARACTER, *_ATEMPORAL, "Measurements of {other} whose unit does not fit it"),
)

_OF_CODES = "standardConceptRecordCompleteness sourceConceptRecordCompleteness sourceValueCompleteness"
_MENDS = {
    "cdmTable cdmField cdmDatatype": "Give the table the columns and types of the CDM's definition.",
    "isRequired measureValueCompleteness": "Give the column a value in the rule, or have the source fill it.",
    "isPrimaryKey": "Something else has written to the table. Remove its rows, and give the table its primary key.",
    "isForeignKey": "If it is a concept, load a vocabulary that has it, or correct the number in the rule or mapping. "
    "Else something has deleted the row that it names: load the partner in bulk.",
    "fkDomain fkClass isStandardValidConcept": "Choose a standard concept of that kind in the rule or the mapping. "
    "A new vocabulary can retire a concept.",
    _OF_CODES: "Map the most frequent codes. If they are standard ones, load their vocabulary from Athena.",
    "measurePersonCompleteness": "See whether the source's table came, and whether its rows wait or were filtered.",
    "measureConditionEraCompleteness measureObservationPeriodOverlap": "Correct the rule or tool that fills the table. "
    "If none does, detl derives it.",
    "plausibleValueLow plausibleValueHigh": "Look for a placeholder such as 1900-01-01 or 0, or for another unit, "
    "and leave it out with an ONLY IF row.",
    "plausibleAfterBirth": "Check the birth dates and the order of day and month. "
    "A mother's records may be filed under her child.",
    "plausibleBeforeDeath plausibleDuringLife": "Check the dates of death, and ends that the source sets far ahead.",
    "plausibleTemporalAfter plausibleStartBeforeEnd": "Look for placeholders, and for a rule that swaps the two.",
    "withinVisitDates": "See whether the rows name the right visit, and whether the visits have their real ends.",
    "plausibleGenderUseDescendants": "See whether the rule maps the sex at birth, and the codes to the right concepts.",
    "plausibleUnitConceptIds": "The code may be mapped to the test's other form, such as moles for mass. "
    "Choose the concept that fits the unit, or correct the unit's mapping.",
}

KINDS = {kind.name: kind for kind in _ALL}
