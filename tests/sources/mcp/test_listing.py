"""A server's lists, and the last good ones."""

import pytest

from tests.sources.mcp.raw_hosts import KINDS, Client, Host, gateway_of
from tests.sources.mcp.raw_server import ANY, TOOLS
from tests.support.waiting import eventually

MORE = [*TOOLS, {"name": "third", "inputSchema": ANY}]


@pytest.fixture(scope="module")
def hosts(module_lab):
    return {kind: Host(module_lab, kind) for kind in KINDS}


@pytest.fixture(scope="module")
def operator(module_lab, hosts):
    return gateway_of(module_lab, *hosts.values(), limits={"maxTools": 20}, manifestTimeoutMillis=1500)


@pytest.fixture(params=KINDS)
def host(request, hosts, operator):
    hosts[request.param].script()
    eventually(lambda: hosts[request.param].refreshed(operator)["outcome"] == "unchanged")
    return hosts[request.param]


def test_all_pages_are_read(operator, host):
    host.script(tools=MORE, pages="single")
    host.refreshed(operator)
    assert Client(operator).tools(host) == ["read", "third", "write"]


@pytest.mark.parametrize(
    ("pages", "words"),
    [
        ("endless", "over 20 entries (limits.maxTools)"),
        ("circle", "the pages of its tools/list never end: it gives a cursor a second time"),
        ("hang", "not read in 1500 ms (manifestTimeoutMillis)"),
    ],
)
def test_list_that_never_ends_keeps_the_last_good_one(operator, host, pages, words):
    host.script(pages=pages)
    assert words in host.refreshed(operator)["error"]
    client = Client(operator)
    assert client.tools(host) == ["read", "write"]
    client.text(host)


def test_change_that_the_server_announces_is_served(operator, host):
    client = Client(operator)
    eventually(lambda: host.kind == "stdio" or host.http.streams)
    host.script(tools=MORE)
    client.text(host, "changed")
    eventually(lambda: "third" in client.tools(host))


def test_gateway_that_starts_while_the_servers_are_down_lists_from_redis(lab):
    hosts, redis = [Host(lab, kind) for kind in ("old_sse", "stdio")], lab.redis()
    first = gateway_of(lab, *hosts, redisUrl=redis.url)
    eventually(lambda: redis.client.dbsize() >= 2)
    first.gateway.terminate()
    hosts[0].http.service.stop()
    hosts[1].script(crash="down")
    operator = gateway_of(lab, *hosts, redisUrl=redis.url)
    client = Client(operator)
    assert len(client.request("prompts/list").json()["result"]["prompts"]) == 2
    for host in hosts:
        assert (client.tools(host), host.state(operator)["serving"]["source"]) == (["read", "write"], "redis")
        assert "The call was not sent." in client.failure(host)
    hosts[0].http.service.start()
    hosts[1].script()
    for host in hosts:
        eventually(lambda host=host: not client.reply(host).json()["result"]["isError"])
