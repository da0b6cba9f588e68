import pytest

from tests.support.lab import Lab


@pytest.fixture
def lab():
    with Lab() as parts:
        yield parts


@pytest.fixture(scope="module")
def module_lab():
    """For parts that the tests of one file share, since a gateway takes a second to start."""
    with Lab() as parts:
        yield parts
