"""Finds the call that a `notifications/cancelled` means. It knows only this replica's calls."""

from collections.abc import Hashable

from bundlegate.gateway.calls.control import CallControl
from bundlegate.gateway.calls.pipeline import Context


def call_key(context: Context, client_host: str | None, request_id: str | int) -> Hashable:
    """Each client counts its ids from the start, so an id alone tells nobody apart."""
    headers, caller, resource = context.headers, context.caller, context.resource
    session = headers.get(b"mcp-session-id")
    origin = None if session else client_host
    return request_id, session, caller.subject, caller.claims.get("iss"), origin, resource.path


class Cancellations:
    def __init__(self) -> None:
        self._running: dict[Hashable, set[CallControl]] = {}

    def add(self, key: Hashable, control: CallControl) -> None:
        self._running.setdefault(key, set()).add(control)

    def remove(self, key: Hashable, control: CallControl) -> None:
        self._running[key].remove(control)
        if not self._running[key]:
            del self._running[key]

    def cancel(self, key: Hashable) -> None:
        """Where clients share a token, have no session and use the same id, it could be anyone's: none is cancelled."""
        if len(controls := self._running.get(key, ())) == 1:
            next(iter(controls)).cancel()
