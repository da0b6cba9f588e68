"""The official clients list, call and hear a list change, at each version that they can be made to ask for."""

import asyncio
import contextlib
import json
import subprocess
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ToolListChangedNotification

from tests.outside.fixture_tools import CHANGE_TOOL, PIXEL, TOOLS, fixture_gateway
from tests.support.gateway import LEGACY, STATELESS, text_of
from tests.support.needs import node


@pytest.fixture
def gateway(lab):
    """One for each test, so that no client hears a change that another one made."""
    return fixture_gateway(lab)


def assert_served(seen, version):
    assert seen["version"] == version
    assert seen["errors"] == []
    assert seen["tools"] == [{key: value for key, value in tool.items() if key != "_meta"} for tool in TOOLS]
    assert not seen["echoed"]["isError"]
    assert json.loads(text_of(seen["echoed"])) == seen["echoed"]["structuredContent"] == {"region": "서울"}
    assert [block["type"] for block in seen["mixed"]["content"]] == ["text", "image", "resource"]
    assert seen["mixed"]["content"][1]["data"] == PIXEL
    assert seen["refused"]["isError"]
    assert "This tool always refuses." in text_of(seen["refused"])
    assert seen.get("toolsAfter"), "no list change was heard"
    assert seen["toolsAfter"][-1]["name"] in seen["added"]


def wire(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def use_python_client(server, mode):
    changed, errors = asyncio.Event(), []

    async def on_message(message):
        if isinstance(message, ToolListChangedNotification):
            changed.set()
        else:
            errors.append(message)

    async with Client(server, mode=mode, message_handler=on_message) as client, contextlib.AsyncExitStack() as stack:
        seen = {
            "version": client.protocol_version,
            "tools": wire(await client.list_tools())["tools"],
            "echoed": wire(await client.call_tool("test_custom_headers", {"region": "서울"})),
            "mixed": wire(await client.call_tool("test_multiple_content_types")),
            "refused": wire(await client.call_tool("test_error_handling")),
            "added": [],
            "errors": errors,
        }
        if client.protocol_version == STATELESS:
            await stack.enter_async_context(client.listen(tools_list_changed=True))
        # Before 2026-07-28 the client opens its stream in the background, so it may miss a first change.
        while "toolsAfter" not in seen and len(seen["added"]) < 30:
            seen["added"].append(text_of(wire(await client.call_tool(CHANGE_TOOL))))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), 1)
                seen["toolsAfter"] = wire(await client.list_tools())["tools"]
        return seen


@contextlib.asynccontextmanager
async def hooked_transport(url, on_response):
    async with (
        httpx2.AsyncClient(event_hooks={"response": [on_response]}, timeout=60, trust_env=False) as http,
        streamable_http_client(url, http_client=http, terminate_on_close=False) as streams,
    ):
        yield streams


def test_python_client_lists_calls_and_hears_a_change(gateway):
    assert_served(asyncio.run(use_python_client(gateway.url, "auto")), STATELESS)


def test_legacy_python_client_lists_and_calls_but_opens_no_stream(gateway):
    """It opens one only after it was issued a session id. docs/conformance.md states this limit."""
    methods = set()

    async def record(response):
        methods.add(response.request.method)

    async def use():
        async with Client(hooked_transport(gateway.url, record), mode="legacy") as client:
            assert client.protocol_version == LEGACY
            assert len((await client.list_tools()).tools) == len(TOOLS)
            assert text_of(wire(await client.call_tool("test_simple_text"))) == "Some text."

    asyncio.run(use())
    assert methods == {"POST"}


def test_legacy_python_client_hears_a_change_once_it_has_a_session_id(gateway):
    async def add_session_id(response):
        response.headers["Mcp-Session-Id"] = "mine"

    assert_served(asyncio.run(use_python_client(hooked_transport(gateway.url, add_session_id), "legacy")), LEGACY)


@pytest.mark.parametrize(
    ("version", "options"),
    [
        (STATELESS, {"versionNegotiation": {"mode": "auto"}}),
        (LEGACY, {"versionNegotiation": {"mode": "legacy"}}),
        *((old, {"supportedProtocolVersions": [old]}) for old in ("2025-06-18", "2025-03-26", "2024-11-05")),
    ],
)
def test_typescript_client_lists_calls_and_hears_a_change(gateway, version, options):
    command = [node(), Path(__file__).with_name("client.mjs"), gateway.url, json.dumps(options)]
    run = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)

    assert run.returncode == 0, run.stderr
    assert_served(json.loads(run.stdout), version)
