"""The transport that uvicorn is given in place of the socket's own."""

import asyncio
from typing import Any

from bundlegate.core.memory import Account

_MAX_HELD_BYTES = 64 * 1024


class BatchingTransport:
    """A transport that writes once for each turn of the loop.

    A response's head and body then make one pass through TCP, and the writes of all connections follow each other,
    which costs less than alternating between the interpreter and the kernel.
    """

    def __init__(self, transport: asyncio.Transport, account: Account) -> None:
        self.is_closing = transport.is_closing
        self._account = account
        self._largest_write = 0
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._held: list[bytes] = []

    def write(self, data: bytes) -> None:
        if not (size := len(data)):
            return
        self._held.append(data)
        if size > self._largest_write and not self.is_closing():  # the parser's buffer keeps the largest size
            self._account.add(size - self._largest_write)
            self._largest_write = size
        if size > _MAX_HELD_BYTES:  # flow control must see it before the next piece is written
            self.flush()
        elif len(self._held) == 1:
            self._loop.call_soon(self.flush)

    def flush(self) -> None:
        held, self._held = self._held, []
        if held and not self.is_closing():
            self._transport.writelines(held)

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
