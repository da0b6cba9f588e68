"""Redis is only a cache: it can give a warm start, and it can never do harm."""

import contextlib
import json
import signal
import socket
import threading

import pytest

from bundlegate.catalog.policy import Policy
from bundlegate.gateway.registry.redis_copy import key_of
from bundlegate.gateway.registry.state import BundleStates, Copy
from bundlegate_contract.config_schema import BundleConfig
from tests.catalog.admission.judging import config_of, judge_alone
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.waiting import eventually

DOWN = Answer(b"", 503)

# Never edit these: a new format gets literals of its own.
FORMAT_1_KEY = "bundlegate:manifest:test:e5a94aa5332cdeae182bc093218d920c"
FORMAT_1_VALUE = (
    r'{"format":1,"fetchedAt":1785715200.25,"manifest":"{\"bundleId\":\"test\",\"tools\":[{\"name\":\"frozen\",'
    r'\"description\":\"계약 조회\",\"inputSchema\":{\"type\":\"object\"},\"_meta\":{\"version\":\"1\"}}]}"}'
)


def key(bundle):
    return key_of(BundleConfig.model_validate(bundle))


def stored(document, **fields):
    return json.dumps({"format": 1, "fetchedAt": 1, "manifest": json.dumps(document), **fields})


@pytest.fixture
def redis(lab):
    return lab.redis()


def test_format_1_key_never_changes():
    addresses = {"manifestUrl": "http://processing:8080/tool-manifest", "baseEndpoint": "http://processing:8080/tools"}
    assert key({"id": "test", **addresses, "headers": {"X-Api-Key": "1", "a": "2"}}) == FORMAT_1_KEY


def test_format_1_value_gives_a_warm_start_until_a_fetch_replaces_it(lab, redis):
    service = lab.service(DOWN)
    redis.client.set(key(service.bundle()), FORMAT_1_VALUE)
    gateway = lab.gateway(service.bundle(), redisUrl=redis.url, refreshIntervalMillis=100)
    assert gateway.result("tools/list")["tools"][0]["description"] == "계약 조회"
    assert not gateway.call("frozen")["isError"]
    assert redis.client.get(key(service.bundle())).decode() == FORMAT_1_VALUE
    service.manifest = manifest(tool("fresh"))
    eventually(lambda: gateway.names() == ["fresh"])
    eventually(lambda: b"fresh" in redis.client.get(key(service.bundle())))


def test_next_gateway_starts_from_the_last_accepted_manifest_while_the_service_hangs(lab, redis):
    service = lab.service(Answer("\ufeff" + json.dumps(manifest(tool("a")))))
    bundle = service.bundle(headers={"X-Api-Key": "key-0123456789"})
    first = lab.gateway(bundle, redisUrl=redis.url, refreshIntervalMillis=100)
    value = eventually(lambda: redis.client.get(key(bundle)))
    assert json.loads(value).keys() == {"format", "fetchedAt", "manifest"}
    assert "key-0123456789" not in key(bundle) + value.decode()
    service.manifest = manifest(tool("not valid"))
    eventually(lambda: first.events("manifest_refused"))
    assert first.terminate() == 0
    service.manifest = lambda seen: seen.connection.recv(1) and None
    second = lab.gateway(bundle, redisUrl=redis.url, manifestTimeoutMillis=120_000, ready=False)
    assert second.names() == ["a"]


def test_garbage_and_copies_that_fail_todays_config_are_ignored_and_then_overwritten(lab, redis):
    service = lab.service(DOWN)
    unreadable = {"bytes": b"\xff\x00", "array": "[]", "future": stored(manifest(bundle_id="future"), format=2)}
    refused = {"prefix": stored(manifest(tool("old.a"), bundle_id="prefix")), "other": stored(manifest())}
    ids = [*unreadable, *refused, "list"]
    bundles = {id_: service.bundle(id_, manifestUrl=f"{service.url}/{id_}", namePrefix="new.") for id_ in ids}
    service.routes = {f"/{id_}": DOWN for id_ in ids}
    redis.client.mset({key(bundles[id_]): value for id_, value in (unreadable | refused).items()})
    redis.client.rpush(key(bundles["list"]), "wrong type")
    gateway = lab.gateway(*bundles.values(), redisUrl=redis.url, ready=False)
    eventually(lambda: {line["bundle"] for line in gateway.events("redis_copy_unreadable")} == unreadable.keys())
    eventually(lambda: {line["bundle"] for line in gateway.events("manifest_refused")} == refused.keys())
    assert gateway.request("tools/list").status_code == 503
    service.routes = {f"/{id_}": manifest(tool(f"new.{id_}"), bundle_id=id_) for id_ in ids}
    eventually(gateway.ready)
    eventually(lambda: all(b"new." in (value or b"") for value in redis.client.mget(map(key, bundles.values()))))


def test_gateways_that_would_fetch_differently_share_no_copy(lab):
    service = lab.service()
    variants = [{}, {"id": "other"}, {"manifestUrl": f"{service.url}/other"}, {"headers": {"X-Tenant": "b"}}]
    assert len({key(service.bundle() | variant) for variant in variants}) == len(variants)


def test_hung_redis_holds_up_neither_the_start_nor_a_refresh_nor_the_stop(lab, redis):
    service = lab.service(manifest(tool("fresh")))
    redis.process.send_signal(signal.SIGSTOP)
    gateway = lab.gateway(service.bundle(), redisUrl=redis.url, refreshIntervalMillis=100)
    service.manifest = manifest(tool("fresher"))
    eventually(lambda: gateway.names() == ["fresher"])
    assert gateway.terminate() == 0


def test_late_copy_from_redis_does_not_replace_a_fetched_one():
    policy = Policy(config_of())
    fetched, late = (
        policy.place(judge_alone(json.dumps(manifest(tool(name))).encode())) for name in ("fetched", "late")
    )
    states = BundleStates(["test"], policy)
    states.offer(Copy(fetched, "fetch", seen_at=1))
    states.offer(Copy(late, "redis", seen_at=2))
    assert list(states.catalog.tools) == ["fetched"]


def test_redis_that_is_down_fails_nothing_and_gets_the_copy_whenever_it_is_back(lab, redis):
    service = lab.service(manifest(tool("a")))
    redis.stop()
    url = redis.url.replace("//", "//default:redis-password@")
    gateway = lab.gateway(service.bundle(), redisUrl=url, refreshIntervalMillis=100)
    eventually(lambda: len(service.fetches) > 3 and gateway.events("redis_unavailable"))
    assert gateway.names() == ["a"]
    assert len(gateway.events("redis_unavailable")) == 1
    redis.start()
    eventually(redis.client.dbsize)
    redis.client.flushall()
    eventually(redis.client.dbsize)
    assert "redis-password" not in gateway.output


@pytest.mark.parametrize("words", [b"$many\r\n", b"+OK\r\n"])
def test_server_that_is_not_redis_is_reported_as_unavailable(lab, words):
    listener = lab.enter_context(socket.create_server(("127.0.0.1", 0)))

    def babble():
        with contextlib.suppress(OSError):
            for _ in range(20):
                lab.enter_context(listener.accept()[0]).sendall(words)

    threading.Thread(target=babble, daemon=True).start()
    url = f"redis://127.0.0.1:{listener.getsockname()[1]}"
    gateway = lab.gateway(lab.service(manifest(tool("a"))).bundle(), redisUrl=url)
    eventually(lambda: gateway.events("redis_unavailable"))
    assert gateway.names() == ["a"]
    assert not gateway.events("library")
