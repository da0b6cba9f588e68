"""Counts a call that has ended, and writes its audit line."""

import time

from bundlegate.catalog.policy import PlacedTool
from bundlegate.gateway.calls.context import Context
from bundlegate.gateway.calls.control import CallControl
from bundlegate.gateway.telemetry.audit import audit
from bundlegate.gateway.telemetry.failures import SUCCESSES, Failed, explained, is_about_user_token
from bundlegate.gateway.telemetry.usage import Usage
from bundlegate.net.asgi import Pieces
from bundlegate.protocol.requests import Request
from bundlegate.sources.failure_reasons import FailureReason
from bundlegate.sources.interface import Call
from bundlegate_contract.config_schema import BundleConfig
from bundlegate_contract.outcome_schema import Outcome


def record(
    usage: Usage,
    settings: BundleConfig | None,
    request: Request,
    context: Context,
    placed: PlacedTool | None,
    call: Call | None,
    request_id: str,
    outcome: Outcome,
    reason: FailureReason | None,
    started: float,
    control: CallControl,
    pieces: Pieces,
    size: int,
) -> None:
    method, caller, tool, ended = request.method, context.caller, placed.tool if placed else None, time.monotonic()
    seconds, sent, path = ended - started, bool(call and call.sent), context.resource.path
    if tool and outcome in SUCCESSES:
        usage.count(method, tool, outcome, seconds, ended, pieces, size)
    else:
        cause = call.cause if call else None
        of_token = bool(settings and is_about_user_token(settings, outcome, cause))
        name, reason = request.params.get("name"), explained(outcome, reason or cause)
        failed = Failed(method, tool, name, caller, request_id, outcome, reason, seconds, sent, path, of_token)
        reason = usage.count_failure(failed)
    report, cancelled = call.guard_report if call else None, control.cancelled
    if report:
        usage.count_guards(report, outcome)
        if tool and (report.blocked_by or report.masked):
            usage.note_intervention(report, tool, caller, request_id, reason)
    method = request.job.method if request.job else method
    audit(method, caller, path, tool, request_id, outcome, seconds, reason, report, sent=sent, cancelled=cancelled)
