"""Runs long work on three threads, so that the event loop goes on serving requests.

A request waits for the interpreter at each read and write, and it waits longer the more threads are busy. So there is a
further thread only where some work must not queue behind other work.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeVar

Outcome = TypeVar("Outcome")

_RELEASED_AT_ONCE = 100
_admitter: Executor = ThreadPoolExecutor(1, "admission")
_enforcer: Executor = ThreadPoolExecutor(1, "enforcing")
_background: Executor = ThreadPoolExecutor(1, "background")
_awaited: set[asyncio.Future[Any]] = set()


async def admitting(work: Callable[..., Outcome], *args: Any) -> Outcome:
    """Runs one of the steps that turn a source's bytes into a list that is served. These can take seconds."""
    return await _run(_admitter, work, args)


async def enforcing(work: Callable[..., Outcome], *args: Any) -> Outcome:
    """Runs work that takes tools away from callers or tells them so, which nothing else may delay."""
    return await _run(_enforcer, work, args)


async def in_background(work: Callable[..., Outcome], *args: Any) -> Outcome:
    """Runs work that must neither delay an admission nor wait for one, such as the search index or an admin page."""
    return await _run(_background, work, args)


async def when_idle(work: Callable[..., Outcome], *args: Any) -> Outcome:
    """Runs a short slice of work after the current jobs, whose speed it would halve by sharing the interpreter."""
    if _awaited:
        await asyncio.wait(_awaited)
    return await asyncio.get_running_loop().run_in_executor(_background, work, *args)


async def give_way() -> None:
    """Between the steps of a long job on the loop. It lasts long enough for a quick call to go all its way."""
    await asyncio.sleep(0.001)


async def release(items: list[Any]) -> None:
    """Empties the list a few items at a time, because freeing 10,000 validators at once takes over 100 ms."""
    while items:
        await asyncio.sleep(0)
        del items[-_RELEASED_AT_ONCE:]


async def _run(thread: Executor, work: Callable[..., Outcome], args: tuple[Any, ...]) -> Outcome:
    _awaited.add(outcome := asyncio.get_running_loop().run_in_executor(thread, work, *args))
    try:
        return await outcome
    finally:
        _awaited.discard(outcome)
