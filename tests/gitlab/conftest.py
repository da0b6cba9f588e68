import pytest

from tests.gitlab.running import Tools
from tests.gitlab.standin import StandIn


@pytest.fixture(scope="session")
def shared_standin():
    standin = StandIn()
    yield standin
    standin.stop()


@pytest.fixture
def gitlab(shared_standin):
    """The stand-in. The test fails if it got a request that it cannot answer, or that GitLab's specs do not allow."""
    shared_standin.reset()
    yield shared_standin
    assert shared_standin.faults == []


@pytest.fixture(scope="session")
def shared_tools(shared_standin):
    tools = Tools(shared_standin.base)
    yield tools
    tools.close()


@pytest.fixture
def tools(shared_tools, gitlab):
    return shared_tools
