"""One tools/call: who may make it, whether it is sent, and the record that it leaves."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec import Struct

from bundlegate.catalog.policy import PlacedTool, Placement
from bundlegate.config.deadlines import deadlines_of
from bundlegate.core import jsontext
from bundlegate.core.logs import log
from bundlegate.core.memory import Account, MemoryBudget, OverBudgetError
from bundlegate.core.payloads import Payload, Unread
from bundlegate.gateway.auth.resources import Resource
from bundlegate.gateway.calls.answers import encoded, over_budget
from bundlegate.gateway.calls.arguments import BadArgumentsError, checked_arguments, checked_text
from bundlegate.gateway.calls.breaker import Breakers
from bundlegate.gateway.calls.control import CallControl, GivenUpError
from bundlegate.gateway.telemetry.audit import audit
from bundlegate.gateway.telemetry.failures import SUCCESSES, Failed, explained
from bundlegate.gateway.telemetry.usage import Usage
from bundlegate.net.asgi import Headers
from bundlegate.net.failures import DroppedError, NoConnectionError, TooLargeError, UpstreamError
from bundlegate.protocol import versions
from bundlegate.protocol.callers import Caller
from bundlegate.protocol.errors import HEADER_MISMATCH, INVALID_PARAMS, REFUSED, ForbiddenError, RpcError
from bundlegate.protocol.headers import check_param_headers
from bundlegate.protocol.results import Completion, Relayed
from bundlegate.schemas.meter import Meter
from bundlegate.sources.call_headers import identity_of, request_id_of, with_trace_context
from bundlegate.sources.failure_reasons import FailureReason, gist, of_faults
from bundlegate.sources.interface import Call, Source, invalid_arguments, not_sent
from bundlegate.sources.peers import Peer
from bundlegate_contract.config_schema import Config
from bundlegate_contract.outcome_schema import Outcome

if TYPE_CHECKING:
    from bundlegate.gateway.calls.rate_limits import RateLimits
    from bundlegate.gateway.telemetry.tracing import Tracing

# One comes with each key that a person presses, and the other only ends something.
_UNLIMITED = ("completion/complete", "resources/unsubscribe")


class Context(Struct):
    """What the messages of one HTTP request have in common."""

    headers: Headers
    caller: Caller
    resource: Resource
    account: Account
    """For the memory of the request, and of its response until that is written."""
    batch_meter: Meter | None = None
    """The calls of a batch share one work limit, since they are all checked in one turn of the loop."""
    mirrors_arguments: bool = True
    """False through call_tool, whose schema cannot tell a client which arguments to repeat in headers."""


class Pipeline:
    def __init__(
        self,
        config: Config,
        sources: Mapping[str, Source],
        budget: MemoryBudget,
        usage: Usage,
        rate_limits: "RateLimits | None",
        tracing: "Tracing | None",
        previous: "Pipeline | None" = None,
    ) -> None:
        """Each configuration has its own, in which its calls finish. It shares the counts of the `previous` one."""
        self.budget = budget
        self.breakers: Breakers = previous.breakers if previous else Breakers(config.circuit_breaker)
        self.breakers.configure(config.circuit_breaker)
        self.in_flight: dict[Source, int] = previous.in_flight if previous else {}
        self.in_flight.update({source: 0 for source in sources.values() if source not in self.in_flight})
        self.being_checked: list[Source] = previous.being_checked if previous else []
        """The source of each call whose large arguments are being judged, which can take a while."""
        self._bundles = {bundle.id: bundle for bundle in config.bundles}
        self._deadlines = {bundle.id: deadlines_of(bundle, config) for bundle in config.bundles}
        self._sources = sources
        self._usage = usage
        self._rate_limits = rate_limits
        self._tracing = tracing

    async def call(
        self,
        placed: PlacedTool | None,
        message: Payload,
        version: str,
        context: Context,
        control: CallControl,
        peer: Peer | None = None,
    ) -> tuple[Outcome, bytes]:
        """Gives the JSON of the result. However it ends, it is audited once.

        `message` is a valid tools/call, unless `peer` has another method.
        """
        started = time.monotonic()
        headers, caller, resource, account = context.headers, context.caller, context.resource, context.account
        method, params = (peer.method, peer.params) if peer else ("tools/call", message.value["params"])
        outcome: Outcome = "aborted"
        request_id, call, span, cause = "", None, None, None
        try:
            request_id = request_id_of(headers)
            if placed is None:
                raise RpcError(200, INVALID_PARAMS, f"Unknown tool: {jsontext.shown(params['name'])}.")
            headers = with_trace_context(headers, params.get("_meta"))
            if self._tracing:
                span = self._tracing.start(placed.tool, headers)
                headers = span.passed_on(headers)
            call = Call(placed.tool, headers, caller, request_id, Account(self.budget), control.on_progress)
            call.peer = peer
            completion = await self._refusal(call, placed.placement, message, version, context)
            outcome, answer = encoded(completion or await self._guarded(call, control), call, version, account)
        except ForbiddenError as error:
            outcome, cause = "forbidden", FailureReason(str(error))
            raise
        except jsontext.JsonError:  # in arguments that had been left unread
            outcome = "bad_request"
            raise
        except RpcError as error:
            outcome = "unknown_tool" if error.code == INVALID_PARAMS else "bad_request"
            cause = FailureReason(str(error)) if error.code == HEADER_MISMATCH else None
            raise
        finally:
            if call:
                call.account.close()
            tool, ended, sent = placed.tool if placed else None, time.monotonic(), bool(call and call.sent)
            seconds = ended - started
            if tool and outcome in SUCCESSES:
                self._usage.count(method, tool, outcome, seconds, ended)
            else:
                cause = explained(outcome, cause or (call.cause if call else None))
                failed = Failed(method, tool, params.get("name"), caller, request_id, outcome, cause, seconds, sent)
                cause = self._usage.count_failure(failed)
            audit(
                method,
                caller,
                resource.path,
                tool,
                request_id,
                outcome,
                seconds,
                cause,
                sent=sent,
                cancelled=control.cancelled,
            )
            if span:
                span.end(outcome, request_id)
        if isinstance(answer, RpcError):
            raise answer
        return outcome, answer

    async def _refusal(
        self, call: Call, placement: Placement, message: Payload, version: str, context: Context
    ) -> Completion | None:
        """For what the caller lacks, has used up or got wrong. Without one, the call has its arguments."""
        arguments = message.value["params"].get("arguments") or {}
        if placement.is_closed:
            problem = f"No rule in the gateway's access setting opens this {call.tool.kind} to anyone."
            raise ForbiddenError(200, REFUSED, problem)
        if not placement.scopes <= call.caller.scopes:
            raise context.resource.forbidden(placement.scopes, call.caller)
        bundle = self._bundles[call.tool.bundle_id]
        if bundle.identity_headers:
            call.identity = identity_of(bundle, call.caller)
        if call.tool.header_params and version == versions.STATELESS and context.mirrors_arguments:
            mirrored = message.unread.read().value if message.unread else arguments
            check_param_headers(call.headers, call.tool.header_params, mirrored)
        limits = None if call.peer and call.peer.method in _UNLIMITED else self._rate_limits
        if placement.rate_limits and limits and (over := await limits.spend(placement.rate_limits, call.caller)):
            reason = f"the rate limit of {over.calls} calls in {over.per_seconds} s is used up"
            return not_sent(call, "rate_limited", reason, over.wait_seconds)
        if call.tool.kind != "tool":
            return None
        lenient = bundle.lenient_arguments
        try:
            if message.unread:
                call.arguments = await self._checked_text(call, message.unread, lenient=lenient)
                return None
            checked = checked_arguments(call.tool, arguments, lenient=lenient, shared=context.batch_meter)
        except BadArgumentsError as error:
            call.cause = of_faults(call.tool, error.faults)
            return invalid_arguments(str(error))
        is_as_sent = arguments and checked is arguments
        call.arguments = message.take_spelt("params", "arguments") if is_as_sent else jsontext.encode(checked)
        return None

    async def _checked_text(self, call: Call, arguments: Unread, *, lenient: bool) -> bytes:
        self.being_checked.append(source := self._sources[call.tool.bundle_id])
        try:
            return await checked_text(call.tool, arguments, lenient=lenient)
        finally:
            self.being_checked.remove(source)

    async def _guarded(self, call: Call, control: CallControl) -> Completion | Relayed:
        """Behind the bundle's cap and the tool's breaker."""
        tool, bundle_id = call.tool, call.tool.bundle_id
        name = tool.name if tool.kind == "tool" else f"{tool.kind} {bundle_id} {tool.name}"
        source = self._sources[bundle_id]
        if (busy := self.in_flight[source]) >= self._bundles[bundle_id].max_concurrent_calls:
            return not_sent(call, "overloaded", f"its {source.noun} is busy with {busy} calls (maxConcurrentCalls)", 1)
        if seconds := self.breakers.wait_seconds(name, time.monotonic()):
            return not_sent(call, "circuit_open", "its last calls failed, so its circuit breaker is open", seconds)
        is_probe = self.breakers.is_open(name)
        self.in_flight[source] += 1
        try:
            completion = await self._executed(source, call, control)
        except GivenUpError:
            return call.failure("cancelled", "The caller cancelled the call.")
        finally:
            self.in_flight[source] -= 1
            if is_probe:
                self.breakers.end_probe(name)
        if change := self.breakers.record(name, completion.outcome, time.monotonic(), is_probe=is_probe):
            log("warning" if change == "opened" else "info", f"circuit_{change}", bundle=bundle_id, tool=name)
        return completion

    async def _executed(self, source: Source, call: Call, control: CallControl) -> Completion | Relayed:
        """Under one deadline."""
        millis, longest = self._deadlines[call.tool.bundle_id]
        if call.tool.timeout_millis:
            millis = longest = min(call.tool.timeout_millis, longest)
        outcome: Outcome
        try:
            return await control.run(source, call, millis / 1000, longest / 1000)
        except TimeoutError:
            is_still_working = time.monotonic() - call.progressed_at < millis / 1000
            millis = longest if is_still_working else millis
            own = "timeoutMillis" if millis == call.tool.timeout_millis else ""
            setting = own or ("maxTimeoutMillis" if millis == longest else "defaultTimeoutMillis")
            outcome, reason = "timeout", f"the call timed out (timeout: {millis} ms), by the setting {setting}"
        except (NoConnectionError, DroppedError) as error:
            if isinstance(error, NoConnectionError) and not call.tool.read_only:
                call.sent = False  # a proxy that refuses it has received it, and the service has not
            outcome, reason = "unreachable", str(error)
        except OverBudgetError as error:
            return over_budget(call, error)
        except TooLargeError as error:
            outcome, reason = "bad_reply", f"{error} (limits.maxReplyBytes)"
        except UpstreamError as error:
            call.cause = FailureReason(f"The {source.noun} failed: {gist(str(error))}.")
            return call.failure("bad_reply", f"The {source.noun} failed: {error}.")
        call.cause = FailureReason(f"The {source.noun} failed: {reason}.")
        return call.failure(outcome, f"The {source.noun} failed: {reason}.")
