"""Reading Kafka's partitions between given offsets. detl joins no group, and commits no offset there."""

import atexit
import re
import time
from collections.abc import Collection, Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from detl.db.connections import Connection
from detl.db.sql import fingerprint
from detl.errors import DetlError, PassingError, suggestion
from detl.sources.remote.kafka_positions import OutOfRange

TIMEOUT = 15.0  # seconds without an answer

_DEFAULTS = {"group.id": "detl", "client.id": "detl", "fetch.wait.max.ms": 50, "queued.max.messages.kbytes": 16_384}
_FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",  # else messages that are gone would be passed over unsaid
    "isolation.level": "read_committed",
    "enable.partition.eof": True,
    "allow.auto.create.topics": False,
    "fetch.queue.backoff.ms": 20,
    "log_level": 0,
}
_REFUSALS = {
    KafkaError._AUTHENTICATION: "Kafka refused the login. Check the connection's login, password and sasl.mechanism.",
    KafkaError._SSL: "TLS with Kafka failed. Check security.protocol and the certificates in the connection's extra.",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "Kafka does not let this user read a topic. It needs Read and Describe.",
}

_clients: dict[str, "Client"] = {}  # the one that was used last, by a digest of its settings


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic} partition {self.number}"


def configuration(connection: Connection) -> dict[str, Any]:
    """The extra has librdkafka's own settings. A password goes over TLS unless that says otherwise."""
    address = urlsplit(connection.host if "://" in connection.host else f"//{connection.host}")
    servers = address.netloc + (f":{connection.port}" if connection.port else "")
    found: dict[str, Any] = {"bootstrap.servers": servers, "security.protocol": "PLAINTEXT"}
    if address.scheme == "kafkas" or any(name.startswith("ssl.") for name in connection.extra):
        found["security.protocol"] = "SSL"
    if connection.login or "sasl.username" in connection.extra:
        login = {"sasl.username": connection.login, "sasl.password": connection.password, "sasl.mechanism": "PLAIN"}
        found |= {"security.protocol": "SASL_SSL", **login}
    extra = {name: value for name, value in connection.extra.items() if "." in name}
    extra |= {"sasl.mechanism": extra.pop("sasl.mechanisms")} if "sasl.mechanisms" in extra else {}
    if not (found := {**_DEFAULTS, **found, **extra, **_FIXED})["bootstrap.servers"]:
        raise DetlError(f'The connection "{connection.name}" names no broker. Give a host, or bootstrap.servers.')
    return found


@contextmanager
def connected(connection: Connection) -> Iterator["Client"]:
    """A client stays open for the next batch, unless it has failed."""
    settings = configuration(connection)
    if (key := fingerprint(settings)) not in _clients:
        _close()
        _clients[key] = Client(settings, connection.name)
    try:
        yield _clients[key]
    except KafkaException as error:
        failure = _clients[key].failure(error.args[0])
        _close()
        raise failure from None


@atexit.register
def _close() -> None:
    while _clients:
        _clients.popitem()[1].consumer.close()


class Client:
    def __init__(self, settings: Mapping[str, Any], name: str) -> None:
        self._errors: set[int] = set()
        try:
            self.consumer = Consumer({**settings, "error_cb": self._note})
        except (KafkaException, TypeError, ValueError) as error:  # its text may quote a value
            named = next((f' Check "{each}".' for each in settings if each in str(error)), "")
            raise DetlError(f'Kafka\'s client refuses the settings of "{name}".{named}') from None

    def _note(self, error: KafkaError) -> None:
        """Depending on its timing, librdkafka reports a refused certificate as a fault of transport."""
        is_refused = re.search("SSL routines.*(certificate|unknown ca)", error.str())
        self._errors.add(KafkaError._SSL if is_refused else error.code())

    def spans(self, topics: Collection[str]) -> dict[Partition, range]:
        """The offsets that each partition has now."""
        self._errors.clear()
        found = {}
        for topic in topics:
            described = self.consumer.list_topics(topic, TIMEOUT).topics[topic]
            if described.error and described.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                hint = suggestion(topic, self.consumer.list_topics(timeout=TIMEOUT).topics)
                raise DetlError(f'Kafka has no topic "{topic}", which `source.topics` names.{hint}')
            if described.error:
                raise KafkaException(described.error)
            for number in sorted(described.partitions):
                if not (ends := self.consumer.get_watermark_offsets(TopicPartition(topic, number), TIMEOUT)):
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
                found[Partition(topic, number)] = range(*ends)
        return found

    def messages(self, spans: Mapping[Partition, range]) -> Generator[tuple[Partition, Message]]:
        """Each partition's in order. A span may end in offsets without a message, such as a transaction's marker."""
        ends = {partition: span.stop for partition, span in spans.items() if span}
        self.consumer.assign([TopicPartition(*partition, spans[partition].start) for partition in ends])
        heard = time.monotonic()
        try:
            while ends:
                if not (batch := self.consumer.consume(500, 0.02)) and time.monotonic() - heard > TIMEOUT:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
                for message in batch:
                    partition, error = Partition(message.topic() or "", message.partition() or 0), message.error()
                    if error and error.code() not in (KafkaError._PARTITION_EOF, KafkaError.GROUP_AUTHORIZATION_FAILED):
                        raise KafkaException(error)
                    if partition in ends:
                        offset = message.offset() or 0
                        if not error and offset < ends[partition]:
                            yield partition, message
                        if offset + (not error) >= ends[partition]:
                            self.consumer.incremental_unassign([TopicPartition(*partition)])
                            del ends[partition]
                        heard = time.monotonic()
        finally:
            self.consumer.unassign()

    def failure(self, error: KafkaError) -> DetlError:
        """In words of detl's own. A request that only times out has its reason in the client's earlier errors."""
        self.consumer.poll(0)
        if reason := next((text for code, text in _REFUSALS.items() if code in {error.code(), *self._errors}), None):
            return DetlError(reason)
        if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE):
            return OutOfRange("Kafka dropped messages while they were being read. The next try says which.")
        return PassingError(f"Kafka cannot be read: {error.name().strip('_').lower()}. Nothing is lost: try again.")
