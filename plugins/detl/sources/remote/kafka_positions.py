"""How far each partition has been read, and whether Kafka still has what comes next."""

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

import msgspec

from detl.engine.runs.mishaps import Finding
from detl.errors import PassingError, Problem

if TYPE_CHECKING:
    from detl.sources.remote.kafka_client import Partition


class OutOfRange(PassingError):
    """Kafka no longer has an offset that was asked for."""


_RESEND = "Have the producer send the resources again. With the gap accepted, detl goes on from what is there."


class Position(msgspec.Struct):
    first: int  # the offset at which reading began
    next: int
    sent: int = 0  # the latest time of a message so far
    # The offset, time and size of the last message. A topic that was made anew has another one there.
    last: tuple[int, int, int] | None = None
    count: int = 0  # of the messages so far
    found_again: int = 0  # of those that were read before, in a run that reads all again


class Positions(msgspec.Struct):
    partitions: dict[str, Position] = {}
    has_gap: bool = False

    def can_replay(self, spans: Mapping["Partition", range]) -> bool:
        """Whether Kafka has all that was read from these partitions."""
        read = ((self.partitions.get(str(partition)), span) for partition, span in spans.items())
        return not self.has_gap and all(span.start <= position.first for position, span in read if position)

    def shrunk(self, spans: Mapping["Partition", range]) -> set[str]:
        """The topics that have less than was read from them."""
        ends, topics = {str(each): span.stop for each, span in spans.items()}, {each.topic for each in spans}
        return topics & {_topic(name) for name, each in self.partitions.items() if ends.get(name, -1) < each.next}

    def gaps(self, spans: Mapping["Partition", range], remade: Collection[str]) -> Iterator[Finding]:
        """A partition that is new in a known topic must be there from its start."""
        for topic in sorted(remade):
            message = "this topic does not have the messages that were read from it. Was it made anew, or cut back?"
            yield Finding("gap", Problem(topic, None, message), _RESEND)
        known = set(map(_topic, self.partitions)) - {*remade}
        for partition, span in spans.items():
            expected = position.next if (position := self.partitions.get(str(partition))) else 0
            if partition.topic in known and expected < span.start:
                message = f"Kafka has dropped the offsets {expected} to {span.start - 1} before they were read."
                yield Finding("gap", Problem(str(partition), None, message), _RESEND)

    def without(self, topics: Collection[str]) -> dict[str, Position]:
        return {name: each for name, each in self.partitions.items() if _topic(name) not in topics}


def _topic(partition: str) -> str:
    return partition.partition(" ")[0]
