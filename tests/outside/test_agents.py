"""Clients on mcp 1.x, which most agent frameworks use, each in one session that two replicas serve."""

import contextlib
import itertools
import json
import subprocess
from pathlib import Path

import pytest

from tests.outside.router import Router
from tests.support.manifests import manifest, tool
from tests.support.needs import agents_python

TOKEN = "agent-token"
TOOLS = [tool("echo", inputSchema={"type": "object", "properties": {"city": {"type": "string"}}})]
TOOLS += [tool("guarded"), tool("add_tool")]
# The whole environment, so that no key, proxy or tracing setting of the developer's reaches a framework.
OFFLINE = {
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}


@pytest.fixture(scope="module")
def service(module_lab):
    service, numbers = module_lab.service(manifest(*TOOLS)), itertools.count()

    def add_tool(_):
        service.manifest = manifest(*TOOLS, tool(name := f"added_{next(numbers)}"))
        return {"added": name}

    service.routes["/tools/add_tool"] = add_tool
    return service


@pytest.fixture(scope="module")
def replicas(module_lab, service):
    """A framework calls only what it has listed, so the scope is withdrawn on one replica, as during a rollout."""
    access = [{"tools": ["*"], "scopes": []}, {"tools": ["guarded"], "scopes": ["admin"]}]
    auths = [{"tokens": [{"subject": "agent", "token": TOKEN, "scopes": scopes}]} for scopes in (["admin"], [])]
    return [module_lab.gateway(service.bundle(), auth=each, access=access, refreshIntervalMillis=100) for each in auths]


@pytest.fixture
def url(replicas):
    with contextlib.closing(Router(*replicas)) as router:
        yield router.url


@pytest.mark.parametrize("client", ["mcp", "pydantic-ai", "langchain"])
def test_client_lists_calls_outlives_a_refusal_and_hears_a_change(client, url, replicas, tmp_path):
    command = [agents_python(), Path(__file__).parent / "agents" / "run.py", client, url, TOKEN]
    environment = {**OFFLINE, "HOME": str(tmp_path)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8", timeout=120)

    assert run.returncode == 0, run.stderr
    seen = json.loads(run.stdout)
    assert seen["mcp"].startswith("1.")
    assert seen["tools"][:3] == ["echo", "guarded", "add_tool"]
    assert json.loads(seen["echoed"]) == {"city": "서울"}
    assert "needs a token with the scopes: admin" in seen["refusal"]
    assert json.loads(seen["afterRefusal"]) == {"city": "부산"}
    assert seen.get("toolsAfter"), "no list change was heard"
    assert seen["toolsAfter"][-1].startswith("added_")
    assert seen["toolsAfter"][-1] not in seen["tools"]
    assert [bool(replica.events("tool_call")) for replica in replicas] == [False, True]
