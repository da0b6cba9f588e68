import asyncio
import json
import threading

import httpx
import pytest

from bundlegate.toolservice import Raw, ToolError, report_progress, tool_service
from tests.gateway.endpoint.test_progress import heard, message
from tests.support.manifests import manifest, tool
from tests.toolservice.test_service import client_of

VALUES = {
    "record": {"total": 3},
    "pretty": Raw(b'{\n  "total": 3\n}'),
    "text": "끝",
    "nothing": None,
    "image": Raw(b"\x89PNG", b"image/png"),
    "refusal": ToolError(409, "이미 해지된 계약입니다."),
    "korean": Raw("한글".encode("euc-kr"), b"text/plain; charset=euc-kr"),
    "xml": Raw(b"<a/>", b"application/xml"),
    "down": ToolError(503, "password=hunter2"),
    "quoting": ToolError(400, "the key hunter2-hunter2 is wrong"),
    "crash": RuntimeError("password=hunter2"),
}


def reporting(value):
    async def function(_arguments):
        await report_progress(1, 2, "절반")
        await report_progress(2)
        if isinstance(value, Exception):
            raise value
        return value

    return function


@pytest.fixture(scope="module")
def client(module_lab):
    tools = [tool(name, outputSchema={"type": "object"} if name in ("record", "pretty") else None) for name in VALUES]
    app = tool_service(manifest(*tools), {name: reporting(value) for name, value in VALUES.items()})
    return module_lab.enter_context(client_of(app))


@pytest.fixture(scope="module")
def gateway(module_lab, client):
    url = str(client.base_url).rstrip("/")
    return module_lab.gateway(
        {
            "id": "test",
            "manifestUrl": f"{url}/tool-manifest",
            "baseEndpoint": f"{url}/tools",
            "headers": {"X-Api-Key": "hunter2-hunter2"},
        }
    )


@pytest.mark.parametrize(
    ("name", "is_error", "part"),
    [
        ("record", False, '"structuredContent": {"total": 3}'),
        ("pretty", False, '"structuredContent": {"total": 3}'),
        ("text", False, '"text": "끝"'),
        ("nothing", False, "The call succeeded."),
        ("image", False, '"data": "iVBORw=="'),
        ("refusal", True, "이미 해지된 계약입니다."),
        ("korean", False, '"text": "한글"'),
        ("xml", False, '"text": "<a/>"'),
        ("down", True, "HTTP 503"),
        ("quoting", True, "the key [secret] is wrong"),
        ("crash", True, "The outcome is unknown"),
    ],
)
def test_function_reports_progress_and_ends_in_any_way(gateway, name, is_error, part):
    values, last = heard(gateway, *message(name))
    text = json.dumps(last, ensure_ascii=False)
    assert (values, last["result"]["isError"]) == ([1, 2], is_error)
    assert part in text
    assert "hunter2" not in text


def test_client_that_asks_for_no_stream_gets_the_plain_reply(client):
    assert client.post("/tools/record", json={}).json() == {"total": 3}


@pytest.mark.parametrize("read_only", [True, False])
def test_only_the_function_of_a_read_is_cancelled_by_a_hang_up(read_only):
    ended, endings = threading.Event(), []

    async def wait(_arguments):
        try:
            endings.append(await asyncio.sleep(30 if read_only else 1, "finished"))
        finally:
            ended.set()

    with client_of(tool_service(manifest(tool(annotations={"readOnlyHint": read_only})), {"echo": wait})) as client:
        with pytest.raises(httpx.ReadTimeout):
            client.post("/tools/echo", json={}, timeout=0.3)
        assert ended.wait(20)
    assert endings == ([] if read_only else ["finished"])
