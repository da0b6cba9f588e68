"""Takes what a server says beside its responses to the caller whom it concerns, and to no other.

On stdio and HTTP+SSE, and on the stream of a GET, a log message or a question does not say which request it is about,
and it may come long after that request has ended. It is passed on only where it cannot be another caller's.
"""

import asyncio
import math
import time
from collections.abc import Callable, Hashable
from typing import Any

from bundlegate.core import jsontext
from bundlegate.protocol import messages, meta_keys
from bundlegate.protocol.capabilities import INPUT_METHODS, LOG_LEVELS
from bundlegate.protocol.errors import INTERNAL_ERROR, METHOD_NOT_FOUND
from bundlegate.protocol.messages import Incoming
from bundlegate.schemas.contract import Shape
from bundlegate.sources.mcp.links import Link, UpstreamRequest
from bundlegate.sources.mcp.tasks import Tasks
from bundlegate.sources.peers import Channel, ClientKey, Peer, UnanswerableError
from bundlegate_contract.tool_progress_schema import ToolProgress

INPUT_SECONDS = 600
"""How long a person may take to answer."""
_PROGRESS = Shape(ToolProgress, "tool-progress")
_MAX_QUESTIONS = 32
_MAX_TASKS = 100
_MAX_NOTIFICATION_BYTES = 1 << 20
_MAX_ABANDONED = 1000
_LISTS = {f"notifications/{what}/list_changed": what for what in ("tools", "prompts", "resources")}
_AMBIGUOUS = "the server does not say which request this is for, and the gateway cannot tell which client to ask"


class Dispatch:
    """For one session."""

    __slots__ = (
        "_abandoned",
        "_is_private",
        "_owner_of",
        "_questions",
        "_served",
        "_tasks",
        "by_id",
        "decode",
        "on_change",
        "on_update",
        "owner",
        "visits",
    )

    def __init__(
        self,
        tasks: Tasks,
        decode: Callable[[bytes], Any],
        on_change: Callable[[str], None],
        on_update: Callable[[dict[str, Any]], None],
        *,
        is_private: bool,
        owner_of: Callable[[ClientKey], Hashable],
    ) -> None:
        self.visits: dict[UpstreamRequest, None] = {}
        """Those of callers that are under way, the oldest first."""
        self.by_id: dict[Any, UpstreamRequest] = {}
        self.owner: tuple[Channel, str | None] | None = None
        """The stream and the log level of the one client that the session has, if it has only one."""
        self.decode = decode
        self.on_change = on_change
        self.on_update = on_update
        self._tasks = tasks
        self._is_private = is_private
        self._questions: dict[int | str, asyncio.Task[None]] = {}
        self._owner_of = owner_of
        self._served: set[Hashable] = set()
        """Up to two of those whom the present link has served, which is enough to know that it is not one's own."""
        self._abandoned: dict[int | str | None, tuple[ClientKey, float]] = {}
        """The requests that were given up and are still unanswered, each with its client and when it is forgotten."""

    def forget_clients(self) -> None:
        """A new process knows nothing of earlier requests."""
        self._served.clear()
        self._abandoned.clear()
        for visit in self.visits:
            self._note_client(visit)

    def add(self, visit: UpstreamRequest) -> None:
        self.visits[visit] = None
        self._note_client(visit)

    def _note_client(self, visit: UpstreamRequest) -> None:
        if (peer := visit.peer) and len(self._served) < 2:
            self._served.add(self._owner_of(peer.key))

    def abandoned(self, request_id: int, peer: Peer) -> None:
        """The server may go on with that request, and what it then says must not reach another client."""
        self._abandoned[request_id] = peer.key, time.monotonic() + INPUT_SECONDS
        if len(self._abandoned) > _MAX_ABANDONED:
            del self._abandoned[next(iter(self._abandoned))]

    def _concerned(self) -> UpstreamRequest | None:
        """For a message that is tied to no request: the newest visit, if the message can only be for its client."""
        if len(self._served) > 1 or not self.visits:
            return None
        keys, now = {visit.peer.key for visit in self.visits if visit.peer}, time.monotonic()
        keys.update(key for key, until in self._abandoned.values() if until > now)
        return next(reversed(self.visits)) if len(keys) == 1 else None

    def heard(self, link: Link, message: Incoming, visit: UpstreamRequest | None) -> None:
        method, is_request = message.method, message.id is not None
        if not method:
            self._abandoned.pop(message.id, None)
            return
        if not (link.is_alive or visit or self._is_private):
            return  # these are the last words of a process whose successor may serve somebody else
        try:
            is_readable = len(message.params) and (is_request or len(message.params) <= _MAX_NOTIFICATION_BYTES)
            params = self.decode(bytes(message.params)) if is_readable else None
        except jsontext.JsonError:
            params = None
        params = params if type(params) is dict else {}
        if message.id is None:
            self._notified(method, params, visit)
        elif len(self._tasks) < _MAX_TASKS:
            task = self._tasks.spawn(self._answer(link, message.id, method, params, visit or self._concerned()))
            self._questions[message.id] = task

    def _notified(self, method: str, params: dict[str, Any], visit: UpstreamRequest | None) -> None:
        if visit is None and type(request_id := jsontext.value_at(params, ("_meta", meta_keys.SUBSCRIPTION))) is int:
            visit = self.by_id.get(request_id)
        if method in _LISTS:
            self.on_change(_LISTS[method])
        elif visit and visit.on_notification:
            visit.on_notification(method, params)
        elif method == "notifications/progress":
            self._progress(params, visit)
        elif method == "notifications/message":
            self._log(params, visit or self._concerned())
        elif method == "notifications/resources/updated":
            self.on_update(params)
        elif method == "notifications/cancelled" and type(request_id := params.get("requestId")) in (int, str):
            if question := self._questions.get(request_id):
                question.cancel()
        elif method == "notifications/elicitation/complete" and (channel := self._channel(visit or self._concerned())):
            channel.notify(method, params)

    def _progress(self, params: dict[str, Any], tied: UpstreamRequest | None) -> None:
        visit = self.by_id.get(token) if type(token := params.get("progressToken")) is int else None
        if visit and tied in (None, visit) and visit.call:
            progress = {key: params[key] for key in ("progress", "total", "message") if params.get(key) is not None}
            if _PROGRESS.accepts(progress) and math.isfinite(progress["progress"]):
                visit.call.report(_PROGRESS.build(progress))

    def _channel(self, visit: UpstreamRequest | None) -> Channel | None:
        if visit and visit.peer:
            return visit.peer.reply if visit.peer.reply.is_open else visit.peer.stream
        return self.owner[0] if self.owner else None

    def _log(self, params: dict[str, Any], visit: UpstreamRequest | None) -> None:
        peer = visit.peer if visit else None
        wanted = peer.log_level if peer else self.owner and self.owner[1]
        if params.get("level") not in LOG_LEVELS or (peer and peer.is_stateless and not wanted):
            return
        if LOG_LEVELS.index(params["level"]) >= LOG_LEVELS.index(wanted or "debug") and (to := self._channel(visit)):
            to.notify("notifications/message", params)

    async def _answer(
        self, link: Link, request_id: int | str, method: str, params: Any, visit: UpstreamRequest | None
    ) -> None:
        outcome: dict[str, Any]
        try:
            if method == "ping":
                outcome = {"result": {}}
            elif method in INPUT_METHODS:
                outcome = await self._asked(method, params, visit)
            else:
                outcome = {"error": {"code": METHOD_NOT_FOUND, "message": "The gateway does not relay this method."}}
        finally:
            self._questions.pop(request_id, None)
        await link.tell(messages.answer(request_id, outcome))

    async def _asked(self, method: str, params: Any, visit: UpstreamRequest | None) -> dict[str, Any]:
        try:
            if len(self._questions) > _MAX_QUESTIONS:
                raise UnanswerableError(f"the server has over {_MAX_QUESTIONS} open questions")
            if (channel := self._channel(visit)) is None:
                raise UnanswerableError(_AMBIGUOUS)
            return await asked(channel, method, params, visit)
        except UnanswerableError as error:
            # A server keeps this answer, so it is given only where no client has roots that it could ask for later.
            if method == "roots/list" and not (self.visits or self._is_private):
                return {"result": {"roots": []}}
            problem = unanswered(method, error)
            for each in [visit] if visit else self.visits:
                each.unanswered = problem
            return {"error": {"code": INTERNAL_ERROR, "message": problem}}


def unanswered(method: str, error: UnanswerableError) -> str:
    return f"The server's request {jsontext.shown(method, 40)} could not be answered: {error}."


async def asked(channel: Channel, method: str, params: Any, visit: UpstreamRequest | None) -> dict[str, Any]:
    """The call's deadline waits meanwhile. Raises UnanswerableError."""
    call = visit.call if visit else None
    if call:
        call.questions += 1
    try:
        async with asyncio.timeout(INPUT_SECONDS):
            return await channel.ask(method, params)
    except TimeoutError:
        raise UnanswerableError(f"the client gave no answer in {INPUT_SECONDS} s") from None
    finally:
        if call:
            call.questions -= 1
            call.answered_at = time.monotonic()
