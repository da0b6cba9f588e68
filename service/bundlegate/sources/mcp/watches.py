"""A session's subscriptions to resources, which are made again when the session is."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from bundlegate.net.failures import UpstreamError
from bundlegate.protocol.messages import Incoming
from bundlegate.sources.mcp.links import Link, UpstreamRequest
from bundlegate.sources.peers import Channel, Peer

if TYPE_CHECKING:
    from bundlegate.sources.mcp.session import Session

_UPDATED = "notifications/resources/updated"
_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
_MAX_WATCHES, _MAX_OF_A_CLIENT = 2000, 200
_FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.25, 30.0


class TooManyWatchesError(Exception):
    pass


class _Watch(NamedTuple):
    stream: Channel
    may_read: Callable[[str], bool]
    peer_key: Any
    since: float
    listening: "asyncio.Task[None] | None"
    """In 2026-07-28 each is a request of its own."""


async def keep_listening(
    session: "Session",
    wanted: dict[str, Any],
    headers: Mapping[str, str],
    on_notification: Callable[[str, dict[str, Any]], None],
) -> Incoming:
    """Holds a subscriptions/listen open. It ends only with the server's refusal."""
    pause = _FIRST_PAUSE_SECONDS
    while True:
        started = time.monotonic()
        with contextlib.suppress(UpstreamError):
            link, visit = (await session.opened()).link, UpstreamRequest(headers, on_notification=on_notification)
            answer = await session.request(link, "subscriptions/listen", {"notifications": wanted}, visit)
            if answer.has_failed:
                return answer
        pause = (
            _FIRST_PAUSE_SECONDS
            if time.monotonic() - started > _MAX_PAUSE_SECONDS
            else min(pause * 2, _MAX_PAUSE_SECONDS)
        )
        await asyncio.sleep(pause)


class Watches:
    __slots__ = ("_by_uri", "_session")

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._by_uri: dict[str, dict[Any, _Watch]] = {}

    @property
    def has_listeners(self) -> bool:
        return any(watch.stream.is_open for watches in self._by_uri.values() for watch in watches.values())

    async def add(self, peer: Peer, visit: UpstreamRequest) -> Incoming | None:
        """The server's answer, where there is one to pass on. Raises UpstreamError or TooManyWatchesError."""
        uri, key, session = peer.params["uri"], _key_of(peer), self._session
        if key in self._by_uri.get(uri, ()):
            return None
        self._require_room(peer)
        link = (await session.prepared(peer, visit.headers)).link
        answer, listening = None, None
        if session.is_stateless:
            listening = await self._listening(uri, peer, visit)
            if listening.done():
                refusal: Incoming = listening.result()
                return refusal
        else:
            await link.hear()
            if (answer := await session.visit("resources/subscribe", {"uri": uri}, visit)).has_failed:
                return answer
        self._forget(uri, key)  # the same request may have come twice at once
        self._by_uri.setdefault(uri, {})[key] = _Watch(
            peer.stream, peer.may_read, peer.key, time.monotonic(), listening
        )
        if peer.when_gone:
            peer.when_gone(lambda: self.remove(uri, key))
        return answer

    def _require_room(self, peer: Peer) -> None:
        owners = [watch.peer_key for watches in self._by_uri.values() for watch in watches.values()]
        if len(owners) >= _MAX_WATCHES or owners.count(peer.key) >= _MAX_OF_A_CLIENT:
            raise TooManyWatchesError(
                f"a client may have {_MAX_OF_A_CLIENT} subscriptions, and a session {_MAX_WATCHES}"
            )

    async def _listening(self, uri: str, peer: Peer, visit: UpstreamRequest) -> "asyncio.Task[Any]":
        """Once the server has acknowledged it, or has refused."""
        acknowledged = asyncio.get_running_loop().create_future()
        stream, may_read = peer.stream, peer.may_read

        def notified(method: str, params: dict[str, Any]) -> None:
            if method == _UPDATED and _is_about(params, uri):
                stream.notify(_UPDATED, {"uri": _told(params["uri"], uri, may_read)})
            elif method == _ACKNOWLEDGED and not acknowledged.done():
                acknowledged.set_result(None)

        wanted = {"resourceSubscriptions": [uri]}
        task = self._session.tasks.spawn(keep_listening(self._session, wanted, visit.headers, notified))
        visit.mark_sent()
        try:
            await asyncio.wait([task, acknowledged], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            task.cancel()
            raise
        return task

    def drop(self, peer: Peer) -> None:
        self.remove(peer.params["uri"], _key_of(peer))

    def remove(self, uri: str, key: Any) -> None:
        if self._forget(uri, key) and uri not in self._by_uri:
            self._send_unasked("resources/unsubscribe", uri)

    def remove_where(self, is_over: Callable[[Any, bool, float], bool]) -> None:
        """It is given the client, whether that has a stream, and when it subscribed."""
        for uri, watches in list(self._by_uri.items()):
            for key, watch in list(watches.items()):
                if is_over(watch.peer_key, watch.stream.is_open, watch.since):
                    self.remove(uri, key)

    def _forget(self, uri: str, key: Any) -> bool:
        if (watch := self._by_uri.get(uri, {}).pop(key, None)) is None:
            return False
        if not self._by_uri[uri]:
            del self._by_uri[uri]
        if watch.listening:
            watch.listening.cancel()
        return True

    def renew(self) -> None:
        for uri in self._by_uri:
            self._send_unasked("resources/subscribe", uri)

    def _send_unasked(self, method: str, uri: str) -> None:
        session = self._session

        async def send(link: Link) -> None:
            async with asyncio.timeout(_MAX_PAUSE_SECONDS):
                await link.hear()
                await session.request(link, method, {"uri": uri}, UpstreamRequest(link.headers))

        if session.current and not session.is_stateless:
            session.tasks.spawn(send(session.current.link))

    def updated(self, params: dict[str, Any]) -> None:
        """Before 2026-07-28, where one subscription of the session serves all its clients."""
        updates = {
            (key, _told(params["uri"], uri, watch.may_read)): watch.stream
            for uri, watches in self._by_uri.items()
            if _is_about(params, uri)
            for key, watch in watches.items()
        }
        for (_, uri), stream in updates.items():
            stream.notify(_UPDATED, {"uri": uri})


def _told(updated: str, subscribed: str, may_read: Callable[[str], bool]) -> str:
    """A subscriber does not learn the name of a part that it may not read, only that its resource has changed."""
    return updated if updated == subscribed or may_read(updated) else subscribed


def _key_of(peer: Peer) -> Any:
    return peer.when_gone or peer.key


def _is_about(params: dict[str, Any], uri: str) -> bool:
    """A server may name a part of the resource."""
    updated = params.get("uri")
    return isinstance(updated, str) and (
        updated == uri or updated.startswith((uri.rstrip("/") + "/", uri + "#", uri + "?"))
    )
