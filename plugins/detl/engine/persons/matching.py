"""Which patients are one person. The result depends on their values alone, and not on their ids or order."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

from detl.cdm.events import PASSES
from detl.engine.persons.comparing import NUMBERS, Census, Patient, compare, merged, weigh
from detl.engine.persons.objections import (
    NAMESAKES,
    OTHER_BIRTHS,
    OTHER_CARDS,
    OTHER_NAMES,
    OTHER_SSNS,
    SHORT_NAME,
    TOO_LITTLE,
    has_short_name,
    objection,
)
from detl.project.settings import Linkage
from detl.state.links import Pair

DECISION, WEIGHT = "decision", "weight"  # in an exact pass's place

_ALWAYS = {
    **dict.fromkeys(("initial_1", "name_1", "initial_2", "name_2"), "the further given names differ"),
    **{"birth_order": "the birth orders differ", "sex": "the sexes differ"},
}
_EXACTLY = {
    **dict.fromkeys(("birth_date", "birth_year", "birth_month"), OTHER_BIRTHS),
    **_ALWAYS,
    **{"given_start": OTHER_NAMES, "ssn": OTHER_SSNS},
}
_CONFIRMING = ("contact", "postal_code", "name_1")  # what namesakes must share as well

Doubt = Callable[[int, int], str | None]  # about two persons


@dataclass(frozen=True)
class Finding:
    is_linked: bool
    by: str
    doubt: str | None = None


class Groups:
    """Numbers in disjoint sets, each known by its smallest."""

    def __init__(self, pairs: Iterable[Sequence[int]] = ()) -> None:
        self._parent: dict[int, int] = {}
        for one, other in pairs:
            self.join(one, other)

    def first(self, number: int) -> int:
        while (parent := self._parent.get(number, number)) != number:
            self._parent[number] = number = self._parent[parent]
        return number

    def join(self, one: int, other: int) -> None:
        low, high = sorted((self.first(one), self.first(other)))
        self._parent[low] = self._parent[high] = low

    def all(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for number in list(self._parent):
            found[self.first(number)].append(number)
        return dict(found)


def match(
    patients: Mapping[int, Patient],
    ties: Collection[Pair],
    decisions: Mapping[Pair, bool],
    settings: Linkage,
    census: Census,
) -> tuple[dict[int, list[int]], dict[Pair, Finding]]:
    """The own ids of each person with several, and what was found. A decision is True for a link.

    The exact passes come first, so weights only add to their links.
    """
    matcher = _Matcher(patients, decisions, settings, census)
    pairs = [(a, b) for a, b in sorted(ties) if patients[a].partner != patients[b].partner]
    for name in PASSES:
        matcher.exact_pass(name, pairs)
    matcher.weighted_pass(pairs)
    return matcher.persons.all(), matcher.open_findings()


class _Matcher:
    def __init__(
        self, patients: Mapping[int, Patient], decisions: Mapping[Pair, bool], settings: Linkage, census: Census
    ) -> None:
        self.patients, self.settings, self.census = patients, settings, census
        self.findings = {pair: Finding(True, DECISION) for pair, is_link in decisions.items() if is_link}
        self.splits = {pair for pair, is_link in decisions.items() if not is_link}
        self.persons = Groups(self.findings)
        self.members = self.persons.all()
        self.card_holders: dict[str, list[int]] = defaultdict(list)
        holders = defaultdict(set)
        for id_, patient in patients.items():
            for card in patient.get("member_id"):
                self.card_holders[card].append(id_)
            for ssn in patient.get("ssn"):
                holders[ssn].add(self.persons.first(id_))
        self.doubled_ssns = {ssn for ssn, persons in holders.items() if self._repeat_a_partner(persons)}
        self.shared_ssns = self.doubled_ssns | {ssn for ssn, persons in holders.items() if self._births_differ(persons)}

    def exact_pass(self, name: str, pairs: Iterable[Pair]) -> None:
        """In the passes of `twin_check`, different given names keep two patients apart. Else they are only noted."""
        contradictions = _EXACTLY | ({"given_name": OTHER_NAMES} if name in self.settings.twin_check else {})
        if name == "name":  # namesakes may share all else
            contradictions["member_id"] = OTHER_CARDS
        contradiction = partial(self._contradiction, contradictions)

        def doubt(a: int, b: int) -> str | None:
            one, other = self._person(a), self._person(b)
            if name == "SSN" and {*one.get("ssn")} & {*other.get("ssn")} <= self.shared_ssns:
                return "others have this SSN too"
            if found := contradiction(a, b):
                return found
            if name == "name" and not (self.settings.link_namesakes or one.shares(other, *_CONFIRMING)):
                return NAMESAKES
            is_newborn = name in self.settings.twin_check and (one.get("newborn") or other.get("newborn"))
            is_known = self._own_ssns(a) & self._own_ssns(b) or one.shares(other, "given_name", "birth_order")
            return "a newborn without a name may be a twin" if is_newborn and not is_known else None

        patients = self.patients
        fitting = ((a, b) for a, b in pairs if all(patients[a].shares(patients[b], each) for each in PASSES[name]))
        self._run(name, fitting, doubt, contradiction)

    def weighted_pass(self, pairs: Iterable[Pair]) -> None:
        def weight(a: int, b: int) -> float:
            one, other = self._person(a), self._person(b)
            return weigh(compare(one, other), one, other, self.census)

        def against(a: int, b: int, weight: float = float("inf")) -> str | None:
            if (found := self._contradiction(_ALWAYS, a, b)) or not self.census.has_families:
                return found
            one, other = self._person(a), self._person(b)
            is_own_ssn = bool({*one.get("ssn")} & {*other.get("ssn")} - self.doubled_ssns)
            return objection(one, other, weight, self.census, self.settings.twin_check, is_own_ssn=is_own_ssn)

        def doubt(a: int, b: int) -> str | None:
            found = weight(a, b)
            return against(a, b, found) or (TOO_LITTLE if found < self.census.sure else None)

        apart = ((a, b) for a, b in pairs if self.persons.first(a) != self.persons.first(b))
        self._run(WEIGHT, (pair for pair in apart if weight(*pair) >= self.census.possible), doubt, against)

    def _run(self, name: str, pairs: Iterable[Pair], doubt: Doubt, contradiction: Doubt) -> None:
        """The persons that a pass connects become one only if no two of them rule that out."""
        agreeing = []
        for pair in pairs:
            one, other = map(self.persons.first, pair)
            if one == other or self._are_split(one, other):
                continue
            if reason := doubt(one, other) or self._twin(one, other) or self._twin(other, one):
                self.findings.setdefault(pair, Finding(False, name, reason))
            else:
                agreeing.append((pair, one, other))
        connected = Groups((one, other) for _, one, other in agreeing)
        is_clear = {first: self._are_one(persons, contradiction) for first, persons in connected.all().items()}
        for pair, one, other in agreeing:
            if is_clear[connected.first(one)]:
                given = compare(self._person(one), self._person(other)).get("given_name")
                is_odd = given == "differ" or (given == "near" and name != WEIGHT)
                self.findings[pair] = Finding(True, name, OTHER_NAMES if is_odd else None)
            else:
                self.findings.setdefault(pair, Finding(False, name, "more than one patient fits"))
        for pair, one, _ in agreeing:
            if is_clear[connected.first(one)]:
                self.persons.join(*pair)
        self.members = self.persons.all()

    def open_findings(self) -> dict[Pair, Finding]:
        """A doubt is settled once each of the two is linked to some patient of the other's partner."""

        def is_settled(pair: Pair) -> bool:
            sides = (pair, pair[::-1])
            return all(self.patients[b].partner in self._partners(self.persons.first(a)) for a, b in sides)

        return {pair: found for pair, found in self.findings.items() if found.is_linked or not is_settled(pair)}

    def _twin(self, a: int, b: int) -> str | None:
        """A short name links nobody who is seen to have a twin: a third patient with their card and birth date."""
        one, other = self._person(a), self._person(b)
        if not (self.census.has_families and has_short_name(one)) or one.shares(other, *NUMBERS):
            return None
        holders = {id_ for card in one.get("member_id") for id_ in self.card_holders[card]} - {*self._ids(a)}
        partners, rivals = self._partners(a) | self._partners(b), (self.patients[id_] for id_ in holders)
        is_seen = any(each.partner in partners and each.shares(other, "birth_date") for each in rivals)
        return SHORT_NAME if is_seen else None

    def _repeat_a_partner(self, persons: Iterable[int]) -> bool:
        partners = [partner for person in persons for partner in self._partners(person)]
        return len(partners) > len(set(partners))

    def _births_differ(self, persons: Iterable[int]) -> bool:
        return any(a.differs(b, "birth_date") for a, b in combinations(map(self._person, persons), 2))

    def _are_one(self, persons: Sequence[int], contradiction: Doubt) -> bool:
        pairs = combinations(persons, 2)
        return not (self._repeat_a_partner(persons) or any(self._are_split(*p) or contradiction(*p) for p in pairs))

    def _contradiction(self, contradictions: Mapping[str, str], a: int, b: int) -> str | None:
        """An SSN that others have too says nothing."""
        one, other, ssns = self._person(a), self._person(b), (self._own_ssns(a), self._own_ssns(b))
        for label, doubt in contradictions.items():
            if (all(ssns) and not ssns[0] & ssns[1]) if label == "ssn" else one.differs(other, label):
                return doubt
        return None

    def _own_ssns(self, person: int) -> set[str]:
        return {ssn for id_ in self._ids(person) for ssn in self.patients[id_].get("ssn")} - self.shared_ssns

    def _person(self, id_: int) -> Patient:
        return merged([self.patients[each] for each in self._ids(self.persons.first(id_))])

    def _are_split(self, one: int, other: int) -> bool:
        return any((min(a, b), max(a, b)) in self.splits for a in self._ids(one) for b in self._ids(other))

    def _partners(self, person: int) -> set[str]:
        return {self.patients[id_].partner for id_ in self._ids(person)}

    def _ids(self, person: int) -> list[int]:
        return self.members.get(person, [person])
