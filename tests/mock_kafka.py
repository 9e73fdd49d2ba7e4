"""librdkafka's own cluster, on loopback. A topic has four partitions, each of which keeps its last 5 MB."""

import json


class Cluster:
    def __init__(self, *topics, **options):
        from confluent_kafka import Producer

        self.producer = Producer({"test.mock.num.brokers": 1, "log_level": 0, "linger.ms": 1, **options})
        (broker,) = self.producer.list_topics(timeout=30).brokers.values()
        self.port, self.source = broker.port, {"url": f"kafka://{broker.host}:{broker.port}", "topics": list(topics)}
        for topic in topics:
            self.producer.list_topics(topic, timeout=30)

    def send(self, *messages, partition=0, topic=None, **options):
        for message in messages:
            value = json.dumps(message) if isinstance(message, dict) else message
            self.producer.produce(topic or self.source["topics"][0], value, partition=partition, **options)
        assert not self.producer.flush(30)


def bundle(*resources, deleted=()):
    entries = [
        {"resource": each, "request": {"method": "PUT", "url": f"{each['resourceType']}/{each['id']}"}}
        for each in resources
    ]
    entries += [{"request": {"method": "DELETE", "url": url}} for url in deleted]
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}
