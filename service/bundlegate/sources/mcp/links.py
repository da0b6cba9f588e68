"""What a session needs of a transport, and the part that stdio and the old HTTP+SSE have in common."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from bundlegate.core.memory import Account
from bundlegate.net.failures import DroppedError, NoConnectionError, TooLargeError, UpstreamError
from bundlegate.net.replies import Reply
from bundlegate.protocol.messages import Incoming
from bundlegate.sources.interface import Call
from bundlegate.sources.peers import Peer

if TYPE_CHECKING:
    from bundlegate.sources.mcp.session import Session

WRONG_ID = "it answered with the id of another request"


class ForgottenError(UpstreamError):
    """The server has refused a request unread: it no longer knows the session, or no longer speaks its version."""


class StatusError(UpstreamError):
    def __init__(self, reply: Reply) -> None:
        super().__init__(f"it answered HTTP {reply.status}")
        self.reply = reply


@dataclass(slots=True, eq=False, repr=False)
class UpstreamRequest:
    """One request to a server, with all that may come of it."""

    headers: Mapping[str, str]
    """Who asks, over HTTP."""
    call: Call | None = None
    peer: Peer | None = None
    account: Account | None = None
    max_bytes: int = 0
    """In place of the limit on a reply."""
    mirrored: dict[str, str] = field(default_factory=dict)
    """The headers that repeat parts of the request, in 2026-07-28."""
    on_notification: Callable[[str, dict[str, Any]], None] | None = None
    """For a subscription."""
    is_pulse: bool = False
    """For the request that tests whether a silent server still answers."""
    session: "Session | None" = None
    serial: int | None = None
    """Tells the server's session or process that got it from any other. It is 0 if the server keeps none."""
    is_sent: bool = False
    unanswered: str | None = None
    """Why the server could not be given what it asked of the caller."""

    def mark_sent(self, is_sent: bool = True) -> None:
        self.is_sent = is_sent
        if self.call:
            self.call.sent = is_sent

    def remark(self, problem: str) -> None:
        """For the caller, if the request times out."""
        if self.call:
            self.call.remark = problem


def too_large(max_bytes: int) -> TooLargeError:
    return TooLargeError(f"one of its messages is larger than {max_bytes} bytes")


class Listener(Protocol):
    def heard(self, link: "Link", message: Incoming, visit: UpstreamRequest | None) -> None:
        """A request, a notification, or a response that nothing waits for.

        `visit` is None unless the transport ties it to a request.
        """

    def ended(self, link: "Link") -> None: ...


class Link(Protocol):
    """One session with a server, or one of its processes. Its coroutines raise UpstreamError."""

    is_alive: bool
    is_shared_line: bool
    """Whether all messages come one way, so that none is tied to a request."""
    version: str
    headers: Mapping[str, str]
    """Those of its latest visit, for what is sent outside one."""

    @property
    def keeps_state(self) -> bool:
        """Whether the server can keep state for this link: it is a process, or a session that the server knows of."""

    async def ask(self, request_id: int, text: bytes, visit: UpstreamRequest) -> Incoming: ...

    async def tell(self, text: bytes) -> None: ...

    async def hear(self) -> None:
        """From now on it gets what the server says outside any request too."""

    async def close(self) -> None:
        """Never raises."""


class SharedLine:
    is_shared_line = keeps_state = True

    def __init__(self, listener: Listener, headers: Mapping[str, str], max_bytes: int) -> None:
        self.is_alive = True
        self.version = ""
        self.headers = headers
        self._listener = listener
        self._waiting: dict[int | str | None, tuple[asyncio.Future[Incoming | UpstreamError], UpstreamRequest]] = {}
        self._max_bytes = max_bytes
        self._cause = ""

    async def ask(self, request_id: int, text: bytes, visit: UpstreamRequest) -> Incoming:
        if not self.is_alive:
            raise NoConnectionError(self._cause)
        answer = asyncio.get_running_loop().create_future()
        self._waiting[request_id] = answer, visit
        try:
            await self._write(text, visit)
            outcome: Incoming | UpstreamError = await answer
        finally:
            del self._waiting[request_id]
        if isinstance(outcome, UpstreamError):
            raise outcome
        if len(outcome.result) + len(outcome.error) > (max_bytes := visit.max_bytes or self._max_bytes):
            raise too_large(max_bytes)
        return outcome

    async def tell(self, text: bytes) -> None:
        await self._write(text, UpstreamRequest(self.headers))

    async def hear(self) -> None:
        """It does from the start."""

    async def close(self) -> None:
        self._end("the gateway has closed its session")

    async def _write(self, text: bytes, visit: UpstreamRequest) -> None:
        raise NotImplementedError

    def _take(self, message: Incoming) -> bool:
        """False for a response that nothing waits for."""
        if message.method:
            self._listener.heard(self, message, None)
        elif (waiting := self._waiting.get(message.id)) and not waiting[0].done():
            waiting[0].set_result(message)
        else:
            self._listener.heard(self, message, None)
            self._remark(WRONG_ID)
            return False
        return True

    def _remark(self, problem: str) -> None:
        for _, visit in self._waiting.values():
            visit.remark(problem)

    def _end(self, cause: str) -> None:
        for answer, _ in self._waiting.values():
            if not answer.done():
                answer.set_result(DroppedError(cause))
        if self.is_alive:
            self.is_alive, self._cause = False, cause
            self._listener.ended(self)
