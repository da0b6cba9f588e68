"""The transport that uvicorn is given in place of the socket's own."""

import asyncio
from collections.abc import Callable
from typing import Any

from bundlegate.core.memory import Account

_MAX_HELD_BYTES = 64 * 1024


class BatchingTransport:
    """A transport that writes once for each turn of the loop.

    A response's head and body then make one pass through TCP, and the writes of all connections follow each other,
    which costs less than alternating between the interpreter and the kernel.
    """

    def __init__(self, transport: asyncio.Transport, account: Account, on_bad_request: Callable[[], None]) -> None:
        self.writable = asyncio.Event()
        self.writable.set()
        self._account = account
        self._largest_write = 0
        self.is_closing = transport.is_closing
        self._transport = transport
        self._on_bad_request = on_bad_request
        self._loop = asyncio.get_running_loop()
        self._held: list[bytes] = []

    def write(self, data: bytes) -> None:
        self._held.append(data)
        if len(data) > self._largest_write and not self.is_closing():  # uvicorn's buffer keeps that size
            self._account.add(len(data) - self._largest_write)
            self._largest_write = len(data)
        if len(data) > _MAX_HELD_BYTES:  # flow control must see it before the next piece is written
            self.flush()
        elif len(self._held) == 1:
            self._loop.call_soon(self.flush)

    def flush(self) -> None:
        held, self._held = self._held, []
        if held and not self.is_closing():
            self._transport.writelines(held)

    def close(self) -> None:
        # uvicorn writes its own 400 in one piece and closes. An application's response ends with a further write.
        if self._held and self._held[-1].startswith(b"HTTP/1.1 400 "):
            self._held.pop()
            self._on_bad_request()
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
