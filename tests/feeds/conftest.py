import pytest

from fake_partner import small_partner
from mock_kafka import Cluster


@pytest.fixture
def new_kafka():
    pytest.importorskip("confluent_kafka", reason='the extra "kafka" is not installed')
    return Cluster


@pytest.fixture
def kafka(new_kafka, site):
    """The site's partner reads its topic."""
    cluster = new_kafka("fhir.msg")
    small_partner(site, "fhir-kafka", **cluster.source)
    return cluster
