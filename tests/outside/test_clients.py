"""The official clients list, call, follow progress, cancel and hear a list change, at each version that they have."""

import asyncio
import contextlib
import json
import subprocess
from pathlib import Path

import pytest
from mcp import Client
from mcp.types import ProgressNotification, ToolListChangedNotification

from tests.outside.fixture_tools import CHANGE_TOOL, PIXEL, TOOLS, fixture_gateway
from tests.support.gateway import LEGACY, STATELESS, text_of
from tests.support.needs import node
from tests.support.waiting import eventually


@pytest.fixture
def gateway(lab):
    """One for each test, so that no client hears a change that another one made."""
    return fixture_gateway(lab)


def assert_served(gateway, seen, version):
    assert seen["progress"] == [0, 50, 100]
    ended = eventually(lambda: [line for line in gateway.events("tool_call") if line["tool"] == "test_endless_read"])
    assert [line["outcome"] for line in ended] == ["cancelled"]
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


async def follow_and_cancel(client):
    """The progress of one call. Another is cancelled at its first progress."""
    values = asyncio.Queue()

    def call(name):
        return client.call_tool(name, progress_callback=lambda progress, *_: values.put(progress))

    endless = asyncio.create_task(call("test_endless_read"))
    await values.get()
    endless.cancel()
    await asyncio.wait([endless])
    await call("test_tool_with_progress")
    return [await values.get() for _ in range(3)]


async def use_python_client(server, mode):
    changed, errors = asyncio.Event(), []

    async def on_message(message):
        if isinstance(message, ToolListChangedNotification):
            changed.set()
        elif not isinstance(message, ProgressNotification):
            errors.append(message)

    async with Client(server, mode=mode, message_handler=on_message) as client, contextlib.AsyncExitStack() as stack:
        seen = {
            "version": client.protocol_version,
            "tools": wire(await client.list_tools())["tools"],
            "echoed": wire(await client.call_tool("test_custom_headers", {"region": "서울"})),
            "mixed": wire(await client.call_tool("test_multiple_content_types")),
            "refused": wire(await client.call_tool("test_error_handling")),
            "progress": await follow_and_cancel(client),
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


@pytest.mark.parametrize(("mode", "version"), [("auto", STATELESS), ("legacy", LEGACY)])
def test_python_client_lists_calls_and_hears_a_change(gateway, mode, version):
    assert_served(gateway, asyncio.run(use_python_client(gateway.url, mode)), version)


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
    assert_served(gateway, json.loads(run.stdout), version)
