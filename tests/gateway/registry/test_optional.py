"""An optional bundle is served when it can be, and is never in a required one's way."""

import threading
import time

import pytest

from tests.gateway.admin.operating import NEVER_MILLIS, Operator
from tests.gateway.registry.test_redis import DOWN, key
from tests.support.manifests import manifest, tool
from tests.support.sse import listening
from tests.support.waiting import eventually


def extra(*names):
    return manifest(*map(tool, names), bundle_id="extra")


def optional(service, **settings):
    return service.bundle("extra", optional=True, **settings)


def test_bundle_that_is_down_joins_long_before_the_next_refresh_and_clients_hear_of_it(lab):
    late = lab.service(DOWN)
    rules = [{"path": "/v", "include": ["x.b", "*.b", "x*", "misspelt", "x.misspelt"]}]
    operator = Operator(lab, optional(late, namePrefix="x."), lab.service(manifest(tool("a"))).bundle(), views=rules)
    gateway, status = operator.gateway, operator.status()
    assert gateway.names() == ["a"]
    assert (status["bundles"][0]["serving"], status["bundles"][0]["lastAttempt"]["outcome"]) == (None, "failed")
    assert [each["pattern"] for each in status["unmatchedPatterns"]] == ["misspelt"]
    assert (operator.metrics()["ready",], operator.metrics()["tools", "extra"]) == (1, 0)
    assert "Not served" in operator.request("/").text
    with listening(gateway) as stream:
        late.manifest = extra("x.b")
        assert stream.message()["method"] == "notifications/tools/list_changed"
    assert gateway.names() == ["x.b", "a"]
    assert [each["pattern"] for each in operator.status()["unmatchedPatterns"]] == ["misspelt", "x.misspelt"]


def test_gateway_of_optional_bundles_starts_while_they_hang_or_fail(lab):
    gate = threading.Event()
    hanging = lab.service(lambda _: gate.wait(60) and extra("b"))
    lab.callback(gate.set)
    bundles = optional(hanging), lab.service(DOWN).bundle(optional=True)
    gateway = lab.gateway(*bundles, ready=False, manifestTimeoutMillis=NEVER_MILLIS)
    assert gateway.names() == []
    assert gateway.ready()
    gate.set()
    eventually(lambda: gateway.names() == ["b"])


def test_bundle_that_answers_just_after_the_required_ones_is_in_the_first_list(lab):
    required = lab.service(manifest(tool("a")))
    prompt = lab.service(lambda _: eventually(lambda: required.fetches) and (time.sleep(0.2) or extra("b")))
    assert lab.gateway(required.bundle(), optional(prompt), ready=False).names() == ["a", "b"]


def test_first_list_waits_only_for_required_bundles_which_win_a_name_even_when_late(lab):
    required, down = lab.service(DOWN), lab.service(DOWN)
    bundles = optional(lab.service(extra("a"))), required.bundle(), down.bundle("down", optional=True)
    operator = Operator(lab, *bundles, ready=False)
    eventually(lambda: (operator.status()["bundles"][0]["waiting"] or {}).get("waitsFor") == ["test"])
    assert operator.gateway.request("tools/list").status_code == 503
    required.manifest = manifest(tool("a"))
    eventually(operator.gateway.ready)
    operator.gateway.call("a")
    assert len(required.calls) == 1
    waiting = operator.status()["bundles"][0]["waiting"]
    assert (waiting["reason"], waiting["waitsFor"]) == ("name-taken", [])


@pytest.mark.parametrize("is_first", [True, False])
def test_served_bundle_makes_way_for_a_required_ones_new_name_and_returns_when_it_is_free(lab, is_first):
    required = lab.service(manifest(tool("a")))
    bundles = [optional(lab.service(extra("b", "c"))), required.bundle()]
    operator = Operator(lab, *(bundles if is_first else reversed(bundles)))
    operator.refresh()
    required.manifest = manifest(tool("a"), tool("b"))
    state = next(each for each in operator.refresh()["bundles"] if each["id"] == "extra")
    assert (state["serving"], state["waiting"]["reason"]) == (None, "name-taken")
    assert operator.gateway.names() == ["a", "b"]
    operator.gateway.call("b")
    assert len(required.calls) == 1
    assert eventually(lambda: operator.gateway.events("manifest_withdrawn"))[0]["bundle"] == "extra"
    required.manifest = manifest(tool("a"))
    operator.refresh()
    assert sorted(operator.gateway.names()) == ["a", "b", "c"]


def test_copy_in_redis_is_in_the_first_list_while_the_bundle_is_down(lab):
    redis, service = lab.redis(), lab.service(extra("b"))
    lab.gateway(optional(service), redisUrl=redis.url)
    eventually(lambda: redis.client.exists(key(optional(service))))
    service.manifest = DOWN
    assert lab.gateway(optional(service), redisUrl=redis.url, ready=False).names() == ["b"]
