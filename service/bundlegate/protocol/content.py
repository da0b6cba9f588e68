"""An HTTP body as the content of a result."""

import base64
import re
from typing import Any

from bundlegate.jsontext import shown
from bundlegate.net import charsets
from bundlegate_contract import tool_result_schema as blocks

_TEXTUAL = re.compile(r"$|text/|.*[/+-](json|jsonl|ndjson|xml|yaml|toml|csv|sql|graphql|javascript|urlencoded)$")


class BadReplyError(Exception):
    """The message continues "its reply"."""


def content_of(content_type: str, body: bytes, tool_name: str) -> list[Any]:
    """Raises BadReplyError."""
    media_type, charset = charsets.parsed_type(content_type)
    if not body:
        return []
    if media_type.startswith(("image/", "audio/")) or not _TEXTUAL.match(media_type):
        return [_binary_block(media_type, body, tool_name)]
    return [text_block(text_of(body, charset))]


def text_of(body: bytes, charset: str, errors: str = "strict") -> str:
    try:
        return charsets.decode(body, charset, errors)
    except (LookupError, ValueError):
        raise BadReplyError(f"cannot be read as text in the charset {shown(charset)}.") from None


def text_block(text: str) -> blocks.TextBlock:
    return blocks.TextBlock(type="text", text=text)


def _binary_block(media_type: str, body: bytes, tool_name: str) -> Any:
    """Not validated, which would be a regular expression's pass over megabytes of Base64 that were made here."""
    data = base64.b64encode(body).decode()
    if media_type.startswith("image/"):
        return blocks.ImageBlock.model_construct(type="image", data=data, mime_type=media_type)
    if media_type.startswith("audio/"):
        return blocks.AudioBlock.model_construct(type="audio", data=data, mime_type=media_type)
    resource = blocks.BlobResource.model_construct(uri=f"bundlegate:reply/{tool_name}", mime_type=media_type, blob=data)
    return blocks.ResourceBlock.model_construct(type="resource", resource=resource)
