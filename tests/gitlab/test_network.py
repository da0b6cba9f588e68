"""The way to GitLab: a private CA, a proxy, and the deadlines."""

import asyncio
import contextlib
import json
import socket
import ssl
import threading

import pytest
import trustme

from bundlegate_gitlab.api import GitLab
from bundlegate_gitlab.instance import Instance
from bundlegate_gitlab.service import _checked, manifest
from tests.gitlab.merge_request import HEAD, TARGET, accept_notes, serve
from tests.gitlab.running import Tools
from tests.gitlab.standin import TOKEN, StandIn

CA = trustme.CA()


@pytest.fixture
def private(lab):
    """A GitLab whose certificate is from a private CA."""
    standin, context = StandIn(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    lab.callback(standin.stop)
    CA.issue_cert("127.0.0.1").configure_cert(context)
    standin._server.socket = context.wrap_socket(standin._server.socket, server_side=True)
    standin.base = standin.base.replace("http:", "https:")
    standin.rest["GET /projects/7"] = {"id": 7}
    return standin


@pytest.fixture
def proxy(lab, private):
    """Its `heard` holds the head of each request. It tunnels to `private`, whatever is asked for."""

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while chunk := source.recv(65536):
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)

    def tunnel(handler):
        service.heard.append(f"{handler.requestline}\n{handler.headers}")
        with socket.create_connection(("127.0.0.1", private.port)) as onward:
            handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=pump, args=(onward, handler.connection), daemon=True).start()
            pump(handler.connection, onward)
        handler.close_connection = True

    service = lab.service()
    service.heard = []
    server = service._server
    server.RequestHandlerClass = type("Tunnel", (server.RequestHandlerClass,), {"do_CONNECT": tunnel})
    return service


@pytest.fixture
def start(lab, monkeypatch, tmp_path):
    def start(url, *, trusting=True, **variables):
        for name in ("http_proxy", "https_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        (CA if trusting else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
        for name, value in {"SSL_CERT_FILE": tmp_path / "ca.pem", **variables}.items():
            monkeypatch.setenv(name, str(value))
        tools = Tools(url)
        lab.callback(tools.close)
        return tools

    return start


@pytest.mark.parametrize("prefix", ["http://ann:pw@", "http://", ""])
def test_a_proxy_carries_the_call_and_never_sees_the_token(private, proxy, start, prefix):
    tools = start(private.base, HTTPS_PROXY=f"{prefix}127.0.0.1:{proxy.port}")
    assert tools.ok("get_project", project_id="7")["id"] == 7
    [head] = proxy.heard
    assert head.startswith(f"CONNECT 127.0.0.1:{private.port} ")
    assert TOKEN not in head
    assert ("Basic YW5uOnB3" in head) is ("@" in prefix)


def test_no_proxy_is_honoured_and_an_unknown_ca_is_named(private, proxy, start):
    tools = start(private.base, trusting=False, HTTPS_PROXY=proxy.url, NO_PROXY="127.0.0.1")
    assert "SSL_CERT_FILE" in tools.error("get_project", project_id="7")
    assert (proxy.heard, private.seen) == ([], [])


def test_plain_http_never_shows_the_token_to_a_proxy(gitlab, proxy, start):
    gitlab.rest["GET /projects/7"] = {"id": 7}
    start(gitlab.base, HTTP_PROXY=proxy.url, HTTPS_PROXY=proxy.url).ok("get_project", project_id="7")
    assert (proxy.seen, proxy.heard) == ([], [])


def stalled(gitlab, field, place, seconds, name, **arguments):
    """Calls a tool on a clock that stands still until the `place`th use of `field`, which takes `seconds`."""
    answer, uses, now, over = gitlab.graph[field], [], [0], threading.Event()
    loop = asyncio.SelectorEventLoop()
    loop.time = lambda: now[0]

    def stall(**given):
        uses.append(given)
        if len(uses) == place:
            loop.call_soon_threadsafe(now.__setitem__, 0, seconds)
            over.wait(60)
        return answer(**given)

    async def call():
        [tool] = [tool for tool in manifest()["tools"] if tool["name"] == name]
        client = GitLab(Instance(gitlab.base, TOKEN))
        try:
            return await _checked(tool, client)(arguments)
        finally:
            await client.close()

    gitlab.graph[field] = stall
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        try:
            return runner.run(call())
        finally:
            over.set()


def test_a_review_that_runs_out_of_time_names_what_was_posted(gitlab):
    serve(gitlab, diffRefs=dict.fromkeys(["baseSha", "startSha", "headSha"], HEAD))
    accept_notes(gitlab)
    review = {"method": "submit_review", "comments": [{"file": "a", "body": "b", "new_line": 1}] * 3}
    result = json.loads(stalled(gitlab, "createDiffNote", 2, 27, "save_merge_request_review", **TARGET, **review).body)
    assert result["isError"]
    assert "Note/1. comments[1] may or may not have been posted" in result["content"][0]["text"]
    assert len(gitlab.writes) == 2


def test_no_write_follows_a_read_that_used_up_the_time(gitlab):
    serve(gitlab)
    result = json.loads(stalled(gitlab, "project", 1, 29, "accept_merge_request", **TARGET, sha=HEAD).body)
    assert "did not answer within 28 s. Nothing was changed" in result["content"][0]["text"]
    assert gitlab.writes == []
