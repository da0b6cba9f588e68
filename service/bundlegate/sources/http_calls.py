"""Sends a call over HTTP, for any kind of source. Only a read is ever sent a second time."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Protocol

from yarl import URL

from bundlegate.net.call_client import CallClient
from bundlegate.net.egress import Egress
from bundlegate.net.events import EventHandler
from bundlegate.net.failures import DroppedError
from bundlegate.net.replies import Reply
from bundlegate.protocol.results import Completion
from bundlegate.sources.bundle_secrets import sent_values
from bundlegate.sources.call_headers import CallHeaders
from bundlegate.sources.oauth_tokens import Tokens
from bundlegate.sources.replies import Replies
from bundlegate.sources.seam import Call
from bundlegate.sources.secrets import Secrets
from bundlegate_contract.config_schema import BundleConfig, Limits


class Events(Protocol):
    """Reads one reply, if that is an event stream."""

    def take(self, name: str, data: str) -> bool:
        """False ends the stream."""

    def as_plain(self, reply: Reply) -> Reply:
        """The reply that the stream stands for. Any other reply stays as it is."""


class HttpCalls:
    def __init__(
        self,
        bundle: BundleConfig,
        egress: Egress,
        tokens: Tokens | None,
        limits: Limits,
        noun: str,
        default_headers: dict[str, str],
    ) -> None:
        self._client = CallClient(egress)
        self._headers = CallHeaders(bundle, default_headers)
        self._sent_values = tuple(sent_values(bundle))
        self._replies = Replies(noun, limits.max_json_depth, Secrets(self._sent_values))
        self._tokens = tokens
        self._limits = limits

    async def send(
        self,
        call: Call,
        method: str,
        url: str | URL,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        events: Callable[[Call, int], Events] | None = None,
        keys: tuple[str, ...] = (),
    ) -> Completion:
        """Raises UpstreamError or OverBudgetError.

        A `URL` is sent as it is, so make it with encoded=True. `headers` win over the default ones, and lose to the
        bundle's. `events` is given the call and the depth to which JSON may nest. `keys` are secrets in the
        request, whatever names they have there.
        """
        limits, tokens = self._limits, self._tokens
        may_resend = may_change_token = call.tool.read_only
        while True:
            sent = self._headers.of(call, headers)
            reader = events(call, limits.max_json_depth) if events else None
            on_event: EventHandler | None = reader.take if reader else None
            if token := await tokens.get() if tokens else None:
                sent["Authorization"] = token.header
                on_event = on_event and _without_secrets(on_event, token.secrets)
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
                    on_event=on_event,
                )
            except DroppedError:
                if not may_resend:
                    raise
                may_resend = False
                continue
            if not (reply.status == 401 and tokens and token and tokens.drop(token) and may_change_token):
                break
            may_change_token = False
        replies = self._replies.hiding(token.secrets) if token else self._replies
        if keys:
            replies = replies.hiding(_with_keys(self._sent_values, (*keys, token.header) if token else keys))
        if method == "HEAD" and reply.status < 300:
            return replies.completion_of_head(reply)
        return await replies.completion_of(reader.as_plain(reply) if reader else reply, call, url)

    async def close(self) -> None:
        await self._client.close()


@lru_cache(maxsize=64)
def _with_keys(values: tuple[tuple[str, str], ...], keys: tuple[str, ...]) -> Secrets:
    return Secrets([*values, *(("Authorization", key) for key in keys)])


def _without_secrets(on_event: EventHandler, secrets: Secrets) -> EventHandler:
    return lambda name, data: on_event(name, secrets.hidden_in_text(data))
