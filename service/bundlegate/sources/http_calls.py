"""Sends a call over HTTP, for any kind of source. Only a read is ever sent a second time."""

from collections.abc import Callable, Mapping
from typing import Protocol

from yarl import URL

from bundlegate.net.call_client import CallClient
from bundlegate.net.egress import Egress
from bundlegate.net.failures import DroppedError
from bundlegate.net.replies import Reply
from bundlegate.protocol.results import Completion
from bundlegate.sources.call_headers import CallHeaders
from bundlegate.sources.expected import Expected
from bundlegate.sources.interface import Call
from bundlegate.sources.oauth_tokens import Tokens
from bundlegate.sources.replies import Replies
from bundlegate.sources.secrets import Secrets
from bundlegate_contract.config_schema import Limits


class Events(Protocol):
    """Reads one reply, if that is an event stream."""

    def take(self, name: str, data: bytes) -> bool:
        """False ends the stream."""

    def as_plain(self, reply: Reply) -> Reply:
        """The reply that the stream stands for. Any other reply stays as it is."""


class HttpCalls:
    def __init__(
        self, egress: Egress, headers: CallHeaders, tokens: Tokens | None, secrets: Secrets, limits: Limits, noun: str
    ) -> None:
        self._client = CallClient(egress)
        self._headers = headers
        self._replies = Replies(noun, limits.max_json_depth)
        self._tokens = tokens
        self._secrets = secrets
        self._limits = limits

    async def send(
        self,
        call: Call,
        method: str,
        url: str | URL,
        headers: Mapping[str, str] | None,
        body: bytes | None,
        expected: Expected,
        events: Callable[[Call, int], Events] | None = None,
    ) -> Completion:
        """Raises UpstreamError or OverBudgetError.

        A `URL` is sent as it is, so make it with encoded=True. `headers` win over the default ones, and lose to the
        bundle's. `events` is given the call and the depth to which JSON may nest.
        """
        limits, tokens, call.secrets = self._limits, self._tokens, self._secrets
        may_resend = may_change_token = call.tool.read_only
        while True:
            sent = self._headers.of(call, headers)
            reader = events(call, limits.max_json_depth) if events else None
            if token := await tokens.get() if tokens else None:
                sent["Authorization"] = token.header
            try:
                reply = await self._client.send(
                    method,
                    url,
                    sent,
                    body,
                    limits.max_reply_bytes,
                    account=call.account,
                    on_sent=call.mark_sent,
                    on_success=call.mark_done,
                    on_event=reader.take if reader else None,
                )
            except DroppedError:
                if not may_resend:
                    raise
                may_resend = False
                continue
            if not (reply.status == 401 and tokens and token and tokens.drop(token) and may_change_token):
                break
            may_change_token = False
        if method == "HEAD" and reply.status < 300:
            return self._replies.completion_of_head(reply, call, url, expected)
        return await self._replies.completion_of(reader.as_plain(reply) if reader else reply, call, url, expected)

    async def close(self) -> None:
        await self._client.close()
