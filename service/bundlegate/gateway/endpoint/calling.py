"""Takes one request through the pipeline, with its progress, its cancellation and its way back to the client."""

import hashlib
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any

from bundlegate.catalog.policy import PlacedTool
from bundlegate.gateway.calls.context import Context
from bundlegate.gateway.calls.control import CallControl
from bundlegate.gateway.calls.pipeline import Pipeline
from bundlegate.gateway.endpoint.clients import ClientChannel, Clients, client_key, flags_in
from bundlegate.gateway.endpoint.given_links import GivenLinks, holder_of
from bundlegate.gateway.endpoint.pending_reply import PendingReply, WaitingReplies
from bundlegate.gateway.endpoint.streams import Stream
from bundlegate.net.asgi import Pieces
from bundlegate.net.connection import Connection
from bundlegate.protocol import messages, meta_keys, versions
from bundlegate.protocol.capabilities import INPUT, LOG_LEVELS, flags_of
from bundlegate.protocol.requests import Request, progress_token_of
from bundlegate.sources.interface import Call
from bundlegate.sources.peers import ClientKey, Peer
from bundlegate_contract.config_schema import BundleConfig


class Exchange(Context):
    """One HTTP request, as its messages see it."""

    connection: Connection
    client_host: str | None
    reply: PendingReply
    calling: "Calling"
    subscriber: Stream | None = None
    """The stream of a subscriptions/listen, to which its subscriptions report."""

    @property
    def client(self) -> ClientKey:
        return client_key(self.caller, self.headers, self.client_host)

    def peer_of(self, call: Call) -> Peer:
        return self.calling.peer(call.request, self)

    def remember_links(self, call: Call, links: Iterable[tuple[str, str]], bundle: BundleConfig) -> None:
        client = self.client
        self.calling.links.add(client.caller, holder_of(client, self.caller, self.headers, bundle), call.tool, links)

    def key_of_call(self, request_id: object) -> Hashable:
        """Each client counts its ids from the start, so an id alone does not tell whose call it is."""
        caller, session = self.caller, self.headers.get(b"mcp-session-id")
        origin = None if session else self.client_host
        return request_id, session, caller.subject, caller.claims.get("iss"), origin, self.resource.path


class Calling:
    def __init__(self, pipeline: Pipeline, may_read: Callable[[Stream, str], bool]) -> None:
        """`may_read` is asked at each update of a resource, since a reload can take that right from a subscriber."""
        self.pipeline = pipeline
        self.waiting_replies = WaitingReplies()
        self.clients = Clients(pipeline.waiting.replica_id)
        self.links = GivenLinks()
        self._may_read = may_read
        self._running: dict[Hashable, list[CallControl]] = {}
        """The calls that a notifications/cancelled can name."""

    async def call(self, placed: PlacedTool | None, request: Request, exchange: Exchange) -> Pieces | None:
        """Gives the JSON of the result, or None if there is to be no response. Raises RpcError."""
        reply, token = exchange.reply, progress_token_of(request.params)
        control, key = CallControl(None if token is None else reply.progress_reporter(token)), None
        if request.version == versions.STATELESS:
            exchange.connection.when_hung_up(control.cancel)
        else:
            self._running.setdefault(key := exchange.key_of_call(_plain_id(request.id)), []).append(control)
        self.waiting_replies.add(reply)
        try:
            outcome, result = await self.pipeline.call(placed, request, exchange, control)
        finally:
            if key:
                self._running[key].remove(control)
                if not self._running[key]:
                    del self._running[key]
        if outcome == "cancelled" and reply.can_be_events:
            reply.begin()  # a stream can end without a response, as MCP asks, and a JSON reply cannot
            return None
        return result

    def cancel(self, request_id: object, exchange: Exchange) -> None:
        """If clients share a token, have no session and use the same id, the call could be anyone's, and none ends."""
        if len(controls := self._running.get(key := exchange.key_of_call(request_id), [])) == 1:
            controls[0].cancel()
        elif not controls and self.clients.link and b"mcp-session-id" in exchange.headers:
            self.clients.link.tell_all(_notice_of(key))

    def cancel_for_other_replica(self, notice: bytes) -> None:
        for key, controls in list(self._running.items()):
            if len(controls) == 1 and _notice_of(key) == notice:
                controls[0].cancel()

    def peer(self, request: Request, exchange: Exchange) -> Peer:
        clients, key, reply, path = self.clients, exchange.client, exchange.reply, exchange.resource.path
        method, params = request.method, request.params
        if is_stateless := request.version == versions.STATELESS:
            flags, level = flags_of(params["_meta"][meta_keys.CAPABILITIES]), params["_meta"].get(meta_keys.LOG_LEVEL)
        else:
            flags, level = flags_in(key.session), clients.log_levels.get(key)
        if exchange.subscriber:
            return self._subscriber(request, exchange.subscriber, key, flags)

        subscribed = params["uri"] if method == "resources/subscribe" else None

        def stream() -> Stream | None:
            streams = None if is_stateless else clients.streams.get((key, path))
            is_shut_out = streams and subscribed is not None and not self._may_read(streams[-1], subscribed)
            return streams[-1] if streams and not is_shut_out else None

        reply.expects_messages |= bool(flags & INPUT or level)
        in_reply = ClientChannel(clients, key, flags, lambda: reply)
        peer = Peer(key, is_stateless, flags, level, in_reply, ClientChannel(clients, key, flags, stream))
        if not is_stateless:
            exchange.connection.when_hung_up(in_reply.hang_up)
        if subscribed is not None:
            peer.may_read = lambda uri: (latest := stream()) is not None and self._may_read(latest, uri)
            peer.tell_of_loss = partial(self._log_loss, key, path, subscribed)
        return peer

    def _log_loss(self, key: ClientKey, path: str, uri: str, news: str) -> None:
        """Before 2026-07-28, MCP has no message for the end of a subscription."""
        streams, wanted = self.clients.streams.get((key, path)), self.clients.log_levels.get(key, "error")
        if streams and LOG_LEVELS.index(wanted) <= LOG_LEVELS.index("error"):
            params = {"level": "error", "logger": "bundlegate", "data": f"The subscription to {uri} {news}."}
            streams[-1].put(messages.notification("notifications/message", params))

    def _subscriber(self, request: Request, stream: Stream, key: ClientKey, flags: int) -> Peer:
        """The stream must begin with its acknowledgement, and may then carry only the updates that were asked for."""
        uri, may_read = request.params["uri"], partial(self._may_read, stream)
        closed = ClientChannel(self.clients, key, 0, lambda: None)
        updates = ClientChannel(self.clients, key, 0, lambda: stream if may_read(uri) else None, stream.meta)
        return Peer(key, True, flags, None, closed, updates, stream.on_end.append, may_read, lambda _news: stream.end())


def _notice_of(key: Hashable) -> bytes:
    return hashlib.sha256(repr(key).encode()).digest()


def _plain_id(request_id: Any) -> object:
    """An id such as 1.0 is kept as text, so that the response spells it in the same way."""
    return request_id if type(request_id) in (int, str) else float(bytes(request_id))
