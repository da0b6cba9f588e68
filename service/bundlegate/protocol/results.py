"""What a call comes to, before it is written for a protocol version."""

from typing import Any

import msgspec
from msgspec import Struct

from bundlegate.protocol.errors import RpcError
from bundlegate_contract import tool_result_schema as blocks
from bundlegate_contract.mcp_schema import CallToolResult
from bundlegate_contract.outcome_schema import Outcome

RESULT_MEDIA_TYPE = "application/vnd.bundlegate.result+json"


class Completion(Struct):
    outcome: Outcome
    result: CallToolResult
    plain_text: list[bytes] | None = None
    """The JSON of a text, in pieces, for which `result` is ONE_TEXT."""
    structured: bytes | None = None
    """Beside `plain_text`, the JSON of structuredContent."""


class Relayed(Struct):
    """What an MCP server has answered: the members of its result, or its error."""

    outcome: Outcome
    result: dict[str, Any] | RpcError


def completed(outcome: Outcome, content: list[Any], structured: bytes | None = None) -> Completion:
    """Any outcome but "ok" is an error. `structured` is JSON."""
    fields = {
        "content": content,
        "isError": outcome != "ok",
        "structuredContent": structured and msgspec.Raw(structured),
    }
    return Completion(outcome, CallToolResult.model_validate(fields))


def failure(outcome: Outcome, text: str) -> Completion:
    # Not validated: a contract that bounds what services send must not keep the gateway from saying why.
    return completed(outcome, [blocks.TextBlock.model_construct(type="text", text=text)])


def is_object(structured: Any) -> bool:
    """Before 2026-07-28 structuredContent can be nothing else. It may still be JSON text."""
    return memoryview(structured)[0] == ord("{") if type(structured) is msgspec.Raw else type(structured) is dict


ONE_TEXT = completed("ok", [blocks.TextBlock.model_construct(type="text", text="")]).result
