"""Work that no request waits for."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from bundlegate.core.logs import log_exception
from bundlegate.core.memory import OverBudgetError
from bundlegate.net.failures import UpstreamError


class Tasks:
    __slots__ = ("_running",)

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """A server's failure ends it quietly: the next request meets the same one, and has somebody to tell."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._done)
        return task

    def _done(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, UpstreamError | TimeoutError | OverBudgetError):
            log_exception("session_failed", error)

    async def finish(self, seconds: float = 0) -> None:
        """Cancels what has not ended by then."""
        if seconds and self._running:
            await asyncio.wait(self._running, timeout=seconds)
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
