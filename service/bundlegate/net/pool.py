"""Kept-alive HTTP/1.1 connections, on zttp's parser. It never sends a request twice."""

import asyncio
import socket
import ssl
import zlib
from collections import defaultdict, deque
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, cast

import zttp

# Below the shortest idle timeout of common servers (gunicorn's 2 s), so that a write is not sent down
# a connection that the other side is closing.
_IDLE_SECONDS = 1.5
_NAME_MISMATCHES = (62, 64)  # X509_V_ERR_HOSTNAME_MISMATCH and X509_V_ERR_IP_ADDRESS_MISMATCH
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32

HeaderList = list[tuple[bytes, bytes]]


class UpstreamError(Exception):
    """No reply arrived. The message holds no address, so a caller may see it."""


class NoConnectionError(UpstreamError):
    pass


class DroppedError(UpstreamError):
    """The connection was lost after the request may have been delivered."""

    def __init__(self, reason: str = "the connection was dropped or the reply was cut short") -> None:
        super().__init__(reason)


class TooLargeError(UpstreamError):
    pass


class Peer(NamedTuple):
    host: str
    port: int
    secure: bool


class Received:
    """A reply as it arrives. Its size is limited both before and after decompression."""

    __slots__ = ("_inflater", "_max_bytes", "_size", "_wire_size", "chunks", "headers", "status")

    def __init__(self, head: zttp.Response, max_bytes: int) -> None:
        self.status = head.status_code
        self.headers = cast(zttp.HeaderBlock, head.headers)
        self.chunks: list[bytes] = []
        self._max_bytes = max_bytes
        self._size = self._wire_size = 0
        self._inflater = None
        declared = self.headers.get(b"content-length", b"")
        if declared.isdigit() and self.status != 304:
            self._limit(int(declared))
        if (coding := self.headers.get(b"content-encoding", b"").lower()) in (b"gzip", b"x-gzip", b"deflate"):
            self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        elif coding in (b"br", b"zstd"):
            raise UpstreamError("the reply could not be decompressed: only gzip and deflate are read")

    def add(self, data: bytes) -> None:
        self._wire_size += len(data)
        self._limit(self._wire_size)
        if self._inflater is None:
            self.chunks.append(data)
            return
        while data:
            if self._inflater.eof:  # gzip allows several members
                self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
            self.chunks.append(self._inflater.decompress(data, self._max_bytes - self._size + 1))
            self._size += len(self.chunks[-1])
            self._limit(self._size)
            data = self._inflater.unused_data

    def end(self) -> None:
        if self._inflater and self._wire_size and not self._inflater.eof:
            raise zlib.error

    def _limit(self, size: int) -> None:
        if size > self._max_bytes:
            raise TooLargeError(f"the reply is larger than {self._max_bytes} bytes")


class _Connection(asyncio.Protocol):
    transport: asyncio.Transport
    idle_since = 0.0
    _reply: asyncio.Future[Received] | None = None

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._loop = asyncio.get_running_loop()

    def send(
        self, method: bytes, target: bytes, headers: HeaderList, body: bytes, max_bytes: int
    ) -> asyncio.Future[Received]:
        # A parser of its own, so that bytes left over from one reply are never read as the next caller's.
        parser = self._parser = zttp.Connection(zttp.CLIENT)
        self._max_bytes = max_bytes
        self._received: Received | None = None
        parser.send_request(method, target, b"1.1", headers)
        if body:
            parser.send_data(body)
        parser.end_message()
        self._reply = self._loop.create_future()
        self.transport.write(parser.data_to_send())
        return self._reply

    def data_received(self, data: bytes) -> None:
        if (reply := self._reply) is None or reply.done():
            self.transport.abort()
            return
        try:
            self._read(self._parser.receive_event(data), reply)
        except UpstreamError as error:
            reply.set_exception(error)
        except zlib.error:
            reply.set_exception(UpstreamError("the reply could not be decompressed"))
        except zttp.RemoteProtocolError:
            reply.set_exception(UpstreamError("the reply was not valid HTTP") if data else DroppedError())

    def _read(self, event: Any, reply: asyncio.Future[Received]) -> None:
        while event is not zttp.NEED_DATA and event is not zttp.CONNECTION_CLOSED:
            if type(event) is zttp.Response:
                self._received = Received(event, self._max_bytes) if event.status_code >= 200 else None
            elif self._received is None:
                raise zttp.RemoteProtocolError
            elif type(event) is zttp.Data:
                self._received.add(event.data)
            else:
                self._received.end()
                if self._parser.should_close() or self.transport.get_write_buffer_size() or self._has_surplus():
                    self.transport.abort()
                reply.set_result(self._received)
                self._reply = self._received = None
                return
            event = self._parser.next_event()

    def _has_surplus(self) -> bool:
        """A service that sent more than its reply may send yet more, which the next caller would get."""
        self._parser.start_next_cycle()
        try:
            return self._parser.receive_event(b"") is not zttp.CONNECTION_CLOSED  # zttp shows no buffer, so end it
        except zttp.RemoteProtocolError:
            return True

    def eof_received(self) -> None:
        self.data_received(b"")  # a body without a length ends here

    def connection_lost(self, exc: Exception | None) -> None:
        if self._reply and not self._reply.done():
            # In TLS 1.3 a service judges our certificate only after our side of the handshake has ended.
            failed = isinstance(exc, ssl.SSLError)
            self._reply.set_exception(DroppedError(f"TLS failed: {_tls_reason(exc)}") if failed else DroppedError())


class Pool:
    def __init__(self, tls: Callable[[], ssl.SSLContext] | None = None) -> None:
        self._tls = tls or _system_trust
        self._idle: defaultdict[Peer, deque[_Connection]] = defaultdict(deque)
        self._loop = asyncio.get_running_loop()
        self._sweep: asyncio.TimerHandle | None = None

    async def exchange(
        self, peer: Peer, method: bytes, target: bytes, headers: HeaderList, body: bytes, max_bytes: int
    ) -> Received:
        connection = self._take(peer) or await self._connect(peer)
        try:
            received = await connection.send(method, target, headers, body, max_bytes)
        except BaseException:
            connection.transport.abort()
            raise
        connection.idle_since = self._loop.time()
        self._idle[peer].append(connection)
        self._sweep = self._sweep or self._loop.call_later(_IDLE_SECONDS, self._close_expired)
        return received

    def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()
        for idle in self._idle.values():
            while idle:
                idle.pop().transport.abort()

    def _take(self, peer: Peer) -> _Connection | None:
        idle = self._idle[peer]
        while idle:
            connection = idle.pop()
            if not connection.transport.is_closing() and self._loop.time() - connection.idle_since < _IDLE_SECONDS:
                return connection
            connection.transport.close()
        return None

    def _close_expired(self) -> None:
        now = self._loop.time()
        for idle in self._idle.values():
            while idle and now - idle[0].idle_since >= _IDLE_SECONDS:
                idle.popleft().transport.close()
        waiting = any(self._idle.values())
        self._sweep = self._loop.call_later(_IDLE_SECONDS / 6, self._close_expired) if waiting else None

    async def _connect(self, peer: Peer) -> _Connection:
        tls = self._tls() if peer.secure else None
        try:
            _, connection = await self._loop.create_connection(_Connection, peer.host, peer.port, ssl=tls)
        except ssl.SSLError as error:
            raise NoConnectionError(f"the TLS handshake failed: {_tls_reason(error)}") from None
        except (socket.gaierror, UnicodeError):
            raise NoConnectionError("its host name was not found") from None
        except (OSError, OverflowError):
            raise NoConnectionError("no connection could be made") from None
        if connection.transport.is_closing():
            raise NoConnectionError("the connection was closed before the request was sent")
        return connection


def _tls_reason(error: Exception | None) -> str:
    """OpenSSL's own words, except where they would name the host."""
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _NAME_MISMATCHES:
            return "its certificate is for another host name"
        return f"its certificate is not trusted ({error.verify_message})"
    return str(getattr(error, "reason", None) or "no reason given").lower().replace("_", " ")


@cache
def _system_trust() -> ssl.SSLContext:
    return ssl.create_default_context()
