"""Describes a failed call for the console. The record never holds an argument, a result or a credential."""

from typing import Any

from msgspec import Struct

from bundlegate.catalog.tools import Tool
from bundlegate.protocol.callers import Caller
from bundlegate.sources.failure_reasons import FailureReason
from bundlegate_contract.config_schema import BundleConfig
from bundlegate_contract.outcome_schema import Outcome

SUCCESSES = frozenset(["ok", "input_required", "running"])
FAULTS = frozenset(
    {"denied", "no_token", "timeout", "unreachable", "unavailable"}
    | {"service_error", "bad_reply", "over_budget", "circuit_open"}
)
"""A fault is a failure that the caller could not have avoided by sending another request."""
UNAUTHORIZED, REFUSED = "unauthorized", "refused"
_OF_TOKENS = ("denied", "forbidden", "not_connected")
_MAX_REASON_LENGTH = 500
_GENERAL_REASONS = {
    "tool_error": FailureReason("The tool's result says that it failed."),
    "unknown_tool": FailureReason("No tool has that name on that path."),
    "bad_request": FailureReason("A header or the JSON of the request is not valid."),
    "invalid_arguments": FailureReason("An argument is not accepted."),
    "bad_reply": FailureReason("The reply cannot be used."),
    "over_budget": FailureReason("The call did not fit in limits.maxBytesInFlight."),
    "cancelled": FailureReason("The caller cancelled the call."),
}
_ABORTED = FailureReason("The call was cut short inside the gateway.")


class Failed(Struct, gc=False):
    """A failed call, as the pipeline reports it."""

    method: str
    tool: Tool | None
    asked_for: Any
    """The name that the caller sent. It could hold anything, so it is looked up but never stored."""
    caller: Caller
    request_id: str
    outcome: Outcome
    cause: FailureReason
    seconds: float
    sent: bool
    path: str | None = None
    is_about_user_token: bool = False


class Failure(Struct, frozen=True, gc=False):
    """A failed request, as the console shows it."""

    at: float
    outcome: str
    cause: FailureReason
    bundle: str | None = None
    tool: str | None = None
    caller: str | None = None
    request_id: str | None = None
    seconds: float | None = None
    """The duration is None for a call that was never sent to its source."""
    path: str | None = None
    nearest_tool: str | None = None
    """A known name that is much like the unknown one that was called."""
    is_about_user_token: bool = False
    """The user's own token for the service was missing or refused, which says nothing of the bundle's health."""


def is_about_user_token(bundle: BundleConfig, outcome: Outcome, cause: FailureReason | None) -> bool:
    """`cause` is what the user's token or the source has given. A refusal by the gateway's own rules has none."""
    sends_it = bundle.user_auth or any(name.lower() == "authorization" for name in bundle.forward_headers)
    return bool(sends_it and cause and (outcome in _OF_TOKENS or cause.status in (401, 403)))


def explained(outcome: Outcome, cause: FailureReason | None) -> FailureReason:
    """Returns the reason to record: `cause` cut to a safe length, or else a general sentence for the outcome."""
    if cause is None:
        return _GENERAL_REASONS.get(outcome, _ABORTED)
    if len(cause.reason) <= _MAX_REASON_LENGTH:
        return cause
    return cause._replace(reason=cause.reason[:_MAX_REASON_LENGTH])
