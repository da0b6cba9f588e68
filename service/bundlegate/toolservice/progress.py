"""A tool function's reply as an event stream, which it becomes at the function's first report of progress."""

from contextvars import ContextVar
from decimal import Decimal
from typing import Any

import msgspec

from bundlegate.jsontext import encode
from bundlegate.net import asgi
from bundlegate.protocol.results import RESULT_MEDIA_TYPE, binary_block, text_block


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
        """With the reply that would have been sent. A 5xx has no result, so that its text stays hidden."""
        result = _result(status, media_type.decode().partition(";")[0], body, tool_name) if status < 500 else None
        # In JSON a line break can only be white space.
        pieces = asgi.event(result.translate(None, b"\r\n"), name=b"result") if result else []
        await asgi.write(self._send, pieces, more=False)


current_stream: ContextVar[ProgressStream] = ContextVar("current_stream")


async def report_progress(
    progress: float | Decimal, total: float | Decimal | None = None, message: str | None = None
) -> None:
    """For a tool function: tells its caller how far it has come. `progress` must rise from one report to the next."""
    if stream := current_stream.get(None):
        await stream.report({"progress": progress, "total": total, "message": message})


def _result(status: int, media_type: str, body: bytes, tool_name: str) -> bytes:
    if media_type == RESULT_MEDIA_TYPE:
        return body
    is_json = media_type == "application/json"
    if is_json or media_type.startswith("text/"):
        content = [text_block(body.decode(errors="replace"))] if body else []
    else:
        content = [binary_block(media_type, body, tool_name)]
    structured = msgspec.Raw(body) if is_json and status < 300 and body.lstrip().startswith(b"{") else None
    return encode({"content": content, "structuredContent": structured, "isError": status >= 300})
