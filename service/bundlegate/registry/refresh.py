"""Keeps the snapshot current: the preload, the periodic refresh, and the Redis copy."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from dataclasses import replace
from typing import Any, Protocol
from weakref import WeakSet

from bundlegate.admission.bundles import as_successor
from bundlegate.admission.verdicts import Refusal, Terms
from bundlegate.catalog.policy import PlacedBundle, Policy, portable_name
from bundlegate.catalog.snapshot import Catalog
from bundlegate.catalog.tools import Bundle
from bundlegate.logs import log, log_exception
from bundlegate.offload import admitting, release
from bundlegate.registry.allowance import Allowance
from bundlegate.registry.drift import Drift, drift_of, log_drift
from bundlegate.registry.feeds import Feed, feeds_of
from bundlegate.registry.reports import attempt_now, log_changes, log_closed, log_refusal
from bundlegate.registry.state import BundleStates, Changes, Copy
from bundlegate.registry.succession import Succession, succession
from bundlegate.sources.seam import FetchError, Source
from bundlegate_contract.config_schema import Config
from bundlegate_contract.status_schema import LastAttempt

_FIRST_RETRY_SECONDS = 0.1
_MAX_RETRY_SECONDS = 2.0
_MAX_OPTIONAL_RETRY_SECONDS = 5.0
_GRACE_TO_ANSWER_SECONDS = 1.5
_GRACE_TO_BE_ADMITTED_SECONDS = 3.5
_LOOKING_SECONDS = 1.0
_MAX_NAME_LENGTH = 64
_ASKED_FETCHES_AT_ONCE = 3
_ASKED_FETCHES_PER_SECOND = 10


class Store(Protocol):
    """Neither method raises."""

    async def load(self, bundle_id: str) -> tuple[bytes, float] | None: ...
    async def save(self, copy: Copy) -> None: ...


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
        self._feeds = feeds_of(config, sources, Terms.by_bundle(config))
        self._pins = [feed.admitted_pin() for feed in self._feeds.values() if feed.pin is not None]
        self._interval_seconds = config.refresh_interval_millis / 1000
        self._store = store
        self._on_change = on_change
        self._allowances = _allowances(self._feeds)
        self._published = asyncio.Event()
        self._takes_copies = asyncio.Event()
        """Not while the copies are carried over to another configuration."""
        self._takes_copies.set()
        self._tasks: dict[asyncio.Task[Any], str | None] = {}
        """Each with the id of the bundle whose settings it depends on."""
        self._fetches: dict[str, asyncio.Task[None]] = {}
        self._hurried: dict[str, set[Callable[[], None]]] = {}
        self._saves: dict[str, asyncio.Task[None]] = {}
        self._answered: WeakSet[Any] = WeakSet()
        """The fetches and warm starts that have a text, and only its admission left to do."""
        self._last_refused: dict[str, tuple[bytes, Refusal]] = {}

    def start(self) -> None:
        while self._pins:
            self._apply(self.states.offer(Copy(self.states.policy.place(self._pins.pop(0)), "pin", time.time())))
        for bundle_id in self._feeds:
            self._begin(bundle_id)

    def _begin(self, bundle_id: str) -> None:
        entry = self.states.entries[bundle_id]
        entry.drift = None if self._feeds[bundle_id].pin is None else Drift()
        self._spawn(self._keep_fresh(bundle_id), bundle_id)
        if entry.latest is None:
            warm_start = self._spawn(self.warm_start(bundle_id), bundle_id)
            if entry.is_optional and not self.states.catalog:
                self._spawn(self._give_grace(bundle_id, warm_start), bundle_id)

    @contextlib.asynccontextmanager
    async def succeeding(self, config: Config, feeds: dict[str, Feed]) -> AsyncIterator[Succession]:
        """Gives what `succeed` takes, within the block. Raises ConfigError."""
        self._takes_copies.clear()
        try:
            yield await succession(self.states, self._feeds, config, feeds)
        finally:
            self._takes_copies.set()

    def succeed(self, successor: Succession) -> None:
        """Publishes under another configuration, in one turn of the loop."""
        earlier, feeds, seconds = self._feeds, successor.feeds, successor.config.refresh_interval_millis / 1000
        alike = {id_ for id_, feed in feeds.items() if id_ in earlier and feed.is_like(earlier[id_])}
        going_on = alike if seconds == self._interval_seconds else set()
        for task, bundle_id in self._tasks.items():
            if bundle_id is not None and bundle_id not in going_on:
                task.cancel()
        for bundle_id in earlier.keys() - going_on:
            for memory in (self._fetches, self._hurried, self._saves, self._last_refused):
                memory.pop(bundle_id, None)
        self._feeds, self._interval_seconds, self._allowances = feeds, seconds, _allowances(feeds)
        closed = {id_: entry.serving.placed.closed for id_, entry in self.states.entries.items() if entry.serving}
        self._apply(self.states.succeed(successor.config.bundles, successor.policy, successor.copies))
        for bundle_id, entry in self.states.entries.items():
            if bundle_id not in going_on:
                self._begin(bundle_id)
            if bundle_id in alike and entry.serving and entry.serving.placed.closed != closed.get(bundle_id):
                log_closed(entry.serving)

    def end_grace(self, bundle_id: str) -> None:
        self._apply(self.states.end_grace(bundle_id))

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def first_catalog(self) -> Catalog | None:
        """For a request that found no snapshot: joins or starts the fetches that stand in its way."""
        entries = {id_: entry for id_, entry in self.states.entries.items() if not entry.is_optional}
        clash = any(entry.clashes for entry in entries.values())
        missing = self._asked_for([id_ for id_, entry in entries.items() if clash or entry.accepted is None])
        published = self._spawn(self._published.wait())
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
            self._spawn(self._refresh_soon(bundle_id), bundle_id)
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
        stored = await self._store.load(bundle_id) if self._store else None
        if stored is None or self.states.entries[bundle_id].latest:
            return
        self._answered.add(asyncio.current_task())
        policy = self.states.policy
        verdict = await admitting(_placed, self._feeds[bundle_id], policy, stored[0])
        if isinstance(verdict, Refusal):
            log_refusal(bundle_id, verdict, source="redis")
        else:
            await self._offer(Copy(verdict, "redis", stored[1]), policy)

    def _spawn(self, work: Coroutine[Any, Any, Any], bundle_id: str | None = None) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks[task] = bundle_id
        task.add_done_callback(self._tasks.pop)
        return task

    async def _give_grace(self, bundle_id: str, warm_start: asyncio.Task[None]) -> None:
        """Clients keep the first list that they get, so it should have each optional bundle that answers promptly."""
        _, pending = await asyncio.wait([self._refresh(bundle_id), warm_start], timeout=_GRACE_TO_ANSWER_SECONDS)
        if answered := [task for task in pending if task in self._answered]:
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
            task = self._fetches[bundle_id] = self._spawn(self._attempt(bundle_id), bundle_id)
        return task

    async def _attempt(self, bundle_id: str) -> None:
        entry = self.states.entries[bundle_id]
        try:
            attempt = await (self._compare if entry.drift else self._fetch)(bundle_id)
        except FetchError as error:
            attempt = attempt_now("refused" if error.findings else "failed", None, error.findings, str(error))
            if entry.attempt is None or entry.attempt.error != attempt.error:
                if error.findings:
                    log_refusal(bundle_id, Refusal(error.findings))
                else:
                    log("warning", "manifest_fetch_failed", bundle=bundle_id, error=attempt.error)
        except Exception as error:
            log_exception("refresh_failed", error, bundle=bundle_id)
            attempt = attempt_now("failed", error="an internal error; see the log")
        if entry.attempt and entry.attempt.outcome in ("failed", "refused") and attempt.outcome == "unchanged":
            log("info", "manifest_recovered", bundle=bundle_id, revision=attempt.revision)
        entry.note(attempt)
        self._save(bundle_id)

    async def _compare(self, bundle_id: str) -> LastAttempt:
        feed, entry = self._feeds[bundle_id], self.states.entries[bundle_id]
        text = (await feed.source.fetch(None)).text or b""
        assert entry.latest
        assert entry.drift
        known, drift = entry.drift, await drift_of(feed, entry.latest.bundle, text, entry.drift)
        entry.drift = drift
        if drift is not known:
            log_refusal(bundle_id, drift.refusal) if drift.refusal else log_drift(bundle_id, known, drift)
        if drift.refusal:
            return attempt_now("refused", drift.revision, drift.refusal.findings)
        return attempt_now("unchanged" if drift is known else "accepted", drift.revision)

    async def _fetch(self, bundle_id: str) -> LastAttempt:
        entry, policy = self.states.entries[bundle_id], self.states.policy
        known = entry.accepted
        fetched = await self._feeds[bundle_id].source.fetch(known.etag if known else None)
        self._answered.add(asyncio.current_task())
        verdict = known.placed if known and fetched.text is None else await self._judge(bundle_id, fetched.text or b"")
        if isinstance(verdict, Refusal):
            return attempt_now("refused", verdict.revision, verdict.findings)
        self._last_refused.pop(bundle_id, None)
        await self._offer(Copy(verdict, "fetch", time.time(), fetched.etag), policy)
        if entry.clashes:
            return attempt_now("refused", verdict.bundle.revision, entry.clashes)
        is_same = known and known.bundle is verdict.bundle
        return attempt_now("unchanged" if is_same else "accepted", verdict.bundle.revision)

    async def _judge(self, bundle_id: str, text: bytes) -> PlacedBundle | Refusal:
        """Bytes that were judged last time are not judged, or logged, again."""
        entry = self.states.entries[bundle_id]
        for copy in (entry.latest, entry.serving):
            if copy and copy.bundle.received == text:
                return copy.placed
        if (refused := self._last_refused.get(bundle_id)) and refused[0] == text:
            return refused[1]
        earlier = entry.latest.bundle if entry.latest else None
        verdict = await admitting(_placed, self._feeds[bundle_id], self.states.policy, text, earlier)
        if entry.accepted and not isinstance(verdict, Refusal):
            verdict = as_successor(entry.accepted.bundle, verdict.bundle) or verdict
        if isinstance(verdict, Refusal):
            self._last_refused[bundle_id] = text, verdict
            log_refusal(bundle_id, verdict)
        return verdict

    async def _offer(self, copy: Copy, policy: Policy) -> None:
        """`policy` was in force when the work on the copy began."""
        while not self._takes_copies.is_set() or policy is not self.states.policy:
            await self._takes_copies.wait()
            if policy is not self.states.policy:
                policy, latest = self.states.policy, self.states.entries[copy.bundle.id].latest
                is_placed = latest and latest.bundle is copy.bundle
                placed = latest.placed if latest and is_placed else await admitting(policy.place, copy.bundle)
                copy = replace(copy, placed=placed)
        self._apply(self.states.offer(copy))

    def _apply(self, changes: Changes) -> None:
        log_changes(changes)
        for gone in (*changes.dropped, *(replaced for replaced, _ in changes.adopted if replaced)):
            self._spawn(release(list(gone.tools)))
        for _, adopted in changes.adopted:
            self._save(adopted.bundle.id)
        if changes.is_published:
            self._published.set()
            self._on_change(changes)

    def _save(self, bundle_id: str) -> None:
        if self._store and (bundle_id not in self._saves or self._saves[bundle_id].done()):
            self._saves[bundle_id] = self._spawn(self._save_accepted(bundle_id), bundle_id)

    async def _save_accepted(self, bundle_id: str) -> None:
        """One writer for each bundle, so that an older manifest cannot overtake a newer one."""
        entry, saved = self.states.entries[bundle_id], None
        while self._store and (copy := entry.accepted) and copy.bundle is not saved:
            if copy.source != "fetch" or copy.is_inherited:
                return
            await self._store.save(copy)
            saved = copy.bundle


def _placed(feed: Feed, policy: Policy, text: bytes, earlier: Bundle | None = None) -> PlacedBundle | Refusal:
    bundle = feed.admitted(text, earlier)
    return bundle if isinstance(bundle, Refusal) else policy.place(bundle)


def _allowances(feeds: Mapping[str, Feed]) -> dict[str, Allowance]:
    """With many bundles each waits longer, so that callers cannot cause more fetches in all."""
    seconds = max(1, len(feeds) / _ASKED_FETCHES_PER_SECOND)
    return {bundle_id: Allowance(_ASKED_FETCHES_AT_ONCE, seconds) for bundle_id in feeds}
