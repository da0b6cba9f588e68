"""Deadlines for many calls on one timer. `asyncio.timeout` sets a timer for each, which is a twentieth of a call."""

import asyncio
from collections import OrderedDict
from types import TracebackType
from typing import Any


class Deadlines:
    """`with deadlines:` raises TimeoutError once its block has run for `seconds`. It does not nest within a task."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._loop = asyncio.get_running_loop()
        # All are equally long, so the order of entry is the order of expiry.
        self._running: OrderedDict[Any, float] = OrderedDict()
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        self._running[asyncio.current_task(self._loop)] = self._loop.time() + self._seconds
        self._timer = self._timer or self._loop.call_later(self._seconds, self._expire)

    def __exit__(self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None) -> None:
        task: Any = asyncio.current_task(self._loop)
        expired = self._running.pop(task, None) is None
        if expired and task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise TimeoutError from None

    def _expire(self) -> None:
        self._timer = None
        while self._running:
            task, due = next(iter(self._running.items()))
            if due > self._loop.time():
                self._timer = self._loop.call_at(due + 0.001, self._expire)
                return
            del self._running[task]
            task.cancel()
