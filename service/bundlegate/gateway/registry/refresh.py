"""When each bundle is fetched: at the start, periodically, for a request that waits, and after a reload."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncIterator, Callable, Container, Mapping

from bundlegate.catalog.admission.verdicts import Terms
from bundlegate.catalog.policy import Policy, portable_name
from bundlegate.catalog.snapshot import Catalog
from bundlegate.core.offload import enforcing
from bundlegate.gateway.registry.attempts import Attempts
from bundlegate.gateway.registry.configured_bundles import ConfiguredBundle, configured_bundles
from bundlegate.gateway.registry.drift import Drift
from bundlegate.gateway.registry.narrowing import NarrowedPolicy, may_narrow
from bundlegate.gateway.registry.publisher import Publisher, Store
from bundlegate.gateway.registry.reload_plan import ReloadPlan, placed_again, succession
from bundlegate.gateway.registry.reports import log_closed
from bundlegate.gateway.registry.state import BundleStates, Changes, Copies, Copy
from bundlegate.gateway.registry.tasks import Tasks
from bundlegate.gateway.registry.token_bucket import TokenBucket
from bundlegate.sources.interface import Source
from bundlegate_contract.config_schema import Config

_FIRST_RETRY_SECONDS = 0.1
_MAX_RETRY_SECONDS = 2.0
_MAX_OPTIONAL_RETRY_SECONDS = 5.0
_GRACE_TO_ANSWER_SECONDS = 1.5
_GRACE_TO_BE_ADMITTED_SECONDS = 3.5
_LOOKING_SECONDS = 1.0
_MAX_NAME_LENGTH = 64
_ASKED_FETCHES_AT_ONCE = 3
_ASKED_FETCHES_PER_SECOND = 10


class Registry:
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
        self._feeds = configured_bundles(config, sources, Terms.by_bundle(config))
        self._pins = [feed.admitted_pin() for feed in self._feeds.values() if feed.pin is not None]
        self._interval_seconds = config.refresh_interval_millis / 1000
        self._allowances = _allowances(self._feeds)
        self._tasks = Tasks()
        self._publisher = Publisher(self.states, self._tasks, store, on_change)
        self._attempts = Attempts(self._publisher, store)
        self._fetches: dict[str, asyncio.Task[None]] = {}
        self._hurried: dict[str, set[Callable[[], None]]] = {}

    def start(self) -> None:
        while self._pins:
            self._publisher.apply(
                self.states.offer(Copy(self.states.policy.place(self._pins.pop(0)), "pin", time.time()))
            )
        for bundle_id in self._feeds:
            self._begin(bundle_id)

    def _begin(self, bundle_id: str) -> None:
        entry = self.states.entries[bundle_id]
        entry.drift = None if self._feeds[bundle_id].pin is None else Drift()
        self._tasks.spawn(self._keep_fresh(bundle_id), bundle_id)
        if entry.latest is None:
            warm_start = self._tasks.spawn(self.warm_start(bundle_id), bundle_id)
            if entry.is_optional and not self.states.catalog:
                self._tasks.spawn(self._give_grace(bundle_id, warm_start), bundle_id)

    async def narrow(self, running: Config, pending: Config) -> None:
        """Publishes only what both configurations do, until the next call or until `succeed`."""
        if self.states.policy.is_that_of(running) and not may_narrow(running, pending):
            return
        self._publisher.takes_copies.clear()
        try:
            policy = await enforcing(NarrowedPolicy, running, pending)
            held = {id_: Copies(entry.serving, entry.latest) for id_, entry in self.states.entries.items()}
            copies = await enforcing(lambda: {id_: placed_again(each, policy) for id_, each in held.items()})
            self._adopt(running, policy, copies, held.keys())
        finally:
            self._publisher.takes_copies.set()

    @contextlib.asynccontextmanager
    async def succeeding(self, config: Config, feeds: dict[str, ConfiguredBundle]) -> AsyncIterator[ReloadPlan]:
        """Gives what `succeed` takes, within the block. Raises ConfigError."""
        self._publisher.takes_copies.clear()
        try:
            yield await succession(self.states, self._feeds, config, feeds)
        finally:
            self._publisher.takes_copies.set()

    def succeed(self, successor: ReloadPlan) -> None:
        """Publishes under another configuration, in one turn of the loop."""
        earlier, feeds, seconds = self._feeds, successor.feeds, successor.config.refresh_interval_millis / 1000
        alike = {id_ for id_, feed in feeds.items() if id_ in earlier and feed.is_like(earlier[id_])}
        going_on = alike if seconds == self._interval_seconds else set()
        self._tasks.keep_only(going_on)
        for bundle_id in earlier.keys() - going_on:
            for memory in (self._fetches, self._hurried):
                memory.pop(bundle_id, None)
            self._publisher.forget(bundle_id)
            self._attempts.forget(bundle_id)
        self._feeds, self._interval_seconds, self._allowances = feeds, seconds, _allowances(feeds)
        self._adopt(successor.config, successor.policy, successor.copies, alike)
        for bundle_id in self.states.entries:
            if bundle_id not in going_on:
                self._begin(bundle_id)

    def _adopt(self, config: Config, policy: Policy, copies: Mapping[str, Copies], alike: Container[str]) -> None:
        """The bundles that are `alike` keep their lists, so no adoption tells the log of their closed tools."""
        closed = {id_: entry.serving.placed.closed for id_, entry in self.states.entries.items() if entry.serving}
        self._publisher.apply(self.states.succeed(config.bundles, policy, copies))
        for bundle_id, entry in self.states.entries.items():
            if bundle_id in alike and entry.serving and entry.serving.placed.closed != closed.get(bundle_id):
                log_closed(entry.serving)

    def end_grace(self, bundle_id: str) -> None:
        self._publisher.apply(self.states.end_grace(bundle_id))

    async def stop(self) -> None:
        await self._tasks.stop()

    async def first_catalog(self) -> Catalog | None:
        """For a request that found no snapshot: joins or starts the fetches that stand in its way."""
        entries = {id_: entry for id_, entry in self.states.entries.items() if not entry.is_optional}
        clash = any(entry.clashes for entry in entries.values())
        missing = self._asked_for([id_ for id_, entry in entries.items() if clash or entry.accepted is None])
        published = self._tasks.spawn(self._publisher.published.wait())
        try:
            while missing and not self.states.catalog:
                done, _ = await asyncio.wait([*missing, published], return_when=asyncio.FIRST_COMPLETED)
                missing -= done
            if all(entry.accepted for entry in entries.values()):
                await published  # at the latest when the optional bundles' grace ends
        finally:
            published.cancel()
        return self.states.catalog

    async def catalog_after_looking_for(self, name: str) -> Catalog:
        """For a call of a name that the snapshot lacks: briefly waits for fetches of the bundles that could have it."""
        assert self.states.catalog
        spelt = portable_name(name[:_MAX_NAME_LENGTH])
        live = ((id_, feed.terms.name_prefix) for id_, feed in self._feeds.items() if feed.pin is None)
        owners = [id_ for id_, prefix in live if spelt.startswith(portable_name(prefix))]
        is_known = name in self.states.catalog.tools  # a view leaves it out
        joined = {self._fetches[id_]: id_ for id_ in self._under_way(owners)}
        fetches = set() if is_known else self._asked_for(owners)
        deadline = time.monotonic() + _LOOKING_SECONDS
        while fetches and name not in self.states.catalog.tools and (seconds := deadline - time.monotonic()) > 0:
            done, fetches = await asyncio.wait(fetches, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if name not in self.states.catalog.tools:  # a fetch that began before the call may be older than the tool
                fetches |= self._asked_for([joined[task] for task in done if task in joined])
        return self.states.catalog

    def hurry(self, bundle_id: str, if_unchanged: Callable[[], None] | None = None) -> None:
        """For a source which says that it has changed. However often it does, it is fetched within its allowance."""
        if bundle_id not in self._hurried:
            self._hurried[bundle_id] = set()
            self._tasks.spawn(self._refresh_soon(bundle_id), bundle_id)
        if if_unchanged:
            self._hurried[bundle_id].add(if_unchanged)

    async def _refresh_soon(self, bundle_id: str) -> None:
        if under_way := self._fetches.get(bundle_id):  # it may have read the old list
            await asyncio.wait([under_way])
        while not self._allowances[bundle_id].take(time.monotonic()):  # noqa: ASYNC110 - no event marks that time
            await asyncio.sleep(_FIRST_RETRY_SECONDS)
        waiting, entry = self._hurried.pop(bundle_id), self.states.entries[bundle_id]
        await self.refresh(bundle_id)
        for notify in waiting if entry.attempt and entry.attempt.outcome == "unchanged" else ():
            notify()

    async def refresh(self, *bundle_ids: str) -> None:
        """Fetches these bundles, or all. A fetch that is under way is shared."""
        await asyncio.wait([self._refresh(bundle_id) for bundle_id in bundle_ids or self._feeds])

    async def warm_start(self, bundle_id: str) -> None:
        await self._attempts.warm_start(self._feeds[bundle_id])

    async def _give_grace(self, bundle_id: str, warm_start: asyncio.Task[None]) -> None:
        """Clients keep the first list that they get, so it should have each optional bundle that answers promptly."""
        _, pending = await asyncio.wait([self._refresh(bundle_id), warm_start], timeout=_GRACE_TO_ANSWER_SECONDS)
        if answered := [task for task in pending if task in self._attempts.answered]:
            await asyncio.wait(answered, timeout=_GRACE_TO_BE_ADMITTED_SECONDS)
        self.end_grace(bundle_id)

    def _is_hurried(self, bundle_id: str) -> bool:
        # A bundle with a good copy hurries too: it may hold a name that keeps another one out.
        return self.states.catalog is None or self.states.entries[bundle_id].latest is None

    async def _keep_fresh(self, bundle_id: str) -> None:
        retry_seconds = _FIRST_RETRY_SECONDS
        longest = _MAX_OPTIONAL_RETRY_SECONDS if self.states.entries[bundle_id].is_optional else _MAX_RETRY_SECONDS
        while True:
            await self.refresh(bundle_id)
            jitter = random.uniform(0.9, 1.1)
            seconds = self._interval_seconds
            if self._is_hurried(bundle_id):
                pause_seconds = min(seconds, retry_seconds)
                retry_seconds = min(retry_seconds * 2, longest)
                await asyncio.sleep(pause_seconds * jitter)
                seconds = 0 if self._is_hurried(bundle_id) else seconds - pause_seconds
            await asyncio.sleep(seconds * jitter)

    def _asked_for(self, bundle_ids: list[str]) -> set[asyncio.Task[None]]:
        """The fetches of these bundles that are under way, and those that their allowances let a request start."""
        now, under_way = time.monotonic(), self._under_way(bundle_ids)
        known = (id_ for id_ in bundle_ids if id_ in self._feeds)  # a reload may have come while a request waited
        return {self._refresh(id_) for id_ in known if id_ in under_way or self._allowances[id_].take(now)}

    def _under_way(self, bundle_ids: list[str]) -> set[str]:
        return {id_ for id_ in bundle_ids if id_ in self._fetches and not self._fetches[id_].done()}

    def _refresh(self, bundle_id: str) -> asyncio.Task[None]:
        task = self._fetches.get(bundle_id)
        if task is None or task.done():
            task = self._fetches[bundle_id] = self._tasks.spawn(
                self._attempts.attempt(self._feeds[bundle_id]), bundle_id
            )
        return task


def _allowances(feeds: Mapping[str, ConfiguredBundle]) -> dict[str, TokenBucket]:
    """With many bundles each waits longer, so that callers cannot cause more fetches in all."""
    seconds = max(1, len(feeds) / _ASKED_FETCHES_PER_SECOND)
    return {bundle_id: TokenBucket(_ASKED_FETCHES_AT_ONCE, seconds) for bundle_id in feeds}
