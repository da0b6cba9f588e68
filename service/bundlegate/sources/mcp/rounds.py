"""Carries a server's questions between the eras.

Before 2026-07-28 a server asks in the middle of a request. Since then it ends the request with `input_required`, and
the client sends it again with the answers.
"""

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any

from bundlegate.core import jsontext
from bundlegate.core.memory import Account
from bundlegate.protocol import capabilities
from bundlegate.protocol.errors import INVALID_PARAMS, RpcError
from bundlegate.protocol.messages import Incoming
from bundlegate.protocol.results import Relayed
from bundlegate.sources.interface import Call
from bundlegate.sources.mcp.dispatch import INPUT_SECONDS, asked, unanswered
from bundlegate.sources.mcp.links import UpstreamRequest
from bundlegate.sources.mcp.tasks import Tasks
from bundlegate.sources.peers import Peer, UnanswerableError

MAX_ROUNDS = 20
_STATE_PREFIX = "bundlegate:"
_UNKNOWN_STATE = (
    "The request that this requestState belongs to is no longer waiting: it has been answered, its time is up, or it "
    "waits on another replica of the gateway. Nothing was sent again."
)


async def answers_to(result: dict[str, Any], peer: Peer, visit: UpstreamRequest) -> dict[str, Any]:
    """Asks a client of the handshake era, and gives the parameters of the next round. Raises UnanswerableError."""
    responses = {}
    for key, question in (result.get("inputRequests") or {}).items():
        method, params = question["method"], question.get("params")
        if method == "elicitation/create" and jsontext.value_at(params, ("mode",)) == "url":
            params = {"elicitationId": secrets.token_hex(12), **params}  # which 2026-07-28 no longer has
        try:
            outcome = await asked(peer.reply, method, params, visit)
            if "result" not in outcome:
                words = jsontext.shown(str(jsontext.value_at(outcome, ("error", "message"))), 200)
                raise UnanswerableError(f"the client answered with the error {words}")
        except UnanswerableError as error:
            raise UnanswerableError(unanswered(method, error)) from None
        responses[key] = outcome["result"]
    state = {"requestState": result["requestState"]} if result.get("requestState") is not None else {}
    return state | ({"inputResponses": responses} if responses else {})


class _Held:
    """A request to a server of the handshake era, which runs on between the rounds of a caller of 2026-07-28.

    It is that request's way to the caller.
    """

    is_open = True
    task: "asyncio.Task[Incoming]"
    expiry: asyncio.TimerHandle

    def __init__(self, call: Call, peer: Peer, visit: UpstreamRequest) -> None:
        self.owner = peer.key, peer.method, call.tool.name
        self.peer = peer
        self.visit = visit
        self.questions: dict[str, tuple[dict[str, Any], asyncio.Future[dict[str, Any]]]] = {}
        self.wake = asyncio.Event()

    def notify(self, method: str, params: dict[str, Any]) -> None:
        if method == "notifications/message":
            self.peer.reply.notify(method, params)

    async def ask(self, method: str, params: Any) -> dict[str, Any]:
        if not capabilities.can_answer(self.peer.flags, method):
            raise UnanswerableError(f"the client has not declared the capability {method.partition('/')[0]}")
        key, answer = secrets.token_hex(4), asyncio.get_running_loop().create_future()
        self.questions[key] = {"method": method, "params": params}, answer
        self.wake.set()
        try:
            outcome: dict[str, Any] = await answer
        finally:
            self.questions.pop(key, None)
        return outcome


class HeldRequests:
    def __init__(self, most: int) -> None:
        self._most = most
        self._held: dict[str, _Held] = {}
        self.tasks = Tasks()

    def is_mine(self, peer: Peer) -> bool:
        return (peer.params.get("requestState") or "").startswith(_STATE_PREFIX)

    async def begin(
        self, call: Call, peer: Peer, visit: UpstreamRequest, send: Callable[[], Coroutine[Any, Any, Incoming]]
    ) -> tuple[Incoming | Relayed, UpstreamRequest]:
        held = _Held(call, peer, visit)
        account = visit.account = Account(call.account.budget)  # the call's own ends with its round
        visit.peer = replace(peer, reply=held)
        held.task = self.tasks.spawn(send())
        held.task.add_done_callback(lambda _: account.close())
        held.task.add_done_callback(lambda _: held.wake.set())
        return await self._round(held), visit

    async def resume(self, call: Call, peer: Peer) -> tuple[Incoming | Relayed, UpstreamRequest | None]:
        """Only the client that was asked can answer, and only for the request that it was asked in."""
        state = peer.params.get("requestState") or ""
        if (held := self._held.get(state)) is None or held.owner != (peer.key, peer.method, call.tool.name):
            return Relayed("bad_request", RpcError(200, INVALID_PARAMS, _UNKNOWN_STATE)), None
        del self._held[state]
        held.expiry.cancel()
        held.peer, held.visit.call = peer, call
        call.mark_sent()
        for key, response in (peer.params.get("inputResponses") or {}).items():
            if key in held.questions and not (answer := held.questions.pop(key)[1]).done():
                answer.set_result({"result": response})
        return await self._round(held), held.visit

    async def _round(self, held: _Held) -> Incoming | Relayed:
        try:
            while not (held.task.done() or held.questions):
                held.wake.clear()
                await held.wake.wait()
        except asyncio.CancelledError:
            held.task.cancel()
            raise
        if held.task.done():
            return held.task.result()
        if len(self._held) >= self._most:
            # The caller with the most loses its oldest, so that no caller can push the calls of others out.
            counts = Counter(each.peer.key.caller for each in (*self._held.values(), held))
            self._expire(max(self._held, key=lambda state: counts[self._held[state].peer.key.caller]))
        state = _STATE_PREFIX + secrets.token_urlsafe(24)
        self._held[state], held.visit.call = held, None
        held.expiry = asyncio.get_running_loop().call_later(INPUT_SECONDS, self._expire, state)
        questions = {key: question for key, (question, _) in held.questions.items()}
        return Relayed(
            "input_required", {"resultType": "input_required", "inputRequests": questions, "requestState": state}
        )

    def _expire(self, state: str) -> None:
        held = self._held.pop(state)
        held.expiry.cancel()
        held.task.cancel()
        for _, answer in held.questions.values():
            if not answer.done():
                answer.set_exception(UnanswerableError("the client has not come back with an answer"))

    async def close(self) -> None:
        for state in list(self._held):
            self._expire(state)
        await self.tasks.finish()
