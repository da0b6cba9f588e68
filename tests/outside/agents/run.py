"""`run.py CLIENT URL TOKEN` takes one client on mcp 1.x through one session, and prints what it saw as JSON."""

import asyncio
import contextlib
import json
import sys
from importlib.metadata import version

import httpx
from mcp import ClientSession, McpError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ToolListChangedNotification

CLIENT, URL, TOKEN = sys.argv[1:]
HEADERS = {"Authorization": f"Bearer {TOKEN}"}
changed = asyncio.Event()


async def on_message(message):
    if isinstance(getattr(message, "root", None), ToolListChangedNotification):
        changed.set()


async def scenario(names, call):
    seen = {"mcp": version("mcp"), "tools": await names(), "echoed": await call("echo", {"city": "서울"})}
    seen["refusal"] = await call("guarded", {})
    seen["afterRefusal"] = await call("echo", {"city": "부산"})
    # The client opens its stream in the background, so it may miss a first change.
    for _ in range(20):
        await call("add_tool", {})
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), 1)
            seen["toolsAfter"] = await names()
            break
    return seen


async def plain():
    async with (
        httpx.AsyncClient(headers=HEADERS, timeout=60, trust_env=False) as http,
        streamable_http_client(URL, http_client=http) as (read, write, _),
        ClientSession(read, write, message_handler=on_message) as session,
    ):
        await session.initialize()

        async def names():
            return [tool.name for tool in (await session.list_tools()).tools]

        async def call(name, arguments):
            try:
                return (await session.call_tool(name, arguments)).content[0].text
            except McpError as error:
                return str(error)

        return await scenario(names, call)


async def langchain():
    from langchain_mcp_adapters.client import MultiServerMCPClient
    from langchain_mcp_adapters.tools import load_mcp_tools

    server = {"transport": "streamable_http", "url": URL, "headers": HEADERS}
    client = MultiServerMCPClient({"gateway": {**server, "session_kwargs": {"message_handler": on_message}}})
    async with client.session("gateway") as session:
        tools = {}

        async def names():
            listed = {tool.name: tool for tool in await load_mcp_tools(session)}
            tools.update(listed)
            return list(listed)

        async def call(name, arguments):
            try:
                return (await tools[name].ainvoke(arguments))[0]["text"]
            except McpError as error:
                return str(error)

        return await scenario(names, call)


async def pydantic_ai():
    from pydantic_ai import Agent, models
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    models.ALLOW_MODEL_REQUESTS = False

    def scripted(messages, info):
        """Makes the call that the prompt spells and repeats its result, or else names the tools that it is offered."""
        last = messages[-1].parts[-1]
        if last.part_kind != "user-prompt":
            return ModelResponse(
                [TextPart(last.content if isinstance(last.content, str) else json.dumps(last.content))]
            )
        if wanted := json.loads(last.content):
            return ModelResponse([ToolCallPart(*wanted)])
        return ModelResponse([TextPart(json.dumps([tool.name for tool in info.function_tools]))])

    # The toolset keeps its list until it hears of a change.
    toolset = MCPToolset(URL, headers=HEADERS, message_handler=on_message)
    async with Agent(FunctionModel(scripted), toolsets=[toolset]) as agent:

        async def names():
            return json.loads((await agent.run("[]")).output)

        async def call(name, arguments):
            return (await agent.run(json.dumps([name, arguments]))).output

        return await scenario(names, call)


print(json.dumps(asyncio.run({"mcp": plain, "langchain": langchain, "pydantic-ai": pydantic_ai}[CLIENT]())))
