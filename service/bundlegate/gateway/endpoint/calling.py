"""Takes one request through the pipeline, with its progress, its cancellation and its way back to the client."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from msgspec import Struct

from bundlegate.catalog.policy import PlacedTool
from bundlegate.core.payloads import Payload
from bundlegate.gateway.calls.control import CallControl
from bundlegate.gateway.calls.pipeline import Context, Pipeline
from bundlegate.gateway.endpoint.cancellations import Cancellations, call_key
from bundlegate.gateway.endpoint.clients import ClientChannel, Clients, client_key, flags_in
from bundlegate.gateway.endpoint.pending_reply import PendingReply, WaitingReplies
from bundlegate.gateway.endpoint.streams import Stream
from bundlegate.net.connection import Connection
from bundlegate.protocol import meta_keys, versions
from bundlegate.protocol.capabilities import flags_of
from bundlegate.protocol.requests import progress_token_of
from bundlegate.sources.peers import ClientKey, Peer, Successor


class Exchange(Struct):
    """One HTTP request, as its messages see it."""

    context: Context
    connection: Connection
    client_host: str | None
    reply: PendingReply

    @property
    def client(self) -> ClientKey:
        return client_key(self.context.caller, self.context.headers, self.client_host)


class Calling:
    def __init__(
        self, pipeline: Pipeline, relaying: Mapping[str, object], may_read: Callable[[Stream, str], bool]
    ) -> None:
        """`may_read` is asked at each update of a resource, since a reload can take it from a subscriber."""
        self.waiting_replies = WaitingReplies()
        self.cancellations = Cancellations()
        self.clients = Clients()
        self._may_read = may_read
        self._pipeline, self._relaying = pipeline, relaying

    def configure(self, pipeline: Pipeline, relaying: Mapping[str, object]) -> None:
        """`relaying` has the sources that speak to callers, by the ids of their bundles."""
        for bundle_id, source in relaying.items():
            if (earlier := self._relaying.get(bundle_id, source)) is not source and isinstance(source, Successor):
                source.take_over_from(earlier)
        self._pipeline = pipeline
        self._relaying = relaying

    async def call(self, placed: PlacedTool | None, payload: Payload, version: str, exchange: Exchange) -> bytes | None:
        """None is no response."""
        context, reply = exchange.context, exchange.reply
        message = payload.value
        token = progress_token_of(message["params"])
        control = CallControl(None if token is None else reply.progress_reporter(token))
        key, peer = None, None
        on_hang_up: Callable[[], None] | None = control.cancel
        if version != versions.STATELESS:
            self.cancellations.add(key := call_key(context, exchange.client_host, message["id"]), control)
            on_hang_up = None
        if placed and placed.tool.bundle_id in self._relaying:
            peer, channel = self._peer(message["method"], message["params"], version, exchange)
            on_hang_up = on_hang_up or channel.hang_up
        if on_hang_up:
            exchange.connection.when_hung_up(on_hang_up)
        self.waiting_replies.add(reply)
        try:
            outcome, result = await self._pipeline.call(placed, payload, version, context, control, peer)
        finally:
            if key:
                self.cancellations.remove(key, control)
        if outcome == "cancelled" and reply.can_be_events:
            reply.begin()  # a stream can end without a response, as MCP asks, and a JSON reply cannot
            return None
        return result

    async def subscribe(
        self, placed: PlacedTool, uri: str, stream: Stream, payload: Payload, exchange: Exchange
    ) -> None:
        """For a subscriptions/listen. Raises RpcError."""
        params = {"uri": uri, "_meta": payload.value["params"]["_meta"]}
        peer, _ = self._peer("resources/subscribe", params, versions.STATELESS, exchange)
        peer.stream = ClientChannel(
            self.clients, peer.key, 0, lambda: stream if self._may_read(stream, uri) else None, stream.meta
        )
        # The stream must begin with its acknowledgement, and may carry only what was asked for.
        peer.reply, peer.log_level = ClientChannel(self.clients, peer.key, 0, lambda: None), None
        peer.when_gone, peer.may_read = stream.on_end.append, partial(self._may_read, stream)
        await self._pipeline.call(placed, payload, versions.STATELESS, exchange.context, CallControl(), peer)

    def _peer(
        self, method: str, params: dict[str, Any], version: str, exchange: Exchange
    ) -> tuple[Peer, ClientChannel]:
        clients, key, reply, path = self.clients, exchange.client, exchange.reply, exchange.context.resource.path
        if is_stateless := version == versions.STATELESS:
            flags, level = flags_of(params["_meta"][meta_keys.CAPABILITIES]), params["_meta"].get(meta_keys.LOG_LEVEL)
        else:
            flags, level = flags_in(key.session), clients.log_levels.get(key)

        def stream() -> Stream | None:
            streams = None if is_stateless else clients.streams.get((key, path))
            is_shut_out = streams and method == "resources/subscribe" and not self._may_read(streams[-1], params["uri"])
            return streams[-1] if streams and not is_shut_out else None

        channel = ClientChannel(clients, key, flags, lambda: reply)
        peer = Peer(
            method, params, key, is_stateless, flags, level, channel, ClientChannel(clients, key, flags, stream)
        )
        if method == "resources/subscribe":
            peer.may_read = lambda uri: (latest := stream()) is not None and self._may_read(latest, uri)
        return peer, channel
