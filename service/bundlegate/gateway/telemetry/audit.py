"""The one line that each call leaves. It holds no argument, result or credential."""

import asyncio
from datetime import UTC, datetime
from typing import Any

from bundlegate.catalog.tools import Tool
from bundlegate.core.jsontext import encode
from bundlegate.core.logs import write_soon
from bundlegate.protocol.callers import Caller
from bundlegate.sources.failure_reasons import FailureReason
from bundlegate_contract.audit_schema import AuditLine, UnauthorizedLine
from bundlegate_contract.outcome_schema import Outcome

_UNAUTHORIZED_PAUSE_SECONDS = 10
_EVENTS: dict[str, Any] = {
    "tools/call": "tool_call",
    "prompts/get": "prompt_get",
    "resources/read": "resource_read",
    "resources/subscribe": "resource_subscribe",
    "resources/unsubscribe": "resource_unsubscribe",
    "completion/complete": "completion",
}
AUDITED_METHODS = frozenset(_EVENTS)


def audit(
    method: str,
    caller: Caller,
    path: str,
    tool: Tool | None,
    request_id: str,
    outcome: Outcome,
    seconds: float,
    cause: FailureReason | None,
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
    if cause:
        line.reason = cause.reason
        if cause.status is not None:
            line.upstream_status = cause.status
        if cause.fields:
            line.fields = list(cause.fields)
    write_soon(encode(line))


class UnauthorizedLines:
    """Anybody can cause a 401, so their number must not decide the size of the log."""

    def __init__(self, pause_seconds: float = _UNAUTHORIZED_PAUSE_SECONDS) -> None:
        self._pause_seconds = pause_seconds
        self._untold: dict[tuple[str, str], int] = {}
        """By path and reason, during the pause after a line."""

    def note(self, path: str, reason: str) -> None:
        if (path, reason) in self._untold:
            self._untold[path, reason] += 1
        else:
            self._tell(path, reason, 1)

    def flush(self) -> None:
        for key in list(self._untold):
            self._end_pause(*key)

    def _tell(self, path: str, reason: str, count: int) -> None:
        now = datetime.now(UTC)
        line = UnauthorizedLine(time=now, level="warning", event="unauthorized", path=path, reason=reason, count=count)
        write_soon(encode(line))
        self._untold[path, reason] = 0
        asyncio.get_running_loop().call_later(self._pause_seconds, self._end_pause, path, reason)

    def _end_pause(self, path: str, reason: str) -> None:
        if count := self._untold.pop((path, reason), 0):
            self._tell(path, reason, count)
