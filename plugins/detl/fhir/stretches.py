"""A view's row cut into stretches, each of which depends on few of a resource's elements."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from detl.fhir.definition import Column, Definition, Select, Where
from detl.fhir.fhirpath.reach import Gives, Reach, any_of
from detl.fhir.fhirpath.syntax import parse


class Stretch(NamedTuple):
    """A column gives one cell. A loop or a union gives a list of rows, and a condition one empty row or none."""

    part: Column | Select | Where
    reads: tuple[str, ...]
    reads_ahead: tuple[str, ...]  # all that it reads as long as it does not come to %resource


def stretches(view: Definition, present: Sequence[str]) -> Iterator[Stretch]:
    """For resources that have just these elements. The view's rows are all combinations of theirs, in this order."""
    for part in (*view.where, *_parts(Select(select=view.select), present)):
        reads = _reads(part, present, Reach(present))
        yield Stretch(part, reads, reads and _reads(part, reads, Reach(present, looks_back=False)))


def _reads(part: Column | Select | Where, among: Sequence[str], reach: Reach) -> tuple[str, ...]:
    if isinstance(part, Select):
        _follow(part, reach, Gives.RESOURCE)
    else:
        reach.follow(parse(part.path), Gives.RESOURCE)
    return tuple(name for name in among if name in reach.read)


def _parts(select: Select, present: Collection[str]) -> Iterator[Column | Select]:
    """A loop that meets just the resource itself is no loop."""
    reach = Reach(present)
    if _entered(select, reach, Gives.RESOURCE) is not Gives.RESOURCE or reach.read:
        yield select
        return
    yield from select.column
    for inner in select.select:
        yield from _parts(inner, present)
    if select.union_all:
        yield Select(union_all=select.union_all)


def _entered(select: Select, reach: Reach, this: Gives) -> Gives:
    """What its columns are read from."""
    if select.repeat:
        return any_of([this, *(reach.follow(parse(path), Gives.ANYTHING) for path in select.repeat)])
    path = select.for_each if select.for_each is not None else select.for_each_or_null
    return this if path is None else reach.follow(parse(path), this)


def _follow(select: Select, reach: Reach, this: Gives) -> None:
    if (nodes := _entered(select, reach, this)) is not Gives.NOTHING:
        for column in select.column:
            reach.follow(parse(column.path), nodes.item)
        for inner in (*select.select, *select.union_all):
            _follow(inner, reach, nodes.item)
