"""An edit that takes rights away applies at once, although a broken pin in the same edit keeps the rest waiting."""

import pytest
from mcp import MCPError

from tests.applications.agent import Agent
from tests.support.issuer import bearer
from tests.support.reloading import Reloading

JOB = {
    "subject": "nightly-job",
    "token": "token-of-the-nightly-job",
    "scopes": ["read"],
    "claims": {"preferred_username": "reader"},
}


def test_token_writes_and_a_tool_are_withdrawn_despite_a_broken_pin(lab, gitea, issuer, tmp_path):
    settings = issuer.settings()
    bundle = gitea.bundle(include=["userGetCurrent", "createCurrentUserRepo", "repoSearch"])
    operator = Reloading(lab, bundle, **settings | {"auth": settings["auth"] | {"tokens": [JOB]}})
    gateway = operator.gateway
    writer = Agent(lab, gateway.url, "writer")
    assert not gateway.call("userGetCurrent", headers=bearer(JOB["token"]))["isError"]
    writer.do("createCurrentUserRepo", name="before")
    writer.do("repoSearch")

    (pin := tmp_path / "gitea.json").write_text('{"swagger": "2.0", "paths": {', encoding="utf-8")
    bundle |= {"pinnedFile": str(pin), "exclude": ["repoSearch"]}
    only_reads = [{"writes": False, "scopes": ["read"]}]
    assert "pinnedFile" in operator.refusal(bundle, auth=settings["auth"], access=only_reads)

    with gitea.recording() as requests:
        assert (
            gateway.request("tools/call", {"name": "userGetCurrent"}, headers=bearer(JOB["token"])).status_code == 401
        )
        with pytest.raises(MCPError, match="Unknown tool"):
            writer.call("repoSearch")
        with pytest.raises(MCPError, match="access setting"):
            writer.call("createCurrentUserRepo", name="after")
    assert requests == []
    assert writer.do("userGetCurrent")["login"] == "writer"
