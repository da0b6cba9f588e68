"""Remembers which clients of a session have subscribed to which resources, and tells them of updates."""

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from bundlegate.sources.peers import Channel, ClientKey, Peer

UPDATED = "notifications/resources/updated"
_MAX_OF_A_SESSION, _MAX_OF_A_CLIENT = 2000, 200


class TooManySubscriptionsError(Exception):
    pass


class Subscription(NamedTuple):
    """One client's subscription to one resource."""

    uri: str
    client: ClientKey
    stream: Channel
    may_read: Callable[[str], bool]
    made_at: float

    @classmethod
    def of(cls, peer: Peer) -> "Subscription":
        return cls(peer.params["uri"], peer.key, peer.stream, peer.may_read, time.monotonic())

    def uri_to_report(self, update: dict[str, Any]) -> str | None:
        """Returns None if the update is about another resource.

        A server may name a part of the resource, such as `docs://a/b` for `docs://a`. A subscriber that may not read
        that part does not learn its name, and is told only that its own resource has changed.
        """
        updated, uri = update.get("uri"), self.uri
        if isinstance(updated, str) and updated.startswith((uri.rstrip("/") + "/", uri + "#", uri + "?")):
            return updated if self.may_read(updated) else uri
        return uri if updated == uri else None


class Subscriptions:
    __slots__ = ("_by_uri", "_on_unwatched")

    def __init__(self, on_unwatched: Callable[[str], None]) -> None:
        """`on_unwatched` is given a URI that has lost its last subscriber."""
        self._on_unwatched = on_unwatched
        self._by_uri: dict[str, dict[Any, tuple[Subscription, asyncio.Task[Any] | None]]] = {}

    @property
    def uris(self) -> list[str]:
        return list(self._by_uri)

    @property
    def has_listeners(self) -> bool:
        return any(subscription.stream.is_open for _, subscription in self._all())

    def has(self, peer: Peer) -> bool:
        return _key_of(peer) in self._by_uri.get(peer.params["uri"], ())

    def require_room(self, peer: Peer) -> None:
        clients = [subscription.client for _, subscription in self._all()]
        if len(clients) >= _MAX_OF_A_SESSION or clients.count(peer.key) >= _MAX_OF_A_CLIENT:
            raise TooManySubscriptionsError(
                f"a client may have {_MAX_OF_A_CLIENT} subscriptions, and a session {_MAX_OF_A_SESSION}"
            )

    def add(self, peer: Peer, listening: "asyncio.Task[Any] | None") -> None:
        """In 2026-07-28 each subscription is a request of its own, which the task `listening` holds open."""
        subscription, key = Subscription.of(peer), _key_of(peer)
        self._forget(subscription.uri, key)  # The same request may have come twice at once.
        self._by_uri.setdefault(subscription.uri, {})[key] = subscription, listening
        if peer.when_gone:
            peer.when_gone(lambda: self._remove(subscription.uri, key))

    def drop(self, peer: Peer) -> None:
        self._remove(peer.params["uri"], _key_of(peer))

    def remove_where(self, is_over: Callable[[Subscription], bool]) -> None:
        for key, subscription in list(self._all()):
            if is_over(subscription):
                self._remove(subscription.uri, key)

    def on_updated(self, update: dict[str, Any]) -> None:
        """Is called before 2026-07-28, where one subscription of the session serves all its clients."""
        streams = {
            (key, uri): subscription.stream
            for key, subscription in self._all()
            if (uri := subscription.uri_to_report(update))
        }
        for (_, uri), stream in streams.items():
            stream.notify(UPDATED, {"uri": uri})

    def _all(self) -> Iterator[tuple[Any, Subscription]]:
        return (
            (key, subscription)
            for subscriptions in self._by_uri.values()
            for key, (subscription, _) in subscriptions.items()
        )

    def _remove(self, uri: str, key: Any) -> None:
        if self._forget(uri, key) and uri not in self._by_uri:
            self._on_unwatched(uri)

    def _forget(self, uri: str, key: Any) -> bool:
        if (entry := self._by_uri.get(uri, {}).pop(key, None)) is None:
            return False
        if not self._by_uri[uri]:
            del self._by_uri[uri]
        if listening := entry[1]:
            listening.cancel()
        return True


def _key_of(peer: Peer) -> Any:
    """In 2026-07-28 a subscription belongs to the stream that asked for it, and before that to the client."""
    return peer.when_gone or peer.key
