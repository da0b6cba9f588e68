"""One try to get a bundle's list, from its source or from Redis: the fetch, the verdict and the report."""

import asyncio
import time
from typing import Any
from weakref import WeakSet

from bundlegate.catalog.admission.bundles import as_successor
from bundlegate.catalog.admission.verdicts import Refusal
from bundlegate.catalog.matches import Setting
from bundlegate.catalog.policy import PlacedBundle, Policy
from bundlegate.catalog.tools import Bundle
from bundlegate.core.logs import log, log_exception
from bundlegate.core.offload import admitting
from bundlegate.gateway.registry.configured_bundles import ConfiguredBundle
from bundlegate.gateway.registry.drift import drift_of, log_drift
from bundlegate.gateway.registry.publisher import Publisher, Store
from bundlegate.gateway.registry.reports import attempt_now, log_refusal
from bundlegate.gateway.registry.state import Copy
from bundlegate.sources.interface import FetchError
from bundlegate_contract.config_schema import BundleConfig
from bundlegate_contract.status_schema import LastAttempt


class Attempts:
    def __init__(self, publisher: Publisher, store: Store | None) -> None:
        self.answered: WeakSet[Any] = WeakSet()
        """The tasks of the attempts and warm starts that have a text, and only its admission left to do."""
        self._states = publisher.states
        self._publisher = publisher
        self._store = store
        self._last_refused: dict[str, tuple[bytes, Refusal]] = {}
        self._warm_starts: dict[str, asyncio.Event] = {}
        """By bundle id, what is set once the stored copy has been offered, or there is none."""

    def forget(self, bundle_id: str) -> None:
        self._last_refused.pop(bundle_id, None)
        self._warm_starts.pop(bundle_id, None)

    async def warm_start(self, feed: ConfiguredBundle) -> None:
        ended = self._warm_starts[feed.settings.id] = asyncio.Event()
        try:
            await self._offer_stored(feed)
        finally:
            ended.set()

    async def _offer_stored(self, feed: ConfiguredBundle) -> None:
        bundle_id = feed.settings.id
        stored = await self._store.load(bundle_id) if self._store else None
        if stored is None or self._states.entries[bundle_id].latest:
            return
        self.answered.add(asyncio.current_task())
        policy = self._states.policy
        verdict = await admitting(lambda: _placed(feed.admitted_from_store(stored[0]), policy))
        if isinstance(verdict, Refusal):
            log_refusal(bundle_id, verdict, source="redis")
        else:
            await self._publisher.offer(Copy(verdict, "redis", stored[1]), policy)

    async def attempt(self, feed: ConfiguredBundle) -> None:
        entry = self._states.entries[bundle_id := feed.settings.id]
        try:
            attempt = await (self._compare if entry.drift else self._fetch)(feed)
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
        self._publisher.save(bundle_id)

    async def _compare(self, feed: ConfiguredBundle) -> LastAttempt:
        entry = self._states.entries[bundle_id := feed.settings.id]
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

    async def _fetch(self, feed: ConfiguredBundle) -> LastAttempt:
        bundle_id = feed.settings.id
        entry, policy = self._states.entries[bundle_id], self._states.policy
        known = entry.accepted
        fetched = await feed.source.fetch(known.etag if known else None)
        self.answered.add(asyncio.current_task())
        if _needs_history(feed.settings) and (warm_start := self._warm_starts.get(bundle_id)):
            # If the fetch won the race, a rename that running replicas refuse would pass here, and be stored.
            await warm_start.wait()
        verdict = known.placed if known and fetched.text is None else await self._judge(feed, fetched.text or b"")
        if isinstance(verdict, Refusal):
            return attempt_now("refused", verdict.revision, verdict.findings)
        self._last_refused.pop(bundle_id, None)
        # The next replica would take a stored copy for proof of what its numbered names stand for.
        stays_out_of_store = bool(verdict.bundle.matches.unconfirmed)
        await self._publisher.offer(Copy(verdict, "fetch", time.time(), fetched.etag, stays_out_of_store), policy)
        if entry.clashes:
            return attempt_now("refused", verdict.bundle.revision, entry.clashes)
        is_same = known and known.bundle is verdict.bundle
        return attempt_now("unchanged" if is_same else "accepted", verdict.bundle.revision)

    async def _judge(self, feed: ConfiguredBundle, text: bytes) -> PlacedBundle | Refusal:
        """Bytes that were judged last time are not judged, or logged, again."""
        entry = self._states.entries[bundle_id := feed.settings.id]
        for copy in (entry.latest, entry.serving):
            if copy and copy.bundle.received == text:
                return copy.placed
        if (refused := self._last_refused.get(bundle_id)) and refused[0] == text:
            return refused[1]
        earlier = entry.latest.bundle if entry.latest else None
        policy = self._states.policy
        verdict = await admitting(lambda: _placed(feed.admitted(text, earlier), policy))
        if entry.accepted and not isinstance(verdict, Refusal):
            verdict = as_successor(entry.accepted.bundle, verdict.bundle) or verdict
        if isinstance(verdict, Refusal):
            self._last_refused[bundle_id] = text, verdict
            log_refusal(bundle_id, verdict)
        return verdict


def _placed(verdict: Bundle | Refusal, policy: Policy) -> PlacedBundle | Refusal:
    return verdict if isinstance(verdict, Refusal) else policy.place(verdict)


def _needs_history(bundle: BundleConfig) -> bool:
    """Whether the verdict on a list can depend on the one before it. No other bundle waits for Redis."""
    return bool(bundle.exclude or bundle.overrides) or any(
        Setting("include", each).is_name for each in bundle.include or ()
    )
