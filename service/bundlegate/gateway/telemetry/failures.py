"""What is remembered of a call that failed. It holds no argument, result or credential."""

from typing import Any, NamedTuple

from msgspec import Struct

from bundlegate.catalog.tools import Tool
from bundlegate.protocol.callers import Caller
from bundlegate.sources.failure_reasons import FailureReason
from bundlegate_contract.outcome_schema import Outcome

SUCCESSES = frozenset(["ok", "input_required"])
FAULTS = frozenset(
    ["denied", "timeout", "unreachable", "unavailable", "service_error", "bad_reply", "over_budget", "circuit_open"]
)
"""The failures that no other request of the caller would have avoided."""
UNAUTHORIZED, REFUSED = "unauthorized", "refused"
_MAX_REASON_LENGTH = 500
_MAX_NAME_LENGTH = 128
_REASONS = {
    "tool_error": "The tool's result says that it failed.",
    "unknown_tool": "No tool has that name on that path.",
    "bad_request": "A header or the JSON of the request is not valid.",
    "invalid_arguments": "An argument is not accepted.",
    "bad_reply": "The reply cannot be used.",
    "over_budget": "The call did not fit in limits.maxBytesInFlight.",
    "cancelled": "The caller cancelled the call.",
}


class Failed(NamedTuple):
    """A call as the pipeline reports it."""

    method: str
    tool: Tool | None
    asked_for: Any
    """The caller's own text, which is only looked up."""
    caller: Caller
    request_id: str
    outcome: Outcome
    cause: FailureReason
    seconds: float
    sent: bool


class Failure(Struct, frozen=True, gc=False):
    at: float
    outcome: str
    cause: FailureReason
    bundle: str | None = None
    tool: str | None = None
    caller: str | None = None
    request_id: str | None = None
    seconds: float | None = None
    """None unless it was sent."""


def explained(outcome: Outcome, cause: FailureReason | None) -> FailureReason:
    if cause is None:
        return FailureReason(_REASONS.get(outcome, "The call was cut short inside the gateway."))
    return cause._replace(reason=cause.reason[:_MAX_REASON_LENGTH])


def remembered(failed: Failed, bundle_id: str | None, name: str | None, at: float) -> Failure:
    caller, request_id = (
        text[:_MAX_NAME_LENGTH] if text else None for text in (failed.caller.subject, failed.request_id)
    )
    seconds = failed.seconds if failed.sent else None
    return Failure(at, failed.outcome, failed.cause, bundle_id, name, caller, request_id, seconds)
