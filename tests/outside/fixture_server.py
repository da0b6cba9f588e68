"""What the conformance suite asks a server to have, on the Python SDK: `python -m tests.outside.fixture_server FD`."""

import asyncio
import itertools
import socket
import subprocess
import sys

import httpx
import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.server.streamable_http import EventMessage, EventStore
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ResourceUpdated,
    ToolsListChanged,
)
from mcp.shared.exceptions import MCPError
from starlette.datastructures import Headers
from starlette.responses import JSONResponse

from tests.outside import fixture_questions as questions
from tests.outside.fixture_tools import CONTACT, PIXEL, REGION, RESOURCE, SILENCE
from tests.support.gateway import STATELESS
from tests.support.needs import ROOT

IMAGE = {"type": "image", "data": PIXEL, "mimeType": "image/png"}
WATCHED = "test://watched-resource"
TEMPLATE = "test://template/{id}/data"
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "Some text."},
    "test://static-binary": {"mimeType": "image/png", "blob": PIXEL},
    WATCHED: {"mimeType": "text/plain", "text": "Watch this."},
}
bus = InMemorySubscriptionBus()
numbers = itertools.count()


def text(words):
    return {"type": "text", "text": words}


def answering(*content, **fields):
    async def run(context, params):
        return types.CallToolResult.model_validate({"content": content, **fields})

    return run


async def log(context, params):
    for step in ("begun", "half done", "done"):
        await context.session.send_log_message("info", step, related_request_id=context.request_id)
    return "Logged."


async def report_progress(context, params):
    for done in (0, 50, 100):
        await context.session.report_progress(done, 100)
    await asyncio.sleep(0.05)  # the suite's client drops progress that it reads together with the result
    return "Reported."


async def break_the_stream(context, params):
    await log(context, params)
    await context.close_sse_stream()
    return "Resumed."


async def need_sampling(context, params):
    if context.session.client_capabilities.sampling is None:
        needed = {"requiredCapabilities": {"sampling": {}}}
        raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "Sampling is needed.", needed)
    return "Sampling is there."


async def add_tool(context, params):
    TOOLS[f"added_{next(numbers)}"] = answering(text("New."))
    await bus.publish(ToolsListChanged())
    return "Added."


async def add_prompt(context, params):
    PROMPTS[f"added_{next(numbers)}"] = [], lambda _: [text("New.")]
    await bus.publish(PromptsListChanged())
    return "Added."


async def touch_resource(context, params):
    await bus.publish(ResourceUpdated(WATCHED))
    await context.session.send_resource_updated(WATCHED)
    return "Touched."


TOOLS = {
    "test_simple_text": answering(text("Some text.")),
    "test_image_content": answering(IMAGE),
    "test_audio_content": answering({"type": "audio", "data": SILENCE, "mimeType": "audio/wav"}),
    "test_embedded_resource": answering(RESOURCE),
    "test_multiple_content_types": answering(text("Three kinds."), IMAGE, RESOURCE),
    "test_error_handling": answering(text("This tool always refuses."), isError=True),
    "json_schema_2020_12_tool": answering(text("Noted.")),
    "test_custom_headers": answering(text("Noted.")),
    "test_tool_with_logging": log,
    "test_logging_tool": log,
    "test_tool_with_progress": report_progress,
    "test_reconnection": break_the_stream,
    "test_missing_capability": need_sampling,
    "test_trigger_tool_change": add_tool,
    "test_trigger_prompt_change": add_prompt,
    "touch_resource": touch_resource,
    **questions.TOOLS,
}
SCHEMAS = {"json_schema_2020_12_tool": CONTACT, "test_custom_headers": REGION}
ASKING_PROMPT = "test_input_required_result_prompt"
PROMPTS = {
    "test_simple_prompt": ([], lambda _: [text("Say hello.")]),
    "test_prompt_with_arguments": (["arg1", "arg2"], lambda given: [text(f"{given['arg1']} and {given['arg2']}")]),
    "test_prompt_with_embedded_resource": (
        ["resourceUri"],
        lambda given: [RESOURCE | {"resource": RESOURCE["resource"] | {"uri": given["resourceUri"]}}],
    ),
    "test_prompt_with_image": ([], lambda _: [IMAGE, text("Describe it.")]),
    ASKING_PROMPT: ([], lambda _: [text("Use the context.")]),
}


async def list_tools(context, params):
    tools = [types.Tool(name=n, description=n, input_schema=SCHEMAS.get(n, {"type": "object"})) for n in TOOLS]
    return types.ListToolsResult(tools=tools)


async def call_tool(context, params):
    if params.name not in TOOLS:
        raise MCPError(types.INVALID_PARAMS, "No such tool.")
    result = await TOOLS[params.name](context, params)
    return types.CallToolResult(content=[text(result)]) if isinstance(result, str) else result


async def list_prompts(context, params):
    prompts = [
        types.Prompt(name=name, description=name, arguments=[{"name": each, "required": True} for each in arguments])
        for name, (arguments, _) in PROMPTS.items()
    ]
    return types.ListPromptsResult(prompts=prompts)


async def get_prompt(context, params):
    if params.name == ASKING_PROMPT and not params.input_responses:
        return questions.input_required({"user_context": questions.form(context=questions.STRING)})
    blocks = PROMPTS[params.name][1](params.arguments)
    return types.GetPromptResult(messages=[{"role": "user", "content": block} for block in blocks])


async def list_resources(context, params):
    resources = [types.Resource(uri=uri, name=uri.removeprefix("test://"), description=uri) for uri in RESOURCES]
    return types.ListResourcesResult(resources=resources)


async def list_templates(context, params):
    template = types.ResourceTemplate(uri_template=TEMPLATE, name="data")
    return types.ListResourceTemplatesResult(resource_templates=[template])


async def read_resource(context, params):
    uri = params.uri
    if uri not in RESOURCES and not uri.startswith(TEMPLATE.partition("{")[0]):
        raise MCPError(types.INVALID_PARAMS, "No such resource.", {"uri": uri})
    return types.ReadResourceResult(contents=[{"uri": uri, **RESOURCES.get(uri, {"text": f"The data of {uri}."})}])


async def complete(context, params):
    return types.CompleteResult(completion=types.Completion(values=[f"{params.argument.value}ing"]))


async def agree(context, params):
    return types.EmptyResult()


class Events(EventStore):
    """An event's id is its place in the list."""

    def __init__(self):
        self._events = []

    async def store_event(self, stream_id, message):
        self._events.append((stream_id, message))
        return str(len(self._events) - 1)

    async def replay_events_after(self, last_event_id, send_callback):
        wanted, _ = self._events[last := int(last_event_id)]
        for place, (stream_id, message) in enumerate(self._events):
            if place > last and stream_id == wanted and message:
                await send_callback(EventMessage(message, str(place)))
        return wanted


def application():
    server = Server(
        "fixture",
        version="1",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
        on_subscribe_resource=agree,
        on_unsubscribe_resource=agree,
        on_subscriptions_listen=ListenHandler(bus),
        on_completion=complete,
        on_set_logging_level=agree,
    )
    server.middleware.append(RequestStateBoundary(RequestStateSecurity(keys=[bytes(32)]), default_audience="fixture"))
    return server.streamable_http_app(event_store=Events(), retry_interval=100)


def with_one_era(app):
    """A request with the header `X-Era` meets a server that has only the era of that version."""

    async def serve(scope, receive, send):
        headers = Headers(raw=scope.get("headers", []))
        era = headers.get("x-era")
        if era and (era == STATELESS) != (headers.get("mcp-protocol-version") == STATELESS):
            error = {"code": types.UNSUPPORTED_PROTOCOL_VERSION, "message": "No.", "data": {"supported": [era]}}
            await JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return serve


def fixture_server(lab):
    """Starts it in a process of its own, and gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-W", "ignore", "-m", __name__, str(listener.fileno())]
        process = lab.enter_context(subprocess.Popen(command, cwd=ROOT, pass_fds=[listener.fileno()]))
        lab.callback(process.kill)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    httpx.get(url.removesuffix("mcp"), timeout=60, trust_env=False)  # it is answered once the server runs
    return url


if __name__ == "__main__":
    config = uvicorn.Config(with_one_era(application()), log_level="warning")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
