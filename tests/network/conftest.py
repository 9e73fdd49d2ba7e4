import pytest

from research_network import Network


@pytest.fixture
def new_network(new_site):
    return lambda **options: Network(new_site(), **options)


@pytest.fixture
def network(new_network):
    return new_network()
