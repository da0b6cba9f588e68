"""Holds the callers' sessions with one server, up to maxSessions, and closes those that are idle."""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from bundlegate.sources.mcp.session import Session
from bundlegate.sources.peers import ClientKey

_SPARED_SECONDS = 60


class PoolFullError(Exception):
    pass


class SessionKey(NamedTuple):
    client: ClientKey
    variant: Hashable
    """What else two requests must have in common to share a session, such as their era."""


class Pool:
    def __init__(self, max_sessions: int, idle_seconds: float) -> None:
        self.idle_seconds = idle_seconds
        self._max_sessions = max_sessions
        self._sessions: dict[SessionKey, Session] = {}

    def __len__(self) -> int:
        return len(self._sessions)

    def __iter__(self) -> Iterator[Session]:
        return iter(list(self._sessions.values()))

    def get(self, key: SessionKey, make: Callable[[], Session]) -> Session:
        """Returns the session of this key, which `make` creates if there is none. Raises PoolFullError."""
        if (session := self._sessions.get(key)) is None:
            if len(self._sessions) >= self._max_sessions:
                self.close(self._choose_to_evict(key.client))
            session = self._sessions[key] = make()
        return session

    def _choose_to_evict(self, newcomer: ClientKey) -> SessionKey:
        """The caller with the most sessions loses its least recently used, so that no caller can push the others out.

        A session that is not open goes first, and a busy one never. One that was used in the last minute goes only if
        its caller has several, and at least as many as the newcomer's caller will have.
        """
        counts = Counter(key.client.caller for key in self._sessions)
        counts[newcomer.caller] += 1
        spared_since = time.monotonic() - _SPARED_SECONDS
        candidates = {
            key: (session.current is not None, -counts[key.client.caller], session.used_at)
            for key, session in self._sessions.items()
            if not session.is_busy
            and (
                not session.current
                or session.used_at < spared_since
                or counts[key.client.caller] >= max(2, counts[newcomer.caller])
            )
        }
        if not candidates:
            raise PoolFullError(f"all {self._max_sessions} sessions with its MCP server are in use (maxSessions)")
        return min(candidates, key=candidates.__getitem__)

    def of(self, client: ClientKey) -> list[SessionKey]:
        return [key for key in self._sessions if key.client == client]

    def __getitem__(self, key: SessionKey) -> Session:
        return self._sessions[key]

    def close(self, key: SessionKey) -> None:
        """No new call gets that session, and it ends after those that it has."""
        if session := self._sessions.pop(key, None):
            session.close()

    def close_idle_of(self, is_over: Callable[[ClientKey], bool]) -> bool:
        """Closes the idle sessions of the clients that `is_over` picks, and returns whether a busy one is left."""
        keys = [key for key in self._sessions if is_over(key.client)]
        for key in keys:
            if not self._sessions[key].is_busy:
                self.close(key)
        return any(key in self._sessions for key in keys)

    def close_idle(self) -> None:
        idle_since = time.monotonic() - self.idle_seconds
        for key, session in list(self._sessions.items()):
            if session.used_at < idle_since and not session.is_busy:
                self.close(key)
