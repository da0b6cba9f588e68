"""How the list is first loaded, and then kept."""

import gzip
import http.client
import json
import threading

import pytest

from tests.support.gateway import ERAS, rpc
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.waiting import eventually

NEVER = 3_600_000


def serve(service, answer):
    """Returns the second fetch that gets the answer. Its start shows that the first one has been judged."""
    service.manifest = answer
    before = len(service.fetches)
    return eventually(lambda: service.fetches[before + 1 :])[0]


def tagged(document, etag):
    return lambda seen: (
        Answer(b"", 304) if seen.headers["If-None-Match"] == etag else Answer(document, headers={"ETag": etag})
    )


def lines(gateway, event, revision):
    return [line for line in gateway.events(event) if line["revision"] == revision]


def test_requests_without_a_snapshot_share_one_fetch_and_later_ones_need_none(lab):
    release = threading.Event()
    service = lab.service(lambda _: release.wait(60) and manifest(tool("a")))
    gateway = lab.gateway(service.bundle(), ready=False, refreshIntervalMillis=NEVER, manifestTimeoutMillis=60_000)
    callers = [http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=60) for _ in range(10)]
    for caller in callers:
        lab.callback(caller.close)
        caller.request("POST", "/mcp", json.dumps(rpc("tools/list")[0]), {"Content-Type": "application/json"})
    assert not gateway.ready()
    callers.pop().close()
    release.set()
    assert [len(json.load(caller.getresponse())["result"]["tools"]) for caller in callers] == [1] * 9
    assert gateway.names() == ["a"]
    assert len(service.fetches) == 1


def test_without_a_snapshot_callers_get_503_and_the_gateway_tries_again_soon(lab):
    service = lab.service(Answer(b"", 500))
    bundle = service.bundle(headers={"X-Api-Key": "key-0123456789"}, forwardHeaders=["X-Employee-Id"])
    gateway = lab.gateway(bundle, ready=False, refreshIntervalMillis=NEVER)
    eventually(lambda: len(service.fetches) >= 3)
    personal = dict.fromkeys(["guid", "X-Employee-Id", "X-Request-Id", "Mcp-Session-Id", "Cookie"], "caller")
    for version in ERAS:
        for method, params in (("tools/list", {}), ("tools/call", {"name": "a"})):
            reply = gateway.request(method, params, version=version, request_id="x", headers=personal)
            assert (reply.status_code, reply.json()["id"], "result" in reply.json()) == (503, "x", False)
    assert gateway.http.get(f"{gateway.origin}/healthz").status_code == 200
    assert gateway.http.get(f"{gateway.origin}/readyz").status_code == 503
    service.manifest = manifest(tool("a"))
    eventually(gateway.ready)
    for seen in service.fetches:
        assert (seen.method, seen.headers["Accept"]) == ("GET", "application/json")
        assert seen.headers["X-Api-Key"] == "key-0123456789"
        assert "caller" not in seen.headers.values()
    assert len(gateway.events("manifest_fetch_failed")) == 1
    assert "key-0123456789" not in gateway.output


def test_first_snapshot_waits_for_every_bundle_and_the_earlier_one_gets_a_shared_name(lab):
    first, second = lab.service(Answer(b"", 500)), lab.service(manifest(tool("x"), bundle_id="two"))
    gateway = lab.gateway(first.bundle("one"), second.bundle("two"), ready=False, refreshIntervalMillis=100)
    serve(second, second.manifest)
    assert gateway.request("tools/list").status_code == 503
    serve(first, manifest(tool("x"), bundle_id="one"))
    assert gateway.request("tools/list").status_code == 503
    assert [line["bundle"] for line in gateway.events("manifest_refused")] == ["two"]
    second.manifest = manifest(tool("b"), bundle_id="two")
    eventually(gateway.ready)
    assert gateway.names() == ["x", "b"]


@pytest.fixture(scope="module")
def shared(module_lab):
    one, two = module_lab.service(manifest()), module_lab.service(manifest(bundle_id="two"))
    limits = {"maxManifestBytes": 10_000, "maxTools": 3, "maxJsonDepth": 20}
    settings = {"refreshIntervalMillis": 100, "manifestTimeoutMillis": 120_000, "limits": limits}
    return module_lab.gateway(one.bundle(), two.bundle("two"), **settings), one, two


@pytest.fixture
def pair(shared):
    gateway, one, two = shared
    one.manifest, two.manifest = manifest(tool("a")), manifest(tool("b"), bundle_id="two")
    eventually(lambda: gateway.names() == ["a", "b"])
    return shared


def test_etag_is_sent_only_once_its_manifest_was_accepted(pair):
    gateway, one, _ = pair
    assert serve(one, tagged({"tools": 1}, '"bad"')).headers["If-None-Match"] is None
    assert serve(one, tagged(manifest(tool("c")), 'W/"1"')).headers["If-None-Match"] == 'W/"1"'
    assert serve(one, tagged({"tools": 2}, '"bad"')).headers["If-None-Match"] == 'W/"1"'
    assert serve(one, tagged(manifest(tool("b")), '"clash"')).headers["If-None-Match"] == 'W/"1"'
    serve(one, Answer(b"", 304))
    assert gateway.names() == ["c", "b"]
    assert serve(one, tagged(manifest(tool("c")), '"2"')).headers["If-None-Match"] == '"2"'
    assert serve(one, manifest(tool("c"))).headers["If-None-Match"] is None


def test_same_bytes_are_judged_and_logged_once(pair):
    gateway, one, _ = pair
    for document in (manifest(tool("c"), revision="good"), manifest(tool("c d"), revision="bad")):
        serve(one, document)
        serve(one, document)
    [adopted], [refused] = lines(gateway, "manifest_adopted", "good"), lines(gateway, "manifest_refused", "bad")
    assert (adopted["bundle"], adopted["findings"]) == ("test", [])
    assert (refused["bundle"], refused["findings"][0]["pointer"]) == ("test", "/tools/0/name")


def test_hung_bundle_holds_back_neither_the_list_nor_another_bundle(pair):
    gateway, one, two = pair
    waiting, release = threading.Event(), threading.Event()
    one.manifest = lambda _: waiting.set() or (release.wait(60) and Answer(b"", 500))
    try:
        assert waiting.wait(20)
        fetches = len(one.fetches)
        serve(two, manifest(tool("c"), bundle_id="two"))
        assert gateway.names() == ["a", "c"]
        assert len(one.fetches) == fetches
    finally:
        release.set()


def test_serving_bundle_keeps_a_name_and_the_other_is_judged_again_when_it_is_freed(pair):
    gateway, one, two = pair
    serve(one, manifest(tool("c", meta={"aliases": ["b"]}), revision="clash"))
    assert gateway.names() == ["a", "b"]
    [line] = lines(gateway, "manifest_refused", "clash")
    assert line["findings"][0]["rule"] == "name-taken"
    serve(one, Answer(b"", 500))
    serve(two, manifest(tool("d"), bundle_id="two"))
    assert gateway.names() == ["c", "d"]
    gateway.call("b")
    assert one.calls[-1].path == "/tools/c"


def test_two_bundles_can_trade_names(pair):
    gateway, one, two = pair
    serve(one, manifest(tool("b")))
    serve(two, manifest(tool("a"), bundle_id="two"))
    assert gateway.names() == ["b", "a"]


HUGE = json.dumps(manifest(tool("c", description="a" * 10_000))).encode()


@pytest.mark.parametrize(
    ("answer", "limit"),
    [
        (Answer(HUGE), "maxManifestBytes"),
        (manifest(*map(tool, "cdef")), "maxTools"),
        (Answer(gzip.compress(HUGE), headers={"Content-Encoding": "gzip"}), "maxManifestBytes"),
        (manifest(tool("c", extra=json.loads("[" * 18 + "]" * 18))), "maxJsonDepth"),
    ],
)
def test_manifest_past_a_limit_is_refused_with_the_limits_name(pair, answer, limit):
    gateway, one, _ = pair
    before = len(gateway.events("manifest_refused"))
    serve(one, answer)
    [line] = gateway.events("manifest_refused")[before:]
    assert limit in line["findings"][0]["message"]
    assert gateway.names() == ["a", "b"]
