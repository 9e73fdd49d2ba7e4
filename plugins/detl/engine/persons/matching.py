"""Which patients are one person. The result depends on their values alone, and not on their ids or order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from detl.cdm.events import PASSES
from detl.project.settings import Linkage
from detl.state.links import Pair

DECISION = "decision"  # in a pass's place
CROWD = 20  # a value that more patients share is a placeholder

_OTHER_NAMES = "the given names differ"
_CONTRADICTIONS = {
    **dict.fromkeys(("birth_date", "birth_year", "birth_month"), "the birth dates differ"),
    **dict.fromkeys(("initial_1", "name_1", "initial_2", "name_2"), "the further given names differ"),
    "given_start": _OTHER_NAMES,
    **{"birth_order": "the birth orders differ", "sex": "the sexes differ", "ssn": "the SSNs differ"},
}
_CONFIRMING = ("contact", "name_1")  # what namesakes must share as well


@dataclass(frozen=True)
class Patient:
    partner: str
    rows: list[Mapping[str, str]] = field(default_factory=list)  # of hashed match fields

    def add(self, facts: Iterable[str | None]) -> None:
        """A row's values, each behind its label."""
        pairs = [fact.partition(" ")[::2] for fact in facts if fact]
        self.rows.extend([dict(pairs), *({label: value} for label, value in pairs if label == "contact")])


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
    patients: Mapping[int, Patient], decisions: Mapping[Pair, bool], settings: Linkage
) -> tuple[dict[int, list[int]], dict[Pair, Finding]]:
    """The own ids of each person with several, and what was found. A decision is True for a link.

    In the passes of `twin_check`, different given names keep two patients apart. In the others they are only noted.
    """
    matcher = _Matcher(patients, decisions, settings)
    for name in PASSES:
        matcher.run_pass(name)
    return matcher.persons.all(), matcher.open_findings()


class _Matcher:
    def __init__(self, patients: Mapping[int, Patient], decisions: Mapping[Pair, bool], settings: Linkage) -> None:
        self.patients, self.settings, self.contradictions = patients, settings, _CONTRADICTIONS
        self.findings = {pair: Finding(True, DECISION) for pair, is_link in decisions.items() if is_link}
        self.splits = {pair for pair, is_link in decisions.items() if not is_link}
        self.persons = Groups(self.findings)
        self.members = self.persons.all()
        holders = self._holders(("ssn",))
        self.shared_ssns = {ssn for (ssn,), ids in holders.items() if self._are_several(ids)}
        self.placeholders = {ssn for (ssn,), ids in holders.items() if len(ids) > CROWD}

    def run_pass(self, name: str) -> None:
        """The persons that a pass connects become one only if no two of them rule that out."""
        self.contradictions = _CONTRADICTIONS | (
            {"given_name": _OTHER_NAMES} if name in self.settings.twin_check else {}
        )
        if name == "name":  # namesakes may share all else
            self.contradictions["member_id"] = "the member ids differ"
        agreeing = []
        for pair, ssn in self._candidates(PASSES[name]):
            one, other = map(self.persons.first, pair)
            if one == other or self._are_split(one, other):
                continue
            doubt = "others have this SSN too" if ssn in self.shared_ssns else self._contradiction(one, other)
            if name == "name" and not (doubt or self.settings.link_namesakes or self._share(one, other, _CONFIRMING)):
                doubt = "they have nothing else in common"
            if name in self.settings.twin_check and not doubt and self._may_be_twins(one, other):
                doubt = "a newborn without a name may be a twin"
            if doubt:
                self.findings.setdefault(pair, Finding(False, name, doubt))
            else:
                agreeing.append((pair, one, other))
        connected = Groups((one, other) for _, one, other in agreeing)
        is_clear = {first: self._are_one(persons) for first, persons in connected.all().items()}
        for pair, one, other in agreeing:
            if is_clear[connected.first(one)]:
                self.findings[pair] = Finding(
                    True, name, _OTHER_NAMES if self._differ(one, other, "given_name") else None
                )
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

    def _candidates(self, fields: Sequence[str]) -> Iterator[tuple[Pair, str | None]]:
        """Patients of different partners with the same values, and their SSN if that is among these."""
        for values, ids in sorted(self._holders(fields).items()):
            ssn = dict(zip(fields, values, strict=True)).get("ssn")
            if len(ids) <= CROWD and ssn not in self.placeholders:
                pairs = combinations(sorted(ids), 2)
                yield from (((a, b), ssn) for a, b in pairs if self.patients[a].partner != self.patients[b].partner)

    def _holders(self, fields: Sequence[str]) -> dict[tuple[str, ...], set[int]]:
        found = defaultdict(set)
        for id_, patient in self.patients.items():
            for row in patient.rows:
                if all(values := tuple(row.get(name, "") for name in fields)):
                    found[values].add(id_)
        return found

    def _are_several(self, ids: set[int]) -> bool:
        """Whether these cannot all be one person."""
        persons = set(map(self.persons.first, ids))
        partners = [partner for person in persons for partner in self._partners(person)]
        if len(partners) > len(set(partners)):
            return True
        return any(self._differ(one, other, "birth_date") for one, other in combinations(persons, 2))

    def _are_one(self, persons: Sequence[int]) -> bool:
        return not any(
            self._partners(one) & self._partners(other)
            or self._are_split(one, other)
            or self._contradiction(one, other)
            for one, other in combinations(persons, 2)
        )

    def _contradiction(self, one: int, other: int) -> str | None:
        return next((doubt for name, doubt in self.contradictions.items() if self._differ(one, other, name)), None)

    def _may_be_twins(self, one: int, other: int) -> bool:
        is_newborn = self._values(one, "newborn") or self._values(other, "newborn")
        return bool(is_newborn) and not self._share(one, other, ("given_name", "ssn", "birth_order"))

    def _share(self, one: int, other: int, names: Iterable[str]) -> bool:
        return any(self._values(one, name) & self._values(other, name) for name in names)

    def _differ(self, one: int, other: int, name: str) -> bool:
        ours, theirs = self._values(one, name), self._values(other, name)
        return bool(ours and theirs) and ours.isdisjoint(theirs)

    def _values(self, person: int, name: str) -> set[str]:
        found = {value for id_ in self._ids(person) for row in self.patients[id_].rows if (value := row.get(name))}
        return found - self.shared_ssns if name == "ssn" else found

    def _are_split(self, one: int, other: int) -> bool:
        return any((min(a, b), max(a, b)) in self.splits for a in self._ids(one) for b in self._ids(other))

    def _partners(self, person: int) -> set[str]:
        return {self.patients[id_].partner for id_ in self._ids(person)}

    def _ids(self, person: int) -> list[int]:
        return self.members.get(person, [person])
