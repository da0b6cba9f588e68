"""Counts a call that has ended, and writes its audit line."""

import time
from collections.abc import Sequence

from msgspec import Struct

from bundlegate.catalog.tools import Tool
from bundlegate.gateway.calls.context import Context
from bundlegate.gateway.calls.control import CallControl
from bundlegate.gateway.telemetry.audit import audit
from bundlegate.gateway.telemetry.failures import SUCCESSES, Failed, explained, is_about_user_token
from bundlegate.gateway.telemetry.usage import Usage
from bundlegate.protocol.requests import Request
from bundlegate.sources.failure_reasons import FailureReason
from bundlegate.sources.interface import Call
from bundlegate_contract.config_schema import BundleConfig
from bundlegate_contract.outcome_schema import Outcome


class CallRecord(Struct):
    """What is known of one call. The pipeline fills it in as far as the call gets."""

    request: Request
    context: Context
    control: CallControl
    tool: Tool | None
    started: float
    request_id: str = ""
    call: Call | None = None
    settings: BundleConfig | None = None
    outcome: Outcome = "aborted"
    reason: FailureReason | None = None
    """Why the call was refused with an error. Any other failure has its cause in `call`."""
    result: Sequence[bytes] = ()
    size: int = 0

    def write(self, usage: Usage) -> None:
        request, call, tool, outcome, request_id = self.request, self.call, self.tool, self.outcome, self.request_id
        method, caller, path, ended = request.method, self.context.caller, self.context.resource.path, time.monotonic()
        seconds, sent, reason = ended - self.started, bool(call and call.sent), self.reason
        if tool and outcome in SUCCESSES:
            usage.count(method, tool, outcome, seconds, ended, self.result, self.size)
        else:
            cause = call.cause if call else None
            of_token = bool(self.settings and is_about_user_token(self.settings, outcome, cause))
            name, reason = request.params.get("name"), explained(outcome, reason or cause)
            failed = Failed(method, tool, name, caller, request_id, outcome, reason, seconds, sent, path, of_token)
            reason = usage.count_failure(failed)
        report, cancelled = call.guard_report if call else None, self.control.cancelled
        if report:
            usage.count_guards(report, outcome)
            if tool and (report.blocked_by or report.masked):
                usage.note_intervention(report, tool, caller, request_id, reason)
        method = request.job.method if request.job else method
        audit(method, caller, path, tool, request_id, outcome, seconds, reason, report, sent=sent, cancelled=cancelled)
