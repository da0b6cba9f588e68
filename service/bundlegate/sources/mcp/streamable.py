"""A link over Streamable HTTP, in either era."""

import asyncio
import contextlib
import re
import time
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from bundlegate.core import jsontext
from bundlegate.core.memory import OverBudgetError
from bundlegate.net.events import Event, is_event_stream
from bundlegate.net.failures import DroppedError, NoConnectionError, UpstreamError
from bundlegate.net.replies import MessageBuffer, Reply
from bundlegate.protocol import messages as jsonrpc
from bundlegate.protocol import meta_keys, versions
from bundlegate.protocol.errors import METHOD_NOT_FOUND, UNSUPPORTED_VERSION
from bundlegate.protocol.messages import Incoming
from bundlegate.sources.mcp.http_access import HttpAccess
from bundlegate.sources.mcp.links import (
    WRONG_ID,
    ForgottenError,
    Link,
    Listener,
    StatusError,
    UpstreamRequest,
    read_messages,
)

_VALID_ID = re.compile(r"[!-~]{1,4096}")
_RETRY_SECONDS, _MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS = 1.0, 0.05, 30.0
_STREAM_START_SECONDS = 1.0
_DELETE_SECONDS = 2.0
_MAX_IDLE_RESUMPTIONS = 3
_MIN_HIDDEN_LENGTH = 8
_REFUSALS = range(300, 500)


class _ErrorCode(msgspec.Struct):
    code: int = 0


def _error_in(reply: Reply) -> tuple[Incoming, int]:
    """Returns the JSON-RPC error in a reply's body, and its code. The code is 0 if the body holds no such error."""
    try:
        (message,) = read_messages(reply.body)
        return message, msgspec.json.decode(message.error, type=_ErrorCode).code
    except (jsontext.JsonError, ValueError, msgspec.DecodeError):
        return Incoming(), 0


class _MessageReader:
    """Reads the messages of one request's reply, or of the session's GET stream, over any number of connections."""

    __slots__ = ("_link", "_request", "_request_id", "is_open", "last_id", "problem", "response", "retry_seconds")

    def __init__(self, link: "StreamableLink", request_id: int | None, request: UpstreamRequest | None) -> None:
        self._link = link
        self._request_id = request_id
        self._request = request
        self.response: Incoming | None = None
        self.problem = ""
        self.last_id = ""
        self.retry_seconds = _RETRY_SECONDS
        self.is_open: asyncio.Event | None = None

    @property
    def buffer(self) -> MessageBuffer:
        """A message that does not fit ends a request's own stream, and is skipped on the session's."""
        if self._request is None:
            return self._link.buffer
        return MessageBuffer(self._request.max_bytes or self._link.max_bytes, self._request.account)

    def on_open(self, headers: Mapping[str, str]) -> None:
        if self._request:
            self._link.note_session_id(headers, self._request)
        if self.is_open:
            self.is_open.set()

    def on_event(self, event: Event) -> bool:
        if event.id and _VALID_ID.fullmatch(event.id):
            self.last_id = event.id
        if event.retry_millis is not None:
            self.retry_seconds = max(_MIN_RETRY_SECONDS, min(event.retry_millis, _MAX_RETRY_SECONDS * 1000) / 1000)
        if event.data and event.name == "message":
            self.read(event.data)
            if self.response and self._request and self._request.account:
                self._request.account.add(len(event.data))  # The buffer has just given this much back.
        return self.response is None

    def read(self, text: bytes) -> None:
        try:
            messages = read_messages(text)
        except jsontext.JsonError as error:
            self._note(f"its reply is not JSON-RPC ({error})")
            return
        for message in messages:
            if message.method:
                self._link.listener.on_message(self._link, message, self._request)
            elif self._request and (message.id == self._request_id or (message.id is None and message.has_failed)):
                if message.has_failed:
                    message.error = msgspec.Raw(self._link.hide_session_id(bytes(message.error)))
                self.response = message
            else:
                self._note(WRONG_ID)

    def _note(self, problem: str) -> None:
        self.problem = problem
        if self._request:
            self._request.remark(problem)

    @property
    def resumption_headers(self) -> dict[str, str]:
        return {"Last-Event-ID": self.last_id} if self.last_id else {}


class StreamableLink(Link):
    def __init__(self, access: HttpAccess, listener: Listener, headers: Mapping[str, str]) -> None:
        super().__init__(listener, headers, access.limits.max_reply_bytes)
        self._access = access
        self._session_id = ""
        self._get_stream: tuple[asyncio.Task[None], asyncio.Event] | None = None

    @property
    def keeps_state(self) -> bool:
        return bool(self._session_id)

    def note_session_id(self, headers: Mapping[str, str], request: UpstreamRequest) -> None:
        """Takes a session id only from the reply to initialize. One from server/discover would serve all callers."""
        is_initialize = not (self.version or request.mirrored)
        if is_initialize and _VALID_ID.fullmatch(session_id := headers.get("Mcp-Session-Id", "")):
            self._session_id = session_id

    def hide_session_id(self, text: bytes) -> bytes:
        """A short id, such as 1, is left as it is, since it would also be found where it is not meant."""
        is_distinct = len(self._session_id) >= _MIN_HIDDEN_LENGTH and not self._session_id.isdigit()
        return text.replace(self._session_id.encode(), b"[secret]") if is_distinct else text

    def _session_headers(self) -> dict[str, str]:
        headers = {"MCP-Protocol-Version": self.version} if self.version else {}
        return headers | {"Mcp-Session-Id": self._session_id} if self._session_id else headers

    async def request(self, request_id: int, text: bytes, request: UpstreamRequest) -> Incoming:
        if not self.is_alive:
            raise ForgottenError("its session has ended")
        self._join_budget(request)
        reader = _MessageReader(self, request_id, request)
        try:
            reply = await self._access.send("POST", request, self._session_headers() | request.mirrored, text, reader)
        except DroppedError:
            if not self._can_resume(reader):
                raise
            return await self._resume(reader, request)
        if reply.status >= 300:
            return await self._read_refusal(replace(reply, body=self.hide_session_id(reply.body)), request_id)
        if reply.body:
            self.note_session_id(reply.headers, request)
            reader.read(reply.body)
        if reader.response:
            return reader.response
        if self._can_resume(reader):
            return await self._resume(reader, request)
        if reader.problem or not is_event_stream(reply.headers.get("Content-Type", "")):
            raise UpstreamError(reader.problem or f"it answered HTTP {reply.status} without a response")
        raise DroppedError("its event stream ended without a response")

    def _can_resume(self, reader: _MessageReader) -> bool:
        return bool(reader.last_id) and self.version != versions.STATELESS and not reader.problem

    async def _resume(self, reader: _MessageReader, request: UpstreamRequest) -> Incoming:
        """Asks with Last-Event-ID for the rest of a stream that the server has ended. That runs no tool again."""
        idle = 0
        while reader.response is None and idle < _MAX_IDLE_RESUMPTIONS:
            await asyncio.sleep(reader.retry_seconds)
            before = reader.last_id
            try:
                reply = await self._access.send(
                    "GET", request, self._session_headers() | reader.resumption_headers, None, reader
                )
            except (NoConnectionError, DroppedError):
                pass
            else:
                if reply.status in _REFUSALS:
                    break
            idle = idle + 1 if reader.last_id == before else 0
        if reader.response is None:
            raise DroppedError("its event stream ended without a response, and could not be resumed")
        return reader.response

    async def _read_refusal(self, reply: Reply, request_id: int) -> Incoming:
        """Returns the JSON-RPC error that came with an HTTP error, as 2026-07-28 sends some, or raises."""
        message, code = _error_in(reply)
        is_answer = message.id == request_id and code != 0
        if self._session_id:
            # The specification says 404 for an unknown session. Servers made from the TypeScript examples say 400.
            may_be_forgotten = reply.status in (400, 404)
        else:
            may_be_forgotten = self.version == versions.STATELESS and reply.status in (400, 404, 405) and not is_answer
        is_forgotten = code == UNSUPPORTED_VERSION and bool(self.version)
        if is_forgotten or (may_be_forgotten and await self._refuses_all(reply.status, request_id + 1)):
            self._end()
            raise ForgottenError(f"it no longer knows the gateway's session or version (HTTP {reply.status})")
        if code and (is_answer or not self.version) and reply.status in (400, 404, 500):
            return message
        raise StatusError(reply)

    async def _refuses_all(self, status: int, request_id: int) -> bool:
        """Tests with a harmless request whether the server has forgotten the session.

        The refusal itself cannot show that, since a tool that has run can fail with the same status and words.
        """
        headers, text = self._session_headers(), jsonrpc.request(request_id, "ping", None)
        if self.version == versions.STATELESS:
            meta = {meta_keys.VERSION: self.version, meta_keys.CAPABILITIES: {}}
            headers["Mcp-Method"], text = (
                "server/discover",
                jsonrpc.request(request_id, "server/discover", {"_meta": meta}),
            )
        try:
            reply = await self._access.send(
                "POST", UpstreamRequest(self.headers), headers, text, _IgnoredStream(self.max_bytes)
            )
        except UpstreamError:
            return False
        is_unknown_method = bool(self._session_id) and _error_in(reply)[1] == METHOD_NOT_FOUND
        return reply.status == status and not is_unknown_method

    async def send(self, text: bytes) -> None:
        reply = await self._access.send(
            "POST", UpstreamRequest(self.headers), self._session_headers(), text, _IgnoredStream(self.max_bytes)
        )
        if reply.status >= 300:
            raise StatusError(replace(reply, body=b""))

    async def open_stream(self) -> None:
        if not self.is_alive:
            return
        if self._get_stream is None:
            is_open = asyncio.Event()
            self._get_stream = asyncio.create_task(self._keep_get_stream_open(is_open)), is_open
        if not (is_open := self._get_stream[1]).is_set():
            # Some servers send the head of the stream only with its first event.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(is_open.wait(), _STREAM_START_SECONDS)
            is_open.set()

    async def _keep_get_stream_open(self, is_open: asyncio.Event) -> None:
        reader, has_streamed, pause = _MessageReader(self, None, None), False, 0.0
        reader.retry_seconds = 0  # The stream is opened again at once, unless the server asks for a pause.
        while self.is_alive:
            started = time.monotonic()
            reader.is_open, status = asyncio.Event() if is_open.is_set() else is_open, 0
            with contextlib.suppress(UpstreamError, OverBudgetError):
                headers = self._session_headers() | reader.resumption_headers
                status = (await self._access.send("GET", UpstreamRequest(self.headers), headers, None, reader)).status
            is_streaming = reader.is_open.is_set()
            has_streamed = has_streamed or (is_streaming and status not in _REFUSALS)
            is_open.set()
            if status in _REFUSALS and reader.last_id:
                reader.last_id = ""  # The server may have forgotten only that event, and not the session.
            elif status in (400, 404) and has_streamed and self._session_id:
                self._end()
            elif status in _REFUSALS and not has_streamed and status not in (401, 408, 409, 429):
                return  # The server has no GET stream.
            if is_streaming:  # A server may end a session whose pings fall into a pause, so the pause is short.
                pause = reader.retry_seconds or max(0, started + _RETRY_SECONDS - time.monotonic())
            else:
                pause = min(_MAX_RETRY_SECONDS, max(_RETRY_SECONDS, pause * 2))
            await asyncio.sleep(pause)

    def _end(self) -> None:
        if self.is_alive:
            self.is_alive = False
            if self._get_stream:
                self._get_stream[0].cancel()
            self.listener.on_end(self)

    async def close(self) -> None:
        headers, has_session = self._session_headers(), self.is_alive and bool(self._session_id)
        self._end()
        if has_session:
            with contextlib.suppress(UpstreamError, TimeoutError):
                async with asyncio.timeout(_DELETE_SECONDS):
                    await self._access.send("DELETE", UpstreamRequest(self.headers), headers)


class _IgnoredStream:
    """Some servers answer a notification with an event stream, which is closed at its first event."""

    def __init__(self, max_bytes: int) -> None:
        self.buffer = MessageBuffer(max_bytes)

    def on_open(self, headers: Mapping[str, str]) -> None:
        pass

    def on_event(self, event: Event) -> bool:
        return False
