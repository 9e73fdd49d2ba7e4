"""How far two patients' hashed values agree, and what that weighs. It needs nothing but equality."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import log2
from typing import Literal

Level = Literal["agree", "near", "differ"]
Agreement = dict[str, Level]  # by field. One that a side lacks is left out

# In bits: the share of strangers who agree on a field, and the least that one value is taken to have.
RARITY = {
    "given_name": (7, 12),
    "family_name": (10, 15),
    "birth_date": (15, 15),
    "postal_code": (7, 11),
    "contact": (7, 11),
}
NUMBERS = ("ssn", "member_id")

_NAMES = ("given_name", "family_name")
_WEIGHTS: dict[str, dict[Level, float]] = {
    "ssn": {"agree": 22, "near": 13, "differ": -4},
    "member_id": {"agree": 20, "near": 8, "differ": -2},
    "given_name": {"differ": -3},
    "family_name": {"differ": -4},
    "birth_date": {"near": 6, "differ": -4},
    "postal_code": {"near": 2, "differ": -2},
    "sex": {"agree": 1, "differ": -10},
    "contact": {"differ": 0},
}
_SLIP = 3  # the bits by which a name that is near weighs less than one that agrees
_TYPICAL = 1000  # patients of typical values are counted beside the real ones, so that a small network proves little
_LARGE = 4096  # patients, from which on it shows what is rare
TOKEN = 8  # characters


@dataclass(frozen=True, slots=True)
class Patient:
    partner: str
    values: dict[str, list[str]] = field(default_factory=dict)  # hashes, by label
    holders: dict[str, int] = field(default_factory=dict)  # by label, of its most common value

    def get(self, label: str) -> Sequence[str]:
        return self.values.get(label, ())

    def shares(self, other: "Patient", *labels: str) -> bool:
        return any(value in other.get(label) for label in labels for value in self.get(label))

    def differs(self, other: "Patient", label: str) -> bool:
        return label in self.values and label in other.values and not self.shares(other, label)


def merged(patients: Sequence[Patient]) -> Patient:
    if len(patients) == 1:
        return patients[0]
    person = Patient("")
    for each in patients:
        for label, values in each.values.items():
            person.values.setdefault(label, []).extend(values)
        for label, count in each.holders.items():
            person.holders[label] = max(count, person.holders.get(label, 0))
    return person


@dataclass(frozen=True)
class Census:
    """What weights take from the whole population. It is rounded, so that few deliveries change it."""

    bits: int  # of the number of patients
    has_families: bool

    @property
    def is_large(self) -> bool:
        return self.bits >= _LARGE.bit_length()

    @property
    def sure(self) -> float:
        """From this weight on, two strangers are most unlikely. Families make strangers more alike than chance does."""
        return max(self.bits, 13) + (11 if self.has_families else 5)

    @property
    def possible(self) -> float:
        return self.sure - 4

    def rarity(self, label: str, holders: int) -> float:
        """A count matters only by its class, the number of its digits in base 4."""
        typical, most = RARITY[label]
        others = 2 * 4 ** ((max(holders, 1).bit_length() - 1) // 2) - 2
        return min(log2((0.75 * 2**self.bits + _TYPICAL) / (others + _TYPICAL / 2**typical)), most)


def compare(one: Patient, other: Patient) -> Agreement:
    found = {name: level for name in _WEIGHTS if (level := _level(one, other, name, name))}
    if not any(found.get(name) in ("agree", "near") for name in _NAMES):
        swapped = {name: _level(one, other, name, theirs) for name, theirs in zip(_NAMES, _NAMES[::-1], strict=True)}
        levels = set(swapped.values())
        if levels <= {"agree", "near"}:
            found |= dict.fromkeys(_NAMES, "agree" if levels == {"agree"} else "near")
        elif levels & {"agree", "near"}:  # which of the two it is cannot be told
            found |= {"given_name": "differ", "family_name": "near"}
    return found


def weigh(found: Agreement, one: Patient, other: Patient, census: Census) -> float:
    """The logarithm, to base 2, of how much likelier this is for one person than for two."""
    weights = {}
    for name, level in found.items():
        if (weight := _WEIGHTS[name].get(level)) is None:
            holders = max(one.holders.get(name, 0), other.holders.get(name, 0))
            weight = census.rarity(name, holders) - _SLIP * (level == "near")
        weights[name] = weight
    if found.get("contact") == "agree":  # which may be the postal code again
        weights["contact"] = max(weights["contact"], weights.pop("postal_code", 0))
    return sum(weights.values())


def _level(one: Patient, other: Patient, name: str, theirs: str) -> Level | None:
    if name not in one.values or theirs not in other.values:
        return None
    if name == theirs and one.shares(other, name):
        return "agree"
    forms = [(a, b) for a in one.get(f"near_{name}") for b in other.get(f"near_{theirs}")]
    if any(a[:TOKEN] == b[:TOKEN] for a, b in forms):
        return "agree"
    is_nickname = name == theirs == "given_name" and one.shares(other, "full_name")
    return "near" if is_nickname or any(token in b for a, b in forms for token in _tokens(a)) else "differ"


def _tokens(forms: str) -> Iterable[str]:
    return (forms[start : start + TOKEN] for start in range(0, len(forms), TOKEN))
