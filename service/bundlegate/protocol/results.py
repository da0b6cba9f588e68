"""What a call comes to, before it is written for a protocol version."""

import base64
from typing import Any, NamedTuple

from bundlegate_contract.outcome_schema import Outcome

from bundlegate_contract import tool_result_schema as blocks
from bundlegate_contract.mcp_schema import CallToolResult

RESULT_MEDIA_TYPE = "application/vnd.bundlegate.result+json"


class Completion(NamedTuple):
    outcome: Outcome
    result: CallToolResult


def completed(outcome: Outcome, content: list[Any], structured: dict[str, Any] | None = None) -> Completion:
    """Any outcome but "ok" is an error."""
    fields = {"content": content, "isError": outcome != "ok", "structuredContent": structured}
    return Completion(outcome, CallToolResult.model_validate(fields))


def failure(outcome: Outcome, text: str) -> Completion:
    # Not validated: a contract that bounds what services send must not keep the gateway from saying why.
    return completed(outcome, [blocks.TextBlock.model_construct(type="text", text=text)])


def text_block(text: str) -> blocks.TextBlock:
    return blocks.TextBlock(type="text", text=text)


def binary_block(media_type: str, body: bytes, tool_name: str) -> Any:
    """Not validated, which would be a regular expression's pass over megabytes of Base64 that were made here."""
    data = base64.b64encode(body).decode()
    if media_type.startswith("image/"):
        return blocks.ImageBlock.model_construct(type="image", data=data, mime_type=media_type)
    if media_type.startswith("audio/"):
        return blocks.AudioBlock.model_construct(type="audio", data=data, mime_type=media_type)
    resource = blocks.BlobResource.model_construct(uri=f"bundlegate:reply/{tool_name}", mime_type=media_type, blob=data)
    return blocks.ResourceBlock.model_construct(type="resource", resource=resource)
