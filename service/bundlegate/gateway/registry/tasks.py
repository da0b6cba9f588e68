"""The registry's background work, of which a reload ends what depends on settings that have changed."""

import asyncio
from collections.abc import Container, Coroutine
from typing import Any


class Tasks:
    def __init__(self) -> None:
        self._running: dict[asyncio.Task[Any], str | None] = {}
        """Each with the id of the bundle whose settings it depends on."""

    def spawn(self, work: Coroutine[Any, Any, Any], bundle_id: str | None = None) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._running[task] = bundle_id
        task.add_done_callback(self._running.pop)
        return task

    def keep_only(self, bundle_ids: Container[str]) -> None:
        for task, bundle_id in self._running.items():
            if bundle_id is not None and bundle_id not in bundle_ids:
                task.cancel()

    async def stop(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
