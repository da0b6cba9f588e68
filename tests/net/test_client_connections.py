"""Calls to services that write their own bytes."""

import gzip
import socket

import pytest

from tests.support.gateway import text_of
from tests.support.manifests import manifest, tool
from tests.support.waiting import eventually

OK = b"HTTP/1.1 200 OK\r\n"
ZIPPED = gzip.compress(b"he") + gzip.compress(b"llo")


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.service(manifest(tool("raw"), tool("echo")))


@pytest.fixture(scope="module")
def gateway(module_lab, service):
    return module_lab.gateway(service.bundle())


def sized(body, *headers):
    return OK + b"".join(line + b"\r\n" for line in headers) + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def call_answered_with(gateway, service, reply):
    eventually(lambda: not service.connections)
    service.routes["/tools/raw"] = lambda seen: seen.connection.sendall(reply)
    return gateway.call("raw")


@pytest.mark.parametrize(
    "reply",
    [
        pytest.param(b"HTTP/1.1 200 \r\nContent-Length: 5\r\n\r\nhello", id="no reason, as Tomcat sends it"),
        pytest.param(b"HTTP/1.0 200 OK\r\n\r\nhello", id="ended by closing"),
        pytest.param(OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\nX: y\r\n\r\n", id="chunks"),
        pytest.param(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\n\r\n" + sized(b"hello"), id="interim"),
        pytest.param(sized(ZIPPED, b"Content-Encoding: GZIP"), id="two gzip members"),
        pytest.param(sized(ZIPPED, b"Content-Encoding: identity, gzip"), id="a list of codings"),
        pytest.param(sized(ZIPPED, b"Content-Encoding: identity", b"Content-Encoding: gzip"), id="two coding lines"),
        pytest.param(sized(b"hello", b"Content-Encoding: UTF-8"), id="a charset in the wrong header"),
    ],
)
def test_every_framing_is_read(gateway, service, reply):
    assert call_answered_with(gateway, service, reply) == {
        "content": [{"type": "text", "text": "hello"}],
        "isError": False,
    }


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (sized(b"hello")[:-1], "cut short"),
        (sized(ZIPPED[:-4], b"Content-Encoding: gzip"), "decompressed"),
        *((sized(b"hello", b"Content-Encoding: " + word), "only gzip") for word in (b"br", b"snappy", b"zlib")),
        (sized(gzip.compress(ZIPPED), b"Content-Encoding: gzip, gzip"), "applied once"),
        (b"SSH-2.0-OpenSSH\r\n\r\n", "not valid HTTP"),
        (b"HTTP/1.1 101 Switching\r\nUpgrade: x\r\nConnection: upgrade\r\n\r\n", "not valid HTTP"),
    ],
)
def test_broken_reply_is_an_error_that_names_the_cause(gateway, service, reply, cause):
    result = call_answered_with(gateway, service, reply)
    assert result["isError"]
    assert cause in text_of(result)


def test_surplus_reply_never_reaches_the_next_caller(gateway, service):
    def twice(seen):
        seen.connection.sendall(sized(b"mine") + sized(b"private"))
        seen.connection.recv(1, socket.MSG_PEEK)

    service.routes["/tools/raw"] = twice
    assert text_of(gateway.call("raw")) == "mine"
    assert "private" not in text_of(gateway.call("echo"))


def test_connections_are_reused_and_then_closed_when_idle(gateway, service):
    service.seen.clear()
    for _ in range(20):
        gateway.call("echo")
    assert len({seen.connection for seen in service.calls}) < 10
    eventually(lambda: not service.connections)
