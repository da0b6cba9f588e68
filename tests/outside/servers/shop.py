"""One small server, written as the users of each Python library would.

shop.py LIBRARY          over stdio
shop.py LIBRARY PORT     at /mcp and /sse; mcp2 also at /new/mcp, where it has only 2026-07-28
"""

import contextlib
import sys
from typing import Annotated

import uvicorn
from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Mount

LIBRARY = sys.argv[1]
STOCK = f"{LIBRARY}://shop/stock"
INSTRUCTIONS = f"The shop on {LIBRARY}."

if LIBRARY == "fastmcp":
    from fastmcp import Context, FastMCP

    server = FastMCP("shop", INSTRUCTIONS)
elif LIBRARY == "mcp1":
    from mcp.server.fastmcp import Context, FastMCP

    server = FastMCP("shop", INSTRUCTIONS, log_level="ERROR")
else:
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("shop", instructions=INSTRUCTIONS, log_level="ERROR")

from mcp import types  # noqa: E402 - of the version that the library has brought


class Quote(BaseModel):
    item: str
    total: int
    note: str | None = None


class Name(BaseModel):
    name: str


HAIKU = [types.SamplingMessage(role="user", content=types.TextContent(type="text", text="A haiku"))]


@server.tool(meta={"com.example/cost": 3}, annotations=types.ToolAnnotations(readOnlyHint=True))
def quote(item: str, count: int = 1) -> Quote:
    """The price of some items."""
    return Quote(item=item, total=count * 7)


@server.tool()
def undescribed() -> list[str]:
    return ["하나", "둘"]


@server.tool()
def fail() -> str:
    """Always fails."""
    raise ValueError("Sold out.")


@server.tool()
async def work(ctx: Context) -> str:
    """Reports progress, and logs."""
    for step in (1, 2):
        await ctx.report_progress(step, 2, f"단계 {step}")
    await ctx.debug("a detail")
    await ctx.warning("nearly done")
    return "done"


@server.tool()
def whose(ctx: Context) -> str:
    """The tenant in the request's _meta."""
    meta = ctx.request_context.meta
    return dict(meta or {}).get("com.example/tenant", "nobody")


@server.prompt()
def greet(name: str, tone: str = "warm") -> str:
    """A greeting."""
    return f"Greet {name} in a {tone} tone."


@server.resource(STOCK, mime_type="text/plain")
def stock() -> str:
    return "재고 3"


@server.resource(f"{LIBRARY}://shop/logo", mime_type="image/png")
def logo() -> bytes:
    return b"\x89PNG\x00\xff"


@server.resource(f"{LIBRARY}://shop/items/{{item}}")
def item(item: str) -> str:
    return f"All about {item}"


@server.resource(f"{LIBRARY}://shop/items/{{item}}/cost")
def cost(item: str) -> str:
    return f"The cost of {item}"


@server.resource(f"{LIBRARY}://shop/items/margins")
def margins() -> str:
    return "40%"


if LIBRARY != "fastmcp":

    @server.completion()
    async def complete(ref, argument, context):
        return types.Completion(values=[f"{argument.value}-{getattr(ref, 'name', None) or ref.uri}"])


if LIBRARY == "mcp2":
    from mcp.server.mcpserver import Elicit, ListRoots, Resolve, Sample

    def name_of_user():
        return Elicit("Who are you?", Name)

    def haiku():
        return Sample(HAIKU, max_tokens=20)

    def folders():
        return ListRoots()

    @server.tool()
    def elicit(answer: Annotated[Name, Resolve(name_of_user)]) -> str:
        return answer.name

    @server.tool()
    def sample(answer: Annotated[types.CreateMessageResult, Resolve(haiku)]) -> str:
        return answer.content.text

    @server.tool()
    def roots(answer: Annotated[types.ListRootsResult, Resolve(folders)]) -> str:
        return " ".join(str(root.uri) for root in answer.roots)

    @server.tool()
    async def log_in(ctx: Context) -> str | types.InputRequiredResult:
        if ctx.protocol_version < "2026":
            return (await ctx.elicit_url("Log in.", "https://shop.invalid/login", "login-1")).action
        if ctx.input_responses:
            return ctx.input_responses["login"].action
        question = types.ElicitRequestURLParams(message="Log in.", url="https://shop.invalid/login")
        return types.InputRequiredResult(input_requests={"login": types.ElicitRequest(params=question)})

    @server.tool()
    async def restock(ctx: Context) -> str:
        await ctx.notify_resource_updated(STOCK)
        return "restocked"

else:

    @server.tool()
    async def elicit(ctx: Context) -> str:
        return (await ctx.elicit("Who are you?", Name)).data.name

    @server.tool()
    async def sample(ctx: Context) -> str:
        related = ctx.request_context.request_id
        return (await ctx.session.create_message(HAIKU, max_tokens=20, related_request_id=related)).content.text

    @server.tool()
    async def roots(ctx: Context) -> str:
        return " ".join(str(root.uri) for root in (await ctx.session.list_roots()).roots)

    @server.tool()
    async def log_in(ctx: Context) -> str:
        related = ctx.request_context.request_id
        return (await ctx.session.elicit_url("Log in.", "https://shop.invalid/login", "login-1", related)).action


def without_handshake(app):
    async def guarded(scope, receive, send):
        error = {"code": -32022, "message": "Unsupported protocol version", "data": {"supported": ["2026-07-28"]}}
        is_new = (b"mcp-protocol-version", b"2026-07-28") in scope["headers"]
        await (app if is_new else JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400))(
            scope, receive, send
        )

    return guarded


def serve(port):
    if LIBRARY == "fastmcp":
        http, sse = server.http_app(), server.http_app(transport="sse")
    else:
        http, sse = server.streamable_http_app(), server.sse_app()

    @contextlib.asynccontextmanager
    async def lifespan(_):
        async with http.router.lifespan_context(http):
            yield

    async def either(scope, receive, send):
        await (http if scope["path"].startswith("/mcp") else sse)(scope, receive, send)

    app = Starlette(routes=[Mount("/new", without_handshake(http)), Mount("", either)], lifespan=lifespan)
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="error")


if len(sys.argv) > 2:
    serve(int(sys.argv[2]))
else:
    server.run()
