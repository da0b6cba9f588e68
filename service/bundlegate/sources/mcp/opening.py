"""Opens a link to a server: finds its transport and its era, and makes the handshake if that era has one."""

import asyncio
import contextlib
import random
from collections.abc import Mapping
from typing import Any, NamedTuple

from bundlegate.core import jsontext
from bundlegate.net.failures import DroppedError, NoConnectionError, UpstreamError
from bundlegate.protocol import messages, meta_keys, versions
from bundlegate.protocol.capabilities import capabilities_of
from bundlegate.protocol.errors import UNSUPPORTED_VERSION
from bundlegate.protocol.results import IMPLEMENTATION
from bundlegate.schemas.contract import Shape
from bundlegate.sources.mcp import programs
from bundlegate.sources.mcp.http_access import HttpAccess
from bundlegate.sources.mcp.links import ForgottenError, Link, Listener, StatusError, UpstreamRequest
from bundlegate.sources.mcp.old_sse import OldSseLink
from bundlegate.sources.mcp.stdio import ProgramLog, StdioLink
from bundlegate.sources.mcp.streamable import StreamableLink
from bundlegate_contract.config_schema import BundleConfig, Limits
from bundlegate_contract.mcp_server_schema import ServerHello

_HELLO = Shape(ServerHello, "mcp-server", in_defs=True)
_PROBE_SECONDS = 1.5
"""An older server may not answer server/discover at all."""


class RefusedError(UpstreamError):
    """The server does not speak the era that was asked for."""


class Opened(NamedTuple):
    link: Link
    hello: dict[str, Any]
    """The server's answer to initialize or server/discover, which holds its capabilities."""

    def can(self, *capability: str) -> bool:
        return jsontext.value_at(self.hello["capabilities"], capability) not in (None, False)


def new_request_id() -> int:
    """An id is random, so that a server which is off by one cannot answer another caller. It fits in 32 bits."""
    return random.getrandbits(30) + 1


def stateless_meta(capabilities: dict[str, Any]) -> dict[str, Any]:
    return {
        meta_keys.VERSION: versions.STATELESS,
        meta_keys.CAPABILITIES: capabilities,
        meta_keys.CLIENT_INFO: IMPLEMENTATION,
    }


class Opener:
    """Opens the links of one bundle, and remembers which transport and which eras its server speaks."""

    def __init__(self, bundle: BundleConfig, limits: Limits, access: HttpAccess | None, output: ProgramLog) -> None:
        self.speaks_stateless: bool | None = None
        self.has_handshake = True
        self.last_output = ""
        """The last line that a program printed before it failed to start."""
        self._bundle = bundle
        self._limits = limits
        self._access = access
        self._output = output
        self._is_old_sse = False

    async def open(self, listener: Listener, headers: Mapping[str, str], flags: int, stateless: bool | None) -> Opened:
        """If `stateless` is None, it finds out anew what the server speaks. Raises UpstreamError."""
        async with contextlib.AsyncExitStack() as links:

            async def connect() -> Link:
                link = await self._connect(listener, headers, is_old_sse=is_old_sse)
                links.push_async_callback(self._discard, link)
                return link

            # Callers go on with what is known while the server is tried anew, and if that fails.
            is_old_sse = self._is_old_sse and stateless is not None
            if stateless is None:
                self.has_handshake, self.last_output = True, ""
            link = await connect()
            try:
                opened = await self._negotiate(link, flags, stateless)
            except (RefusedError, StatusError, DroppedError, NoConnectionError) as error:
                if stateless is not None or not self._has_fallback(error):
                    raise
                await link.close()
                is_old_sse = not self._is_redirect(error)
                opened = await self._negotiate(await connect(), flags, None if self._is_redirect(error) else False)
                self.speaks_stateless = opened.link.version == versions.STATELESS
            if stateless is None:
                self._is_old_sse = is_old_sse
            links.pop_all()
            return opened

    async def rediscover(self, opened: Opened, flags: int) -> Opened:
        """Asks the server again what it offers. In a session that can be asked only once. Raises UpstreamError."""
        link = opened.link
        if link.version != versions.STATELESS:
            return opened if link.keeps_state else await self._initialize(link, flags)
        if (hello := await self._discover(link, flags)) is None:
            if not link.is_multiplexed:
                await link.close()  # The server has been rolled back, so the next link finds out anew what it speaks.
            raise ForgottenError("it no longer answers server/discover")
        return Opened(link, hello)

    def _is_redirect(self, error: UpstreamError) -> bool:
        return isinstance(error, StatusError) and error.reply.status in (307, 308)

    def _has_fallback(self, error: UpstreamError) -> bool:
        if self._access is None:  # Some programs exit when they get a method that they do not know.
            return isinstance(error, DroppedError | NoConnectionError)
        if not isinstance(error, StatusError):
            return False
        return error.reply.status in (400, 404, 405) or self._access.adopt_redirect(error.reply)

    async def _discard(self, link: Link) -> None:
        await link.close()
        if isinstance(link, StdioLink):
            self.last_output = link.last_output or self.last_output

    async def _connect(self, listener: Listener, headers: Mapping[str, str], *, is_old_sse: bool) -> Link:
        if self._access is None:
            process = await programs.start(self._bundle.command or [], self._bundle.env)
            return StdioLink(process, listener, self._output, self._limits)
        return (OldSseLink if is_old_sse else StreamableLink)(self._access, listener, headers)

    async def _negotiate(self, link: Link, flags: int, stateless: bool | None) -> Opened:
        if isinstance(link, OldSseLink):
            await link.wait_for_endpoint()
        if stateless is False:
            return await self._initialize(link, flags)
        probe = asyncio.create_task(self._try_discover(link, flags))
        try:
            await asyncio.wait([probe], timeout=None if stateless else _PROBE_SECONDS)
            if not (stateless or (probe.done() and probe.result())):
                # A program that was only slow to start reads the probe first, and may then refuse the handshake.
                try:
                    opened = await self._initialize(link, flags)
                except (RefusedError, StatusError):
                    await asyncio.wait([probe], timeout=_PROBE_SECONDS)
                    if not (probe.done() and probe.result()):
                        raise
                else:
                    self.speaks_stateless = probe.done() and probe.result() is not None
                    return opened
        finally:
            probe.cancel()
        if (hello := probe.result()) is None:
            raise RefusedError("it does not answer server/discover")
        self.speaks_stateless, link.version = True, versions.STATELESS
        return Opened(link, hello)

    async def _try_discover(self, link: Link, flags: int) -> dict[str, Any] | None:
        """Returns None for a server of the handshake era, which may refuse server/discover in any way."""
        try:
            return await self._discover(link, flags)
        except UpstreamError:
            return None

    async def _discover(self, link: Link, flags: int) -> dict[str, Any] | None:
        params = {"_meta": stateless_meta(capabilities_of(flags))}
        mirrored = {"MCP-Protocol-Version": versions.STATELESS, "Mcp-Method": "server/discover"}
        for _ in range(2):
            result, error = await self._request(link, "server/discover", params, mirrored)
            if _HELLO.accepts(result) and versions.STATELESS in (result.get("supportedVersions") or ()):
                info = jsontext.value_at(result, ("_meta", meta_keys.SERVER_INFO))
                return dict(result, serverInfo=info if isinstance(info, dict) else result.get("serverInfo"))
            supported = jsontext.value_at(error, ("data", "supported"))
            is_offered = isinstance(supported, list) and versions.STATELESS in supported
            if not (is_offered and jsontext.value_at(error, ("code",)) == UNSUPPORTED_VERSION):
                break
        return None

    async def _initialize(self, link: Link, flags: int) -> Opened:
        params = {"protocolVersion": versions.WITH_HANDSHAKE[0], "capabilities": capabilities_of(flags)}
        result, error = await self._request(link, "initialize", params | {"clientInfo": IMPLEMENTATION}, {})
        if error is not None:
            reason = jsontext.value_at(error, ("message",))
            raise RefusedError(f"it refused initialize: {self._output.text_of(str(reason).encode())[:200]}")
        if problems := _HELLO.problems(result):
            raise UpstreamError(f"its answer to initialize is not valid: {problems}")
        if (version := result.get("protocolVersion")) not in versions.WITH_HANDSHAKE:
            raise RefusedError(f"it speaks the protocol version {jsontext.shown(str(version), 30)}, which is not known")
        link.version = version
        await link.send(messages.notification("notifications/initialized"))
        return Opened(link, result)

    async def _request(self, link: Link, method: str, params: Any, mirrored: dict[str, str]) -> tuple[Any, Any]:
        request_id, request = new_request_id(), UpstreamRequest(link.headers, mirrored=mirrored)
        answer = await link.request(request_id, messages.request(request_id, method, params), request)
        try:
            part = jsontext.decode(
                bytes(answer.error if answer.has_failed else answer.result), self._limits.max_json_depth
            )
        except jsontext.JsonError as error:
            raise UpstreamError(f"its answer to {method} cannot be read: {error}") from None
        return (None, part) if answer.has_failed else (part, None)
