"""Turns an MCP server's response into the call's result, which says what the server said."""

from typing import Any

import msgspec

from bundlegate.core import jsontext, workers
from bundlegate.core.jsontext import MEMBERS
from bundlegate.core.payloads import Payload, decode_exactly
from bundlegate.protocol import meta_keys, versions
from bundlegate.protocol.content import BadReplyError
from bundlegate.protocol.errors import (
    HEADER_MISMATCH,
    INVALID_PARAMS,
    MISSING_CAPABILITY,
    RESOURCE_NOT_FOUND,
    UNSUPPORTED_VERSION,
    RpcError,
)
from bundlegate.protocol.messages import Incoming
from bundlegate.protocol.nulls import without_nulls
from bundlegate.protocol.results import MAX_BLOCKS, Result, block_for, content_for, inside
from bundlegate.schemas.contract import Shape
from bundlegate.sources.failure_reasons import FailureReason
from bundlegate.sources.interface import Call
from bundlegate_contract import mcp_server_schema as server

_RESULTS: dict[str, Shape[Any]] = {
    "tools/call": Shape(server.RelayedToolResult, "mcp-server", in_defs=True),
    "prompts/get": Shape(server.RelayedPrompt, "mcp-server", in_defs=True),
    "resources/read": Shape(server.RelayedContents, "mcp-server", in_defs=True),
    "completion/complete": Shape(server.RelayedCompletion, "mcp-server", in_defs=True),
}
_INPUT_REQUIRED = Shape(server.InputRequired, "mcp-server", in_defs=True)
_ERROR = Shape(server.RelayedError, "mcp-server", in_defs=True)
_LONGEST_LISTS = {
    **dict.fromkeys(["content", "contents", "messages"], (MAX_BLOCKS, "content blocks")),
    "inputRequests": (32, "questions"),
}
# A result takes memory as the server's text, as its decoded value, and as the text that is written from that.
_COPIES_OF_A_RESULT = 4


async def result_of(answer: Incoming, call: Call, unanswered: str | None, max_depth: int) -> Result:
    """`unanswered` says why the server did not get what it asked of the caller. Raises OverBudgetError."""
    text, request = call.without_secrets(bytes(answer.error if answer.has_failed else answer.result)), call.request
    call.account.take(_COPIES_OF_A_RESULT * len(text))
    try:
        if answer.has_failed:
            error = await workers.run_by_size(_error_of, text, max_depth, size=len(text))
            return _relayed_error(error, call, unanswered)
        call.mark_done()
        job = text, request.method, request.version, bool(call.caller.claims), max_depth
        result = await workers.run_by_size(_result_of, *job, size=len(text))
    except jsontext.JsonError as problem:
        return call.bad_reply(f"cannot be read as JSON: {problem}.")
    except (BadReplyError, workers.CapReachedError) as problem:
        return call.bad_reply(f"{problem}".removesuffix(".") + ".")
    finally:  # the parts that are left take the place of the server's text, which was charged as it was read
        call.account.add(-_COPIES_OF_A_RESULT * len(text))
    if result.structured == b"null" and not call.tool.output:  # only an outputSchema can make null a value
        result.structured = None
    if unanswered and result.outcome == "tool_error":
        is_told = any(jsontext.encode(unanswered)[1:-1] in piece for piece in result.content or ())
        call.notes += () if is_told else (unanswered,)
    return result


def _error_of(text: bytes, max_depth: int) -> RpcError:
    payload = _checked(_ERROR, _read(text, max_depth))
    data = payload.take_verbatim().get("data")
    spelt = None if data is None else msgspec.Raw(jsontext.encode(data))
    return RpcError(200, int(payload.value["code"]), payload.value["message"], data=spelt)


def _relayed_error(error: RpcError, call: Call, unanswered: str | None) -> Result:
    code, message, is_stateless = error.code, str(error), call.request.version == versions.STATELESS
    if code in (HEADER_MISMATCH, UNSUPPORTED_VERSION):  # these are about the gateway's request, and not the caller's
        words = jsontext.shown(call.secrets.hidden_in_error(message), 300)
        return call.bad_reply(f"refuses the gateway's request: {words}.")
    call.cause = FailureReason(f"The MCP server answered with the JSON-RPC error {code}.")
    if code == RESOURCE_NOT_FOUND and is_stateless:
        code = INVALID_PARAMS
    if unanswered and unanswered not in message:
        message = f"{message} {unanswered}"
    status = 400 if code == MISSING_CAPABILITY and is_stateless else 200
    return Result("tool_error", error=RpcError(status, code, message, data=error.data))


def _result_of(text: bytes, method: str, version: str, is_private: bool, max_depth: int) -> Result:
    """`version` is the caller's. With `is_private` no shared cache may keep it. Raises BadReplyError or JsonError."""
    if (shape := _RESULTS.get(method)) is None:
        return Result("ok")
    structured = None
    if method == "tools/call" and text[:1] == b"{" and b"structuredContent" in text:  # the validator reads that
        parts = jsontext.decode_with(MEMBERS, text, max_depth)
        if "structuredContent" in parts:
            structured, text = bytes(parts.pop("structuredContent")), jsontext.encode(parts)
    payload = _read(text, max_depth)
    given = payload.value if type(payload.value) is dict else {}
    kind = given.get("resultType")
    is_question = kind == "input_required" and method != "completion/complete"
    if not is_question and kind not in (None, "complete"):
        raise BadReplyError(f"has the resultType {jsontext.shown(str(kind), 40)}, which the gateway does not relay.")
    for name in given.keys() & _LONGEST_LISTS:
        most, noun = _LONGEST_LISTS[name]
        if isinstance(given[name], list | dict) and len(given[name]) > most:
            raise BadReplyError(f"has more than {most} {noun}.")
    members = without_nulls(_checked(_INPUT_REQUIRED if is_question else shape, payload).take_verbatim())
    meta = members.pop("_meta", {})
    meta.pop(meta_keys.SERVER_INFO, None)  # the gateway is the server that the caller talks to
    members.pop("resultType", None)
    result = Result("input_required" if is_question else "ok", meta=inside(meta))
    if not is_question:
        _set_caching(members, method, version, is_private)
        if method == "tools/call":
            result.outcome = "tool_error" if members.pop("isError", False) else "ok"
            result.content = content_for(members.pop("content", ()), version)
            if "structuredContent" in members:  # its name was written with an escape
                structured = jsontext.encode(members.pop("structuredContent"))
            result.structured = structured
        elif method == "prompts/get":
            members["messages"] = [it | {"content": block_for(it["content"], version)} for it in members["messages"]]
    result.members = inside(members)
    return result


def _set_caching(members: dict[str, Any], method: str, version: str, is_private: bool) -> None:
    if version != versions.STATELESS:
        for name in ("ttlMs", "cacheScope"):
            members.pop(name, None)
    elif method == "resources/read":
        members.setdefault("ttlMs", 0)
        members.setdefault("cacheScope", "private")
    if is_private and "cacheScope" in members:  # the server does not know who else may read it through the gateway
        members["cacheScope"] = "private"


def _read(text: bytes, max_depth: int) -> Payload:
    """The call has been charged for this memory already."""
    return decode_exactly(jsontext.without_bom(text), max_depth)


def _checked(shape: Shape[Any], payload: Payload) -> Payload:
    if problems := shape.problems(payload.value):
        raise BadReplyError(f"is not valid MCP: {problems}.")
    return payload
