"""Takes over a call that its source has answered with a job."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable

from bundlegate.core.members import scalar_at
from bundlegate.core.memory import OverBudgetError
from bundlegate.gateway.jobs.records import MAX_ARGUMENT_BYTES, TaskRecords
from bundlegate.gateway.state.store import Store, StoreError
from bundlegate.gateway.telemetry.activity import MAX_NAME_LENGTH, RunningJob, subject_of
from bundlegate.net.failures import DroppedError, NoConnectionError, UpstreamError
from bundlegate.protocol.jobs import CANCEL, Job, JobRequest
from bundlegate.protocol.results import Result, inside
from bundlegate.sources.bearer_tokens import NoTokenError
from bundlegate.sources.interface import Call, Source
from bundlegate_contract.tool_progress_schema import ToolProgress

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS, _MOST_ASKED_SECONDS = 0.05, 1, 60
_STEP = 0.001
_CANCELLING_SECONDS = 2
_NOT_FOLLOWED = "The job had begun, and may go on: check whether the change was made before calling again."
_CANNOT_ASK = "The job needs an answer from the user, but the gateway cannot keep a task for it now."


class Following:
    """It serves one call, and stands in for that call's source."""

    def __init__(
        self,
        source: Source,
        store: Callable[[], Store | None],
        awaited: set[RunningJob],
        is_cancelled: Callable[[], bool],
        is_draining: Callable[[], bool],
        deadline_seconds: float,
    ) -> None:
        """`store` gives None if another replica could not find a task. Each answer starts the deadline again."""
        self._source, self._store, self._awaited = source, store, awaited
        self._is_cancelled, self._is_draining = is_cancelled, is_draining
        self._deadline_seconds, self._progress = deadline_seconds, -_STEP

    async def execute(self, call: Call) -> Result:
        """The job has begun before the store is asked, so a store that is full or down only makes the caller wait."""
        held = call.account.held
        result = await self._source.execute(call)
        if (job := result.job) is None:
            return result
        # A caller who stops waiting does not stop a write, which might be left half done.
        may_stop, call.source_can_stop, call.done = call.tool.read_only or call.source_can_stop, True, False
        # Guards need the arguments at each poll.
        can_keep = len(call.request.arguments) <= MAX_ARGUMENT_BYTES or not call.guard_report
        running = RunningJob(
            call.tool.name, subject_of(call.caller), time.time(), request_id=call.request_id[:MAX_NAME_LENGTH]
        )
        try:
            if call.takes_tasks and can_keep and (store := self._store()):
                with contextlib.suppress(StoreError):
                    task = await TaskRecords(store).add(call, job)
                    result.task = inside(task.fields("working", job))
                    return result
            self._awaited.add(running)
            return await self._wait(call, result, job, held, running)
        finally:
            self._awaited.discard(running)
            if may_stop and self._is_cancelled():
                await self._cancel(call, job)
            call.job = None

    async def _wait(self, call: Call, result: Result, job: Job, held: int, running: RunningJob) -> Result:
        call.remark, pause, last_chance = "its job was still running, and may go on", _FIRST_PAUSE_SECONDS, math.inf
        while job.status == "working" and not self._is_cancelled():
            next_poll = time.monotonic() + max(pause, min((job.poll_millis or 0) / 1000, _MOST_ASKED_SECONDS))
            while (seconds := next_poll - time.monotonic()) > 0:
                if self._is_draining():
                    last_chance = min(last_chance, time.monotonic() + self._deadline_seconds / 2)
                if time.monotonic() > last_chance:
                    return call.failure("unavailable", "The gateway is shutting down. The job goes on at the service.")
                if result.job:
                    self._report(call, result, job)
                await asyncio.sleep(min(seconds, self._deadline_seconds / 3))
            pause, call.job = min(2 * pause, _LONGEST_PAUSE_SECONDS, self._deadline_seconds / 3), JobRequest(job.handle)
            call.account.add(held - call.account.held)  # The earlier answers are gone.
            call.cause, call.notes, call.done = None, (), False
            # The service may be restarting, or refuse this one request. If that lasts, the deadline ends the wait.
            try:
                result = await self._source.execute(call)
            except (NoConnectionError, DroppedError, NoTokenError):
                result = Result("unreachable")
            call.sent, job, running.status = True, result.job or job, result.outcome
            if call.job.has_ended:
                return result
            if not result.job and result.outcome not in ("unreachable", "unavailable", "denied", "overloaded"):
                result.add_note(_NOT_FOLLOWED)
                return result
        if job.status == "input_required":
            await self._cancel(call, job)
            return call.failure("tool_error", _CANNOT_ASK)
        if job.status == "cancelled":
            return call.failure("tool_error", "The job was cancelled at the service.")
        return call.failure("cancelled", "The caller cancelled the call.")

    def _report(self, call: Call, result: Result, job: Job) -> None:
        """MCP demands that progress rises. The step is small, so that the service's own numbers overtake it."""
        status = scalar_at(b"{%b}" % result.members, ("statusMessage",))
        own = job.progress or ToolProgress(progress=0, message=status or "The job is running.")
        self._progress = own.progress if own.progress > self._progress else round(self._progress + _STEP, 6)
        call.report(own.model_copy(update={"progress": self._progress}))

    async def _cancel(self, call: Call, job: Job) -> None:
        call.job = JobRequest(job.handle, CANCEL)
        with contextlib.suppress(TimeoutError, UpstreamError, OverBudgetError):
            async with asyncio.timeout(_CANCELLING_SECONDS):
                await self._source.execute(call)
        call.sent, call.done = True, False
