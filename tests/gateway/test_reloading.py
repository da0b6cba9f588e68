"""A running gateway takes another configuration. What it grants applies whole or not at all."""

import asyncio
import hashlib
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bundlegate.config.loading import config_of
from bundlegate.core.memory import Account
from bundlegate.gateway.calls.context import Context
from bundlegate.gateway.calls.control import CallControl
from bundlegate.gateway.replica import Gateway
from bundlegate.protocol.callers import ANONYMOUS
from bundlegate.protocol.requests import Request
from bundlegate.schemas.checking import check
from tests.sources.mcp import raw_server
from tests.sources.mcp.raw_hosts import AUTH, Client, Host, is_running
from tests.support.gateway import ERAS, text_of
from tests.support.issuer import Issuer, bearer
from tests.support.manifests import manifest, tool
from tests.support.reloading import Reloading
from tests.support.service import Answer
from tests.support.sse import listening
from tests.support.waiting import eventually, free_port

CHANGED = "notifications/tools/list_changed"
BOTH = ["echo", "drop"]


def tokens(**scopes):
    return {"tokens": [{"subject": who, "token": f"{who}-token", "scopes": held} for who, held in scopes.items()]}


def other(lab, bundle_id="other", name="more"):
    return lab.service(manifest(tool(name), bundle_id=bundle_id))


@pytest.fixture(scope="module")
def shared(module_lab):
    service = module_lab.service(manifest(*map(tool, BOTH)))
    return Reloading(module_lab, service.bundle()), service


@pytest.fixture
def parts(shared):
    operator, service = shared
    yield operator, operator.gateway, service
    service.manifest, service.routes = manifest(*map(tool, BOTH)), {}
    operator.reload()
    operator.refresh()
    assert operator.gateway.names() == BOTH
    assert '"traceback"' not in operator.gateway.output


@pytest.mark.parametrize("era", ERAS)
def test_bundles_come_and_go_and_streams_hear_of_it(lab, parts, era):
    (operator, gateway, service), added = parts, other(lab)
    with listening(gateway, era) as stream:
        assert operator.reload(added.bundle("other"), service.bundle())["added"] == ["other"]
        assert stream.message()["method"] == CHANGED
        assert gateway.names() == ["more", *BOTH]
        assert not gateway.call("more")["isError"]
        assert operator.reload()["removed"] == ["other"]
        assert stream.message()["method"] == CHANGED
    assert gateway.names() == BOTH
    eventually(lambda: not added.connections)


def test_exclude_works_at_once_while_the_source_hangs(parts):
    (operator, gateway, service), released = parts, threading.Event()
    service.manifest = lambda _: released.wait(30) and None
    for _ in range(2):  # the second time, a fetch is under way
        operator.reload(service.bundle(exclude=["drop"]))
        assert gateway.names() == ["echo"]
        operator.reload()
        assert gateway.names() == BOTH
    operator.reload(service.bundle(exclude=["*"]))
    released.set()
    assert "Unknown tool" in gateway.request("tools/call", {"name": "drop"}).text


def test_a_new_bundle_that_is_down_holds_back_no_other(lab, parts):
    (operator, gateway, service), added = parts, lab.service(Answer(status=503))
    operator.reload(added.bundle("other"), service.bundle())
    service.manifest = manifest(tool("newer"))
    operator.refresh()
    assert (gateway.ready(), gateway.names(), operator.bundle("other")["serving"]) == (True, ["newer"], None)
    added.manifest = manifest(tool("more"), bundle_id="other")
    eventually(lambda: gateway.names() == ["more", "newer"])


def test_a_call_finishes_on_its_old_source_which_is_then_closed(lab, parts):
    (operator, gateway, _), released = parts, threading.Event()
    old, new = other(lab, "test", "echo"), lab.service(Answer(status=503))
    old.routes["/tools/echo"], new.routes["/tools/echo"] = lambda _: released.wait(30) and "old", "new"
    operator.reload(old.bundle())
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(gateway.call, "echo")
        eventually(lambda: old.calls)
        operator.reload(new.bundle())
        assert "new" in text_of(gateway.call("echo"))
        time.sleep(1.3)  # past the first look at whether the old source is idle
        assert operator.bundle()["callsInFlight"] == 1
        released.set()
        assert "old" in text_of(slow.result())
    eventually(lambda: not old.connections)


def test_a_source_outlasts_a_call_whose_arguments_are_still_being_judged(lab, monkeypatch):
    service = lab.service(manifest(tool(inputSchema={"type": "object", "properties": {"n": {"multipleOf": 2}}})))
    config = {"bundles": [service.bundle()]}

    async def scenario():
        gateway, released = Gateway(config_of(config)), asyncio.Event()

        async def slow_check(*arguments):
            await released.wait()
            return await check(*arguments)

        monkeypatch.setattr("bundlegate.gateway.calls.arguments.check", slow_check)
        gateway.start()
        catalog = await gateway.registry.first_catalog()
        context = Context({}, ANONYMOUS, gateway.setup.resources[0], Account(gateway.budget))
        request = Request(ERAS[0], 1, "tools/call", {"name": "echo"})
        waiting = asyncio.create_task(gateway.pipeline.call(catalog.tools["echo"], request, context, CallControl()))
        await gateway.reload(config_of({"bundles": [service.bundle(headers={"X-New": "yes"})]}))
        await asyncio.sleep(1.2)  # past the first look at whether the old source is idle
        assert not service.calls
        released.set()
        try:
            return (await waiting)[0]
        finally:
            await gateway.stop()

    assert asyncio.run(scenario()) == "ok"


def test_no_call_fails_while_its_bundle_keeps_changing(parts):
    (operator, gateway, service), done = parts, threading.Event()

    def calls():
        return [gateway.call("echo")["isError"] for _ in range(2000) if not done.wait(0.002)]

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(calls) for _ in range(2)]
        for turn in range(6):
            operator.reload(service.bundle(headers={"X-Turn": str(turn)}), views=[{"path": f"/v{turn}"}])
        done.set()
    assert {failed for each in callers for failed in each.result()} == {False}
    assert len({seen.headers["X-Turn"] for seen in service.calls}) > 2


def test_an_unchanged_bundle_keeps_its_connection_breaker_and_counts(lab, parts):
    operator, gateway, service = parts
    settings = {"circuitBreaker": {"failures": 1, "openMillis": 60_000}}
    settings["rateLimits"] = [{"tools": ["echo"], "calls": 2, "perSeconds": 600}]
    operator.reload(**settings)
    service.routes["/tools/drop"] = Answer(status=503)
    gateway.call("drop"), gateway.call("echo")
    counted, fetches = operator.metrics()["tool_calls_total", "test", "ok", "echo"], len(service.fetches)
    operator.reload(service.bundle(), other(lab).bundle("other"), **settings)
    assert [gateway.call("echo")["isError"] for _ in range(2)] == [False, True]
    assert service.calls[-1].connection is service.calls[-2].connection
    assert (operator.bundle()["openBreakers"], len(service.fetches)) == (["drop"], fetches)
    assert operator.metrics()["tool_calls_total", "test", "ok", "echo"] == counted + 1
    operator.reload(service.bundle(headers={"X-Mended": "yes"}), **settings)
    assert operator.bundle()["openBreakers"] == []


@pytest.mark.parametrize("era", ERAS)
def test_streams_follow_their_tokens(parts, era):
    operator, gateway, _ = parts
    access = [{"tools": ["echo"], "scopes": []}, {"tools": ["drop"], "scopes": ["write"]}]
    ann, bob = bearer("ann-token"), bearer("bob-token")
    with listening(gateway, era) as anonymous:
        operator.reload(auth=tokens(ann=[], bob=[]), access=access)
        assert [each for each in anonymous.messages() if each.get("method") == CHANGED] == []
    with listening(gateway, era, headers=ann) as kept, listening(gateway, era, headers=bob) as revoked:
        operator.reload(auth=tokens(ann=["write"]), access=access)
        assert all("method" not in each for each in revoked.messages())
        assert kept.message()["method"] == CHANGED
        assert gateway.names(headers=ann) == BOTH
        assert gateway.request("tools/list", headers=bob).status_code == 401
        operator.reload(auth=tokens(ann=["write"]), access=access[:1])  # only its new scope could see that tool
        assert kept.message()["method"] == CHANGED


def test_views_limits_and_the_admin_token_apply(parts):
    operator, gateway, _ = parts
    limits, view = {"maxRequestBytes": 500, "maxReplyBytes": 50, "maxStreams": 7}, f"{gateway.origin}/few"
    operator.reload(views=[{"path": "/few", "include": ["echo"]}], limits=limits, admin={"port": 0, "token": "t0ken"})
    assert gateway.names(url=view) == ["echo"]
    assert gateway.request("tools/call", {"name": "echo", "arguments": {"a": "x" * 500}}).status_code == 413
    assert "maxReplyBytes" in text_of(gateway.call("echo", {"a": "x" * 100}))
    assert operator.request("/status").status_code == 401
    assert "open_streams_limit 7" in operator.request("/metrics", headers=bearer("t0ken")).text
    operator.reload()
    assert gateway.request("tools/list", url=view).status_code == 404


def test_another_issuer_is_taken_only_with_its_keys(lab, parts):
    (operator, gateway, _), issuer = parts, Issuer(lab.service())
    settings = issuer.settings()
    dead = {**settings["auth"]["jwt"], "jwksUrl": f"http://127.0.0.1:{free_port()}/keys"}
    assert "jwksUrl gives no keys" in operator.refusal(**settings | {"auth": {"jwt": dead}})
    operator.reload(**settings)
    assert (gateway.ready(), gateway.request("tools/list").status_code) == (True, 401)
    assert gateway.names(headers=bearer(issuer.token())) == BOTH


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"colour": "<b>"}, "colour"),
        ({"limits": {"maxTools": 1}}, "would lose its list"),
        ({"rules": ["absent.json"]}, "absent.json"),
        ({"auth": {"tokens": [{"subject": "a", "token": "${UNSET_IN_THE_TEST}"}]}}, "UNSET_IN_THE_TEST"),
    ],
)
def test_a_bad_file_grants_nothing_and_shows(parts, change, words):
    operator, gateway, service = parts
    before = operator.status()["configuration"]
    assert words in operator.refusal(service.bundle(), views=[{"path": "/more"}], **change)
    assert gateway.names() == BOTH
    assert gateway.request("tools/list", url=f"{gateway.origin}/more").status_code == 404
    after = operator.status()["configuration"]
    assert words in " ".join(after["errors"])
    assert (after["digest"], after["reloads"]) == (before["digest"], before["reloads"])
    assert operator.metrics()["config_reload_failing",] == 1
    assert words in operator.request("/").text
    operator.reload()
    assert operator.metrics()["config_reload_failing",] == 0


def test_a_clash_between_served_bundles_refuses_the_file(lab, parts):
    (operator, gateway, service), rival = parts, lab.service(manifest(tool("echo"), tool("more"), bundle_id="other"))
    operator.reload(service.bundle(), rival.bundle("other", exclude=["echo"]))
    eventually(lambda: "more" in gateway.names())
    assert "name-taken" in operator.refusal(service.bundle(), rival.bundle("other"))
    assert gateway.names() == [*BOTH, "more"]


def test_new_settings_may_need_the_list_that_the_old_ones_refuse(parts):
    operator, gateway, service = parts
    operator.reload(service.bundle(namePrefix="", exclude=["drop"]))
    service.manifest = manifest(tool("new_echo"))
    operator.reload(service.bundle(namePrefix="new_"))
    assert gateway.names() == ["new_echo"]


def test_a_key_that_needs_a_restart_says_so_and_the_rest_applies(parts):
    operator, gateway, service = parts
    operator.reload(service.bundle(exclude=["drop"]), port=1, admin={"port": 2})
    assert gateway.names() == ["echo"]
    assert operator.status()["configuration"]["needsRestart"] == ["port", "admin.port"]
    assert gateway.events("restart_needed")[-1]["keys"] == ["port", "admin.port"]
    assert operator.metrics()["config_restart_needed",] == 2
    assert "port, admin.port" in operator.request("/").text


def test_a_changed_rules_file_is_read_again(parts):
    operator, gateway, _ = parts
    (rules := gateway.folder / "rules.json").write_text('{"required": ["bundleId"]}')
    operator.reload(rules=["rules.json"])
    rule = {"x-rule": "needs-team", "x-severity": "warning", "description": "Name the team.", "required": ["team"]}
    operator.verdict_on(lambda: rules.write_text(json.dumps(rule)))
    assert [each["rule"] for each in operator.bundle()["serving"]["stagedRules"]] == ["needs-team"]


def test_a_config_map_swap_needs_no_signal(parts):
    operator, gateway, service = parts
    folder = gateway.folder

    def swap(version, text):
        (folder / version).mkdir()
        (folder / version / "config.json").write_text(text)
        for link, target in (("..data", version), ("config.json", "..data/config.json"))[: 1 + (version == "..1")]:
            (folder / "link").symlink_to(target)
            (folder / "link").replace(folder / link)

    operator.verdict_on(lambda: swap("..1", operator.text()))
    text = operator.text(service.bundle(exclude=["drop"]))
    assert operator.verdict_on(lambda: swap("..2", text))["digest"] == hashlib.sha256(text.encode()).hexdigest()
    assert gateway.names() == ["echo"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells that a file is open for writing")
def test_half_a_file_is_not_applied_although_it_is_valid(parts):
    operator, _, _ = parts
    half = "".join(f"{key}: {json.dumps(value)}\n" for key, value in json.loads(operator.text()).items())

    def write_slowly():
        with operator.file.open("w") as file:
            print(half, file=file, flush=True)
            time.sleep(1.6)
            file.write("views: [{path: /late}]\n")

    assert operator.verdict_on(write_slowly)["keys"] == ["views"]


@pytest.mark.parametrize("kind", ["sessions", "stdio"])
def test_mcp_sessions_last_until_their_server_is_reached_another_way(lab, parts, kind):
    (operator, _, service), host = parts, Host(lab, kind)
    operator.reload(service.bundle(), host.bundle, auth=AUTH)
    client = Client(operator)
    eventually(lambda: client.tools(host))
    session = client.text(host)
    operator.reload(host.bundle | {"exclude": ["read"]}, auth=AUTH, limits={"maxReplyBytes": 100_000})
    assert (client.tools(host), client.text(host)) == (["write"], session)
    operator.reload(host.bundle | {"maxSessions": 3}, auth=AUTH)
    assert client.text(host) != session
    eventually(lambda: not (is_running(session) if kind == "stdio" else session in host.http.sessions))


def test_a_subscriber_that_loses_its_scope_hears_no_more_updates(lab, parts, monkeypatch):
    monkeypatch.setitem(raw_server.CAPABILITIES, "resources", {"subscribe": True})
    (operator, gateway, _), uris = parts, ["note://secret", "note://open"]
    host = Host(lab, "sessions", script={"resources": [{"uri": uri, "name": uri[7:]} for uri in uris]})

    def subscribing(seen):
        if b"resources/subscribe" in seen.body:
            return Answer({"jsonrpc": "2.0", "id": json.loads(seen.body)["id"], "result": {}})

    def first_update(stream):
        for uri in uris:
            host.http.server.announce(raw_server.notification("resources/updated", uri=uri))
        return next(each["params"]["uri"] for each in stream.messages() if each["method"].endswith("/updated"))

    host.http.before = subscribing
    access = [{"tools": ["*"], "scopes": []}, {"tools": ["*secret"], "scopes": ["read"]}]
    operator.reload(host.bundle, auth=tokens(ann=["read"]), access=access)
    eventually(lambda: gateway.names(headers=bearer("ann-token")))
    wanted = {"resourceSubscriptions": uris}
    with listening(gateway, ERAS[1], headers=bearer("ann-token"), notifications=wanted) as stream:
        eventually(lambda: len(host.http.streams) == 2)
        assert (first_update(stream), stream.message()["params"]["uri"]) == tuple(uris)
        operator.reload(host.bundle, auth=tokens(ann=[]), access=access)
        assert first_update(stream) == "note://open"


def test_before_the_first_list_and_with_redis(lab):
    redis, service, down = lab.redis(), other(lab, "test", "echo"), lab.service(Answer(status=503))
    operator = Reloading(lab, service.bundle(), down.bundle("down"), redisUrl=redis.url, ready=False)
    eventually(lambda: operator.bundle()["waiting"])
    operator.reload(service.bundle())
    assert operator.gateway.ready()
    [key] = eventually(redis.client.keys)

    operator.reload(down.bundle())  # the list of the old address is served, but is not stored as the new one's
    operator.refresh()
    assert (operator.gateway.names(), redis.client.keys()) == (["echo"], [key])
    down.manifest = service.manifest
    operator.refresh()
    eventually(lambda: len(redis.client.keys()) == 2)
