"""Makes one attempt to get a bundle's list from its source or from Redis, judges the list and logs the result."""

import asyncio
import time
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any
from weakref import WeakSet

from bundlegate.catalog.admission.bundles import refusal_for_broken_references
from bundlegate.catalog.admission.verdicts import Refusal
from bundlegate.catalog.matches import Setting
from bundlegate.catalog.policy import PlacedBundle, Policy
from bundlegate.catalog.tools import Bundle
from bundlegate.core.findings import Finding, first_findings
from bundlegate.core.logs import log, log_exception
from bundlegate.core.offload import admitting
from bundlegate.gateway.registry.configured_bundles import ConfiguredBundle
from bundlegate.gateway.registry.drift import drift_of, log_drift
from bundlegate.gateway.registry.drift_periods import periods_after
from bundlegate.gateway.registry.publisher import Publisher, Store, log_refusal
from bundlegate.gateway.registry.state import Copy
from bundlegate.sources.interface import Fetched, FetchError
from bundlegate.sources.unread_lists import LIST_UNREAD, unread_finding
from bundlegate_contract.config_schema import BundleConfig
from bundlegate_contract.status_schema import LastAttempt


class Attempts:
    def __init__(self, publisher: Publisher, store: Store | None) -> None:
        self.answered: WeakSet[Any] = WeakSet()
        """These tasks have received a list, and only have to admit it. The first catalog waits longer for them."""
        self._states = publisher.states
        self._publisher = publisher
        self._store = store
        self._last_refused: dict[str, tuple[bytes, Refusal]] = {}
        self._warm_starts: dict[str, asyncio.Event] = {}
        """Each bundle's event is set once its copy in Redis has been tried, or has turned out to be missing."""

    def forget(self, bundle_id: str) -> None:
        self._last_refused.pop(bundle_id, None)
        self._warm_starts.pop(bundle_id, None)

    async def warm_start(self, configured: ConfiguredBundle) -> None:
        """Serves the bundle's copy from Redis, unless a fetch has already brought a list."""
        ended = self._warm_starts[configured.settings.id] = asyncio.Event()
        try:
            await self._load_stored(configured)
        finally:
            ended.set()

    async def _load_stored(self, configured: ConfiguredBundle) -> None:
        bundle_id = configured.settings.id
        stored = await self._store.load(bundle_id) if self._store else None
        if stored is None or self._states.entries[bundle_id].latest:
            return
        self.answered.add(asyncio.current_task())
        policy = self._states.policy
        verdict = await admitting(lambda: _placed(configured.admitted_from_store(stored[0]), policy))
        if isinstance(verdict, Refusal):
            log_refusal(bundle_id, verdict, source="redis")
        else:
            await self._publisher.offer(Copy(verdict, "redis", stored[1]), policy)

    async def attempt(self, configured: ConfiguredBundle) -> None:
        """Fetches the bundle once and records the outcome. A pinned bundle is only compared with its live source."""
        entry = self._states.entries[bundle_id := configured.settings.id]
        try:
            attempt = await (self._compare if entry.drift else self._fetch)(configured)
        except FetchError as error:
            entry.refusal = Refusal(error.findings) if error.findings else entry.refusal
            attempt = _attempt_now("refused" if error.findings else "failed", None, error.findings, str(error))
            if entry.attempt is None or entry.attempt.error != attempt.error:
                if error.findings:
                    log_refusal(bundle_id, Refusal(error.findings))
                else:
                    log("warning", "manifest_fetch_failed", bundle=bundle_id, error=attempt.error)
        except Exception as error:
            log_exception("refresh_failed", error, bundle=bundle_id)
            attempt = _attempt_now("failed", error="an internal error; see the log")
        if entry.attempt and entry.attempt.outcome in ("failed", "refused") and attempt.outcome == "unchanged":
            log("info", "manifest_recovered", bundle=bundle_id, revision=attempt.revision)
        _log_unread(bundle_id, entry.attempt, attempt)
        entry.note(attempt)
        self._publisher.save(bundle_id)

    async def _compare(self, configured: ConfiguredBundle) -> LastAttempt:
        entry = self._states.entries[bundle_id := configured.settings.id]
        fetched = await configured.source.fetch(None)
        fetched.require_tools()
        assert entry.latest
        assert entry.drift
        text = await configured.completed(fetched, entry.drift.listing or entry.latest.bundle.received)
        known, drift = entry.drift, await drift_of(configured, entry.latest.bundle, text, entry.drift)
        entry.drift, entry.refusal = drift, drift.refusal
        entry.drift_periods = periods_after(entry.drift_periods, drift, entry.latest.bundle.digest, time.time())
        if drift is not known:
            log_refusal(bundle_id, drift.refusal) if drift.refusal else log_drift(bundle_id, known, drift)
        if drift.refusal:
            return _attempt_now("refused", drift.revision, drift.refusal.findings)
        return _attempt_now("unchanged" if drift is known else "accepted", drift.revision, _unread(fetched))

    async def _fetch(self, configured: ConfiguredBundle) -> LastAttempt:
        bundle_id = configured.settings.id
        entry, policy = self._states.entries[bundle_id], self._states.policy
        known = entry.accepted
        fetched = await configured.source.fetch(known.etag if known else None)
        self.answered.add(asyncio.current_task())
        if (fetched.unread or _needs_history(configured.settings)) and (warm_start := self._warm_starts.get(bundle_id)):
            # The stored list must be judged first. Otherwise this replica would have nothing to compare with, and would
            # accept and store a rename that the running replicas refuse. It also has the entries of a list that failed.
            await warm_start.wait()
        text = await configured.completed(fetched, entry.latest.stand_in_for(fetched) if entry.latest else None)
        verdict = known.placed if known and fetched.text is None else await self._judge(configured, text)
        entry.refusal = verdict if isinstance(verdict, Refusal) else None
        if isinstance(verdict, Refusal):
            return _attempt_now("refused", verdict.revision, verdict.findings)
        self._last_refused.pop(bundle_id, None)
        # A replica that starts trusts the numbered names (such as `create_1`) of a stored list, so a list in which they
        # are unconfirmed must not be stored.
        stays_out_of_store = bool(verdict.bundle.matches.unconfirmed)
        copy = Copy(verdict, "fetch", time.time(), fetched.etag, stays_out_of_store)
        if "tools" in fetched.unread:  # The tools are no fresher than they were, and other replicas may know better.
            copy = replace(copy, seen_at=(entry.latest or copy).seen_at, stays_out_of_redis=True)
        await self._publisher.offer(copy, policy)
        fetched.require_tools()
        if entry.clashes:
            return _attempt_now("refused", verdict.bundle.revision, entry.clashes)
        is_same = known and known.bundle is verdict.bundle
        return _attempt_now("unchanged" if is_same else "accepted", verdict.bundle.revision, _unread(fetched))

    async def _judge(self, configured: ConfiguredBundle, text: bytes) -> PlacedBundle | Refusal:
        """Admits or refuses a fetched list. If the text is the same as last time, it reuses that verdict and logs
        nothing.
        """
        entry = self._states.entries[bundle_id := configured.settings.id]
        for copy in (entry.latest, entry.serving):
            if copy and copy.bundle.received == text:
                return copy.placed
        if (refused := self._last_refused.get(bundle_id)) and refused[0] == text:
            return refused[1]
        earlier = entry.latest.bundle if entry.latest else None
        policy = self._states.policy
        verdict = await admitting(lambda: _placed(configured.admitted(text, earlier), policy))
        if entry.accepted and not isinstance(verdict, Refusal):
            verdict = refusal_for_broken_references(entry.accepted.bundle, verdict.bundle) or verdict
        if isinstance(verdict, Refusal):
            self._last_refused[bundle_id] = text, verdict
            log_refusal(bundle_id, verdict)
        return verdict


def _attempt_now(
    outcome: str, revision: str | None = None, findings: tuple[Finding, ...] = (), error: str | None = None
) -> LastAttempt:
    facts = {"at": datetime.now(UTC), "outcome": outcome, "revision": revision, "error": error}
    return LastAttempt.model_validate(facts | first_findings(findings))


def _unread(fetched: Fetched) -> tuple[Finding, ...]:
    return tuple(unread_finding(member, str(error)) for member, error in sorted(fetched.unread.items()))


def _log_unread(bundle_id: str, before: LastAttempt | None, attempt: LastAttempt) -> None:
    known = {found.pointer for found in (before.findings if before else ()) if found.rule == LIST_UNREAD}
    for found in attempt.findings:
        if found.rule == LIST_UNREAD and found.pointer not in known:
            log("warning", "list_unread", bundle=bundle_id, message=found.message)


def _placed(verdict: Bundle | Refusal, policy: Policy) -> PlacedBundle | Refusal:
    return verdict if isinstance(verdict, Refusal) else policy.place(verdict)


def _needs_history(bundle: BundleConfig) -> bool:
    """Tells whether the verdict on a list can depend on the previous list. Only such a bundle waits for Redis."""
    return bool(bundle.exclude or bundle.overrides) or any(
        Setting("include", each).is_name for each in bundle.include or ()
    )
