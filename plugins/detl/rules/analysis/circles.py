"""Rules that wait for each other, so that none can come first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from detl.errors import Problem, refuse
from detl.model.rules import CompiledRule


def circles(needs: Mapping[str, Iterable[str]]) -> Iterator[list[str]]:
    """Each ends with the name that it starts with, and each name in it needs the next."""
    graph = {name: dict.fromkeys(others) for name, others in needs.items()}
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            circle = error.args[1][::-1]
            del graph[circle[0]][circle[1]]
            yield circle


def reading_circle(circle: Sequence[str]) -> str:
    return f"these rules read each other's rows in a circle: {', '.join(circle)}. Let one write to another table."


def circle_problems(rules: Sequence[CompiledRule]) -> Iterator[Problem]:
    named = {rule.name: rule for rule in rules}
    reading = {rule.name: [other.name for other in rules if other.fills in rule.reads] for rule in rules}
    for circle in circles(reading):
        yield named[circle[0]].problem(reading_circle(circle))
    pointers = {(rule.scope, each.scope): (rule, each) for rule in rules for each in rule.references}
    referring = {rule.scope: [to for start, to in pointers if start == rule.scope != to] for rule in rules}
    for circle in circles(referring):
        rule, reference = pointers[circle[0], circle[1]]
        message = f"these refer to each other's rows in a circle: {', '.join(circle)}. Take one reference out."
        yield rule.problem(message, reference.column)


def refuse_circles(rules: Sequence[CompiledRule]) -> None:
    refuse(circle_problems(rules))
