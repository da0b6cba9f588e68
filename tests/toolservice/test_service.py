import asyncio
import contextlib
import json
import threading

import httpx
import pytest

from bundlegate.gate import Doorway
from bundlegate.listener import bind, serving, url_of
from bundlegate.toolservice import Raw, ToolError, request_headers, tool_service
from tests.support.gateway import text_of
from tests.support.manifests import manifest, tool

KEY = "the-shared-key"
JSON = {"Content-Type": "application/json"}


async def echo(arguments):
    return arguments


async def refuse(arguments):
    raise ToolError(409, "이미 해지된 계약입니다.")


async def crash(arguments):
    raise RuntimeError(f"{KEY} cannot open postgres://app:hunter2-9fQ@db/orders")


async def unencodable(arguments):
    return object()


async def shaped(arguments):
    return {"text": "안녕", "nothing": None, "image": Raw(b"\x89PNG", b"image/png")}[arguments["kind"]]


async def request_id(arguments):
    return request_headers.get()[b"x-request-id"].decode()


TOOLS = {"a.b/c.d": echo, **{f.__name__: f for f in (echo, refuse, crash, unencodable, shaped, request_id)}}
MANIFEST = manifest(*map(tool, TOOLS))


@contextlib.contextmanager
def client_of(app, **options):
    listener, stop = bind("127.0.0.1", 0), threading.Event()
    url = url_of(listener)

    async def serve():
        async with serving(app, listener):
            await asyncio.to_thread(stop.wait)

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        with httpx.Client(base_url=url, timeout=30, trust_env=False, **options) as client:
            yield client
    finally:
        stop.set()
        thread.join()


@pytest.fixture(scope="module")
def http():
    with client_of(tool_service(MANIFEST, TOOLS, key=KEY, max_body_bytes=1000), headers={"X-Api-Key": KEY}) as client:
        yield client


@pytest.fixture(scope="module")
def gateway(module_lab, http):
    addresses = {"manifestUrl": str(http.base_url.join("/tool-manifest"))}
    addresses["baseEndpoint"] = str(http.base_url.join("/tools"))
    return module_lab.gateway({"id": "test", **addresses, "headers": {"X-Api-Key": KEY}})


@pytest.mark.parametrize("condition", ["{}", "W/{}", '"other", {}', "*"])
def test_known_manifest_is_not_sent_again(http, condition):
    first = http.get("/tool-manifest")
    assert first.json() == MANIFEST
    again = http.get("/tool-manifest", headers={"If-None-Match": condition.format(first.headers["ETag"])})
    assert (again.status_code, again.content, again.headers["ETag"]) == (304, b"", first.headers["ETag"])
    assert "Content-Length" not in again.headers


def test_other_manifest_has_another_etag_and_bytes_are_served_as_given(http):
    text = b'{ "bundleId": "test", "tools": [] }'
    with client_of(tool_service(text, {})) as other:
        reply = other.get("/tool-manifest", headers={"If-None-Match": http.get("/tool-manifest").headers["ETag"]})
    assert (reply.status_code, reply.content) == (200, text)


def test_name_may_hold_dots_and_slashes(gateway):
    assert gateway.names() == list(TOOLS)
    assert text_of(gateway.call("a.b/c.d", {"상품": 1})) == '{"상품":1}'


def test_numbers_keep_their_digits(http):
    body = b'{"n":12345678901234567.10}'
    assert http.post("/tools/echo", content=body, headers=JSON).content == body


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("text", [{"type": "text", "text": "안녕"}]),
        ("nothing", [{"type": "text", "text": "The call succeeded (HTTP 204), and the reply is empty."}]),
        ("image", [{"type": "image", "data": "iVBORw==", "mimeType": "image/png"}]),
    ],
)
def test_what_a_function_returns_reaches_the_caller(gateway, kind, content):
    result = gateway.call("shaped", {"kind": kind})
    assert (result["content"], result.get("isError", False)) == (content, False)


def test_function_can_read_forwarded_headers(gateway):
    assert text_of(gateway.call("request_id", headers={"X-Request-Id": "r-7"})) == "r-7"


def test_tool_error_reaches_the_model(gateway):
    result = gateway.call("refuse")
    assert result["isError"]
    assert '(HTTP 409): {"error":"이미 해지된 계약입니다."}' in text_of(result)


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("crash", "RuntimeError", "[secret] cannot open postgres://app:(redacted)@db/orders"),
        ("unencodable", "TypeError", "object is not a JSON value"),
    ],
)
def test_unexpected_exception_is_logged_and_not_shown(http, capfd, name, error, message):
    reply = http.post(f"/tools/{name}", json={}, headers={"X-Request-Id": "r-8"})
    assert (reply.status_code, reply.json()) == (500, {"error": "Internal error."})
    logged = capfd.readouterr().err
    line = json.loads(logged)
    assert (line["error"], line["path"], line["requestId"]) == (error, f"/tools/{name}", "r-8")
    assert line["message"] == message


@pytest.mark.parametrize(
    ("method", "path", "body", "headers", "status", "cause"),
    [
        ("POST", "/tools/absent", b"{}", {}, 404, '"absent"'),
        ("POST", "/tools", b"{}", {}, 404, "/tools/{name}"),
        ("POST", "/toolsecho", b"{}", {}, 404, "/tools/{name}"),
        ("GET", "/schema", b"", {}, 404, "/tool-manifest"),
        ("GET", "/tools/echo", b"", {}, 405, "POST"),
        ("POST", "/tool-manifest", b"{}", {}, 405, "GET"),
        ("POST", "/tools/echo", b"{", {}, 400, "JSON"),
        ("POST", "/tools/echo", b"[]", {}, 400, "object"),
        ("POST", "/tools/echo", b"[" * 200 + b"]" * 200, {}, 400, "nested"),
        ("POST", "/tools/echo", b"{}", {"Content-Type": "text/plain"}, 415, "application/json"),
        ("POST", "/tools/echo", b"{}", {"Host": "other.example"}, 403, "Host"),
        ("POST", "/tools/echo", b"{}", {"Origin": "https://other.example"}, 403, "Origin"),
        ("POST", "/tools/echo", b"{}", {"X-Api-Key": KEY[:-1]}, 401, "X-Api-Key"),
        ("GET", "/tool-manifest", b"", {"X-Api-Key": ""}, 401, "X-Api-Key"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_request_is_refused_with_its_cause(http, method, path, body, headers, status, cause):
    reply = http.request(method, path, content=body, headers={**JSON, **headers})
    assert reply.status_code == status
    assert cause in reply.json()["error"]


@pytest.mark.parametrize("framed", [bytes, lambda body: iter([body[:600], body[600:]])], ids=["length", "chunked"])
def test_body_may_reach_the_limit_but_not_pass_it(http, framed):
    assert http.post("/tools/echo", content=framed(b"{}".ljust(1000)), headers=JSON).status_code == 200
    reply = http.post("/tools/echo", content=framed(b"{}".ljust(1001)), headers=JSON)
    assert reply.status_code == 413
    assert "1000 bytes" in reply.text


def test_host_names_and_the_key_header_can_be_chosen():
    app = tool_service(MANIFEST, TOOLS, doorway=Doorway("127.0.0.1", ["tools.example"]), key=KEY, key_header="X-Key")
    with client_of(app, headers={"Host": "tools.example"}) as client:
        assert client.post("/tools/echo", json={}).status_code == 401
        assert client.post("/tools/echo", json={}, headers={"X-Key": KEY}).status_code == 200


def test_empty_key_does_not_leave_a_service_open():
    with pytest.raises(ValueError, match="key is empty"):
        tool_service(MANIFEST, TOOLS, key="")


def test_tool_error_cannot_pass_for_a_success():
    with pytest.raises(ValueError, match="not 200"):
        ToolError(200, "Fine.")
