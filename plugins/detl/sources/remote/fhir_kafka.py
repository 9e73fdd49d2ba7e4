"""The source `fhir-kafka`: topics whose messages are resources or Bundles."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from pydantic import Field

from detl.db.connections import Connection
from detl.db.session import Db
from detl.engine.extract.intake import Intake
from detl.engine.runs.mishaps import stop_at
from detl.engine.stage import validation
from detl.errors import DetlError, Problem
from detl.model.feeds import Feed
from detl.project.source_settings import ResourceSettings
from detl.project.yaml_files import ONE_OR_MORE
from detl.sources.base import Source
from detl.sources.folders.pieces import PIECE
from detl.sources.remote.kafka_positions import OutOfRange, Position, Positions
from detl.sources.resources.fhir_files import FhirSource
from detl.sources.resources.flat_views import view_feed
from detl.sources.resources.messages import Message, recorded
from detl.state.feeds import Feeds
from detl.system import workers

if TYPE_CHECKING:  # needs an extra
    from detl.sources.remote.kafka_client import Client, Partition

_FEED = "topics"
_MOST_HELD = 8 * PIECE  # bytes, of all partitions together
_WORTH_WORKERS = 15_000  # messages


class KafkaSettings(ResourceSettings):
    places = ("connection", "url")
    is_stream = True

    connection: str | None = None
    url: str | None = Field(default=None, pattern=r"^kafkas?://[^/@\s]+/?$")
    topics: Annotated[tuple[Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$")], ...], ONE_OR_MORE, Field(min_length=1)]

    @property
    def is_appended(self) -> bool:
        return True

    def source_class(self) -> type[Source]:
        return FhirKafka


class _Remade(Exception):
    """With the topic."""


class FhirKafka(FhirSource):
    settings: KafkaSettings

    @cached_property
    def feeds(self) -> Mapping[str, Feed]:
        """One for all types, since any message may hold any."""
        return {_FEED: view_feed(_FEED, chain(*self.views.values()), self.partner)}

    @property
    def types(self) -> list[str]:
        return []

    def probe(self) -> str:
        spans = self.outlook()
        return f"the topics hold about {sum(map(len, spans.values())):,} messages in {len(spans)} partitions"

    def outlook(self) -> dict["Partition", range]:
        with self._client() as client:
            return client.spans(self.settings.topics)

    def can_replay(self, db: Db) -> bool:
        return _staged(db, self.partner.name).can_replay(self.outlook())

    def extract(self, intake: Intake) -> None:
        try:
            with self._client() as client:
                _Reading(self, intake, client).read()
        except OutOfRange:
            intake.cursor.clear()
            intake.save_cursor()
            raise

    def _client(self) -> AbstractContextManager["Client"]:
        if not find_spec("confluent_kafka"):
            raise DetlError('fhir-kafka needs the extra "kafka". Install it with: pip install "confluent-kafka<3"')
        from detl.sources.remote.kafka_client import connected

        return connected(self._connection)

    @cached_property
    def _connection(self) -> Connection:
        name = self.settings.connection
        return self.connections(name) if name else Connection("source.url", "kafka", self.settings.url or "")


def _staged(db: Db, partner: str) -> Positions:
    state = Feeds(db, partner).get(_FEED)
    return msgspec.convert(state.memory if state else {}, Positions)


class _Reading:
    """One run's. Its ends are settled on the first try. Each part is stored together with the positions after it."""

    def __init__(self, source: FhirKafka, intake: Intake, client: "Client") -> None:
        self.source, self.intake, self.client, self.run, self.cursor = source, intake, client, intake.run, intake.cursor
        self.spans = client.spans(source.settings.topics)
        self.before = msgspec.convert(intake.memory, Positions)

    def read(self, remade: Collection[str] = ()) -> None:
        if remade or "ends" not in self.cursor:
            self._plan({*remade, *self.before.shrunk(self.spans)})
        try:
            self._store()
        except _Remade as topic:
            return self.read({*self.cursor["remade"], str(topic)})
        delivery = validation.delivery(self.run, [_FEED])
        if delivery.problems["set aside"] and not (delivery.records or self.before.partitions):
            raise DetlError("No message on the topics is FHIR in JSON. Check `source.topics`, and their format.")
        now = msgspec.convert(self.cursor["positions"], Positions).partitions
        before = ((now[name], each) for name, each in self.before.partitions.items() if name in now)
        if self.cursor["replaces"] and any(new.found_again < old.count for new, old in before):  # by compaction
            self.cursor["replaces"], self.cursor["positions"]["has_gap"] = False, True
        self.cursor["memory"] = self.cursor["positions"]
        return self.intake.finish([p for p in self.intake.parts() if p.is_staged] if self.cursor["replaces"] else ())

    def _plan(self, remade: Collection[str]) -> None:
        """All is read again where that can mend something. It replaces what is staged only if nothing has gone."""
        gaps, known = list(self.before.gaps(self.spans, remade)), self.before.without(remade)
        stop_at(self.run, gaps)
        can_replay = self.before.can_replay(self.spans) and not gaps
        is_again = self.run.window.mode == "bulk" or self.intake.has_grown or (can_replay and self.intake.is_outdated)
        now = Positions(dict(known), self.before.has_gap or bool(gaps))
        for partition, span in self.spans.items():
            position = known.get(str(partition)) or Position(span.start, span.start)
            if is_again or position.next < span.start:
                position = Position(position.first, span.start)
            now.partitions[str(partition)] = position
        ends = {str(partition): span.stop for partition, span in self.spans.items()}
        if self.run.is_scratch and (real := _staged(self.run.db, self.run.partner.real_name).partitions):
            ends = {name: each.next for name, each in real.items()}
        if is_again and can_replay:
            now.partitions = {name: each for name, each in now.partitions.items() if name in ends}
        self.intake.discard_incoming()
        self.cursor.clear()
        self.cursor.update(ends=ends, remade=sorted(remade), replaces=is_again and can_replay)
        self.cursor["positions"] = msgspec.to_builtins(now)
        for each in (*(gap.problem for gap in gaps), *self._news(known)):
            with self.intake.part(each.file, 1) as writer:  # the ledger takes a delivery's problems from its parts
                writer.problem("warning", None, "", each.message)
        self.intake.save_cursor()

    def _news(self, known: Mapping[str, Position]) -> Iterator[Problem]:
        topics = {partition.topic for partition in self.spans if str(partition) in known}
        for partition, span in ((each, span) for each, span in self.spans.items() if str(each) not in known):
            if partition.topic in topics:
                yield Problem(str(partition), None, "it is new, and is read from its start.")
            elif span.start:
                message = f"it starts at offset {span.start}. What Kafka has dropped before that is not loaded."
                yield Problem(str(partition), None, message)

    def _store(self) -> None:
        positions = msgspec.convert(self.cursor["positions"], Positions).partitions
        due: deque[tuple[str, int, dict[str, Any]]] = deque()  # for each piece, its part and the position after it

        def jobs() -> Generator[tuple[list[Message], int]]:
            for name, messages in self._pieces(positions):
                (part,) = self.run.state.parts.reserve(1)
                due.append((name, part, msgspec.to_builtins(positions[name])))
                yield messages, part << 32

        backlog = sum(end - positions[name].next for name, end in self.cursor["ends"].items() if name in positions)
        count = self.run.settings.worker_count if backlog >= _WORTH_WORKERS else 1
        work = partial(recorded, self.source.flattener(self.run, self.intake.feed))
        with closing(jobs()) as pieces, closing(workers.mapped(work, pieces, count)) as recordings:
            for recording in recordings:
                name, part, position = due.popleft()
                with self.intake.part(name, 1, id_=part) as writer:
                    writer.absorb(recording)
                    self.cursor["positions"]["partitions"][name] = position
        for name, position in self.cursor["positions"]["partitions"].items():
            position["next"] = max(position["next"], self.cursor["ends"].get(name, 0))

    def _pieces(self, positions: Mapping[str, Position]) -> Iterator[tuple[str, list[Message]]]:
        """Each of one partition, whose position is then that after it."""
        held, sizes = defaultdict[str, list[Message]](list), Counter[str]()
        known = self.before.without(self.cursor["remade"])
        with closing(self.client.messages(self._wanted(positions))) as messages:
            for partition, found in messages:
                position, offset, value = positions[name := str(partition)], found.offset() or 0, found.value()
                mark = (offset, found.timestamp()[1], len(value or b""))
                if name in known and (last := known[name].last) and last[0] == offset and last != mark:
                    raise _Remade(partition.topic)
                if offset < position.next:
                    continue
                position.next, position.sent, position.last = offset + 1, max(position.sent, mark[1]), mark
                position.count += 1
                if before := known.get(name):
                    position.found_again += offset < before.next
                    position.sent = max(position.sent, before.sent * (position.next >= before.next))
                held[name].append(Message(offset, position.sent, None if value else found.key(), value))
                sizes[name] += mark[2] + 100
                if sizes[name] > PIECE or (not offset % 100 and sizes.total() > _MOST_HELD):
                    del sizes[largest := max(sizes, key=sizes.__getitem__)]
                    yield largest, held.pop(largest)
        yield from sorted(held.items())

    def _wanted(self, positions: Mapping[str, Position]) -> dict["Partition", range]:
        """With the last message that was read, where that is still there."""
        wanted = {}
        for partition, span in self.spans.items():
            position, end = positions.get(str(partition)), self.cursor["ends"].get(str(partition), 0)
            if position and position.next < end:
                is_there = position.last and position.last[0] in span
                wanted[partition] = range(position.last[0] if position.last and is_there else position.next, end)
        return wanted
