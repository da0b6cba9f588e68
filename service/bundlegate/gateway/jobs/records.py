"""Keeps each task in the store, so that any replica can ask its source about it."""

import secrets
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from bundlegate.core.jsontext import encode
from bundlegate.gateway.state.models import all_decoded, decoded, encoded
from bundlegate.gateway.state.store import Entry, Store
from bundlegate.gateway.telemetry.activity import subject_of
from bundlegate.protocol.callers import Caller
from bundlegate.protocol.jobs import Job
from bundlegate.sources.interface import Call
from bundlegate_contract.stored_task_schema import StoredTask

MAX_ARGUMENT_BYTES = 16 * 1024
_TASKS = "tasks"
_MOST_OF_A_CALLER, _MOST_IN_ALL = 1000, 4000
_LONGEST_SECONDS, _SHORTEST_SECONDS, _SECONDS_AFTER_THE_END = 24 * 3600, 60, 600
_POLL_MILLIS, _MIN_POLL_MILLIS, _MAX_POLL_MILLIS = 1000, 50, 600_000


class Task(NamedTuple):
    id: str
    record: StoredTask
    key: str
    entry: Entry | None = None

    def fields(self, status: str, job: Job | None) -> dict[str, Any]:
        """What every answer about a task has."""
        record = self.record
        poll_millis = min(max((job and job.poll_millis) or _POLL_MILLIS, _MIN_POLL_MILLIS), _MAX_POLL_MILLIS)
        return {
            "taskId": self.id,
            "status": status,
            "createdAt": datetime.fromtimestamp(record.created_at, UTC),
            "lastUpdatedAt": datetime.fromtimestamp(record.ended_at or time.time(), UTC),
            "ttlMs": int((record.expires_at - record.created_at) * 1000),
            "pollIntervalMs": poll_millis,
        }


class TaskRecords:
    """Each method raises StoreError."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def add(self, call: Call, job: Job) -> Task:
        seconds = min(max((job.ttl_millis or _LONGEST_SECONDS * 1000) // 1000, _SHORTEST_SECONDS), _LONGEST_SECONDS)
        now, task_id, request = time.time(), secrets.token_urlsafe(24), call.request
        facts: dict[str, Any] = {
            "format": 1,
            "bundle": call.tool.bundle_id,
            "tool": call.tool.name,
            "handle": job.handle,
        }
        facts |= {"caller": subject_of(call.caller), "needsInput": job.status == "input_required"}
        arguments = request.arguments.decode() if len(request.arguments) <= MAX_ARGUMENT_BYTES else None
        times = {"createdAt": now, "expiresAt": now + seconds}
        record = StoredTask.model_validate(facts | times | {"arguments": arguments, "select": request.select})
        key = self._keys(call.caller, call.path, task_id)[0]
        await self._store.swap(_TASKS, key, None, encoded(record), seconds, _MOST_IN_ALL, _MOST_OF_A_CALLER)
        return Task(task_id, record, key)

    async def find(self, caller: Caller, path: str, task_id: str) -> Task | None:
        for key in self._keys(caller, path, task_id):
            if entry := await self._store.get(_TASKS, key):
                return Task(task_id, decoded(StoredTask, entry), key, entry)
        return None

    async def all(self) -> AsyncIterator[StoredTask]:
        async for _, _, record in all_decoded(StoredTask, self._store, _TASKS):
            yield record

    async def note_status(self, task: Task, job: Job) -> None:
        """Keeps the job's status for the console. Only a change costs a write."""
        record, needs_input = task.record, job.status == "input_required"
        if record.needs_input != needs_input and (seconds := record.expires_at - time.time()) > 0:
            value = encoded(record.model_copy(update={"needs_input": needs_input}))
            await self._store.swap(_TASKS, task.key, task.entry, value, seconds)

    async def ended(self, task: Task) -> Task:
        """A task that has ended soon makes room for others."""
        if task.record.ended_at:
            return task
        now = time.time()
        record = task.record.model_copy(update={"ended_at": now, "expires_at": now + _SECONDS_AFTER_THE_END})
        is_written = await self._store.swap(_TASKS, task.key, task.entry, encoded(record), _SECONDS_AFTER_THE_END)
        # An overlapping poll may have noted a status, or the end, since this task was read.
        if not is_written and (entry := await self._store.get(_TASKS, task.key)):
            return await self.ended(task._replace(record=decoded(StoredTask, entry), entry=entry))
        return task._replace(record=record)

    def _keys(self, caller: Caller, path: str, task_id: str) -> list[str]:
        """Another caller's request leads to another key, so it cannot be told from one for an unknown id."""
        owner = encode([_TASKS, caller.subject, caller.claims.get("iss")])
        digests = self._store.digests(owner), self._store.digests(owner + encode([path, task_id]))
        return [*map(".".join, zip(*digests, strict=True))]
