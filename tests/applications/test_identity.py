"""What Gitea learns about a caller. It runs a call that has no `Sudo` header, or an empty one, as the administrator."""

import pytest
from mcp import MCPError

from tests.applications.agent import Agent
from tests.applications.gitea import ADMIN
from tests.support.gateway import LEGACY, text_of
from tests.support.issuer import bearer

TOOLS = ["userGetCurrent", "createCurrentUserRepo"]


@pytest.fixture(scope="module")
def gateway(module_lab, gitea, issuer):
    """The tools whose names start with `dept_` need the caller's department too."""
    sudo = {"Sudo": "preferred_username"}
    with_groups = sudo | {"X-Groups": {"claim": "groups", "optional": True}}
    return module_lab.gateway(
        gitea.bundle(include=TOOLS, identityHeaders=with_groups),
        gitea.bundle(id="dept", namePrefix="dept_", include=TOOLS, identityHeaders=sudo | {"X-Dept": "org.dept"}),
        **issuer.settings(),
    )


def headers_sent(gitea, agent, tool):
    with gitea.recording() as requests:
        assert agent.do(tool)["login"] == agent.login
    [request] = requests
    return request.headers


@pytest.mark.parametrize("login", ["nameless", "blank"])
def test_caller_without_a_user_name_is_refused_and_nothing_reaches_gitea(lab, gateway, gitea, login):
    agent = Agent(lab, gateway.url, login)
    with gitea.recording() as requests:
        with pytest.raises(MCPError, match="preferred_username"):
            agent.call("userGetCurrent")
        with pytest.raises(MCPError, match="preferred_username"):
            agent.call("createCurrentUserRepo", name="as-the-administrator")
    assert requests == []
    assert gitea.get("/user/repos") == []


def test_nested_claim_fills_a_header(lab, gateway, gitea):
    assert headers_sent(gitea, Agent(lab, gateway.url, "writer"), "dept_userGetCurrent")["X-Dept"] == "platform"


def test_caller_without_the_nested_claim_is_refused(lab, gateway, gitea):
    reviewer = Agent(lab, gateway.url, "reviewer")
    with gitea.recording() as requests, pytest.raises(MCPError, match=r"org\.dept"):
        reviewer.call("dept_userGetCurrent")
    assert requests == []


@pytest.mark.parametrize(("login", "groups"), [("writer", "developers"), ("reviewer", None)])
def test_optional_claim_is_sent_only_by_those_who_have_it(lab, gateway, gitea, login, groups):
    assert headers_sent(gitea, Agent(lab, gateway.url, login), "userGetCurrent").get("X-Groups") == groups


def test_gitea_gets_the_user_name_and_none_of_the_callers_own_headers(lab, gateway, gitea):
    token = Agent(lab, gateway.url, "reviewer").access_token()
    own = {**bearer(token), "Mcp-Session-Id": "session-of-the-caller", "Sudo": ADMIN, "X-Groups": "owners"}
    with gitea.recording() as requests:
        assert '"login":"reviewer"' in text_of(gateway.call("userGetCurrent", version=LEGACY, headers=own))
    [request] = requests
    assert [request.headers.get(name) for name in own] == [f"token {gitea.admin_token}", None, "reviewer", None]
    assert token not in str(request.headers.raw)
