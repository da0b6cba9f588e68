"""A link over Streamable HTTP, in either era."""

import asyncio
import contextlib
import re
import time
from collections.abc import Mapping

import msgspec
from httpx_sse import ServerSentEvent
from msgspec.structs import replace

from bundlegate.core import jsontext
from bundlegate.core.memory import OverBudgetError
from bundlegate.net.events import is_event_stream
from bundlegate.net.failures import DroppedError, NoConnectionError, UpstreamError
from bundlegate.net.replies import Reply
from bundlegate.protocol import meta_keys, versions
from bundlegate.protocol.errors import METHOD_NOT_FOUND, UNSUPPORTED_VERSION
from bundlegate.protocol.messages import Incoming, read_messages, request
from bundlegate.sources.mcp.http_access import HttpAccess
from bundlegate.sources.mcp.links import WRONG_ID, ForgottenError, Listener, StatusError, UpstreamRequest

_VISIBLE = re.compile(r"[!-~]{1,4096}")
_RETRY_SECONDS, _MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS = 1.0, 0.05, 30.0
_HEARING_SECONDS = 1.0
_GOODBYE_SECONDS = 2.0
_MAX_IDLE_RESUMPTIONS = 3
_MIN_HIDDEN_LENGTH = 8
_NEVER_AGAIN = range(300, 500)


class _Coded(msgspec.Struct):
    code: int = 0


def _error_in(reply: Reply) -> tuple[Incoming, int]:
    """The code is 0 without one."""
    try:
        (message,) = read_messages(reply.body)
        return message, msgspec.json.decode(message.error, type=_Coded).code
    except (jsontext.JsonError, ValueError, msgspec.DecodeError):
        return Incoming(), 0


class _Messages:
    """Reads what comes for one request, or on the stream that belongs to none, over any number of connections."""

    __slots__ = ("_link", "_request_id", "_visit", "has_begun", "last_id", "problem", "response", "retry_seconds")

    def __init__(self, link: "StreamableLink", request_id: int | None, visit: UpstreamRequest | None) -> None:
        self._link = link
        self._request_id = request_id
        self._visit = visit
        self.response: Incoming | None = None
        self.problem = ""
        self.last_id = ""
        self.retry_seconds = _RETRY_SECONDS
        self.has_begun: asyncio.Event | None = None

    def begun(self, headers: Mapping[str, str]) -> None:
        if self._visit:
            self._link.note_session(headers, self._visit)
        if self.has_begun:
            self.has_begun.set()

    def take(self, event: ServerSentEvent) -> bool:
        if event.id and _VISIBLE.fullmatch(event.id):
            self.last_id = event.id
        if event.retry is not None:
            self.retry_seconds = max(_MIN_RETRY_SECONDS, min(event.retry, _MAX_RETRY_SECONDS * 1000) / 1000)
        if event.data and event.event == "message":
            self.read(event.data.encode())
        return self.response is None

    def read(self, text: bytes) -> None:
        try:
            messages = read_messages(text)
        except jsontext.JsonError as error:
            self._note(f"its reply is not JSON-RPC ({error})")
            return
        for message in messages:
            if message.method:
                self._link.listener.heard(self._link, message, self._visit)
            elif self._visit and (message.id == self._request_id or (message.id is None and message.has_failed)):
                if message.has_failed:
                    message.error = msgspec.Raw(self._link.without_session(bytes(message.error)))
                self.response = message
            else:
                self._note(WRONG_ID)

    def _note(self, problem: str) -> None:
        self.problem = problem
        if self._visit:
            self._visit.remark(problem)

    @property
    def resumption(self) -> dict[str, str]:
        return {"Last-Event-ID": self.last_id} if self.last_id else {}


class StreamableLink:
    is_shared_line = False

    def __init__(self, access: HttpAccess, listener: Listener, headers: Mapping[str, str]) -> None:
        self.is_alive = True
        self.version = ""
        self.headers = headers
        self.listener = listener
        self._access = access
        self._session_id = ""
        self._hearing: tuple[asyncio.Task[None], asyncio.Event] | None = None

    @property
    def keeps_state(self) -> bool:
        return bool(self._session_id)

    def note_session(self, headers: Mapping[str, str], visit: UpstreamRequest) -> None:
        """Only the reply to initialize gives one. One from server/discover would be shared by all callers."""
        is_initialize = not (self.version or visit.mirrored)
        if is_initialize and _VISIBLE.fullmatch(session_id := headers.get("Mcp-Session-Id", "")):
            self._session_id = session_id

    def without_session(self, text: bytes) -> bytes:
        """A short id, such as 1, is also found where it is not meant."""
        is_distinct = len(self._session_id) >= _MIN_HIDDEN_LENGTH and not self._session_id.isdigit()
        return text.replace(self._session_id.encode(), b"[secret]") if is_distinct else text

    def _own_headers(self) -> dict[str, str]:
        own = {"MCP-Protocol-Version": self.version} if self.version else {}
        return own | {"Mcp-Session-Id": self._session_id} if self._session_id else own

    async def ask(self, request_id: int, text: bytes, visit: UpstreamRequest) -> Incoming:
        if not self.is_alive:
            raise ForgottenError("its session has ended")
        messages = _Messages(self, request_id, visit)
        try:
            reply = await self._access.send("POST", visit, self._own_headers() | visit.mirrored, text, messages)
        except DroppedError:
            if not self._can_resume(messages):
                raise
            return await self._resumed(messages, visit)
        if reply.status >= 300:
            return await self._refusal(replace(reply, body=self.without_session(reply.body)), request_id)
        if reply.body:
            self.note_session(reply.headers, visit)
            messages.read(reply.body)
        if messages.response:
            return messages.response
        if self._can_resume(messages):
            return await self._resumed(messages, visit)
        if messages.problem or not is_event_stream(reply.headers.get("Content-Type", "")):
            raise UpstreamError(messages.problem or f"it answered HTTP {reply.status} without a response")
        raise DroppedError("its event stream ended without a response")

    def _can_resume(self, messages: _Messages) -> bool:
        return bool(messages.last_id) and self.version != versions.STATELESS and not messages.problem

    async def _resumed(self, messages: _Messages, visit: UpstreamRequest) -> Incoming:
        """A server may end a stream and have the rest asked for, which runs nothing again."""
        idle = 0
        while messages.response is None and idle < _MAX_IDLE_RESUMPTIONS:
            await asyncio.sleep(messages.retry_seconds)
            before = messages.last_id
            try:
                reply = await self._access.send("GET", visit, self._own_headers() | messages.resumption, None, messages)
            except (NoConnectionError, DroppedError):
                pass
            else:
                if reply.status in _NEVER_AGAIN:
                    break
            idle = idle + 1 if messages.last_id == before else 0
        if messages.response is None:
            raise DroppedError("its event stream ended without a response, and could not be resumed")
        return messages.response

    async def _refusal(self, reply: Reply, request_id: int) -> Incoming:
        """2026-07-28 gives some of JSON-RPC's errors an HTTP status of their own."""
        message, code = _error_in(reply)
        is_answer = message.id == request_id and code != 0
        if self._session_id:
            # The specification says 404. Servers made from the TypeScript SDK's examples say 400.
            is_possible = reply.status in (400, 404)
        else:
            is_possible = self.version == versions.STATELESS and reply.status in (400, 404, 405) and not is_answer
        is_certain = code == UNSUPPORTED_VERSION and bool(self.version)
        if is_certain or (is_possible and await self._refuses_all(reply.status, request_id + 1)):
            self._end()
            raise ForgottenError(f"it no longer knows the gateway's session or version (HTTP {reply.status})")
        if code and (is_answer or not self.version) and reply.status in (400, 404, 500):
            return message
        raise StatusError(reply)

    async def _refuses_all(self, status: int, request_id: int) -> bool:
        """A tool that has run can fail with the same status and words, so only a harmless request tells."""
        own, text = self._own_headers(), request(request_id, "ping", None)
        if self.version == versions.STATELESS:
            meta = {meta_keys.VERSION: self.version, meta_keys.CAPABILITIES: {}}
            own["Mcp-Method"], text = "server/discover", request(request_id, "server/discover", {"_meta": meta})
        try:
            reply = await self._access.send("POST", UpstreamRequest(self.headers), own, text, _Ignored())
        except UpstreamError:
            return False
        is_unknown_method = bool(self._session_id) and _error_in(reply)[1] == METHOD_NOT_FOUND
        return reply.status == status and not is_unknown_method

    async def tell(self, text: bytes) -> None:
        reply = await self._access.send("POST", UpstreamRequest(self.headers), self._own_headers(), text, _Ignored())
        if reply.status >= 300:
            raise StatusError(replace(reply, body=b""))

    async def hear(self) -> None:
        if not self.is_alive:
            return
        if self._hearing is None:
            has_begun = asyncio.Event()
            self._hearing = asyncio.create_task(self._keep_hearing(has_begun)), has_begun
        if not (has_begun := self._hearing[1]).is_set():
            # Some servers send the head of the stream only with its first event.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(has_begun.wait(), _HEARING_SECONDS)
            has_begun.set()

    async def _keep_hearing(self, has_begun: asyncio.Event) -> None:
        messages, has_streamed, pause = _Messages(self, None, None), False, 0.0
        messages.retry_seconds = 0  # unless the server asks for a pause
        while self.is_alive:
            started = time.monotonic()
            messages.has_begun, status = asyncio.Event() if has_begun.is_set() else has_begun, 0
            with contextlib.suppress(UpstreamError, OverBudgetError):
                own = self._own_headers() | messages.resumption
                status = (await self._access.send("GET", UpstreamRequest(self.headers), own, None, messages)).status
            is_streaming = messages.has_begun.is_set()
            has_streamed = has_streamed or (is_streaming and status not in _NEVER_AGAIN)
            has_begun.set()
            if status in _NEVER_AGAIN and messages.last_id:
                messages.last_id = ""  # it may have forgotten only that event
            elif status in (400, 404) and has_streamed and self._session_id:
                self._end()
            elif status in _NEVER_AGAIN and not has_streamed and status not in (401, 408, 409, 429):
                return  # it has no such stream
            if is_streaming:  # a ping that falls into a pause is lost, and with it perhaps the session
                pause = messages.retry_seconds or max(0, started + _RETRY_SECONDS - time.monotonic())
            else:
                pause = min(_MAX_RETRY_SECONDS, max(_RETRY_SECONDS, pause * 2))
            await asyncio.sleep(pause)

    def _end(self) -> None:
        if self.is_alive:
            self.is_alive = False
            if self._hearing:
                self._hearing[0].cancel()
            self.listener.ended(self)

    async def close(self) -> None:
        own, has_session = self._own_headers(), self.is_alive and bool(self._session_id)
        self._end()
        if has_session:
            with contextlib.suppress(UpstreamError, TimeoutError):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    await self._access.send("DELETE", UpstreamRequest(self.headers), own)


class _Ignored:
    """Some servers answer a notification with an event stream."""

    def begun(self, headers: Mapping[str, str]) -> None:
        pass

    def take(self, event: ServerSentEvent) -> bool:
        return False
