"""The one line that each call leaves. It holds no argument, result or credential."""

from datetime import UTC, datetime
from typing import Any

from bundlegate.auth.callers import Caller
from bundlegate.catalog.tools import Tool
from bundlegate.jsontext import encode
from bundlegate.logs import write_soon
from bundlegate_contract.audit_schema import AuditLine
from bundlegate_contract.outcome_schema import Outcome

_EVENTS: dict[str, Any] = {
    "tools/call": "tool_call",
    "prompts/get": "prompt_get",
    "resources/read": "resource_read",
    "resources/subscribe": "resource_subscribe",
    "resources/unsubscribe": "resource_unsubscribe",
    "completion/complete": "completion",
}


def audit(
    method: str,
    caller: Caller,
    path: str,
    tool: Tool | None,
    request_id: str,
    outcome: Outcome,
    seconds: float,
    *,
    sent: bool,
    cancelled: bool,
) -> None:
    # The name of an unknown tool is the caller's own text, and could be anything that it holds.
    line = AuditLine(
        time=datetime.now(UTC),
        level="info",
        event=_EVENTS[method],
        caller=caller.subject,
        path=path,
        bundle=tool.bundle_id if tool else None,
        tool=tool.name if tool else None,
        version=tool.version if tool else None,
        outcome=outcome,
        sent=sent,
        cancelled=cancelled,
        duration_millis=int(seconds * 10_000) / 10,
        request_id=request_id,
    )
    write_soon(encode(line))
