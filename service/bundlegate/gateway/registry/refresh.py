"""Decides when each bundle is fetched: at the start, periodically, when a request needs it, and after a reload."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncIterator, Callable, Container, Mapping

from bundlegate.catalog.policy import Policy, portable_name
from bundlegate.catalog.snapshot import Catalog
from bundlegate.core.offload import enforcing
from bundlegate.core.tasks import Tasks
from bundlegate.gateway.registry.attempts import Attempts
from bundlegate.gateway.registry.configured_bundles import ConfiguredBundle, configured_bundles
from bundlegate.gateway.registry.drift import Drift
from bundlegate.gateway.registry.drift_periods import ended
from bundlegate.gateway.registry.narrowing import NarrowedPolicy, may_narrow
from bundlegate.gateway.registry.publisher import Publisher, Store, log_closed
from bundlegate.gateway.registry.reload_plan import ReloadPlan, placed_again, plan_reload
from bundlegate.gateway.registry.state import BundleStates, Changes, Copies, Copy
from bundlegate.sources.interface import Source
from bundlegate_contract.config_schema import Config

_FIRST_RETRY_SECONDS = 0.1
_MAX_RETRY_SECONDS = 2.0
_MAX_OPTIONAL_RETRY_SECONDS = 5.0
_OPTIONAL_ANSWER_WAIT_SECONDS = 1.5
_OPTIONAL_ADMISSION_WAIT_SECONDS = 3.5
_UNKNOWN_NAME_WAIT_SECONDS = 1.0
_MAX_NAME_LENGTH = 64
_ON_DEMAND_BURST = 3
_ON_DEMAND_PER_SECOND = 10


class TokenBucket:
    """Limits how often something happens: `burst` times at once, and after that once in each interval."""

    def __init__(self, burst: int, interval_seconds: float) -> None:
        self._interval_seconds = interval_seconds
        self._ahead_seconds = (burst - 1) * interval_seconds
        self._due = float("-inf")

    def take(self, now: float) -> bool:
        if now < self._due - self._ahead_seconds:
            return False
        self._due = max(self._due, now) + self._interval_seconds
        return True


class Registry:
    """Owns the background tasks that keep every bundle fresh. What is served is in `states.catalog`."""

    def __init__(
        self,
        config: Config,
        sources: Mapping[str, Source],
        store: Store | None,
        on_change: Callable[[Changes], None],
    ) -> None:
        """Raises ConfigError."""
        optional = {bundle.id: bundle.name_prefix for bundle in config.bundles if bundle.optional}
        self.states = BundleStates((bundle.id for bundle in config.bundles), Policy(config), optional)
        self._bundles = configured_bundles(config, sources)
        self._pins = [configured.admitted_pin() for configured in self._bundles.values() if configured.pin is not None]
        self._interval_seconds = config.refresh_interval_millis / 1000
        self._fetch_limits = _fetch_limits(self._bundles)
        self._tasks = Tasks()
        self._publisher = Publisher(self.states, self._tasks, store, on_change)
        self._attempts = Attempts(self._publisher, store)
        self._fetches: dict[str, asyncio.Task[None]] = {}
        self._refresh_requests: dict[str, set[Callable[[], None]]] = {}

    def start(self) -> None:
        while self._pins:
            self._publisher.apply(
                self.states.offer(Copy(self.states.policy.place(self._pins.pop(0)), "pin", time.time()))
            )
        for bundle_id in self._bundles:
            self._start_refreshing(bundle_id)

    def _start_refreshing(self, bundle_id: str) -> None:
        entry = self.states.entries[bundle_id]
        entry.drift = None if self._bundles[bundle_id].pin is None else Drift()
        if entry.drift is None:
            entry.drift_periods = ended(entry.drift_periods, "unpinned", time.time())
        self._tasks.spawn(self._keep_fresh(bundle_id), bundle_id)
        if entry.latest is None:
            warm_start = self._tasks.spawn(self.warm_start(bundle_id), bundle_id)
            if entry.is_optional and not self.states.catalog:
                self._tasks.spawn(self._wait_for_optional(bundle_id, warm_start), bundle_id)

    async def narrow(self, running: Config, pending: Config) -> None:
        """Serves only what both configurations allow, until this is called again or a reload is applied."""
        if self.states.policy.is_that_of(running) and not may_narrow(running, pending):
            return
        self._publisher.accepting.clear()
        try:
            policy = await enforcing(NarrowedPolicy, running, pending, self._bundles)
            held = {id_: Copies(entry.serving, entry.latest) for id_, entry in self.states.entries.items()}
            copies = await enforcing(lambda: {id_: placed_again(each, policy) for id_, each in held.items()})
            self._adopt(running, policy, copies, held.keys())
        finally:
            self._publisher.accepting.set()

    @contextlib.asynccontextmanager
    async def planning_reload(self, config: Config, bundles: dict[str, ConfiguredBundle]) -> AsyncIterator[ReloadPlan]:
        """Yields a plan for `apply_reload`. Fetched lists wait until the block ends. Raises ConfigError."""
        self._publisher.accepting.clear()
        try:
            yield await plan_reload(self.states, self._bundles, config, bundles)
        finally:
            self._publisher.accepting.set()

    def apply_reload(self, plan: ReloadPlan) -> None:
        """Switches to the planned configuration. It never awaits, so no request sees a half-applied reload."""
        earlier, bundles, seconds = self._bundles, plan.bundles, plan.config.refresh_interval_millis / 1000
        unchanged = {
            id_ for id_, configured in bundles.items() if id_ in earlier and configured.has_same_settings(earlier[id_])
        }
        still_running = unchanged if seconds == self._interval_seconds else set()
        self._tasks.keep_only(still_running)
        for bundle_id in earlier.keys() - still_running:
            for by_bundle in (self._fetches, self._refresh_requests):
                by_bundle.pop(bundle_id, None)
            self._publisher.forget(bundle_id)
            self._attempts.forget(bundle_id)
        self._bundles, self._interval_seconds, self._fetch_limits = bundles, seconds, _fetch_limits(bundles)
        self._adopt(plan.config, plan.policy, plan.copies, unchanged)
        for bundle_id in self.states.entries:
            if bundle_id not in still_running:
                self._start_refreshing(bundle_id)

    def _adopt(self, config: Config, policy: Policy, copies: Mapping[str, Copies], unchanged: Container[str]) -> None:
        """Publishes the copies under a new policy.

        An `unchanged` bundle keeps its list, so no adoption is logged for it, and its closed tools are logged here.
        """
        closed = {id_: entry.serving.placed.closed for id_, entry in self.states.entries.items() if entry.serving}
        self._publisher.apply(self.states.reconfigure(config.bundles, policy, copies))
        for bundle_id, entry in self.states.entries.items():
            if bundle_id in unchanged and entry.serving and entry.serving.placed.closed != closed.get(bundle_id):
                log_closed(entry.serving)

    def stop_waiting_for(self, bundle_id: str) -> None:
        self._publisher.apply(self.states.stop_waiting_for(bundle_id))

    async def stop(self) -> None:
        await self._tasks.finish()

    async def first_catalog(self) -> Catalog | None:
        """Waits for the first catalog on behalf of a request, and starts the fetches that are still missing.

        Returns None if a required bundle still has no list after those fetches.
        """
        entries = {id_: entry for id_, entry in self.states.entries.items() if not entry.is_optional}
        clash = any(entry.clashes for entry in entries.values())
        missing = self._fetches_on_demand([id_ for id_, entry in entries.items() if clash or entry.accepted is None])
        published = self._tasks.spawn(self._publisher.published.wait())
        try:
            while missing and not self.states.catalog:
                done, _ = await asyncio.wait([*missing, published], return_when=asyncio.FIRST_COMPLETED)
                missing -= done
            if all(entry.accepted for entry in entries.values()):
                await published  # This ends at the latest when the wait for the optional bundles does.
        finally:
            published.cancel()
        return self.states.catalog

    async def catalog_after_looking_for(self, name: str) -> Catalog:
        """Handles a call of an unknown name by briefly waiting for fetches of the bundles that could have it."""
        assert self.states.catalog
        portable = portable_name(name[:_MAX_NAME_LENGTH])
        live = (
            (id_, configured.admission.name_prefix)
            for id_, configured in self._bundles.items()
            if configured.pin is None
        )
        owners = [id_ for id_, prefix in live if portable.startswith(portable_name(prefix))]
        is_known = name in self.states.catalog.tools  # The tool exists, but the caller's view lacks it.
        joined = {self._fetches[id_]: id_ for id_ in self._under_way(owners)}
        fetches = set() if is_known else self._fetches_on_demand(owners)
        deadline = time.monotonic() + _UNKNOWN_NAME_WAIT_SECONDS
        while fetches and name not in self.states.catalog.tools and (seconds := deadline - time.monotonic()) > 0:
            done, fetches = await asyncio.wait(fetches, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            # A fetch that began before this call may predate the tool, so its bundle is fetched once more.
            if name not in self.states.catalog.tools:
                fetches |= self._fetches_on_demand([joined[task] for task in done if task in joined])
        return self.states.catalog

    def refresh_soon(self, bundle_id: str, if_unchanged: Callable[[], None] | None = None) -> None:
        """Schedules a rate-limited fetch of a source that has announced a change.

        `if_unchanged` is called if that fetch finds the same list as before.
        """
        if bundle_id not in self._refresh_requests:
            self._refresh_requests[bundle_id] = set()
            self._tasks.spawn(self._refresh_when_allowed(bundle_id), bundle_id)
        if if_unchanged:
            self._refresh_requests[bundle_id].add(if_unchanged)

    async def _refresh_when_allowed(self, bundle_id: str) -> None:
        if under_way := self._fetches.get(bundle_id):  # That fetch may have read the old list.
            await asyncio.wait([under_way])
        while not self._fetch_limits[bundle_id].take(time.monotonic()):  # noqa: ASYNC110 - no event marks that time
            await asyncio.sleep(_FIRST_RETRY_SECONDS)
        waiting, entry = self._refresh_requests.pop(bundle_id), self.states.entries[bundle_id]
        await self.refresh(bundle_id)
        for notify in waiting if entry.attempt and entry.attempt.outcome == "unchanged" else ():
            notify()

    async def refresh(self, *bundle_ids: str) -> None:
        """Fetches these bundles, or all if none is named. It joins a fetch that is already under way."""
        await asyncio.wait([self._refresh(bundle_id) for bundle_id in bundle_ids or self._bundles])

    async def warm_start(self, bundle_id: str) -> None:
        await self._attempts.warm_start(self._bundles[bundle_id])

    async def _wait_for_optional(self, bundle_id: str, warm_start: asyncio.Task[None]) -> None:
        """Briefly holds back the first catalog for an optional bundle, since clients keep the first list they get."""
        _, pending = await asyncio.wait([self._refresh(bundle_id), warm_start], timeout=_OPTIONAL_ANSWER_WAIT_SECONDS)
        if answered := [task for task in pending if task in self._attempts.answered]:
            await asyncio.wait(answered, timeout=_OPTIONAL_ADMISSION_WAIT_SECONDS)
        self.stop_waiting_for(bundle_id)

    def _needs_fast_retries(self, bundle_id: str) -> bool:
        # Until the first catalog exists, even a bundle with a good list is retried quickly, because it may hold a name
        # that keeps another bundle out.
        return self.states.catalog is None or self.states.entries[bundle_id].latest is None

    async def _keep_fresh(self, bundle_id: str) -> None:
        retry_seconds = _FIRST_RETRY_SECONDS
        longest = _MAX_OPTIONAL_RETRY_SECONDS if self.states.entries[bundle_id].is_optional else _MAX_RETRY_SECONDS
        while True:
            await self.refresh(bundle_id)
            jitter = random.uniform(0.9, 1.1)
            seconds = self._interval_seconds
            if self._needs_fast_retries(bundle_id):
                pause_seconds = min(seconds, retry_seconds)
                retry_seconds = min(retry_seconds * 2, longest)
                await asyncio.sleep(pause_seconds * jitter)
                seconds = 0 if self._needs_fast_retries(bundle_id) else seconds - pause_seconds
            await asyncio.sleep(seconds * jitter)

    def _fetches_on_demand(self, bundle_ids: list[str]) -> set[asyncio.Task[None]]:
        """Returns the running fetches of these bundles, after starting those that the rate limits allow."""
        now, under_way = time.monotonic(), self._under_way(bundle_ids)
        # A reload may have removed a bundle while the request waited.
        known = (id_ for id_ in bundle_ids if id_ in self._bundles)
        return {self._refresh(id_) for id_ in known if id_ in under_way or self._fetch_limits[id_].take(now)}

    def _under_way(self, bundle_ids: list[str]) -> set[str]:
        return {id_ for id_ in bundle_ids if id_ in self._fetches and not self._fetches[id_].done()}

    def _refresh(self, bundle_id: str) -> asyncio.Task[None]:
        task = self._fetches.get(bundle_id)
        if task is None or task.done():
            task = self._fetches[bundle_id] = self._tasks.spawn(
                self._attempts.attempt(self._bundles[bundle_id]), bundle_id
            )
        return task


def _fetch_limits(bundles: Mapping[str, ConfiguredBundle]) -> dict[str, TokenBucket]:
    """Limits the fetches that requests can cause. The more bundles there are, the less often each is fetched."""
    seconds = max(1, len(bundles) / _ON_DEMAND_PER_SECOND)
    return {bundle_id: TokenBucket(_ON_DEMAND_BURST, seconds) for bundle_id in bundles}
