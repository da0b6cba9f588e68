"""Keeps track of asyncio tasks that no request waits for, so that their owner can stop them."""

import asyncio
from collections.abc import Callable, Container, Coroutine
from typing import Any


class Tasks:
    """A set of background tasks. A task may belong to a group, which can be cancelled apart from the others."""

    __slots__ = ("_groups",)

    def __init__(self) -> None:
        self._groups: dict[asyncio.Task[Any], str | None] = {}

    def __len__(self) -> int:
        return len(self._groups)

    def spawn(self, work: Coroutine[Any, Any, Any], group: str | None = None) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._groups[task] = group
        task.add_done_callback(self._done)
        return task

    def keep_only(self, groups: Container[str]) -> None:
        """Cancels the tasks of all other groups. Tasks without a group keep running."""
        for task, group in self._groups.items():
            if group is not None and group not in groups:
                task.cancel()

    async def finish(self, seconds: float = 0) -> None:
        """Gives the tasks `seconds` to end by themselves, then cancels the rest and waits for them."""
        if seconds and self._groups:
            await asyncio.wait(self._groups, timeout=seconds)
        for task in self._groups:
            task.cancel()
        await asyncio.gather(*self._groups, return_exceptions=True)

    def _done(self, task: asyncio.Task[Any]) -> None:
        del self._groups[task]


class OnDemandTask:
    """Runs `work` in one background task. The task ends when its work runs out, and `wake` starts it again."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._work = work
        self._task: asyncio.Task[None] | None = None

    def wake(self) -> None:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
