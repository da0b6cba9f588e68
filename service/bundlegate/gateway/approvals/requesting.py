"""Asks for a call's approval on the page, and tells `notifyUrl` of it."""

import asyncio
import secrets
import time
from datetime import UTC, datetime

from bundlegate.catalog.tools import Tool
from bundlegate.core import jsontext
from bundlegate.core.logs import log
from bundlegate.gateway.approvals.records import Held, Records, live_steps, new_step, terms_of
from bundlegate.gateway.state.store import Store, UnreadableError
from bundlegate.net.egress import Egress
from bundlegate.net.failures import UpstreamError
from bundlegate.net.fetching import fetch
from bundlegate_contract.approval_notification_schema import ApprovalNotification
from bundlegate_contract.approval_schema import Requester, Step, StoredApproval
from bundlegate_contract.config_schema import Guard

_NOTIFY_SECONDS = 10
_MAX_NOTIFY_REPLY_BYTES = 64 * 1024
_notifications: set[asyncio.Task[None]] = set()


class Requests:
    """Each method raises StoreError."""

    def __init__(self, store: Store, pages_url: str) -> None:
        self._store, self._pages_url = store, pages_url
        self.records = Records(store)

    def url_of(self, held: Held) -> str:
        return held.url(self._pages_url)

    async def open(
        self, caller: bytes, call: bytes, guards: list[Guard], requester: Requester, tool: Tool, arguments: str
    ) -> tuple[Held, list[Step]]:
        """Finds the request for this call, or makes it. It has a step for each guard, in their order."""
        terms = [terms_of(guard) for guard in guards]
        keys = [*map(".".join, zip(self._store.digests(caller), self._store.digests(caller + call), strict=True))]
        while True:
            held = await self._find(keys)
            known = live_steps(held.request, terms) if held else []
            # While a configuration is pending, its guard and the running one may have the same name and other terms.
            steps = [next((step for step in known if step.terms == each), None) or new_step(each) for each in terms]
            if held and all(step in known for step in steps):
                return held, steps
            if not (held and known):
                facts = {"caller": requester, "tool": tool.name, "bundle": tool.bundle_id, "arguments": arguments}
                fresh = {"format": 1, "nonce": secrets.token_hex(8), "requestedAt": time.time(), "steps": steps}
                request = StoredApproval.model_validate(facts | fresh)
                held = Held(held.key, held.entry, request) if held else Held(keys[0], None, request)
            if await self.records.replace(held, steps):
                new = {it.name: (it, step) for it, step in zip(guards, steps, strict=True) if step not in known}
                for guard, step in new.values():
                    self._announce(held, guard, step)

    async def _find(self, keys: list[str]) -> Held | None:
        """A request that was made before the key was rotated is under an earlier name."""
        for key in keys:
            try:
                if held := await self.records.get(key):
                    return held
            except UnreadableError:
                if key == keys[0]:
                    raise
        return None

    def _announce(self, held: Held, guard: Guard, step: Step) -> None:
        request, url = held.request, self.url_of(held)
        log("info", "approval_requested", id=held.id, tool=request.tool, guard=guard.name)
        if guard.approve and guard.approve.notify_url:
            notification = ApprovalNotification.model_construct(
                event="approval_requested",
                id=held.id,
                url=url,
                guard=guard.name,
                scopes=step.terms.scopes,
                tool=request.tool,
                bundle=request.bundle,
                caller=request.caller.name,
                expires_at=datetime.fromtimestamp(step.expires_at, UTC).isoformat(timespec="seconds"),
                text=f"A call waits for approval under the guard {guard.name}: {url}",
            )
            _notifications.add(task := asyncio.create_task(_notify(guard.approve.notify_url, notification)))
            task.add_done_callback(_notifications.discard)


async def _notify(url: str, notification: ApprovalNotification) -> None:
    headers, body = {"Content-Type": "application/json"}, jsontext.encode(notification)
    try:
        reply = await fetch(url, headers, Egress(), _MAX_NOTIFY_REPLY_BYTES, _NOTIFY_SECONDS, body)
        problem = f"it answered HTTP {reply.status}" if reply.status >= 300 else None
    except TimeoutError:
        problem = f"it gave no answer in {_NOTIFY_SECONDS} s"
    except UpstreamError as error:
        problem = str(error)
    if problem:
        log("warning", "approval_notice_failed", id=notification.id, guard=notification.guard, error=problem)
