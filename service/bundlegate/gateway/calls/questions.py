"""Lets a call ask a caller that speaks 2026-07-28, to which a server can send no request.

The question ends the caller's request with `input_required`, and the caller sends the request again with its answer.
Each such request is a round. The call itself runs on in a task of its own, and waits here between the rounds.
With Redis, a round that comes to another replica is handed to this one.
"""

import asyncio
import re
import secrets
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from bundlegate.core import jsontext
from bundlegate.core.memory import OverBudgetError
from bundlegate.gateway.calls.control import CallControl
from bundlegate.gateway.calls.forwarded_rounds import Round, packed, unpacked
from bundlegate.protocol import capabilities
from bundlegate.protocol.errors import UNKNOWN_STATE, RpcError
from bundlegate.protocol.results import WITH_ROUNDS, Result, inside
from bundlegate.sources.interface import Call
from bundlegate.sources.peers import ANSWER_SECONDS, Channel, UnanswerableError, require_capability

if TYPE_CHECKING:
    from bundlegate.gateway.state.replica_link import ReplicaLink

Steps = Callable[[CallControl], Coroutine[Any, Any, Result]]
# A waiting call keeps its caller's message, the checked arguments, and the request that was made of them.
_COPIES_OF_THE_MESSAGE = 3
_OF_A_REPLICA = re.compile(r"bundlegate:([0-9a-f]{8}):[A-Za-z0-9_-]{32}")
_CANCEL = " cancel"
_ENDED = "the call that it belongs to has ended"


class _Questions:
    """A call's channel to its caller. It collects the questions for the round that is open, or for the next one."""

    is_open = True

    def __init__(self, call: Call) -> None:
        self.reply: Channel = call.peer.reply
        """The reply of the latest round."""
        self.open: dict[str, tuple[dict[str, Any], asyncio.Future[Any]]] = {}
        self.news = asyncio.Event()
        """Set when there is a new question, and when the call has ended."""
        self._flags, self._method = call.peer.flags, call.request.method
        self._account, self._uncharged = call.account, _COPIES_OF_THE_MESSAGE * call.request.size

    def notify(self, method: str, params: dict[str, Any]) -> None:
        if method == "notifications/message":
            self.reply.notify(method, params)

    async def ask(self, method: str, params: Any) -> dict[str, Any]:
        require_capability(self._flags, method, params)
        if self._method not in WITH_ROUNDS:
            raise UnanswerableError(f"in 2026-07-28 a client cannot be asked during {self._method}")
        if not self.is_open:
            raise UnanswerableError(_ENDED)
        try:
            self._account.take(self._uncharged)
        except OverBudgetError as error:
            raise UnanswerableError(f"the call cannot wait for it, because {error}") from None
        self._uncharged = 0
        key, answer = secrets.token_hex(4), asyncio.get_running_loop().create_future()
        self.open[key] = {"method": method, "params": params}, answer
        self.news.set()
        try:
            response: dict[str, Any] | str = await answer
        finally:
            self.open.pop(key, None)
        if isinstance(response, str):
            raise UnanswerableError(response)
        return response

    def close(self, reason: str) -> None:
        """A server can ask as late as with its result, and such a question must hold no memory after the call."""
        self.is_open = False
        self._account.close()
        for _, answer in self.open.values():
            if not answer.done():
                answer.set_result(reason)  # an exception's traceback would form a cycle that holds the call
        self.news.set()


class _RunningCall:
    expiry: asyncio.TimerHandle

    def __init__(self, call: Call, control: CallControl, steps: Steps) -> None:
        self.call, self.control, self.owner = call, control, _owner_of(call)
        questions = self.questions = call.peer.reply = _Questions(call)
        self.task = asyncio.create_task(steps(control))
        self.task.add_done_callback(lambda _: questions.close(_ENDED))

    async def end_of_round(self) -> None:
        try:
            while not (self.task.done() or self.questions.open):
                self.questions.news.clear()
                await self.questions.news.wait()
        except asyncio.CancelledError:
            self.task.cancel()
            raise


class WaitingCalls:
    def __init__(self) -> None:
        self._by_state: dict[str, _RunningCall] = {}
        # The prefix tells this replica's own states from those of a server, which may be another gateway.
        self.replica_id = secrets.token_hex(4)
        self._prefix = f"bundlegate:{self.replica_id}:"
        self.link: ReplicaLink | None = None
        self.is_draining = False

    def count(self, bundle_id: str) -> int:
        """The calls that wait for an answer. One that has ended meanwhile only keeps its result here."""
        return sum(not self._by_state[state].task.done() for state in self._states_of(bundle_id))

    async def run_round(self, call: Call, control: CallControl, steps: Steps, most: int) -> Result:
        """Starts the call, or goes on with the one that it answers. At `most` calls of one bundle may wait."""
        state = call.request.params.get("requestState") or ""
        if not state.startswith(self._prefix):
            if self.link and (result := await self._on_other_replica(state, call, control)):
                return result
            if not call.peer.flags & capabilities.INPUT:
                return await steps(control)
            running = _RunningCall(call, control, steps)
        elif state in self._by_state and self._by_state[state].owner == _owner_of(call):
            running = self._resume(state, call.request.params.get("inputResponses") or {})
            running.call.on_progress, running.questions.reply = call.on_progress, call.peer.reply
            control.on_cancel = running.control.cancel
        else:
            return Result("bad_request", error=RpcError(*UNKNOWN_STATE))
        await running.end_of_round()
        # The round is recorded by what the call itself has come to.
        first = running.call
        call.sent, call.cause, first.on_progress = first.sent, first.cause, None
        call.guard_report = first.guard_report
        try:
            return running.task.result() if running.task.done() else self._wait(running, most)
        finally:
            del running  # the task keeps its exception, whose traceback holds this frame and so the arguments

    async def _on_other_replica(self, state: str, call: Call, control: CallControl) -> Result | None:
        """Gives None if no replica waits for this state."""
        if not (self.link and (found := _OF_A_REPLICA.fullmatch(state))):
            return None
        control.on_cancel = partial(self.link.tell, found[1], state + _CANCEL)
        brought = {"owner": _owner_of(call), "responses": call.request.params.get("inputResponses") or {}}
        try:
            ending = await self.link.ask(found[1], state, jsontext.encode(brought))
        except TimeoutError:
            call.sent = True
            return call.failure("unreachable", "The replica of the gateway that runs this call has stopped answering.")
        return None if ending is None else unpacked(ending, call)

    async def _for_other_replica(self, state: str, most: int, text: bytes) -> bytes | None:
        brought = msgspec.json.decode(text, type=Round)
        if state not in self._by_state or bytes(brought.owner) != jsontext.encode(self._by_state[state].owner):
            return None
        running = self._resume(state, brought.responses)

        async def cancel(_: bytes) -> bytes:
            running.control.cancel()
            return b""

        assert self.link
        self.link.expect(state + _CANCEL, cancel)
        try:
            await running.end_of_round()
            return packed(running.task.result() if running.task.done() else self._wait(running, most), running.call)
        except (RpcError, OverBudgetError, jsontext.JsonError) as error:
            return packed(running.call.failure("aborted", f"The call failed: {error}."), running.call)
        finally:
            self.link.forget(state + _CANCEL)

    def _take(self, state: str) -> _RunningCall:
        running = self._by_state.pop(state)
        running.expiry.cancel()
        if self.link:
            self.link.forget(state)
        return running

    def _resume(self, state: str, responses: Mapping[str, Any]) -> _RunningCall:
        running = self._take(state)
        if running.task.done():
            running.call.account.close()  # from here on the round is charged for the result
        for key, response in responses.items():
            if key in running.questions.open and not (answer := running.questions.open.pop(key)[1]).done():
                answer.set_result({"result": response})
        return running

    def _wait(self, running: _RunningCall, most: int) -> Result:
        if len(self._by_state) >= most and len(states := self._states_of(running.call.tool.bundle_id)) >= most:
            # The caller with the most waiting calls loses its oldest, so that no caller can push out those of others.
            callers = {state: self._by_state[state].call.peer.key.caller for state in states}
            counts = Counter([*callers.values(), running.call.peer.key.caller])
            self._give_up(max(states, key=lambda state: counts[callers[state]]))
        self._by_state[state := self._prefix + secrets.token_urlsafe(24)] = running
        running.expiry = asyncio.get_running_loop().call_later(ANSWER_SECONDS, self._give_up, state)
        if self.link:
            self.link.expect(state, partial(self._for_other_replica, state, most))
        running.task.add_done_callback(lambda _: self._keep_only_result(state))
        questions = {key: question for key, (question, _) in running.questions.open.items()}
        return Result("input_required", members=inside({"inputRequests": questions, "requestState": state}))

    def _keep_only_result(self, state: str) -> None:
        """A call can end while it waits, as when its server gives up. The caller may still come for its result."""
        if running := self._by_state.get(state):
            call, task = running.call, running.task
            call.arguments = call.request.arguments = b"{}"
            call.request.params.clear()
            if not (task.cancelled() or task.exception()):
                call.account.add(sum(map(len, task.result().pieces(call.request.version))))

    def _states_of(self, bundle_id: str) -> list[str]:
        return [state for state, each in self._by_state.items() if each.call.tool.bundle_id == bundle_id]

    def _give_up(self, state: str) -> None:
        running = self._take(state)
        running.task.cancel()
        running.questions.close("the client has not come back with an answer")

    async def close(self) -> None:
        tasks = [running.task for running in self._by_state.values()]
        for state in list(self._by_state):
            self._give_up(state)
        await asyncio.gather(*tasks, return_exceptions=True)


def _owner_of(call: Call) -> object:
    """Only the client that was asked can answer, and only in a request for the same thing."""
    return call.peer.key, call.request.method, call.tool.bundle_id, call.tool.name
