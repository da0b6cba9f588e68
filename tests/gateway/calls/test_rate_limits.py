import asyncio
import itertools
import json
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from bundlegate.config.loading import parse_config
from bundlegate.gateway.calls.rate_limits import RateLimits
from bundlegate.gateway.calls.rate_windows import MovingWindows
from bundlegate.gateway.registry.redis_client import connect
from bundlegate.protocol.callers import ANONYMOUS
from tests.support.gateway import rpc, text_of
from tests.support.manifests import manifest, tool
from tests.support.waiting import eventually

TOOLS = [tool("pay.now", meta={"aliases": ["old"]}), *map(tool, ("pay.later", "free", "both.rare", "both.usual"))]
RULES = [
    {"tools": ["pay.*"], "calls": 3, "perSeconds": 3600},
    {"tools": ["both.*"], "calls": 5, "perSeconds": 600},
    {"tools": ["both.rare"], "calls": 2, "perSeconds": 7200},
]
AUTH = {"tokens": [{"subject": f"user{n}", "token": f"token{n}"} for n in range(200)]}
SETTINGS = {"rateLimits": RULES, "auth": AUTH, "views": [{"path": "/view", "portableNames": True}]}
CALLERS = itertools.count()


def new_caller():
    return {"Authorization": f"Bearer token{next(CALLERS)}"}


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.service(manifest(*TOOLS))


@pytest.fixture(scope="module")
def gateway(module_lab, service):
    return module_lab.gateway(service.bundle(), **SETTINGS)


@pytest.fixture(scope="module")
def redis(module_lab):
    return module_lab.redis()


@pytest.fixture(scope="module")
def replicas(module_lab, service, redis):
    return [module_lab.gateway(service.bundle(), redisUrl=redis.url, **SETTINGS) for _ in range(2)]


def passed(gateways, name, caller, count):
    """How many of `count` calls at once, spread over the gateways, reach the tool."""
    with ThreadPoolExecutor(count) as pool:
        results = list(pool.map(lambda n: gateways[n % len(gateways)].call(name, headers=caller), range(count)))
    assert all("rate limit" in text_of(result) for result in results if result["isError"])
    return sum(not result["isError"] for result in results)


def while_shared(replicas, attempt):
    """A stalled machine makes a replica count alone for a while, so such an attempt is made again."""

    def counts(event):
        return [len(replica.events(event)) for replica in replicas]

    def undisturbed():
        eventually(lambda: counts("rate_limits_not_shared") == counts("rate_limits_shared"))
        before = counts("rate_limits_shared")
        result = attempt(new_caller())
        return counts("rate_limits_not_shared") == before and [result]

    return eventually(undisturbed, seconds=60)[0]


def retry_seconds(result):
    return int(re.search(r"Retry in (\d+) s", text_of(result))[1])


def test_each_caller_has_an_exact_budget_under_a_burst(gateway, service):
    service.seen.clear()
    assert [passed([gateway], "pay.now", new_caller(), 20) for _ in range(2)] == [3, 3]
    assert len(service.calls) == 6


def test_refusal_names_the_limit_and_the_wait_and_spares_other_tools(gateway):
    caller = new_caller()
    passed([gateway], "pay.now", caller, 3)
    refusal = gateway.call("pay.now", headers=caller)
    assert "3 calls in 3600 s" in text_of(refusal)
    assert 3400 < retry_seconds(refusal) <= 3600
    assert passed([gateway], "free", caller, 5) == 5


def test_aliases_views_and_the_other_tools_of_a_rule_share_its_budget(gateway):
    caller = new_caller()
    ways = [("old", gateway.url), ("pay_now", f"{gateway.origin}/view"), ("pay.later", gateway.url)] * 2
    assert [gateway.call(name, url=url, headers=caller)["isError"] for name, url in ways] == [False] * 3 + [True] * 3


def test_each_message_of_a_batch_counts(gateway):
    batch = [rpc("tools/call", {"name": "pay.now"}, request_id=n)[0] for n in range(10)]
    replies = gateway.http.post(gateway.url, json=batch, headers=new_caller()).json()
    assert sorted(reply["result"]["isError"] for reply in replies) == [False] * 3 + [True] * 7


def test_call_that_one_rule_refuses_costs_nothing_under_another(gateway):
    caller = new_caller()
    assert passed([gateway], "both.rare", caller, 10) == 2
    assert passed([gateway], "both.usual", caller, 10) == 3
    assert retry_seconds(gateway.call("both.rare", headers=caller)) > 7000


def test_anonymous_callers_count_as_one_and_the_budget_comes_back(lab, service):
    gateway = lab.gateway(service.bundle(), rateLimits=[RULES[0], {"tools": ["free"], "calls": 1, "perSeconds": 1}])
    assert sum(passed([gateway], "pay.now", new_caller(), 2) for _ in range(3)) == 3
    eventually(lambda: gateway.call("free")["isError"])
    eventually(lambda: not gateway.call("free")["isError"])


def test_replicas_share_an_exact_budget(replicas):
    assert while_shared(replicas, lambda caller: passed(replicas, "pay.now", caller, 20)) == 3


def test_burst_that_one_shared_rule_refuses_costs_nothing_under_another(replicas):
    def attempt(caller):
        batch = [rpc("tools/call", {"name": "both.rare"}, request_id=n)[0] for n in range(20)]
        replies = replicas[0].http.post(replicas[0].url, json=batch, headers=caller).json()
        return sum(not reply["result"]["isError"] for reply in replies), passed(replicas, "both.usual", caller, 10)

    assert while_shared(replicas, attempt) == (2, 3)


@pytest.mark.parametrize("garbage", ["a string", ["word"] * 3, ["1e99"] * 3, ["inf"] * 3], ids=str)
def test_garbage_in_a_key_is_replaced_by_a_shared_count(replicas, redis, garbage):
    def attempt(caller):
        redis.client.flushall()
        replicas[0].call("pay.now", headers=caller)
        for key in redis.client.keys("bundlegate:rate:*/3/3600/*"):
            redis.client.delete(key)
            redis.client.rpush(key, *garbage) if isinstance(garbage, list) else redis.client.set(key, garbage)
        return [replicas[n].call("pay.now", headers=caller)["isError"] for n in (1, 0, 1, 0)]

    assert while_shared(replicas, attempt) == [False, False, False, True]


@pytest.mark.parametrize("fault", ["killed", "hung"])
def test_replicas_count_alone_without_redis_and_together_once_it_is_back(replicas, redis, fault):
    caller = while_shared(replicas, lambda caller: caller)
    before = [len(replica.events("rate_limits_not_shared")) for replica in replicas]
    redis.stop() if fault == "killed" else redis.process.send_signal(signal.SIGSTOP)
    try:
        assert [passed([replica], "pay.now", caller, 10) for replica in replicas] == [3, 3]
        assert [len(replica.events("rate_limits_not_shared")) - 1 for replica in replicas] == before
    finally:
        redis.start() if fault == "killed" else redis.process.send_signal(signal.SIGCONT)
    assert while_shared(replicas, lambda caller: passed(replicas, "pay.now", caller, 10)) == 3
    assert passed(replicas, "pay.now", caller, 2) == 0


def test_calls_stop_waiting_for_a_redis_that_is_silent(lab, service):
    silent = lab.enter_context(socket.create_server(("127.0.0.1", 0)))
    url = f"redis://127.0.0.1:{silent.getsockname()[1]}"
    config = parse_config(
        json.dumps({"bundles": [service.bundle()], "rateLimits": RULES, "redisUrl": url}).encode(), {}
    )

    async def scenario():
        async with connect(url) as client:
            limits = RateLimits(config, client)
            assert await limits.spend((0,), ANONYMOUS) is None
            assert not limits.is_shared
            with pytest.raises(StopIteration):  # it ends without giving way to the event loop once
                limits.spend((0,), ANONYMOUS).send(None)
            limits.stop()

    asyncio.run(scenario())


def test_window_moves_call_by_call():
    windows = MovingWindows(calls=2, seconds=10)
    windows.count("a", 0)
    windows.count("a", 4)
    assert [windows.wait_seconds("a", now) for now in (4, 9, 10)] == [6, 1, 0]
    windows.count("a", 10)
    assert windows.wait_seconds("a", 10) == 4


def test_quiet_callers_are_forgotten():
    windows = MovingWindows(calls=100, seconds=10)
    for now in range(1000):
        windows.count("steady", now)
        windows.count(f"once{now}", now)
    assert len(windows) == 11
