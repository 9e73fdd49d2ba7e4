import pytest

from research_network import Network


@pytest.fixture
def network(site):
    return Network(site)
