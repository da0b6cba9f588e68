"""Asks the store how it is whenever an operator looks, since an outage would otherwise show only after a call."""

import asyncio

from bundlegate.core.tasks import Tasks
from bundlegate.gateway.replica import Gateway

_WAIT_SECONDS = 0.25


class StoreProbe:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._tasks = Tasks()

    async def run(self) -> None:
        """A store that hangs must not hold up the page, so its probe goes on, and a later page shows the outage."""
        if (store := self._gateway.setup.stores.in_use) and not self._tasks:
            await asyncio.wait([self._tasks.spawn(store.probe())], timeout=_WAIT_SECONDS)

    async def stop(self) -> None:
        await self._tasks.finish()
