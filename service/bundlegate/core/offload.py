"""Keeps the work on a large manifest from pausing requests.

A request waits for the interpreter at each read and write, and the longer the more threads are busy. So each kind of
work has one thread. malloc also keeps for each thread the memory that it has freed.
"""

import asyncio
import gc
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeVar

Outcome = TypeVar("Outcome")

_RELEASED_AT_ONCE = 100
_admitter: Executor = ThreadPoolExecutor(1, "admission")
_enforcer: Executor = ThreadPoolExecutor(1, "enforcing")
_renderer: Executor = ThreadPoolExecutor(1, "rendering")
_indexer: Executor = ThreadPoolExecutor(1, "indexing")
_idler: Executor = ThreadPoolExecutor(1, "idle")
_judge: Executor = ThreadPoolExecutor(1, "judging")
_running: set[asyncio.Future[Any]] = set()
_urgent: set[asyncio.Future[Any]] = set()


async def admitting(work: Callable[..., Outcome], *args: Any) -> Outcome:
    """For the steps from a source's bytes to a list that is served."""
    return await _on(_admitter, work, args, is_urgent=True)


async def enforcing(work: Callable[..., Outcome], *args: Any) -> Outcome:
    """For taking tools out of a catalog and telling the streams, which no admission may hold up."""
    return await _on(_enforcer, work, args, is_urgent=True)


async def rendering(work: Callable[..., Outcome], *args: Any) -> Outcome:
    """For what an operator waits for, which no admission may hold up."""
    return await _on(_renderer, work, args, is_urgent=True)


async def indexing(work: Callable[..., Outcome], *args: Any) -> Outcome:
    """For the index of a search, which must hold up neither a list nor the metrics."""
    return await _on(_indexer, work, args, is_urgent=True)


async def when_idle(work: Callable[..., Outcome], *args: Any) -> Outcome:
    """For a slice of work that can wait: threads share one interpreter, so it would halve an admission's speed."""
    if _urgent:
        await asyncio.wait(_urgent)
    return await _on(_idler, work, args, is_urgent=False)


async def judging(work: Callable[..., Outcome], *args: Any) -> Outcome:
    """For a call's large value. The collector stays on, since such calls may follow each other for ever."""
    return await asyncio.get_running_loop().run_in_executor(_judge, work, *args)


async def give_way() -> None:
    """Between the steps of a long job on the loop. It lasts long enough for a quick call to go all its way."""
    await asyncio.sleep(0.001)


async def release(items: list[Any]) -> None:
    """Lets go of many validators a few at a time: freeing 10,000 at once takes over 100 ms."""
    while items:
        await asyncio.sleep(0)
        del items[-_RELEASED_AT_ONCE:]


async def _on(thread: Executor, work: Callable[..., Outcome], args: tuple[Any, ...], *, is_urgent: bool) -> Outcome:
    """Holds back the collector, whose pass over a decoded manifest stops every thread."""
    gc.disable()
    _running.add(outcome := asyncio.get_running_loop().run_in_executor(thread, work, *args))
    if is_urgent:
        _urgent.add(outcome)
    try:
        return await outcome
    finally:
        _running.discard(outcome)
        _urgent.discard(outcome)
        if not _running:
            gc.enable()
