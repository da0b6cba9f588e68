"""Runs a plain `def` off the event loop."""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

THREADS = 40


def awaitable(function: Callable[..., Any], threads: int = THREADS) -> Callable[..., Awaitable[Any]]:
    """Each function has threads of its own, so that one that hangs cannot use up those of the others."""
    if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
        return function
    pool = ThreadPoolExecutor(threads, "tool")

    async def run(*arguments: Any, **named: Any) -> Any:
        def work() -> Any:
            try:
                return function(*arguments, **named)
            except (StopIteration, SystemExit) as error:  # one would hang the call, and the other end the service
                raise RuntimeError(f"the function raised {error!r}").with_traceback(error.__traceback__) from None

        result = await asyncio.get_running_loop().run_in_executor(pool, contextvars.copy_context().run, work)
        # A lambda or a decorator may stand in front of an async function.
        return await result if inspect.isawaitable(result) else result

    return run
