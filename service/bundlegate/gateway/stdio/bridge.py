"""Passes one client's messages to the endpoint, and writes the replies. It does what an HTTP client would do itself:
it keeps the session, opens the stream for notifications, and hangs up on a request that is cancelled.
"""

import asyncio
import contextlib
import sys
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bundlegate.config.deadlines import longest_call_millis
from bundlegate.core import jsontext
from bundlegate.core.logs import log, log_exception
from bundlegate.core.members import member_at, scalar_at
from bundlegate.gateway.inner_request import InnerRequest
from bundlegate.gateway.replica import Gateway
from bundlegate.gateway.stdio.caller import StdioCaller
from bundlegate.gateway.stdio.envelope import Envelope, envelope_of, envelope_of_ends
from bundlegate.gateway.stdio.pipes import LineWriter, LongLine
from bundlegate.net.asgi import HeaderList
from bundlegate.protocol import messages, versions
from bundlegate.protocol.errors import RpcError
from bundlegate.protocol.responses import list_changed

_CANCELLED = "notifications/cancelled"
_PAST_ANY_LIMIT = (b"content-length", b"%d" % sys.maxsize)
_POLL_SECONDS = 0.05
_REOPEN_PAUSE_SECONDS = 0.5


@dataclass(eq=False, slots=True)
class _Message:
    """A message from the client that is being served."""

    envelope: Envelope
    is_cancelled: bool = False
    request: InnerRequest | None = None


@dataclass(slots=True)
class _Session:
    """What `initialize` has settled."""

    headers: HeaderList = field(default_factory=list)
    is_settled: asyncio.Event = field(default_factory=asyncio.Event)
    listening: asyncio.Task[None] | None = None


class Bridge:
    def __init__(self, gateway: Gateway, caller: StdioCaller, writer: LineWriter, has_started: asyncio.Event) -> None:
        """Messages wait until `has_started` is set."""
        self._gateway = gateway
        self._caller = caller
        self._writer = writer
        self._has_started = has_started
        self._session = _Session()
        self._session.is_settled.set()
        self._under_way: dict[_Message, asyncio.Task[None]] = {}
        self._has_input_ended = False

    def take(self, line: bytes | LongLine) -> None:
        envelope = envelope_of_ends(*line) if isinstance(line, LongLine) else envelope_of(line)
        if envelope.cancelled_id is not None and envelope.is_notification:
            self._cancel([each for each in self._under_way if each.envelope.id == envelope.cancelled_id])
        if envelope.method == "initialize" and not envelope.is_stateless:
            if self._session.listening:
                self._session.listening.cancel()
            self._session = _Session()
        message = _Message(envelope)
        self._under_way[message] = asyncio.create_task(self._serve(message, line, self._session))

    async def finish(self, seconds: float) -> None:
        """Gives the requests under way this long, after the input has ended. Nobody can answer a question any more."""
        self._has_input_ended = True
        for message in self._under_way:
            if message.request and not message.envelope.is_stateless:
                message.request.hang_up()
        if self._under_way:
            await asyncio.wait(self._under_way.values(), timeout=seconds)

    async def close(self) -> None:
        """Cancels what is left. As over HTTP, a write that has been sent runs on, so that its outcome is audited."""
        for message in list(self._under_way):
            if message.envelope.id is not None and not message.envelope.is_answer:
                self.take(messages.notification(_CANCELLED, {"requestId": message.envelope.id}))
        deadline = time.monotonic() + longest_call_millis(self._gateway.config) / 1000
        while self._under_way:
            await asyncio.wait(self._under_way.values(), timeout=_POLL_SECONDS)
            if not any(self._gateway.calls_in_flight().values()) or time.monotonic() > deadline:
                break
        tasks = [*self._under_way.values(), *filter(None, [self._session.listening])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _cancel(self, named: list[_Message]) -> None:
        """The endpoint hears of it from the notification in a session, and from the hang-up in 2026-07-28."""
        for message in named:
            message.is_cancelled = not message.envelope.is_answer
            if message.request and message.envelope.is_stateless:
                message.request.hang_up()

    async def _serve(self, message: _Message, line: bytes | LongLine, session: _Session) -> None:
        envelope = message.envelope
        is_hello = envelope.method == "initialize" and not envelope.is_stateless
        try:
            await self._has_started.wait()
            if not (is_hello or envelope.is_stateless or envelope.method == "ping"):
                await session.is_settled.wait()  # a script sends its requests without waiting for the handshake
            if message.is_cancelled:
                return
            if envelope.method == "notifications/initialized" and session.headers and not session.listening:
                session.listening = asyncio.create_task(self._listen(session))
            request = self._new_request(partial(self._write, message, session if is_hello else None))
            if self._has_input_ended and not envelope.is_stateless:
                request.hang_up()
            message.request = request
            headers = envelope.mirroring_headers() if envelope.is_stateless else session.headers
            if isinstance(line, LongLine):  # the endpoint refuses it by its length, and so counts the refusal too
                headers, line = [*headers, _PAST_ANY_LIMIT], b""
            await self._send(request, "POST", headers, line)
            if envelope.method == "subscriptions/listen" and request.is_stream and not message.is_cancelled:
                # MCP asks for this beside the response, when it is the server that ends a subscription.
                self._writer.write(messages.notification(_CANCELLED, {"requestId": envelope.id}))
        except RpcError as error:
            self._refuse(envelope, error.response(None, envelope.version or versions.ASSUMED))
        except Exception as error:
            log_exception("request_failed", error)
        finally:
            message.request = None  # the two refer to each other
            del self._under_way[message]
            if is_hello:
                session.is_settled.set()

    def _new_request(self, on_message: Callable[[InnerRequest, bytes], None]) -> InnerRequest:
        return InnerRequest("stdio", on_message, self._writer.has_caught_up)

    def _send(self, request: InnerRequest, method: str, headers: HeaderList, body: bytes) -> Coroutine[Any, Any, None]:
        """Raises RpcError if a reload has removed the caller's view."""
        path = self._caller.resource_in(self._gateway).path
        return request.run(self._gateway.app, method, path, [*self._caller.headers, *headers], body)

    def _write(self, message: _Message, new_session: _Session | None, request: InnerRequest, text: bytes) -> None:
        if message.is_cancelled:
            if envelope_of(text).method == _CANCELLED:  # it withdraws a question that the request has asked
                self._writer.write(text)
        elif request.status >= 400:
            self._refuse(message.envelope, text)
        else:
            if new_session and (session_id := request.reply_headers.get(b"mcp-session-id")):
                version = scalar_at(text, ("result", "protocolVersion"))
                new_session.headers = [(b"mcp-session-id", session_id), (b"mcp-protocol-version", version.encode())]
            self._writer.write(text)

    def _refuse(self, envelope: Envelope, response: bytes) -> None:
        """Over HTTP a refusal needs no id, since it comes on the request's own connection. Here only the id tells."""
        error = member_at(response, ("error",))
        if envelope.is_answer or envelope.is_notification:  # JSON-RPC has no response to these
            log("warning", "message_refused", error=scalar_at(response, ("error", "message")))
            if envelope.is_answer and error and isinstance(envelope.id, str):
                self._fail_question(envelope.id, error)
        elif error and envelope.id is not None and member_at(response, ("id",)) in (None, b"null"):
            self._writer.write(_error_response(envelope.id, error))
        else:
            self._writer.write(response)

    def _fail_question(self, question_id: str, error: bytes) -> None:
        """The client cannot be told that its answer was refused, so the call would otherwise wait for another."""
        text = _error_response(question_id, error)
        message = _Message(Envelope(is_notification=True))
        self._under_way[message] = asyncio.create_task(self._serve(message, text, self._session))

    async def _listen(self, session: _Session) -> None:
        """Keeps the session's stream open. A reload can shut the caller out, and a later one can let it in again."""
        gateway, opening = self._gateway, None
        while not gateway.draining:
            request = self._new_request(self._write_notice)
            # A stream that is opened again may have missed a change.
            request.opening, opening = opening, list_changed("tools", None)
            with contextlib.suppress(RpcError):
                await self._send(request, "GET", session.headers, b"")
            # A refused request is not sent again under the same configuration, which would fill the log.
            setup = None if request.is_stream else gateway.setup
            await asyncio.sleep(_REOPEN_PAUSE_SECONDS)
            if setup:
                await setup.replaced.wait()

    def _write_notice(self, request: InnerRequest, text: bytes) -> None:
        if request.is_stream:
            self._writer.write(text)


def _error_response(request_id: object, error: bytes) -> bytes:
    return b'{"jsonrpc":"2.0","id":%b,"error":%b}' % (jsontext.encode(request_id), error)
