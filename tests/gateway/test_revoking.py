"""What a reload takes away is gone, and what it leaves goes on."""

import json
import socket

import pytest

from tests.gateway.registry.test_pins import Source
from tests.gateway.test_reloading import BOTH, parts, shared, tokens  # noqa: F401 - fixtures
from tests.sources.mcp.raw_hosts import AUTH, Client, Host, is_running
from tests.support.gateway import rpc
from tests.support.issuer import Issuer, bearer, new_key
from tests.support.manifests import manifest, tool
from tests.support.reloading import Reloading
from tests.support.rules import STAGED, TITLE, of_tools, rules_file
from tests.support.service import Answer
from tests.support.sse import listening
from tests.support.waiting import eventually

NOT_EMPTY = {"properties": {"tools": {"minItems": 1}}}


def test_a_request_that_began_with_a_revoked_token_is_not_run(parts):  # noqa: F811
    operator, gateway, service = parts
    operator.reload(auth=tokens(ann=[], bob=[]))
    body, calls = json.dumps(rpc("tools/call", {"name": "drop"})[0]), len(service.calls)
    head = f"POST {gateway.url.removeprefix(gateway.origin)} HTTP/1.1\r\nHost: 127.0.0.1\r\nExpect: 100-continue\r\n"
    with socket.create_connection(("127.0.0.1", gateway.port), 30) as connection, connection.makefile("rb") as reply:
        connection.sendall(f"{head}Authorization: Bearer bob-token\r\nContent-Length: {len(body)}\r\n\r\n".encode())
        assert (reply.readline().split()[1], reply.readline()) == (b"100", b"\r\n")
        operator.reload(auth=tokens(ann=[]))
        connection.sendall(body.encode())
        assert (reply.readline().split()[1], len(service.calls)) == (b"401", calls)


@pytest.mark.parametrize("kind", ["sessions", "stdio"])
def test_a_revoked_callers_session_ends_after_its_call(lab, parts, kind):  # noqa: F811
    (operator, _, service), host = parts, Host(lab, kind)

    def is_alive(session):
        return is_running(session) if kind == "stdio" else session in host.http.sessions

    operator.reload(service.bundle(), host.bundle, auth=AUTH)
    ann, bob, cat = clients = [Client(operator, who) for who in ("ann", "bob", "cat")]
    eventually(lambda: ann.tools(host))
    kept, idle, busy = (client.text(host) for client in clients)
    with cat.busy(host):
        operator.reload(service.bundle(), host.bundle, auth={"tokens": AUTH["tokens"][:1]})
        eventually(lambda: not is_alive(idle))
    eventually(lambda: not is_alive(busy))
    assert (ann.text(host), bob.reply(host).status_code) == (kept, 401)


def test_a_verified_jwt_is_judged_by_the_new_settings(lab, parts):  # noqa: F811
    (operator, gateway, _), issuer = parts, Issuer(lab.service())
    settings = issuer.settings() | {"access": [{"tools": ["echo"], "scopes": []}, {"tools": ["*p"], "scopes": ["b"]}]}
    auth, headers = settings["auth"], bearer(issuer.token(scope="a"))
    operator.reload(**settings | {"auth": auth | {"impliedScopes": {"a": ["b"]}}})
    assert gateway.names(headers=headers) == BOTH
    operator.reload(**settings)
    assert gateway.names(headers=headers) == ["echo"]
    with listening(gateway, "2025-11-25", headers=headers) as stream:
        operator.reload(**settings | {"auth": {"jwt": auth["jwt"] | {"audience": "another"}}})
        assert list(stream.messages()) == []
    assert gateway.request("tools/list", headers=headers).status_code == 401


def test_a_stream_ends_when_the_issuer_withdraws_its_key(lab):
    issuer = Issuer(lab.service())
    gateway = lab.gateway(lab.service(manifest(tool())).bundle(), **issuer.settings())
    with listening(gateway, "2025-11-25", headers=bearer(issuer.token())) as stream:
        issuer.keys = [new_key()]
        assert gateway.names(headers=bearer(issuer.token())) == ["echo"]  # an unknown key causes a fetch
        assert list(stream.messages()) == []


@pytest.mark.parametrize("lost", ["auth", "access"])
def test_a_file_that_is_cut_short_opens_nothing(parts, lost):  # noqa: F811
    operator, gateway, _ = parts
    guards = {"auth": tokens(ann=[]), "access": [{"tools": ["echo"], "scopes": []}]}
    operator.reload(**guards)
    half = operator.text(**{"auth": guards["auth"]} if lost == "access" else {})
    line = operator.verdict_on(lambda: operator.file.write_text(half))
    assert f"{lost} is gone" in line.get("errors", [""])[0]
    assert gateway.names(headers=bearer("ann-token")) == ["echo"]
    line = operator.verdict_on(lambda: operator.file.write_text(operator.text(auth="none")))
    assert (line["event"], gateway.names()) == ("config_reloaded", BOTH)


@pytest.mark.parametrize("kind", ["openapi", "mcp"])
@pytest.mark.parametrize("is_pinned", [False, True])
def test_exclude_needs_no_leave_of_the_rules(lab, parts, tmp_path, kind, is_pinned):  # noqa: F811
    (operator, gateway, service), source = parts, Source(lab, kind, tmp_path)
    if kind == "mcp":
        source.host.script(tools=[{"name": "find", "inputSchema": {"type": "object"}}], prompts=[], resources=[])
    source.pin.write_bytes(source.pull().stdout_bytes)
    bundle, rules = source.bundle if is_pinned else source.unpinned, [rules_file(tmp_path, NOT_EMPTY)]
    for exclude in ("*", "find", f"{kind}_find"):
        operator.reload(service.bundle(), bundle, rules=rules)
        eventually(lambda: f"{kind}_find" in gateway.names())
        operator.reload(service.bundle(), bundle | {"exclude": [exclude]}, rules=rules)
        assert gateway.names() == BOTH
        assert operator.bundle(kind)["serving"]  # or a replica that starts now would never be ready


def test_exclude_works_although_the_rest_breaks_a_rule(lab, parts, tmp_path):  # noqa: F811
    (operator, gateway, service), host = parts, Host(lab, "sessions")
    rules = [rules_file(tmp_path, {"properties": {"tools": {"minItems": 2}}})]
    operator.reload(service.bundle(), host.bundle, rules=rules)
    eventually(lambda: "sessions_write" in gateway.names())
    operator.reload(service.bundle(), host.bundle | {"exclude": ["write"]}, rules=rules)
    assert gateway.names() == BOTH


def test_a_rule_that_is_enforced_in_its_file_applies_to_the_lists_that_are_known(lab, parts, tmp_path):  # noqa: F811
    (operator, gateway, service), schema = parts, {"type": "object"}
    listed = [{"name": "good", "title": "Good", "inputSchema": schema}, {"name": "bad", "inputSchema": schema}]
    host = Host(lab, "sessions", script={"tools": listed})
    operator.reload(service.bundle(), host.bundle, rules=[rules_file(tmp_path, of_tools(TITLE | STAGED))])
    eventually(lambda: "sessions_bad" in gateway.names())
    host.http.before = lambda _: Answer(status=503)
    assert "missing-title" in " ".join(operator.verdict_on(lambda: rules_file(tmp_path, of_tools(TITLE)))["errors"])
    service.manifest = manifest(tool("echo", title="Echo"))
    operator.reload(service.bundle(), host.bundle, rules=[str(tmp_path / "company.json")])
    assert gateway.names() == ["echo", "sessions_good"]


def test_another_bundle_does_not_renew_a_shared_rate_limit(lab):
    service, limit = lab.service(manifest(tool())), [{"tools": ["*"], "calls": 4, "perSeconds": 600}]
    redis, more = lab.redis(), [lab.service(Answer(status=503)).bundle(id_) for id_ in ("a", "b")]
    one, two = (Reloading(lab, service.bundle(), redisUrl=redis.url, rateLimits=limit) for _ in range(2))
    assert [one.gateway.call("echo")["isError"] for _ in range(3)] == [False] * 3
    two.reload(service.bundle(), more[0])
    two.reload(service.bundle(), *more)
    assert [each.gateway.call("echo")["isError"] for each in (two, two, one)] == [False, True, True]
