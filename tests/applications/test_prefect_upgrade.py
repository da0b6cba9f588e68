"""Prefect is upgraded under running gateways. The newer version has other names for nearly all its operations."""

from typing import NamedTuple

import pytest

from tests.admin.operating import Operator
from tests.applications.agent import Agent
from tests.applications.prefect import NEW, OLD, Prefect

# One gateway for each of these bundle settings runs through the upgrade, since an upgrade takes many seconds.
SETTINGS = {
    "reads": {},
}


class Witness(NamedTuple):
    """A gateway and a client that were both started before the upgrade."""

    operator: Operator
    agent: Agent
    tools_before: set[str]


@pytest.fixture(scope="module")
def prefect(module_lab):
    return Prefect(module_lab, OLD)


@pytest.fixture(scope="module")
def flow(prefect):
    """It is created before the upgrade."""
    return prefect.post("/flows/", name="월말 정산")


@pytest.fixture(scope="module")
def upgraded(module_lab, prefect, issuer, flow):
    """A witness for each of SETTINGS, whose gateway has fetched the new document."""
    witnesses = {}
    for name, settings in SETTINGS.items():
        operator = Operator(module_lab, prefect.bundle(**settings), **issuer.settings())
        agent = Agent(module_lab, operator.gateway.url, "writer")
        assert agent.do("read_version_admin_version_get") == OLD
        witnesses[name] = Witness(operator, agent, set(agent.tools()))
    prefect.run(NEW)
    for witness in witnesses.values():
        witness.operator.refresh()
    return witnesses


def test_client_gets_the_new_tools_and_reads_the_old_data(upgraded, flow):
    _, agent, tools_before = upgraded["reads"]
    assert "read_flow_flows__id__get" in tools_before - set(agent.tools())
    assert agent.do("read_version") == NEW
    assert agent.do("read_flow", id=flow["id"])["name"] == "월말 정산"


def test_operator_is_told_that_the_upgrade_breaks_callers(upgraded):
    assert (
        "read_flow_flows__id__get" in upgraded["reads"].operator.attention()["prefect", "breaking-changes"]["message"]
    )
