"""Which codes the hospital records where. A code that is listed twice is twice as common."""

from typing import NamedTuple

from detl.sample.catalogue import Concept, find_concept


class Quantity(NamedTuple):
    concept: Concept
    unit: str
    low: float
    high: float


class Setting(NamedTuple):
    name: str
    concept: Concept
    longest_minutes: int
    cost: float


def _snomed(code: str) -> Concept:
    return find_concept("SNOMED", code)


def _loinc(code: str) -> Concept:
    return find_concept("LOINC", code)


def _several(vocabulary: str, codes: str) -> tuple[Concept, ...]:
    return tuple(find_concept(vocabulary, code) for code in codes.split())


CHECK_UP = Setting("wellness", _snomed("162673000"), 45, 130.0)
CERTIFICATION = Setting("wellness", _snomed("308646001"), 15, 130.0)
SETTINGS = (
    *[CHECK_UP] * 8,
    *[Setting("ambulatory", _snomed("185345009"), 60, 85.0)] * 4,
    *[Setting("outpatient", _snomed("390906007"), 90, 110.0)] * 2,
    Setting("urgentcare", _snomed("702927004"), 120, 145.0),
    Setting("emergency", _snomed("50849002"), 600, 480.0),
    Setting("inpatient", _snomed("183452005"), 7 * 24 * 60, 2600.0),
    Setting("home", _snomed("390906007"), 60, 150.0),
    Setting("virtual", _snomed("390906007"), 30, 60.0),
)

DISORDERS = _several("SNOMED", "59621000 271737000 444814009 195662009 55822004 44054006 233604007")
CONDITIONS = (
    *DISORDERS * 3,
    *_several("SNOMED", "160903007 73595000 162864005") * 2,  # in the Observation domain
    *_several("SNOMED", "15777000 8517006 237602007 428251008"),  # not standard
    _snomed("10939881000119104"),  # unmapped
)
PROCEDURES = (
    *_several("SNOMED", "430193006 430193006 710824005 710824005 76601001 73761001"),
    *_several("SNOMED", "171207006 117015009"),  # in the Measurement domain
)
MEDICATIONS = _several("RxNorm", "314076 308136 197361 314231 313782 1049625")
VACCINES = _several("CVX", "140 140 140 113 52")
ALLERGENS = _several("SNOMED", "84489001 256277009 735029006")
RASH = _snomed("271807003")
DEVICES = _several("SNOMED", "705643001 72506001")
CAUSES_OF_DEATH = _several("SNOMED", "22298006 233604007")

VITAL_SIGNS = (
    Quantity(_loinc("8302-2"), "cm", 150, 195),
    Quantity(_loinc("29463-7"), "kg", 50, 115),
    Quantity(_loinc("39156-5"), "kg/m2", 18, 36),
    Quantity(_loinc("8867-4"), "/min", 55, 105),
    Quantity(_loinc("9279-1"), "/min", 12, 20),
    Quantity(_loinc("72514-3"), "{score}", 0, 7),
)
TEMPERATURE = Quantity(_loinc("8310-5"), "Cel", 36.2, 39.5)
LAB_TESTS = (
    Quantity(_loinc("4548-4"), "%", 4.5, 9),
    Quantity(_loinc("2093-3"), "mg/dL", 140, 280),
    Quantity(_loinc("2339-0"), "mg/dL", 65, 160),
    Quantity(_loinc("38483-4"), "mg/dL", 0.6, 1.6),
    Quantity(_loinc("2947-0"), "mmol/L", 134, 146),
)
ANXIETY_SCORE = Quantity(_loinc("70274-6"), "{score}", 0, 21)  # unmapped
BLOOD_PRESSURE = _loinc("85354-9")
BLOOD_PRESSURE_PARTS = _several("LOINC", "8480-6 8462-4")
SMOKING = _loinc("72166-2")
SMOKING_ANSWERS = _several("SNOMED", "266919005 266919005 8517006 449868002")
HOME_ADDRESS = _loinc("56799-0")
CAUSE_OF_DEATH = _loinc("69453-9")
