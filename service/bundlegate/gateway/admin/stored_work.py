"""Lists the approvals that wait and the tasks that run. They are in the store, so all its replicas share them."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from heapq import nsmallest
from typing import TYPE_CHECKING, NamedTuple

from bundlegate.config.public_urls import pages_url
from bundlegate.core.tasks import Tasks
from bundlegate.gateway.replica import Gateway
from bundlegate.gateway.telemetry.activity import RunningJob
from bundlegate_contract.config_schema import Config

if TYPE_CHECKING:
    from bundlegate.gateway.state.store import Store
    from bundlegate_contract.approval_schema import Step

MAX_LISTED = 100
_WAIT_SECONDS = 1


class WaitingApproval(NamedTuple):
    tool: str
    caller: str
    since: float
    expires_at: float
    steps: "list[Step]"
    url: str | None
    """Only a person who has logged in and may approve can use it."""


class Listing(NamedTuple):
    """The lists have the oldest entries, and the counts cover all."""

    at: float
    approvals: tuple[WaitingApproval, ...] = ()
    approval_count: int = 0
    tasks: tuple[RunningJob, ...] = ()
    task_count: int = 0
    problem: str | None = None
    """Why the store could not be read. It continues "The store"."""
    is_late: bool = False
    """The store is still being read, so this is an earlier listing. `at` is 0 if there has been none."""


class StoredWork:
    """It reads the store once at a time, however many operators look."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._tasks, self._latest = gateway, Tasks(), Listing(0)
        self._reading: asyncio.Task[Listing] | None = None

    async def listing(self) -> Listing:
        """A slow store must not hold up the page, so the reading goes on, and a later page shows what it found."""
        if (store := self._gateway.setup.stores.if_ever_opened()) is None:
            return Listing(time.time())
        if self._reading is None or self._reading.done():
            self._reading = self._tasks.spawn(self._read(store, self._gateway.config))
        done, _ = await asyncio.wait([self._reading], timeout=_WAIT_SECONDS)
        return done.pop().result() if done else self._latest._replace(is_late=True)

    async def stop(self) -> None:
        await self._tasks.finish()

    async def _read(self, store: "Store", config: Config) -> Listing:
        # These are imported late, so that a gateway without a store starts without its cryptography.
        from bundlegate.gateway.jobs.records import TaskRecords
        from bundlegate.gateway.state.store import StoreError

        began = time.time()
        try:
            approvals = [each async for each in _waiting_approvals(store, config)]
            tasks = [
                RunningJob(task.tool, task.caller, task.created_at, "input_required" if task.needs_input else "running")
                async for task in TaskRecords(store).all()
                if not task.ended_at
            ]
        except StoreError as error:
            self._latest = Listing(began, problem=str(error))
        else:
            oldest_approvals = tuple(nsmallest(MAX_LISTED, approvals, key=lambda each: each.since))
            self._latest = Listing(began, oldest_approvals, len(approvals), oldest_jobs(tasks), len(tasks))
        return self._latest


def oldest_jobs(jobs: Iterable[RunningJob]) -> tuple[RunningJob, ...]:
    return tuple(nsmallest(MAX_LISTED, jobs, key=lambda job: job.since))


async def _waiting_approvals(store: "Store", config: Config) -> AsyncIterator[WaitingApproval]:
    from bundlegate.gateway.approvals.records import Records, live_steps, status_of, terms_of

    terms = [terms_of(guard) for guard in config.guards if guard.approve]
    pages = pages_url(config) if config.login else None
    async for held in Records(store).all():
        request = held.request
        if status_of(steps := live_steps(request, terms)) == "waiting":
            times = request.requested_at, min(step.expires_at for step in steps)
            yield WaitingApproval(request.tool, request.caller.name, *times, steps, pages and held.url(pages))
