import pytest

from site_under_test import Site


@pytest.fixture
def project(tmp_path):
    """A project without a warehouse, which these commands must not need."""
    return Site(tmp_path / "project", "none")
