"""Puts admitted copies into service, and carries out what follows: the log, the Redis copy and the announcement."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from bundlegate.catalog.policy import Policy
from bundlegate.core.offload import admitting, release
from bundlegate.gateway.registry.reports import log_changes
from bundlegate.gateway.registry.state import BundleStates, Changes, Copy
from bundlegate.gateway.registry.tasks import Tasks


class Store(Protocol):
    """Neither method raises."""

    async def load(self, bundle_id: str) -> tuple[bytes, float] | None: ...
    async def save(self, copy: Copy) -> None: ...


class Publisher:
    def __init__(
        self, states: BundleStates, tasks: Tasks, store: Store | None, on_change: Callable[[Changes], None]
    ) -> None:
        self.states = states
        self.published = asyncio.Event()
        self.takes_copies = asyncio.Event()
        """Not while the copies are carried over to another configuration."""
        self.takes_copies.set()
        self._tasks = tasks
        self._store = store
        self._on_change = on_change
        self._saves: dict[str, asyncio.Task[None]] = {}

    def forget(self, bundle_id: str) -> None:
        self._saves.pop(bundle_id, None)

    async def offer(self, copy: Copy, policy: Policy) -> None:
        """`policy` was in force when the work on the copy began."""
        while not self.takes_copies.is_set() or policy is not self.states.policy:
            await self.takes_copies.wait()
            if policy is not self.states.policy:
                policy, latest = self.states.policy, self.states.entries[copy.bundle.id].latest
                is_placed = latest and latest.bundle is copy.bundle
                placed = latest.placed if latest and is_placed else await admitting(policy.place, copy.bundle)
                copy = replace(copy, placed=placed)
        self.apply(self.states.offer(copy))

    def apply(self, changes: Changes) -> None:
        log_changes(changes)
        for gone in (*changes.dropped, *(replaced for replaced, _ in changes.adopted if replaced)):
            self._tasks.spawn(release(list(gone.tools)))
        for _, adopted in changes.adopted:
            self.save(adopted.bundle.id)
        if changes.is_published:
            self.published.set()
            self._on_change(changes)

    def save(self, bundle_id: str) -> None:
        if self._store and (bundle_id not in self._saves or self._saves[bundle_id].done()):
            self._saves[bundle_id] = self._tasks.spawn(self._save_accepted(bundle_id), bundle_id)

    async def _save_accepted(self, bundle_id: str) -> None:
        """One writer for each bundle, so that an older manifest cannot overtake a newer one."""
        entry, saved = self.states.entries[bundle_id], None
        while self._store and (copy := entry.accepted) and copy.bundle is not saved:
            if copy.source != "fetch" or copy.stays_out_of_redis:
                return
            await self._store.save(copy)
            saved = copy.bundle
