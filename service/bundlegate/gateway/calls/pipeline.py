"""The whole of a call, step by step. Every method and every kind of source takes this one path.

    before:   scopes, identity, mirrored headers, rate limits, arguments, the user's own token, guards
    execute:  the bundle's cap on concurrent calls, the circuit breaker, the source under one deadline
    after:    outputSchema, the gateway's notes, guards, select and resultBytes, secrets, the memory of the result
    record:   the metrics, the audit line, the trace

A step refuses a call by giving a result, or by raising RpcError. Any step can ask the caller, with `call.ask`.
"""

import time
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING

from msgspec import Struct

from bundlegate.catalog.policy import PlacedTool, Placement
from bundlegate.config.deadlines import Deadlines, deadlines_of, job_cap_millis
from bundlegate.config.people import can_keep_tasks
from bundlegate.config.result_limits import result_limits
from bundlegate.core import jsontext, workers
from bundlegate.core.logs import log
from bundlegate.core.memory import Account, MemoryBudget, OverBudgetError
from bundlegate.gateway.auth.resources import Resource
from bundlegate.gateway.calls.arguments import check_arguments
from bundlegate.gateway.calls.breaker import Breakers, Streak
from bundlegate.gateway.calls.context import Context
from bundlegate.gateway.calls.control import CallControl, Executor, GivenUpError
from bundlegate.gateway.calls.failures import over_budget, refusal_of, source_failed, timed_out
from bundlegate.gateway.calls.questions import WaitingCalls
from bundlegate.gateway.calls.recording import CallRecord
from bundlegate.gateway.calls.replying import add_notes, failure_without_secrets, written
from bundlegate.gateway.telemetry.failures import SUCCESSES
from bundlegate.gateway.telemetry.usage import Usage
from bundlegate.net.asgi import Pieces
from bundlegate.net.failures import UpstreamError
from bundlegate.protocol import meta_keys, versions
from bundlegate.protocol.errors import INVALID_PARAMS, REFUSED, ForbiddenError, RpcError
from bundlegate.protocol.headers import check_param_headers
from bundlegate.protocol.requests import Request
from bundlegate.protocol.results import Result, is_object
from bundlegate.schemas.checking import REPLY, check
from bundlegate.schemas.faults import listed
from bundlegate.sources.call_headers import identity_of, request_id_of, with_trace_context
from bundlegate.sources.cut_replies import add_cut_reply
from bundlegate.sources.interface import Call, Source
from bundlegate_contract.config_schema import BundleConfig, Config
from bundlegate_contract.outcome_schema import Outcome

if TYPE_CHECKING:
    from bundlegate.gateway.calls.rate_limits import RateLimits
    from bundlegate.gateway.guards.steps import GuardSteps
    from bundlegate.gateway.results.shaping import Shaping
    from bundlegate.gateway.state.opening import Stores
    from bundlegate.gateway.state.store import Store
    from bundlegate.gateway.telemetry.tracing import Tracing
    from bundlegate.gateway.user_auth.setup import UserAuth

# A completion comes with each key that a person presses, and an unsubscription only ends something.
_WITHOUT_RATE_LIMIT = ("completion/complete", "resources/unsubscribe")


class Backend(Struct, eq=False):
    """A source, and its calls under way. It lasts for as long as the source does, across reloads."""

    source: Source
    in_flight: int = 0
    """The calls that are at the source."""
    users: int = 0
    """The calls that are at any step, for which a source that a reload has replaced must stay open."""


class _Bundle(Struct):
    """What the steps need to know of a bundle, worked out once for each configuration."""

    settings: BundleConfig
    backend: Backend
    deadlines: Deadlines
    with_users_token: Callable[..., Awaitable[Result]] | None


class Pipeline:
    def __init__(
        self,
        config: Config,
        sources: Mapping[str, Source],
        budget: MemoryBudget,
        usage: Usage,
        rate_limits: "RateLimits | None",
        guards: "GuardSteps | None",
        user_auth: "UserAuth | None",
        stores: "Stores",
        tracing: "Tracing | None",
        previous: "Pipeline | None" = None,
    ) -> None:
        """Each configuration has a pipeline of its own, in which its calls finish. The counts carry over."""
        self.budget = budget
        self.breakers: Breakers = previous.breakers if previous else Breakers(config.circuit_breaker)
        self.breakers.configure(config.circuit_breaker)
        self.waiting: WaitingCalls = previous.waiting if previous else WaitingCalls()
        self.backends: dict[Source, Backend] = previous.backends if previous else {}
        self._bundles: dict[str, _Bundle] = {}
        for each in config.bundles:
            backend = self.backends.setdefault(source := sources[each.id], Backend(source))
            with_users_token = user_auth.steps.get(each.id) if user_auth else None
            self._bundles[each.id] = _Bundle(each, backend, deadlines_of(each, config), with_users_token)
        self._max_depth = config.limits.max_json_depth
        self._usage = usage
        self._rate_limits = rate_limits
        self.tracing = tracing
        self._config, self._guards, self._stores = config, guards, stores
        self._result_limits = result_limits(config)

    def has_bundle(self, bundle_id: str) -> bool:
        return bundle_id in self._bundles

    def store_of_tasks(self) -> "Store | None":
        return self._stores.opened() if can_keep_tasks(self._config) else None

    @cached_property
    def shaping(self) -> "Shaping":
        """It is made on first use, so that a gateway without `select` and `resultBytes` starts sooner."""
        from bundlegate.gateway.results.kept import KeptResults
        from bundlegate.gateway.results.shaping import Shaping

        kept = KeptResults(self._stores.opened()) if self._result_limits else None
        return Shaping(self._result_limits, kept, self._config.limits.max_reply_bytes)

    async def call(
        self, placed: PlacedTool | None, request: Request, context: Context, control: CallControl
    ) -> tuple[Outcome, Pieces]:
        """Gives the JSON of the result, or raises RpcError. However the call ends, it is recorded once."""
        record = CallRecord(request, context, control, placed.tool if placed else None, time.monotonic())
        headers, params, span = context.headers, request.params, None
        pieces: Pieces = []
        try:
            record.request_id = request_id = request_id_of(headers)
            if placed is None:
                raise RpcError(200, INVALID_PARAMS, f"Unknown tool: {jsontext.shown(params['name'])}.")
            headers = with_trace_context(headers, params.get("_meta"))
            if span := self.tracing and self.tracing.current():
                headers = span.passed_on(headers)
            call = Call(placed.tool, request, headers, context.caller, request_id, Account(self.budget), context)
            call.on_progress, call.job = control.on_progress, request.job
            bundle = self._bundles[placed.tool.bundle_id]
            record.call, record.settings = call, bundle.settings
            _authorize(call, placed, bundle.settings, context.resource)
            if (
                request.version == versions.STATELESS
                and not call.job
                and (params["_meta"][meta_keys.CAPABILITIES] or "requestState" in params)
            ):
                # In 2026-07-28 a question ends the caller's request, so the call must be able to outlive that request.
                most = bundle.settings.max_concurrent_calls
                steps = lambda own: self._steps(call, placed, bundle, own)  # noqa: E731
                result = await self.waiting.run_round(call, control, steps, most)
            else:
                result = await self._steps(call, placed, bundle, control)
            record.outcome = result.outcome
            if result.links:
                context.remember_links(call, result.links, bundle.settings)
            if not result.error:
                try:
                    if self._result_limits or request.select or call.tool.select:
                        result = await self.shaping.shaped(call, placed, result, context.account)
                        record.outcome = result.outcome
                    pieces, record.size = written(call, result, context.account)
                    record.result = pieces
                except OverBudgetError as error:
                    record.outcome, result = "over_budget", over_budget(call, error)
                    pieces = result.pieces(request.version)
        except (RpcError, jsontext.JsonError, OverBudgetError) as error:
            record.outcome, record.reason = refusal_of(error)
            raise
        finally:
            record.write(self._usage)
            if span:
                span.note_call(request.method, record.tool, record.outcome, record.request_id)
        if result.error:
            raise result.take_error()
        return record.outcome, pieces

    async def _steps(self, call: Call, placed: PlacedTool, bundle: _Bundle, control: CallControl) -> Result:
        bundle.backend.users += 1
        try:
            placement = placed.placement
            if call.job:  # The call has spent the rate limit, and its arguments have been checked.
                call.arguments = call.request.arguments
            elif placement.rate_limits and (refusal := await self._spend_rate_limit(call, placement)):
                return refusal
            elif call.tool.kind == "tool":
                schema, given = (placed.fit or call.tool).arguments, call.request.arguments
                faults, call.arguments = await check_arguments(
                    call.account, bundle.settings, self._max_depth, schema, given
                )
                if faults:
                    return call.invalid_arguments(faults)
                call.request.arguments = call.arguments
            if bundle.with_users_token and call.request.method != "resources/unsubscribe":  # that only ends something
                go_on = partial(self._guarded, call, placed, bundle, control)
                result = await bundle.with_users_token(call, lambda: control.cancelled, go_on)
            else:
                result = await self._guarded(call, placed, bundle, control)
            may_quote = result.error or (result.outcome not in SUCCESSES and (call.sent or call.credential))
            return await failure_without_secrets(call, result) if may_quote else result
        finally:
            bundle.backend.users -= 1
            call.account.close()

    async def _spend_rate_limit(self, call: Call, placement: Placement) -> Result | None:
        limits = None if call.request.method in _WITHOUT_RATE_LIMIT else self._rate_limits
        if not limits or not (over := await limits.spend(placement.rate_limits, call.caller)):
            return None
        reason = f"the rate limit of {over.calls} calls in {over.per_seconds} s is used up"
        return call.not_sent("rate_limited", reason, over.wait_seconds)

    def _guarded(self, call: Call, placed: PlacedTool, bundle: _Bundle, control: CallControl) -> Awaitable[Result]:
        has_guards = placed.placement.guards or (self._guards and self._guards.cover_every_call)
        if not has_guards or call.request.method == "resources/unsubscribe":
            return self._send(call, bundle, control)
        send = partial(self._send, call, bundle, control)
        guards = self._guards = self._guards or self._guards_of_pending()
        check = partial(check_arguments, call.account, bundle.settings, self._max_depth)
        return guards.around(call, placed, bundle.settings, check, send, self._check_output)

    def _guards_of_pending(self) -> "GuardSteps":
        """A pending configuration has brought the first guard, which applies before that configuration does."""
        from bundlegate.gateway.guards.steps import GuardSteps

        return GuardSteps(self._config, None)

    async def _send(self, call: Call, bundle: _Bundle, control: CallControl) -> Result:
        backend, most = bundle.backend, bundle.settings.max_concurrent_calls
        if backend.in_flight >= most and (busy := backend.in_flight - self.waiting.count(call.tool.bundle_id)) >= most:
            reason = f"its {backend.source.noun} is busy with {busy} calls (maxConcurrentCalls)"
            return call.not_sent("overloaded", reason, 1)
        try:
            if call.job:  # How the address of one job answers says little about the tool, so the breaker is not told.
                result = await _at_source(call, backend, control, backend.source, *_deadlines(call, bundle))
                call.job.latest = result.job
            else:
                result = await self._behind_breaker(call, bundle, control)
        except GivenUpError:
            result = call.failure("cancelled", "The caller cancelled the call.")
        if result.structured is not None or (call.tool.output and result.outcome == "ok"):
            result = await self._check_output(call, result)
        if call.notes or call.has_lost_a_secret:
            add_notes(call, result)
        return result

    async def _behind_breaker(self, call: Call, bundle: _Bundle, control: CallControl) -> Result:
        """Raises GivenUpError."""
        tool = call.tool
        name = tool.name if tool.kind == "tool" else f"{tool.kind} {tool.bundle_id} {tool.name}"
        if seconds := self.breakers.wait_seconds(name, time.monotonic()):
            return call.not_sent("circuit_open", "its last calls failed, so its circuit breaker is open", seconds)
        if probed := self.breakers.open_streak(name):
            # A question shows that the source is up, so other callers need not wait until a person has answered it.
            call.on_question = partial(self._tell_breaker, tool.bundle_id, name, "input_required", probed)
        millis, longest = _deadlines(call, bundle)
        executor: Executor = bundle.backend.source
        if tool.has_jobs or call.takes_tasks:
            from bundlegate.gateway.jobs.following import Following

            reasons_to_stop = (lambda: control.cancelled), (lambda: self.waiting.is_draining)
            places = self.store_of_tasks, self._usage.awaited_jobs
            executor = Following(bundle.backend.source, *places, *reasons_to_stop, millis / 1000)
            longest = max(longest, job_cap_millis(bundle.settings, self._config)) if tool.has_jobs else longest
        try:
            result = await _at_source(call, bundle.backend, control, executor, millis, longest)
        finally:
            if probed:
                probed.end_probe()
                call.on_question = None
        # A service that streams without end is not down.
        is_streaming = call.cut_reply and await add_cut_reply(result, call.cut_reply, call)
        self._tell_breaker(tool.bundle_id, name, "ok" if is_streaming else result.outcome, probed)
        return result

    def _tell_breaker(self, bundle_id: str, name: str, outcome: Outcome, probed: Streak | None) -> None:
        if change := self.breakers.record(name, outcome, time.monotonic(), probed):
            log("warning" if change == "opened" else "info", f"circuit_{change}", bundle=bundle_id, tool=name)

    async def _check_output(self, call: Call, result: Result) -> Result:
        if result.structured is None:
            return call.bad_reply(
                "holds no JSON for structuredContent, which its outputSchema requires.", result.content
            )
        try:
            faults, text = await check(call.tool.output, result.structured, REPLY, self._max_depth, call.account)
            problem = faults and f"does not match its outputSchema:\n{listed(faults)}"
        except jsontext.JsonError as error:
            problem = f"cannot be read as JSON: {error}."
        except workers.CapReachedError as error:
            problem = f"could not be checked, because it {error}."
        except OverBudgetError as error:
            return over_budget(call, error)
        if problem and result.outcome == "ok":
            return call.bad_reply(problem, result.content)
        # Clients validate structuredContent even in an error, and a mismatch would hide the error's text.
        text = text.lstrip()  # its first byte must tell whether it is an object
        result.structured = None if problem else text
        if not (problem or result.content or is_object(text) or call.request.version == versions.STATELESS):
            # Before 2026-07-28 structuredContent must be an object, so such a caller gets any other value as text.
            result.add_text(text.decode())
        return result


def _deadlines(call: Call, bundle: _Bundle) -> tuple[int, int]:
    """The milliseconds that a call has without progress, and at most."""
    if own := call.tool.timeout_millis:
        return (millis := min(own, bundle.deadlines[1])), millis
    return bundle.deadlines


async def _at_source(
    call: Call, backend: Backend, control: CallControl, executor: Executor, millis: int, longest: int
) -> Result:
    """Raises GivenUpError."""
    backend.in_flight += 1
    try:
        return await control.run(executor, call, millis / 1000, longest / 1000)
    except TimeoutError:
        return timed_out(call, backend.source.noun, millis, longest)
    except OverBudgetError as error:
        return over_budget(call, error)
    except UpstreamError as error:
        return source_failed(call, backend.source.noun, error)
    finally:
        backend.in_flight -= 1


def _authorize(call: Call, placed: PlacedTool, settings: BundleConfig, resource: Resource) -> None:
    """These checks are made of every request, also of one that only brings the answer to a question."""
    if (placement := placed.placement).is_closed:
        problem = f"No rule in the gateway's access setting opens this {call.tool.kind} to anyone."
        if placed.fit and placed.fit.misfits:
            guard = jsontext.shown(placed.fit.misfits[0].guard)
            problem = f"This {call.tool.kind} is closed, because the guard {guard} does not fit it."
        raise ForbiddenError(200, REFUSED, problem)
    if not placement.scopes <= call.caller.scopes:
        raise resource.forbidden(placement.scopes, call.caller)
    if settings.identity_headers:
        call.identity = identity_of(settings, call.caller)
    if call.tool.header_params and call.request.mirrors_arguments:
        check_param_headers(call.headers, call.tool.header_params, call.request.arguments)
