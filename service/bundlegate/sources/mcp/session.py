"""One session with a server. It is opened on first use, and again whenever its link has ended."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from bundlegate.net.failures import NoConnectionError, UpstreamError
from bundlegate.protocol import messages, versions
from bundlegate.protocol.capabilities import INPUT, LOG_LEVELS, capabilities_of
from bundlegate.protocol.headers import NAMED_BY, mirrored
from bundlegate.protocol.messages import Incoming
from bundlegate.sources.mcp.dispatch import Dispatch
from bundlegate.sources.mcp.links import ForgottenError, Link, UpstreamRequest
from bundlegate.sources.mcp.opening import Opened, Opener, new_request_id, stateless_meta
from bundlegate.sources.mcp.tasks import Tasks
from bundlegate.sources.mcp.watches import Watches
from bundlegate.sources.peers import ClientKey, Peer

_FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS, _AWAITED_PAUSE_SECONDS = 0.1, 10.0, 2.0
_STEADY_SECONDS = 10
_PULSE_SECONDS = 30
_TELLING_SECONDS = 5
_POLL_SECONDS = 0.1
_serials = itertools.count(1)


@dataclass(frozen=True, slots=True, repr=False)
class Terms:
    """What all sessions of a bundle share."""

    opener: Opener
    is_program: bool
    owner_of: Callable[[ClientKey], Hashable]
    """A session that has served two owners passes on nothing that names no request."""
    decode: Callable[[bytes], Any]
    closings: Tasks

    @property
    def opening_seconds(self) -> float:
        """npx and uvx may first have to download the program."""
        return 120 if self.is_program else 10


class Session:
    def __init__(
        self,
        terms: Terms,
        flags: int,
        stateless: bool | None,
        on_change: Callable[[str | None], None],
        *,
        is_private: bool,
    ) -> None:
        """`stateless` is its era. Without one it is the session that reads the lists, and takes what the server has.

        A private session has one client.
        """
        self.used_at = time.monotonic()
        self.current: Opened | None = None
        self.calls = 0
        """The calls that need it: those under way, and those that wait for a person's answer between two rounds."""
        self.tasks = Tasks()
        self.watches = Watches(self)
        self.dispatch = Dispatch(
            self.tasks, terms.decode, on_change, self.watches.updated, is_private=is_private, owner_of=terms.owner_of
        )
        self.flags = flags
        self.headers: Mapping[str, str] = {}
        self._terms = terms
        self._era = stateless
        self._on_change = on_change
        self._is_private = is_private
        self._opening: asyncio.Task[Opened] | None = None
        self._log_level: str | None = None
        self._opened_at = self._not_before = self._heard_at = self._given_up_at = self._pause_seconds = 0.0
        self._serial = 0
        self._is_closing = self._is_closed = self._is_taking_pulse = False
        self._verdict: asyncio.Event | None = None
        """While the server seems to hang, new calls wait for this."""

    @property
    def is_stateless(self) -> bool:
        return self.current.link.version == versions.STATELESS if self.current else bool(self._era)

    @property
    def is_busy(self) -> bool:
        return bool(self.calls or self.dispatch.visits) or self.watches.has_listeners

    def acquire(self) -> None:
        """Until `release`, the gateway does not close the session."""
        self.calls += 1

    def release(self) -> None:
        self.calls -= 1
        self.used_at = time.monotonic()
        if self._is_closing:
            self.close()

    async def opened(self) -> Opened:
        """One caller who gives up does not end the opening that others wait for."""
        if self.current:
            return self.current
        if self._is_closed:
            raise ForgottenError("its session has been closed")
        if self._opening is None or self._opening.done():
            self._opening = self.tasks.spawn(self._open())
        await asyncio.wait([opening := self._opening])
        if opening.cancelled():
            raise NoConnectionError("its session has been closed")
        return opening.result()

    async def opened_afresh(self) -> Opened:
        """Without a session, nothing else would show that a server has changed its instructions or capabilities."""
        if (earlier := self.current) is None:
            return await self.opened()
        try:
            opened = await self._terms.opener.greeted_again(earlier, self.flags)
        except asyncio.CancelledError:
            self._suspect(earlier.link)
            raise
        if self.current is earlier:
            self.current = opened
        return opened

    async def _open(self) -> Opened:
        terms = self._terms
        if terms.is_program and (seconds := self._not_before - time.monotonic()) > 0:
            if seconds > _AWAITED_PAUSE_SECONDS:
                raise NoConnectionError(f"its program keeps failing, and is started again in {seconds:.0f} s")
            await asyncio.sleep(seconds)
        self._opened_at, self._log_level = time.monotonic(), None
        self.dispatch.forget_clients()
        try:
            async with asyncio.timeout(terms.opening_seconds):
                opened = await terms.opener.open(self, self.headers, self.flags, self._era)
        except (UpstreamError, TimeoutError) as error:
            self._back_off()
            if isinstance(error, TimeoutError):
                raise NoConnectionError(f"it did not open a session within {terms.opening_seconds} s") from None
            raise
        if not opened.link.is_alive:
            self._back_off()
            raise NoConnectionError("it ended the session that it had just opened")
        self.current, self._serial = opened, next(_serials) if opened.link.keeps_state else 0
        self.watches.renew()
        return opened

    def _back_off(self) -> None:
        now = time.monotonic()
        doubled = self._pause_seconds * 2 if now - self._opened_at < _STEADY_SECONDS else 0
        self._pause_seconds = min(_MAX_PAUSE_SECONDS, doubled or _FIRST_PAUSE_SECONDS)
        self._not_before = now + self._pause_seconds

    def heard(self, link: Link, message: Incoming, visit: UpstreamRequest | None) -> None:
        self._heard_at = time.monotonic()
        self.dispatch.heard(link, message, visit)

    def ended(self, link: Link) -> None:
        if self.current and link is self.current.link:
            self.current = None
            self._back_off()
            if not self._is_closed:
                self.tasks.spawn(self._revive())

    async def _revive(self) -> None:
        """Nobody may call, and yet the lists or a subscription need the server."""
        while not self.current and (self._era is None or self.watches.has_listeners):
            await asyncio.sleep(self._not_before - time.monotonic())
            with contextlib.suppress(UpstreamError):
                await self.opened()
        if self._era is None:
            self._on_change(None)

    async def visit(self, method: str, params: dict[str, Any], visit: UpstreamRequest) -> Incoming:
        """A caller's request. Raises UpstreamError or OverBudgetError."""
        assert visit.peer
        self.dispatch.add(visit)
        try:
            if self._verdict:
                visit.remark("it was silent, and had not answered earlier calls")
                await self._verdict.wait()
            if self.current is None:
                visit.remark("its program was still starting" if self._terms.is_program else "it opened no session")
            opened = await self.prepared(visit.peer, visit.headers)
            visit.remark("")
            visit.serial = self._serial
            return await self.request(opened.link, method, params, visit)
        finally:
            del self.dispatch.visits[visit]
            self.used_at = time.monotonic()

    async def prepared(self, peer: Peer, headers: Mapping[str, str]) -> Opened:
        if self._is_private:
            self.headers, self.dispatch.owner = headers, None if peer.is_stateless else (peer.stream, peer.log_level)
        opened = self.current or await self.opened()
        link = opened.link
        if link.version == versions.STATELESS:
            return opened
        if self._is_private:
            link.headers = headers
            # A server may end a session that misses its pings. Without a session, a stream is worth its connection
            # only if the client could get something from it.
            if link.keeps_state or self.flags & INPUT or peer.log_level or peer.stream.is_open:
                await link.hear()
        level, held = peer.log_level, self._log_level
        is_new = (
            level
            and level != held
            and (self._is_private or not held or LOG_LEVELS.index(level) < LOG_LEVELS.index(held))
        )
        if is_new and opened.can("logging"):
            await self.request(link, "logging/setLevel", {"level": level}, UpstreamRequest(headers))
            self._log_level = level
        return opened

    async def request(self, link: Link, method: str, params: dict[str, Any], visit: UpstreamRequest) -> Incoming:
        """Over an open link. Raises UpstreamError or OverBudgetError."""
        request_id, by_id = new_request_id(), self.dispatch.by_id
        while request_id in by_id:
            request_id = new_request_id()
        meta = params.get("_meta") or {}
        if link.version == versions.STATELESS:
            meta = meta if visit.peer else stateless_meta(capabilities_of(self.flags)) | meta
            visit.mirrored["Mcp-Method"] = method
            if method in NAMED_BY:
                visit.mirrored["Mcp-Name"] = mirrored(params[NAMED_BY[method]])
        if visit.call and (visit.call.on_progress or method == "tools/call"):  # progress extends the deadline
            meta = meta | {"progressToken": request_id}
        by_id[request_id] = visit
        try:
            answer = await link.ask(
                request_id, messages.request(request_id, method, params | {"_meta": meta} if meta else params), visit
            )
        except asyncio.CancelledError:
            if visit.is_sent and link.is_alive and not self._is_closed:
                self._give_up(link, request_id, visit)
            raise
        finally:
            del by_id[request_id]
        self._heard_at = time.monotonic()
        return answer

    def _give_up(self, link: Link, request_id: int, visit: UpstreamRequest) -> None:
        if link.version == versions.STATELESS and not link.is_shared_line:
            return  # the closed connection has said it
        if visit.peer:
            self.dispatch.abandoned(request_id, visit.peer)
            self._given_up_at = time.monotonic()
        self.tell("notifications/cancelled", {"requestId": request_id})
        if not (visit.on_notification or visit.is_pulse):
            self._suspect(link)

    def _suspect(self, link: Link) -> None:
        if link.is_shared_line and link.is_alive and not (self._is_taking_pulse or self._is_closed):
            self._is_taking_pulse = True
            self.tasks.spawn(self._take_pulse(link))

    async def _take_pulse(self, link: Link) -> None:
        """Replaces a process that hangs, which would otherwise fail every later call.

        A server that handles one request at a time is just as silent during a long call, so the calls under way get
        their whole deadline. New calls wait meanwhile, or steady traffic would keep a dead process for ever.
        """
        started, method = time.monotonic(), "server/discover" if self.is_stateless else "ping"
        ping = self.tasks.spawn(self.request(link, method, {}, UpstreamRequest(link.headers, is_pulse=True)))
        try:
            await asyncio.wait([ping], timeout=_PULSE_SECONDS)
            self._verdict = asyncio.Event()
            while not ping.done() and self._heard_at < started:
                is_awaited = any(visit.peer for visit in self.dispatch.by_id.values())
                if not is_awaited and time.monotonic() >= self._given_up_at + _PULSE_SECONDS:
                    await link.close()
                    break
                await asyncio.wait([ping], timeout=_POLL_SECONDS)
        finally:
            if self._verdict:
                self._verdict.set()
            ping.cancel()
            self._verdict, self._is_taking_pulse = None, False

    def tell(self, method: str, params: Any = None) -> None:
        if self.current:
            told = self.current.link.tell(messages.notification(method, params))
            self.tasks.spawn(asyncio.wait_for(told, _TELLING_SECONDS))

    def close(self, *, now: bool = False) -> None:
        """Returns at once. Unless it is to close `now`, it closes when its last call has ended."""
        self._is_closing = True
        if (now or not self.calls) and not self._is_closed:
            self._is_closed = True
            self._terms.closings.spawn(self._close())

    async def _close(self) -> None:
        await self.tasks.finish()
        if self.current:
            await self.current.link.close()
