"""Keeps the work on a large manifest from pausing requests."""

import asyncio
import gc
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeVar

Outcome = TypeVar("Outcome")

_RELEASED_AT_ONCE = 100
# Always the same thread, because malloc keeps for each thread the memory that it has freed.
_admitter: Executor = ThreadPoolExecutor(1, "admission")
_running: set[asyncio.Future[Any]] = set()
_admissions: set[asyncio.Future[Any]] = set()


async def off_loop(work: Callable[..., Outcome], *args: Any) -> Outcome:
    """Runs work on a thread, and holds back the collector, whose pass over a decoded manifest stops every thread."""
    return await _uncollected(asyncio.get_running_loop().run_in_executor(None, work, *args))


async def admitting(work: Callable[..., Outcome], *args: Any) -> Outcome:
    """As `off_loop`, for an admission."""
    _admissions.add(outcome := asyncio.get_running_loop().run_in_executor(_admitter, work, *args))
    outcome.add_done_callback(_admissions.discard)
    return await _uncollected(outcome)


async def after_admissions() -> None:
    """For work that can wait: threads share one interpreter, so it would halve the speed of an admission."""
    if _admissions:
        await asyncio.wait(_admissions)


async def release(items: list[Any]) -> None:
    """Lets go of many validators a few at a time: freeing 10,000 at once takes over 100 ms."""
    while items:
        await asyncio.sleep(0)
        del items[-_RELEASED_AT_ONCE:]


async def _uncollected(outcome: asyncio.Future[Outcome]) -> Outcome:
    _running.add(outcome)
    gc.disable()
    try:
        return await outcome
    finally:
        _running.discard(outcome)
        if not _running:
            gc.enable()
