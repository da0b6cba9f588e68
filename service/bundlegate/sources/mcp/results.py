"""Checks a server's response, which then goes to the caller as it is."""

from typing import Any

from msgspec import Raw

from bundlegate.core import jsontext
from bundlegate.core.payloads import Payload, read_payload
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
from bundlegate.protocol.results import Completion, Relayed, is_object
from bundlegate.schemas.contract import Shape
from bundlegate.sources.failure_reasons import FailureReason, gist
from bundlegate.sources.interface import Call
from bundlegate.sources.output import checked_output, checked_output_text
from bundlegate.sources.peers import Peer
from bundlegate_contract import mcp_server_schema as server

_RESULTS: dict[str, Shape[Any]] = {
    "tools/call": Shape(server.RelayedToolResult, "mcp-server", in_defs=True),
    "prompts/get": Shape(server.RelayedPrompt, "mcp-server", in_defs=True),
    "resources/read": Shape(server.RelayedContents, "mcp-server", in_defs=True),
    "completion/complete": Shape(server.RelayedCompletion, "mcp-server", in_defs=True),
}
_INPUT_REQUIRED = Shape(server.InputRequired, "mcp-server", in_defs=True)
_ERROR = Shape(server.RelayedError, "mcp-server", in_defs=True)


class Results:
    def __init__(self, max_depth: int) -> None:
        self._max_depth = max_depth

    async def of(self, answer: Incoming, call: Call, peer: Peer, unanswered: str | None) -> Completion | Relayed:
        """`unanswered` says why the server did not get what it asked of the caller."""
        text = call.without_secrets(bytes(answer.error if answer.has_failed else answer.result))
        try:
            spare = ("structuredContent",) if peer.method == "tools/call" and not answer.has_failed else ()
            payload = read_payload(text, self._max_depth, call.account, spare=spare)
            if answer.has_failed:
                relayed = self._error(payload, call, peer, unanswered)
                call.cause = FailureReason(
                    f"The MCP server answered with the JSON-RPC error {int(payload.value['code'])}."
                )
                return relayed
            call.mark_done()
            return await self._result(payload, call, peer, unanswered)
        except jsontext.JsonError as error:
            problem = f"cannot be read as JSON: {error}."
        except BadReplyError as error:
            problem = str(error)
        call.cause = FailureReason(f"The reply {gist(problem)}.")
        return call.failure("bad_reply", f"The MCP server answered, but its reply {problem}")

    def _error(self, payload: Payload, call: Call, peer: Peer, unanswered: str | None) -> Relayed:
        _require(_ERROR, payload.value)
        code, data = int(payload.value["code"]), payload.take_all_spelt().get("data")
        message = call.secrets.hidden_in_error(payload.value["message"])
        if code in (HEADER_MISMATCH, UNSUPPORTED_VERSION):  # about the gateway's request, and not the caller's
            raise BadReplyError(f"refuses the gateway's request: {jsontext.shown(message, 300)}.")
        if code == RESOURCE_NOT_FOUND and peer.is_stateless:
            code = INVALID_PARAMS
        if unanswered and unanswered not in message:
            message = f"{message} {unanswered}"
        status = 400 if code == MISSING_CAPABILITY and peer.is_stateless else 200
        return Relayed("tool_error", RpcError(status, code, message, data=data))

    async def _result(self, payload: Payload, call: Call, peer: Peer, unanswered: str | None) -> Relayed:
        if (shape := _RESULTS.get(peer.method)) is None:
            return Relayed("ok", {})
        value = payload.value
        kind = value.get("resultType") if type(value) is dict else None
        if kind == "input_required" and peer.method != "completion/complete":
            _require(_INPUT_REQUIRED, value)
            return Relayed("input_required", without_nulls(payload.take_all_spelt()))
        if kind not in (None, "complete"):
            raise BadReplyError(
                f"has the resultType {jsontext.shown(str(kind), 40)}, which the gateway does not relay."
            )
        _require(shape, value)
        result = without_nulls(payload.take_all_spelt())
        if peer.method != "tools/call":
            if call.caller.claims and "cacheScope" in result:  # the server does not know who may read it here
                result["cacheScope"] = "private"
            return Relayed("ok", result)
        content = result.setdefault("content", [])
        is_error = result.setdefault("isError", False)
        if payload.unread:
            result["structuredContent"] = Raw(
                await checked_output_text(None if is_error else call.tool.output, payload.unread)
            )
        if is_error:
            if unanswered and not any(unanswered in str(block.get("text")) for block in content):
                call.notes += (unanswered,)
            return Relayed("tool_error", result)
        if call.tool.output and not payload.unread:
            if "structuredContent" not in value:
                raise BadReplyError("holds no structuredContent, which its outputSchema requires.")
            checked = checked_output(call.tool.output, structured := value["structuredContent"])
            result["structuredContent"] = result.get("structuredContent") if checked is structured else checked
        # Before 2026-07-28 only an object is passed on as such.
        if not (content or peer.is_stateless or is_object(result.get("structuredContent", {}))):
            content.append({"type": "text", "text": jsontext.encode(result["structuredContent"]).decode()})
        return Relayed("ok", result)


def _require(shape: Shape[Any], value: Any) -> None:
    if problems := shape.problems(value):
        raise BadReplyError(f"is not valid MCP: {problems}.")
