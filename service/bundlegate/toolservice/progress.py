"""A tool function's reply as an event stream, which it becomes at the function's first report of progress."""

from contextvars import ContextVar
from decimal import Decimal
from typing import Any

import msgspec

from bundlegate.jsontext import encode
from bundlegate.net import asgi
from bundlegate.net.charsets import parsed_type
from bundlegate.protocol.content import content_of
from bundlegate.protocol.results import RESULT_MEDIA_TYPE

_MAX_ERROR_BYTES = 8192


class ProgressStream:
    def __init__(self, send: asgi.Send, headers: asgi.Headers) -> None:
        self.has_begun = False
        self._send = send
        self._is_accepted = asgi.EVENT_STREAM in headers.get(b"accept", b"")

    async def report(self, progress: dict[str, Any]) -> None:
        if self._is_accepted:
            if not self.has_begun:
                self.has_begun = True
                await asgi.begin_stream(self._send, [])
            await asgi.write(self._send, asgi.event(encode(progress), name=b"progress"))

    async def end(self, status: int, media_type: bytes, body: bytes, tool_name: str) -> None:
        """With the reply that would have been sent."""
        if status >= 400:
            name, data = b"error", encode({"status": status, "body": body[:_MAX_ERROR_BYTES].decode(errors="replace")})
        else:
            name, data = b"result", _result(media_type.decode(), body, tool_name)
        # In JSON a line break can only be white space.
        await asgi.write(self._send, asgi.event(data.translate(None, b"\r\n"), name=name), more=False)


current_stream: ContextVar[ProgressStream] = ContextVar("current_stream")


async def report_progress(
    progress: float | Decimal, total: float | Decimal | None = None, message: str | None = None
) -> None:
    """For a tool function: tells its caller how far it has come. `progress` must rise from one report to the next."""
    if stream := current_stream.get(None):
        await stream.report({"progress": progress, "total": total, "message": message})


def _result(content_type: str, body: bytes, tool_name: str) -> bytes:
    media_type, _ = parsed_type(content_type)
    if media_type == RESULT_MEDIA_TYPE:
        return body
    content = content_of(content_type, body, tool_name)
    return encode(
        {
            "content": content,
            "structuredContent": msgspec.Raw(content[0].text) if body and media_type == "application/json" else None,
        }
    )
