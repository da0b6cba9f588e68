"""A bundle's identityHeaders: a call goes out under its caller's name, or not at all."""

import pytest

from bundlegate.config.loading import config_of
from bundlegate.core.errors import ConfigError
from bundlegate.protocol.callers import claim_at
from tests.sources.openapi.documents import single
from tests.support.issuer import Issuer, bearer
from tests.support.manifests import manifest, tool

IDENTITY = {"Sudo": "preferred_username", "X-Dept": "org.dept", "X-Groups": {"claim": "groups", "optional": True}}
CLAIMS = {"preferred_username": "user1", "org": {"dept": "claims"}}
TOKENS = [
    {"subject": "bare", "token": "bare-token"},
    {"subject": "job", "token": "job-token", "claims": CLAIMS | {"preferred_username": "robot"}},
]


@pytest.fixture(scope="module")
def issuer(module_lab):
    return Issuer(module_lab.service())


@pytest.fixture(scope="module")
def service(module_lab):
    service = module_lab.service(manifest(tool()))
    service.routes["/openapi.json"] = single()
    return service


@pytest.fixture(scope="module")
def gateway(module_lab, issuer, service):
    rest = {"id": "rest", "openapiUrl": f"{service.url}/openapi.json", "identityHeaders": IDENTITY}
    settings = issuer.settings(tokens=TOKENS) | {"refreshIntervalMillis": 3_600_000}
    return module_lab.gateway(service.bundle(identityHeaders=IDENTITY), rest, **settings)


def refusal(gateway, service, name, token):
    service.seen.clear()
    error = gateway.request("tools/call", {"name": name}, headers=bearer(token) | {"Sudo": "admin"}).json()["error"]
    assert service.seen == []
    return error["message"]


@pytest.mark.parametrize("name", ["echo", "op"])
@pytest.mark.parametrize("value", [None, "", " ", [], [""], [None], {}])
def test_caller_without_a_value_for_the_claim_is_refused_unsent(gateway, issuer, service, name, value):
    token = issuer.token(**CLAIMS | {"preferred_username": value})
    assert "the claim preferred_username" in refusal(gateway, service, name, token)


@pytest.mark.parametrize("org", [None, "claims", {"name": "a"}, [{"dept": "claims"}]])
def test_nested_claim_is_required_too(gateway, issuer, service, org):
    assert "the claim org.dept" in refusal(gateway, service, "echo", issuer.token(**CLAIMS | {"org": org}))


def test_refusal_is_audited_as_forbidden(gateway, service):
    refusal(gateway, service, "echo", "bare-token")
    gateway.names(headers=bearer("bare-token"))
    [line] = [line for line in gateway.events("tool_call") if line["caller"] == "bare"]
    assert (line["outcome"], line["sent"]) == ("forbidden", False)


@pytest.mark.parametrize("name", ["echo", "op"])
@pytest.mark.parametrize(
    ("groups", "sent"), [(None, None), ([], None), (["a", "b"], "a,b"), (0, "0"), (False, "false")]
)
def test_optional_claim_may_be_absent(gateway, issuer, service, name, groups, sent):
    gateway.call(name, headers=bearer(issuer.token(**CLAIMS, groups=groups)) | {"X-Groups": "admins"})
    assert [service.calls[-1].headers[header] for header in IDENTITY] == ["user1", "claims", sent]


def test_static_token_can_be_given_claims(gateway, service):
    gateway.call("echo", headers=bearer("job-token"))
    assert service.calls[-1].headers["Sudo"] == "robot"


@pytest.mark.parametrize(
    ("claims", "name"),
    [
        ({"org.dept": "found", "org": {"dept": "other"}}, "org.dept"),
        ({"a": {"b": {"c": "found"}}}, "a.b.c"),
        ({"https://example.com/dept": "found"}, "https://example.com/dept"),
        ({"https://example.com/org": {"dept": "found"}}, "https://example.com/org.dept"),
        ({"resource_access": {"app.example": {"roles": "found"}}}, "resource_access.app.example.roles"),
    ],
)
def test_dot_reaches_into_an_object_unless_it_is_part_of_a_name(claims, name):
    assert claim_at(claims, name) == "found"


@pytest.mark.parametrize("setting", [{"optional": True}, {"claim": "a", "optinal": True}, {"claim": None}, "", ["a"]])
def test_faulty_setting_stops_the_start(setting):
    bundle = {"id": "a", "openapiUrl": "http://a/doc", "identityHeaders": {"Sudo": setting}}
    with pytest.raises(ConfigError, match=r"bundles\[0\]\.identityHeaders\.Sudo"):
        config_of({"bundles": [bundle], "auth": {"tokens": TOKENS}})


def test_only_a_tool_service_gets_the_callers_session_id(gateway, service):
    for name, sent in (("echo", "abc"), ("op", None)):
        gateway.call(name, headers=bearer("job-token") | {"Mcp-Session-Id": "abc"})
        assert service.calls[-1].headers["Mcp-Session-Id"] == sent
    with pytest.raises(ConfigError, match="only a Tool Service"):
        config_of({"bundles": [{"id": "a", "openapiUrl": "http://a/doc", "forwardHeaders": ["mcp-session-id"]}]})
