"""Sends a call to its Tool Service. Only a read is ever sent a second time."""

from bundlegate.net.call_client import CallClient
from bundlegate.net.egress import Egress
from bundlegate.net.failures import DroppedError
from bundlegate.protocol.results import RESULT_MEDIA_TYPE, Completion
from bundlegate.sources.call_headers import CallHeaders
from bundlegate.sources.replies import Replies
from bundlegate.sources.seam import Call
from bundlegate.sources.secrets import Secrets
from bundlegate.sources.tool_service.events import ReplyEvents
from bundlegate_contract.config_schema import BundleConfig, Limits

_HEADERS = {
    "Content-Type": "application/json",
    "Accept": f"application/json, {RESULT_MEDIA_TYPE};q=0.9, text/event-stream;q=0.9, */*;q=0.8",
}


class Executor:
    def __init__(self, bundle: BundleConfig, egress: Egress, limits: Limits) -> None:
        self._client = CallClient(egress)
        self._headers = CallHeaders(bundle, _HEADERS)
        self._replies = Replies("Tool Service", limits.max_json_depth, Secrets(bundle.headers.items()))
        self._limits = limits

    async def execute(self, call: Call) -> Completion:
        try:
            return await self._attempt(call)
        except DroppedError:
            if not call.tool.read_only:
                raise
        return await self._attempt(call)

    async def close(self) -> None:
        await self._client.close()

    async def _attempt(self, call: Call) -> Completion:
        limits = self._limits
        events = ReplyEvents(call, limits.max_json_depth)
        reply = await self._client.send(
            "POST",
            call.tool.binding,
            self._headers.of(call),
            call.arguments,
            limits.max_reply_bytes,
            account=call.account,
            on_sent=call.mark_sent,
            on_success=call.mark_done,
            on_event=events.take,
        )
        return self._replies.completion_of(events.as_plain(reply), call, call.tool.binding)
