"""The patients who bear on each other's links, found by following their ties from some patients on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from detl.engine.persons.comparing import NUMBERS, RARITY, Census, Patient, compare, weigh
from detl.project.settings import Linkage
from detl.state.link_index import CROWD, Population
from detl.state.links import Pair

_SEEDS = 1000  # at a time, so that memory stays flat


@dataclass
class Circle:
    """Nobody outside it is tied to anyone in it."""

    ids: set[int] = field(default_factory=set)
    patients: dict[int, Patient] = field(default_factory=dict)  # at least those with a tie or a decision
    ties: set[Pair] = field(default_factory=set)  # they share what an exact pass needs, or weigh enough to be one


def census_of(population: Population, settings: Linkage) -> Census:
    return Census(population.size().bit_length(), settings.family_checks)


def circles(population: Population, census: Census, seeds: Iterable[int], decided: Iterable[Pair]) -> Iterator[Circle]:
    named, done = defaultdict(set), set[int]()
    for one, other in decided:
        named[one].add(other)
        named[other].add(one)
    waiting = (id_ for id_ in seeds if id_ not in done)
    while frontier := set(islice(waiting, _SEEDS)):
        circle = Circle()
        while frontier:
            sharers = [(a, b, is_exact) for a, b, is_exact in population.sharers(frontier) if b not in done]
            done |= frontier
            circle.ids |= frontier
            further = {other for id_ in frontier & named.keys() for other in named[id_]}
            wanted = {id_ for *pair, _ in sharers for id_ in pair} | further | (frontier & named.keys())
            circle.patients |= _patients(population, wanted - circle.patients.keys())
            for a, b, is_exact in sharers:
                if (a < b or b not in frontier) and (is_exact or _is_possible(circle.patients, a, b, census)):
                    circle.ties.add((min(a, b), max(a, b)))
                    further.add(b)
            frontier = further - done
        circle.patients = {id_: each for id_, each in circle.patients.items() if id_ in circle.ids}
        yield circle


def _is_possible(patients: Mapping[int, Patient], a: int, b: int, census: Census) -> bool:
    one, other = patients[a], patients[b]
    return weigh(compare(one, other), one, other, census) >= census.possible


def _patients(population: Population, ids: Collection[int]) -> dict[int, Patient]:
    """A number that a crowd shares counts as missing."""
    rows, found = population.facts(ids) if ids else [], dict[int, Patient]()
    counted = tuple(f"{label} " for label in (*RARITY, *NUMBERS))
    facts = {fact for row in rows for fact in row.facts if fact and fact.startswith(counted)}
    holders = population.holders(facts) if facts else {}
    for row in rows:
        patient = found.setdefault(row.own_id, Patient(row.partner))
        for fact in filter(None, row.facts):
            (label, _, value), count = fact.partition(" "), holders.get(fact, 0)
            if count <= CROWD or label not in NUMBERS:
                patient.values.setdefault(label, []).append(value)
            if count > patient.holders.get(label, 0):
                patient.holders[label] = count
    return found
