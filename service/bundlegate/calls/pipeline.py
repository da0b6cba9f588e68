"""One tools/call: who may make it, whether it is sent, and the record that it leaves."""

import math
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from bundlegate import jsontext
from bundlegate.auth.callers import Caller
from bundlegate.auth.resources import Resource
from bundlegate.calls.breaker import Breakers
from bundlegate.catalog.tools import Tool
from bundlegate.logs import log
from bundlegate.net.asgi import Headers
from bundlegate.protocol import versions
from bundlegate.protocol.errors import INVALID_PARAMS, RpcError
from bundlegate.protocol.headers import check_param_headers
from bundlegate.protocol.results import Result, failure
from bundlegate.sources.tool_service.execution import Forwarder, request_id_of
from bundlegate.telemetry.counts import Tallies
from bundlegate_contract.mcp_schema import CallToolParams

if TYPE_CHECKING:
    from bundlegate.calls.rate_limits import RateLimits
    from bundlegate.telemetry.tracing import Tracing

_OUTCOMES_BY_STATUS = {200: "unknown_tool", 403: "forbidden"}


class Context(NamedTuple):
    """What the messages of one HTTP request have in common."""

    headers: Headers
    caller: Caller
    resource: Resource


class Calls:
    def __init__(
        self,
        forwarders: Mapping[str, Forwarder],
        breakers: Breakers,
        tallies: Tallies,
        rate_limits: "RateLimits | None",
        tracing: "Tracing | None",
    ) -> None:
        self._forwarders = forwarders
        self._breakers = breakers
        self._tallies = tallies
        self._rate_limits = rate_limits
        self._tracing = tracing

    async def call(
        self, tool: Tool | None, params: CallToolParams, received: dict[str, Any], version: str, context: Context
    ) -> Result:
        """`received` is the params with their numbers as they were spelt. However it ends, it is audited once."""
        started = time.monotonic()
        outcome, request_id, span = "aborted", "", None
        try:
            request_id = request_id_of(context.headers)
            if tool is None:
                raise RpcError(200, INVALID_PARAMS, f"Unknown tool: {jsontext.shown(params.name)}.")
            if self._tracing:
                span = self._tracing.start(tool, context.headers, received.get("_meta"))
                context = context._replace(headers=span.passed_on(context.headers))
            arguments = params.arguments or {}
            if not tool.placement.scopes <= context.caller.scopes:
                raise context.resource.forbidden(tool.placement.scopes)
            if tool.header_params and version == versions.STATELESS:
                check_param_headers(context.headers, tool.header_params, arguments)
            if tool.placement.rate_limits and (refusal := await self._over_rate(tool, context.caller)):
                result = refusal
            elif mismatch := tool.arguments.mismatch(arguments):
                result = failure("invalid_arguments", f"Invalid arguments, so the tool was not called:\n{mismatch}")
            else:
                result = await self._send(tool, jsontext.encode(received.get("arguments") or {}), context, request_id)
            outcome = result.outcome
            return result
        except RpcError as error:
            outcome = _OUTCOMES_BY_STATUS.get(error.status, "bad_request")
            raise
        finally:
            self._record(tool, context, outcome, time.monotonic() - started, request_id)
            if span:
                span.end(outcome, request_id)

    async def _over_rate(self, tool: Tool, caller: Caller) -> Result | None:
        if self._rate_limits and (over := await self._rate_limits.spend(tool.placement.rate_limits, caller)):
            reason = f"the rate limit of {over.calls} calls in {over.per_seconds} s is used up"
            return _not_sent("rate_limited", reason, over.wait_seconds)
        return None

    async def _send(self, tool: Tool, body: bytes, context: Context, request_id: str) -> Result:
        forwarder = self._forwarders[tool.bundle_id]
        headers = forwarder.headers_for(context.headers, context.caller, request_id)
        if forwarder.in_flight >= forwarder.max_in_flight:
            reason = f"its Tool Service is busy with {forwarder.in_flight} calls (maxConcurrentCalls)"
            return _not_sent("overloaded", reason, 1)
        if seconds := self._breakers.wait_seconds(tool.name, time.monotonic()):
            return _not_sent("circuit_open", "its last calls failed, so its circuit breaker is open", seconds)
        try:
            result = await forwarder.call(tool, body, headers, request_id)
        except BaseException:
            self._breakers.abandon(tool.name)
            raise
        if change := self._breakers.record(tool.name, result.outcome, time.monotonic()):
            log("warning" if change == "opened" else "info", f"circuit_{change}", bundle=tool.bundle_id, tool=tool.name)
        return result

    def _record(self, tool: Tool | None, context: Context, outcome: str, seconds: float, request_id: str) -> None:
        # The name of an unknown tool is the caller's own text, and could be anything that it holds.
        self._tallies.count(tool, outcome, seconds)
        log(
            "info",
            "tool_call",
            caller=context.caller.subject,
            path=context.resource.path,
            bundle=tool and tool.bundle_id,
            tool=tool and tool.name,
            version=tool and tool.version,
            outcome=outcome,
            durationMillis=round(seconds * 1000, 1),
            requestId=request_id,
        )


def _not_sent(outcome: str, reason: str, wait_seconds: float) -> Result:
    return failure(outcome, f"The tool was not called: {reason}. Retry in {max(1, math.ceil(wait_seconds))} s.")
