"""Callers stay apart, and their sessions are bounded."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.sources.mcp.raw_hosts import Client, Host, gateway_of, is_running
from tests.support.gateway import ERAS, STATELESS
from tests.support.issuer import Issuer, bearer
from tests.support.service import Answer
from tests.support.waiting import eventually

WITH_SESSIONS = ["sessions", "old_sse"]
WITH_STATE = [*WITH_SESSIONS, "stdio"]
USES = {
    "plain": {},
    "idle": {"sessionIdleMillis": 300},
    "few": {"maxSessions": 2},
}


@pytest.fixture(scope="module")
def hosts(module_lab):
    made = {
        (use, kind): Host(module_lab, kind, f"{use}_{kind}", **settings)
        for use, settings in USES.items()
        for kind in WITH_STATE
    }
    made["shared"] = Host(module_lab, "stdio", "shared", shared=True)
    made["people"] = Host(module_lab, "sessions", "people", forwardHeaders=["X-User"])
    made["both"] = Host(module_lab, "both", forwardHeaders=["X-User"])
    made["new"] = Host(module_lab, "stateless", "new")
    made["fair"] = Host(module_lab, "sessions", "fair", maxSessions=3)
    return made


@pytest.fixture(scope="module")
def operator(module_lab, hosts):
    return gateway_of(module_lab, *hosts.values())


def is_open(host, session):
    return is_running(session) if host.kind == "stdio" else session in host.http.sessions


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("kind", WITH_STATE)
def test_each_caller_keeps_a_session_of_its_own(operator, hosts, kind, era):
    host, clients = hosts["plain", kind], [Client(operator, who, era) for who in ("ann", "bob")]
    with ThreadPoolExecutor(8) as pool:
        sessions = list(pool.map(lambda client: client.text(host), clients * 4))
    assert sessions == sessions[:2] * 4
    assert len({*sessions, host.seen("tools/list")[0]["session"]}) == 3


@pytest.mark.parametrize(("kind", "count"), [("sessions", 2), ("old_sse", 2), ("stdio", 1)])
def test_two_clients_of_a_caller_share_only_a_process(operator, hosts, kind, count):
    assert len({Client(operator).text(hosts["plain", kind]) for _ in range(2)}) == count


@pytest.mark.parametrize("kind", WITH_SESSIONS)
def test_caller_cannot_choose_a_session(operator, hosts, kind):
    host, ann, bob = hosts["plain", kind], Client(operator), Client(operator, "bob")
    anns = ann.text(host)
    for chosen in (anns, ann.headers["Mcp-Session-Id"]):
        bob.headers["Mcp-Session-Id"] = chosen
        assert bob.text(host) != anns
        bob.end()
    assert ann.text(host) == anns
    assert not host.seen("tools/call", ann.headers["Mcp-Session-Id"])


@pytest.mark.parametrize(("kind", "way"), [("sessions", "status"), ("sessions", "error"), ("old_sse", "status")])
def test_caller_is_not_told_its_session(operator, hosts, kind, way):
    host = hosts["plain", kind]
    host.http.before = lambda seen: seen.headers.add_header("Authorization", "nobody")
    reply = Client(operator).reply(host, "quote", way=way)
    assert "HTTP 403" in reply.text or "refused nobody" in reply.text
    assert "upstream-" not in reply.text + str(reply.headers)


def test_forwarded_header_tells_the_people_of_one_token_apart(operator, hosts):
    people = [Client(operator, version=STATELESS, headers={"X-User": name}) for name in ("kim", "lee", "kim")]
    first, second, third = (each.text(hosts["people"]) for each in people)
    assert first == third != second


def test_claims_tell_callers_apart(lab):
    issuer, host = Issuer(lab.service()), Host(lab, "sessions", identityHeaders={"X-Tenant": "tenant"})
    operator = gateway_of(lab, host, **issuer.settings())
    tokens = [issuer.token(tenant="a"), issuer.token(tenant="b"), issuer.token(tenant="a", sub="user-2")]
    assert len({Client(operator, None, STATELESS, bearer(token)).text(host) for token in tokens}) == len(tokens)


def test_without_auth_clients_have_their_own_sessions_and_one_process(lab):
    hosts = [Host(lab, kind) for kind in ("sessions", "stdio")]
    operator = gateway_of(lab, *hosts, auth="none", limits={"maxReplyBytes": 10_000})
    clients = [Client(operator, None) for _ in range(2)]
    assert [len({client.text(host) for client in clients}) for host in hosts] == [2, 1]
    assert len(hosts[1].seen("start")) == 1
    assert "larger than 10000 bytes" in clients[0].failure(hosts[1], "large", size=200_000)


def test_shared_process_serves_all_and_keeps_their_answers_apart(operator, hosts):
    host, ann, bob = hosts["shared"], Client(operator), Client(operator, "bob", STATELESS)
    with ann.busy(host) as call, bob.busy(host):
        assert bob.text(host) == call["session"]
    ann.end()
    assert bob.text(host) == call["session"]


@pytest.mark.parametrize("kind", WITH_SESSIONS)
def test_delete_ends_that_clients_session_alone(operator, hosts, kind):
    host, leaving, staying = hosts["plain", kind], Client(operator), Client(operator)
    ended, kept = leaving.text(host), staying.text(host)
    assert leaving.end() == 204
    eventually(lambda: not is_open(host, ended))
    assert leaving.reply(host).status_code == 404
    assert staying.text(host) == kept


@pytest.mark.parametrize("kind", WITH_STATE)
def test_idle_session_is_closed_and_a_busy_one_is_not(operator, hosts, kind):
    host, ann, bob = hosts["idle", kind], Client(operator), Client(operator, "bob")
    with bob.busy(host) as bobs:
        anns = ann.text(host)
        eventually(lambda: not is_open(host, anns))
        assert is_open(host, bobs["session"])
    assert ann.text(host) != anns
    eventually(lambda: host.state(operator)["mcpServer"]["sessions"] == 0)


@pytest.mark.parametrize("kind", WITH_STATE)
def test_newcomer_is_refused_while_all_sessions_are_in_use(operator, hosts, kind):
    host = hosts["few", kind]
    with Client(operator).busy(host), Client(operator, "bob").busy(host):
        problem = Client(operator, "cat").failure(host)
    assert "was not called: all 2 sessions with its MCP server are in use (maxSessions)" in problem
    assert len(host.calls) == 2
    assert operator.metrics()["mcp_sessions", host.bundle["id"]] == host.state(operator)["mcpServer"]["sessions"] == 2


def test_caller_with_many_clients_pushes_out_only_its_own(operator, hosts):
    host, ann = hosts["fair"], Client(operator)
    anns = ann.text(host)
    bobs = [Client(operator, "bob").text(host) for _ in range(5)]
    cats = Client(operator, "cat").text(host)
    eventually(lambda: host.http.sessions == {host.seen("tools/list")[0]["session"], anns, bobs[-1], cats})
    assert ann.text(host) == anns


def test_session_that_could_not_be_opened_is_not_counted(operator, hosts):
    host = hosts["plain", "sessions"]
    before, host.http.before = host.state(operator)["mcpServer"]["sessions"], lambda _seen: Answer(status=503)
    assert "HTTP 503" in Client(operator).failure(host)
    host.http.before = lambda _seen: None
    assert host.state(operator)["mcpServer"]["sessions"] == before


def test_server_without_a_handshake_serves_older_clients(operator, hosts):
    assert Client(operator).text(hosts["new"]) == ""
    assert (len(hosts["new"].calls), hosts["new"].state(operator)["mcpServer"]["sessions"]) == (1, 0)


def test_handshake_refused_to_one_caller_leaves_the_others_their_sessions(operator, hosts):
    host, ann = hosts["both"], Client(operator)
    anns = ann.text(host)
    host.http.before = lambda seen: seen.headers.get("X-User") and Answer("no such user", 400)
    assert "HTTP 400" in Client(operator, "bob", headers={"X-User": "?"}).failure(host)
    assert ann.text(host) == anns != ""
    assert Client(operator, version=STATELESS).text(host) == ""


def test_server_that_drops_the_handshake_still_serves_older_clients(operator, hosts):
    host, clients = hosts["both"], [Client(operator, who) for who in ("ann", "bob")]
    assert all(client.text(host) for client in clients)
    host.http.kind = "stateless"
    host.http.sessions.clear()
    assert [client.text(host) for client in clients] == ["", ""]
