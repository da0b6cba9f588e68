"""Keeps the snapshot current: the preload, the periodic refresh, and the Redis copy."""

import asyncio
import random
import time
from collections.abc import Callable, Coroutine, Mapping
from datetime import UTC, datetime
from typing import Any, Protocol
from weakref import WeakSet

from bundlegate.admission.bundles import DROPPED, admit, as_successor
from bundlegate.admission.selection import MATCHES_NOTHING
from bundlegate.admission.verdicts import Refusal, Terms
from bundlegate.catalog.policy import PlacedBundle, Policy, portable_name
from bundlegate.catalog.snapshot import Catalog
from bundlegate.findings import Finding, first_findings
from bundlegate.logs import log, log_exception
from bundlegate.offload import admitting, release
from bundlegate.registry.allowance import Allowance
from bundlegate.registry.state import BundleStates, Changes, Copy
from bundlegate.sources.seam import FetchError, Source
from bundlegate_contract.config_schema import Config
from bundlegate_contract.status_schema import LastAttempt

_FIRST_RETRY_SECONDS = 0.1
_MAX_RETRY_SECONDS = 2.0
_MAX_OPTIONAL_RETRY_SECONDS = 5.0
_GRACE_TO_ANSWER_SECONDS = 1.5
_GRACE_TO_BE_ADMITTED_SECONDS = 3.5
_MAX_LOGGED_NAMES = 50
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
        optional = {bundle.id: bundle.name_prefix for bundle in config.bundles if bundle.optional}
        self.states = BundleStates((bundle.id for bundle in config.bundles), Policy(config), optional)
        self._terms = Terms.by_bundle(config)
        self._interval_seconds = config.refresh_interval_millis / 1000
        self._sources = sources
        self._store = store
        self._on_change = on_change
        # With many bundles each waits longer, so that callers cannot cause more fetches in all.
        seconds = max(1, len(sources) / _ASKED_FETCHES_PER_SECOND)
        self._allowances = {bundle_id: Allowance(_ASKED_FETCHES_AT_ONCE, seconds) for bundle_id in sources}
        self._published = asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._fetches: dict[str, asyncio.Task[None]] = {}
        self._hurried: dict[str, set[Callable[[], None]]] = {}
        self._saves: dict[str, asyncio.Task[None]] = {}
        self._answered: WeakSet[Any] = WeakSet()
        """The fetches and warm starts that have a text, and only its admission left to do."""
        self._last_refused: dict[str, tuple[bytes, Refusal]] = {}

    def start(self) -> None:
        for bundle_id, entry in self.states.entries.items():
            self._spawn(self._keep_fresh(bundle_id))
            warm_start = self._spawn(self.warm_start(bundle_id))
            if entry.is_optional:
                self._spawn(self._give_grace(bundle_id, warm_start))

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
        owners = [id_ for id_, terms in self._terms.items() if spelt.startswith(portable_name(terms.name_prefix))]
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
            self._spawn(self._refresh_soon(bundle_id))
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
        await asyncio.wait([self._refresh(bundle_id) for bundle_id in bundle_ids or self._terms])

    async def warm_start(self, bundle_id: str) -> None:
        stored = await self._store.load(bundle_id) if self._store else None
        if stored is None or self.states.entries[bundle_id].latest:
            return
        self._answered.add(asyncio.current_task())
        verdict = await admitting(self._placed, bundle_id, stored[0])
        if isinstance(verdict, Refusal):
            _log_refusal(bundle_id, verdict, source="redis")
        else:
            self._offer(Copy(verdict, "redis", stored[1]))

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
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
        return {self._refresh(id_) for id_ in bundle_ids if id_ in under_way or self._allowances[id_].take(now)}

    def _under_way(self, bundle_ids: list[str]) -> set[str]:
        return {id_ for id_ in bundle_ids if id_ in self._fetches and not self._fetches[id_].done()}

    def _refresh(self, bundle_id: str) -> asyncio.Task[None]:
        task = self._fetches.get(bundle_id)
        if task is None or task.done():
            task = self._fetches[bundle_id] = self._spawn(self._attempt(bundle_id))
        return task

    async def _attempt(self, bundle_id: str) -> None:
        entry = self.states.entries[bundle_id]
        try:
            attempt = await self._fetch(bundle_id)
        except FetchError as error:
            attempt = _attempt_now("refused" if error.findings else "failed", None, error.findings, str(error))
            if entry.attempt is None or entry.attempt.error != attempt.error:
                if error.findings:
                    _log_refusal(bundle_id, Refusal(error.findings))
                else:
                    log("warning", "manifest_fetch_failed", bundle=bundle_id, error=attempt.error)
        except Exception as error:
            log_exception("refresh_failed", error, bundle=bundle_id)
            attempt = _attempt_now("failed", error="an internal error; see the log")
        if entry.attempt and entry.attempt.outcome in ("failed", "refused") and attempt.outcome == "unchanged":
            log("info", "manifest_recovered", bundle=bundle_id, revision=attempt.revision)
        entry.attempt = attempt
        self._save(bundle_id)

    async def _fetch(self, bundle_id: str) -> LastAttempt:
        entry = self.states.entries[bundle_id]
        known = entry.accepted
        fetched = await self._sources[bundle_id].fetch(known.etag if known else None)
        self._answered.add(asyncio.current_task())
        verdict = known.placed if known and fetched.text is None else await self._judge(bundle_id, fetched.text or b"")
        if isinstance(verdict, Refusal):
            return _attempt_now("refused", verdict.revision, verdict.findings)
        self._last_refused.pop(bundle_id, None)
        self._offer(Copy(verdict, "fetch", time.time(), fetched.etag))
        if entry.clashes:
            return _attempt_now("refused", verdict.bundle.revision, entry.clashes)
        return _attempt_now("unchanged" if known and known.placed is verdict else "accepted", verdict.bundle.revision)

    async def _judge(self, bundle_id: str, text: bytes) -> PlacedBundle | Refusal:
        """Bytes that were judged last time are not judged, or logged, again."""
        entry = self.states.entries[bundle_id]
        for copy in (entry.latest, entry.serving):
            if copy and copy.bundle.received == text:
                return copy.placed
        if (refused := self._last_refused.get(bundle_id)) and refused[0] == text:
            return refused[1]
        verdict = await admitting(self._placed, bundle_id, text)
        if entry.accepted and not isinstance(verdict, Refusal):
            verdict = as_successor(entry.accepted.bundle, verdict.bundle) or verdict
        if isinstance(verdict, Refusal):
            self._last_refused[bundle_id] = text, verdict
            _log_refusal(bundle_id, verdict)
        return verdict

    def _placed(self, bundle_id: str, text: bytes) -> PlacedBundle | Refusal:
        """Runs on a thread."""
        bundle = admit(self._sources[bundle_id].translate(text), self._terms[bundle_id])
        return bundle if isinstance(bundle, Refusal) else self.states.policy.place(bundle)

    def _offer(self, copy: Copy) -> None:
        self._apply(self.states.offer(copy))

    def _apply(self, changes: Changes) -> None:
        for bundle in changes.withdrawn:
            log("warning", "manifest_withdrawn", bundle=bundle.id, revision=bundle.revision)
        for bundle, findings in changes.refused:
            _log_refusal(bundle.id, Refusal(findings, bundle.revision))
        for replaced, adopted in changes.adopted:
            if replaced:
                self._spawn(release(list(replaced.tools)))
            bundle = adopted.bundle
            facts = {"revision": bundle.revision, "digest": bundle.digest, "tools": len(bundle.tools)}
            # Hundreds of dropped keywords would crowd out why a tool is missing. The status has them.
            findings = tuple(found for found in bundle.findings if found.rule != DROPPED)
            facts |= {"notIncluded": bundle.not_included, "leftOut": bundle.left_out, **first_findings(findings)}
            log("info", "manifest_adopted", bundle=bundle.id, **facts, source=adopted.source)
            for found in (found for found in findings if found.rule == MATCHES_NOTHING):
                log("warning", "setting_matches_nothing", bundle=bundle.id, message=found.message)
            if closed := adopted.placed.closed:
                log("warning", "tools_closed", bundle=bundle.id, count=len(closed), tools=closed[:_MAX_LOGGED_NAMES])
            self._save(bundle.id)
        if changes.is_published:
            self._published.set()
            self._on_change(changes)

    def _save(self, bundle_id: str) -> None:
        if self._store and (bundle_id not in self._saves or self._saves[bundle_id].done()):
            self._saves[bundle_id] = self._spawn(self._save_accepted(bundle_id))

    async def _save_accepted(self, bundle_id: str) -> None:
        """One writer for each bundle, so that an older manifest cannot overtake a newer one."""
        entry, saved = self.states.entries[bundle_id], None
        while self._store and (copy := entry.accepted) and copy.source == "fetch" and copy.bundle is not saved:
            await self._store.save(copy)
            saved = copy.bundle


def _attempt_now(
    outcome: str, revision: str | None = None, findings: tuple[Finding, ...] = (), error: str | None = None
) -> LastAttempt:
    facts = {"at": datetime.now(UTC), "outcome": outcome, "revision": revision, "error": error}
    return LastAttempt.model_validate(facts | first_findings(findings))


def _log_refusal(bundle_id: str, refusal: Refusal, source: str = "fetch") -> None:
    facts = {"revision": refusal.revision, "source": source, **first_findings(refusal.findings)}
    log("warning", "manifest_refused", bundle=bundle_id, **facts)
