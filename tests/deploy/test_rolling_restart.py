"""Two replicas and Redis behind nginx, restarted in turn as a rolling update does it."""

import json

import pytest

from tests.deploy.router import Router
from tests.support.gateway import ERAS, rpc, text_of
from tests.support.load import Load
from tests.support.manifests import manifest, tool
from tests.support.waiting import eventually


class Cluster:
    def __init__(self, lab):
        self._lab = lab
        self.service, self.redis = lab.service(manifest(tool("write"))), lab.redis()
        self.replicas = [self._start(0), self._start(0)]
        self.router = Router(lab, [replica.port for replica in self.replicas])

    def _start(self, port):
        settings = {"port": port, "redisUrl": self.redis.url, "shutdownDelayMillis": 3000}
        return self._lab.gateway(self.service.bundle(), **settings)

    def restart(self, index, load):
        old = self.replicas[index]
        old.process.terminate()
        eventually(lambda: not old.ready())
        load.wait_for(count=8)  # a router hears of it late
        self.router.take_out(index)
        assert old.process.wait(timeout=60) == 0
        self.replicas[index] = self._start(old.port)
        self.router.put_back(index)
        load.wait_for(count=40)


@pytest.fixture
def cluster(lab):
    return Cluster(lab)


def listing(number):
    return rpc("tools/list", version=ERAS[number // 2 % 2], request_id=number)


def listing_or_write(number):
    params = {"name": "write", "arguments": {"number": number}}
    return (
        rpc("tools/call", params, version=ERAS[number // 2 % 2], request_id=number) if number % 2 else listing(number)
    )


def failures(load):
    return [exchange for exchange in load.exchanges if not is_answered(exchange)]


def is_answered(exchange):
    if exchange.status != 200 or not (result := json.loads(exchange.body).get("result")):
        return False
    if exchange.request["method"] == "tools/list":
        return [listed["name"] for listed in result["tools"]] == ["write"]
    return not result.get("isError") and json.loads(text_of(result)) == exchange.request["params"]["arguments"]


def test_restart_in_turn_fails_no_request_and_sends_each_write_once(cluster):
    first = list(cluster.replicas)
    with Load(cluster.router.url, listing_or_write) as load:
        load.wait_for(count=80)
        for index in range(2):
            cluster.restart(index, load)
        eventually(lambda: all(replica.events("tool_call") for replica in [*first, *cluster.replicas]))
    assert failures(load) == []
    writes = sorted(sent.request["id"] for sent in load.exchanges if sent.request["method"] == "tools/call")
    assert sorted(json.loads(call.body)["number"] for call in cluster.service.calls) == writes


def test_replicas_restarted_while_the_tool_service_is_down_serve_the_redis_copy(cluster):
    eventually(lambda: cluster.redis.client.keys("bundlegate:manifest:*"))
    cluster.service.stop()
    with Load(cluster.router.url, listing) as load:
        for index in range(2):
            cluster.restart(index, load)
    assert failures(load) == []
    cluster.service.start()
    for replica in cluster.replicas:
        assert text_of(replica.call("write", {"number": 1})) == '{"number":1}'


def test_router_does_not_hide_a_replica_that_stops_without_warning(cluster):
    with Load(cluster.router.url, listing_or_write) as load:
        cluster.replicas[0].process.kill()
        load.wait_for(lambda exchange: not is_answered(exchange))
    assert {exchange.status for exchange in failures(load)} & {502, None}
