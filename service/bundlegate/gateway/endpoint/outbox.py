"""The messages that wait for one client. A client that reads slowly loses notifications, and holds nobody up."""

import asyncio
from collections import deque

_MAX_MESSAGES = 1000
_MAX_BYTES = 256 * 1024


class Outbox:
    __slots__ = ("_bytes", "_notifications", "_requests", "wake")

    def __init__(self) -> None:
        self.wake = asyncio.Event()
        self._notifications: deque[bytes] = deque()
        self._requests: list[bytes] = []
        self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._notifications or self._requests)

    def put(self, message: bytes, *, is_request: bool = False) -> None:
        """A request is never dropped: their number has its own limit."""
        if is_request:
            self._requests.append(message)
        else:
            while self._notifications and (self._bytes > _MAX_BYTES or len(self._notifications) >= _MAX_MESSAGES):
                self._bytes -= len(self._notifications.popleft())
            self._notifications.append(message)
            self._bytes += len(message)
        self.wake.set()

    def take(self) -> list[bytes]:
        messages = [*self._notifications, *self._requests]
        self._notifications.clear()
        self._requests.clear()
        self._bytes = 0
        return messages
