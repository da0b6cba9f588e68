"""The background tasks of a connection to an MCP server."""

import asyncio
from typing import Any

from bundlegate.core import tasks
from bundlegate.core.logs import log_exception
from bundlegate.core.memory import OverBudgetError
from bundlegate.net.failures import UpstreamError


class Tasks(tasks.Tasks):
    """A task that the server fails is not logged, because the next request meets the same failure and reports it."""

    __slots__ = ()

    def _done(self, task: asyncio.Task[Any]) -> None:
        super()._done(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, UpstreamError | TimeoutError | OverBudgetError):
            log_exception("session_failed", error)
