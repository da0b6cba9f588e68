"""Decides which session with a server a caller's request takes, so that callers stay apart."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import TypeVar

from bundlegate.net.failures import DroppedError, UpstreamError
from bundlegate.protocol import capabilities
from bundlegate.sources.mcp.links import ForgottenError, StatusError, UpstreamRequest
from bundlegate.sources.mcp.opening import RefusedError
from bundlegate.sources.mcp.pool import Pool, SessionKey
from bundlegate.sources.mcp.session import Session, Terms
from bundlegate.sources.peers import ClientKey, Peer
from bundlegate_contract.config_schema import BundleConfig

Outcome = TypeVar("Outcome")

_MAX_SESSIONS, _MAX_PROCESSES = 2000, 16
_SWEEPS_PER_IDLE_TIME = 10
_CLOSING_SECONDS = 3


class Sessions:
    def __init__(self, bundle: BundleConfig, terms: Terms, on_change: Callable[[str | None], None]) -> None:
        self._bundle = bundle
        self._terms = terms
        self._on_change = on_change
        # A program has several clients, and some servers list more tools to a client that can be asked.
        self.allowed_flags = capabilities.ALL
        if terms.is_program and not bundle.callers_roots:
            self.allowed_flags &= ~capabilities.ROOTS
        self.lister = Session(terms, self.allowed_flags, None, on_change, is_private=False)
        self.lister.headers = bundle.headers
        most = bundle.max_sessions or (_MAX_PROCESSES if terms.is_program else _MAX_SESSIONS)
        self.pool = Pool(most, bundle.session_idle_millis / 1000)
        self._forwarded = bundle.forward_headers
        self._sweeper: asyncio.TimerHandle | None = None

    async def run(self, peer: Peer, visit: UpstreamRequest, work: Callable[[Session], Awaitable[Outcome]]) -> Outcome:
        """Does it again only where the server cannot have run it, or where that does no harm.

        Raises UpstreamError or PoolFullError.
        """
        may_reopen, may_repeat = True, bool(visit.call and visit.call.tool.read_only and not self._terms.is_program)
        while True:
            session, key = await self._chosen(peer, visit)
            visit.session = session
            session.acquire()
            try:
                return await work(session)
            except ForgottenError:
                visit.mark_sent(False)
                if not may_reopen:
                    raise
                may_reopen = False
            except DroppedError:
                if not may_repeat:
                    raise
                may_repeat = False
            except (RefusedError, StatusError) as error:
                if key is None or visit.is_sent or not await self._has_no_handshake(session, error):
                    raise
                self._terms.opener.shakes_hands = False
                self.pool.close(key)
            finally:
                session.release()

    async def _has_no_handshake(self, session: Session, error: UpstreamError) -> bool:
        """A refusal may be about one caller's headers, and must then not cost the others their sessions."""
        if not (_is_refusal(error) and self._terms.opener.speaks_stateless) or session.current or session.is_stateless:
            return False
        if self._terms.is_program or not self._terms.opener.shakes_hands:
            return True
        trial = Session(self._terms, 0, False, self._hint, is_private=False)
        trial.headers = self._bundle.headers
        try:
            await trial.opened()
        except UpstreamError as second:
            return _is_refusal(second)
        finally:
            trial.close()
        return False

    async def _chosen(self, peer: Peer, visit: UpstreamRequest) -> tuple[Session, SessionKey | None]:
        """A server that has both eras is spoken to in the caller's, in which its questions need no translation."""
        opener, is_program, lister = self._terms.opener, self._terms.is_program, self.lister
        is_anybody = is_program and (self._bundle.shared or peer.key.caller is None)
        if not lister.current and (opener.speaks_stateless is None or is_anybody or self._is_stateless(peer)):
            await lister.opened()
        stateless = self._is_stateless(peer)
        if self._bundle.shared or ((is_anybody or (stateless and not is_program)) and lister.is_stateless == stateless):
            return lister, None
        if is_program:
            key, flags = SessionKey(ClientKey(peer.key.caller, None, None), stateless), self.allowed_flags
        else:
            key, flags = SessionKey(peer.key, (stateless, self.variant_of(peer, visit))), peer.flags
        self._sweeper = self._sweeper or self._next_sweep()
        return self.pool.get(
            key, lambda: Session(self._terms, flags, stateless, self._hint, is_private=not is_program)
        ), key

    def variant_of(self, peer: Peer, visit: UpstreamRequest) -> Hashable:
        """What sets the sessions of one client apart.

        One token may stand for many people, whom only a forwarded header tells apart.
        """
        if self._terms.is_program:
            return None
        names = (*self._bundle.identity_headers, *(() if peer.key.session else self._forwarded))
        return peer.flags, *map(visit.headers.get, names)

    @property
    def has_calls(self) -> bool:
        return any(session.calls for session in (self.lister, *self.pool))

    def _is_stateless(self, peer: Peer) -> bool:
        opener = self._terms.opener
        return bool(opener.speaks_stateless) and (peer.is_stateless or not opener.shakes_hands)

    def _hint(self, _what: str | None) -> None:
        """What changes in one caller's session may be that caller's alone, so no other is told unless it shows."""
        self._on_change(None)

    def _next_sweep(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(self.pool.idle_seconds / _SWEEPS_PER_IDLE_TIME, self._sweep)

    def _sweep(self) -> None:
        self.pool.close_idle()
        self._sweeper = self._next_sweep() if len(self.pool) else None

    def drop_stale_watches(self, session: Session) -> None:
        since = time.monotonic() - self.pool.idle_seconds
        session.watches.remove_where(lambda _client, is_open, made_at: not is_open and made_at < since)

    def of(self, client: ClientKey) -> list[Session]:
        return [self.pool[key] for key in self.pool.of(client)]

    def end(self, client: ClientKey) -> None:
        """A process is its caller's, and outlasts the caller's client sessions."""
        for key in self.pool.of(client):
            self.pool.close(key)
        for session in (self.lister, *(self.pool if self._terms.is_program else ())):
            session.watches.remove_where(lambda owner, _is_open, _made_at: owner == client)

    async def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
        for session in (self.lister, *self.pool):
            session.close(now=True)
        await self._terms.closings.finish(_CLOSING_SECONDS)


def _is_refusal(error: UpstreamError) -> bool:
    return isinstance(error, RefusedError) or (isinstance(error, StatusError) and error.reply.status in (400, 404, 405))
