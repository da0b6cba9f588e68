"""Keeps the work on a large manifest from pausing requests."""

import asyncio
import gc
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")

_RELEASED_AT_ONCE = 100
_running: set[object] = set()


async def off_loop(work: Callable[Arguments, Outcome], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Outcome:
    """Runs work on a thread, and holds back the collector, whose pass over a decoded manifest stops every thread."""
    _running.add(ticket := object())
    gc.disable()
    try:
        return await asyncio.to_thread(work, *args, **kwargs)
    finally:
        _running.discard(ticket)
        if not _running:
            gc.enable()


async def release(items: list[Any]) -> None:
    """Lets go of many validators a few at a time: freeing 10,000 at once takes over 100 ms."""
    while items:
        await asyncio.sleep(0)
        del items[-_RELEASED_AT_ONCE:]
