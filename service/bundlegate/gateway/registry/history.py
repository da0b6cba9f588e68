"""Records and logs what each adopted manifest has changed. The comparison starts once the manifest is being served."""

import asyncio
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice

from bundlegate.catalog.diff.change import Change, Verdict
from bundlegate.catalog.diff.fingerprints import fingerprint
from bundlegate.catalog.diff.tally import Tally, Version, tally_in_worker, version_of, without_witnesses
from bundlegate.catalog.tools import Bundle
from bundlegate.core.logs import log, log_exception
from bundlegate.core.tasks import OnDemandTask
from bundlegate.gateway.registry.config_edits import ConfigEdit
from bundlegate_contract.config_schema import Limits

_MAX_HARMLESS = 20
_MAX_HARMFUL = 100
_MAX_EDITS = 50
_MAX_DROPPED_NAMES = 2000
_REPAIR_SECONDS = 3600
_comparing = ThreadPoolExecutor(1, "comparing")


@dataclass(frozen=True, slots=True)
class Summary:
    at: float
    """When the newer manifest was adopted, in seconds since the epoch."""
    bundle: str
    previous_revision: str | None
    revision: str | None
    adoptions: int
    """More than 1 if manifests came faster than they could be compared."""
    counts: dict[Verdict, int]
    changes: tuple[Change, ...]
    """The worst of the changes."""
    previous_digest: str
    digest: str
    is_from_reload: bool = False
    """A reload caused the update, by changing the bundle's settings or a file that they name."""
    dropped: tuple[str, ...] = ()
    """The names and aliases that the update has given up, and which another bundle may therefore take."""
    previous_fingerprint: bytes = b""
    """Identifies what was served before, so that a return to it is recognised."""
    undone_at: float | None = None
    """When a rollback undid this update."""
    restores: float | None = None
    """If this update is a rollback, it restores what was served until this time."""
    is_repair: bool = False
    """This rollback undoes a harmful update of the last hour, so callers get back what they were written for."""

    @property
    def is_harmful(self) -> bool:
        return self.counts["breaking"] + self.counts["unproven"] > 0

    @property
    def is_settled(self) -> bool:
        return self.is_repair or self.undone_at is not None


@dataclass(frozen=True, slots=True)
class _Step:
    old: Version
    new: Version
    summary: Summary


class History:
    def __init__(self, limits: Limits) -> None:
        self._harmful: deque[Summary] = deque(maxlen=_MAX_HARMFUL)
        """Harmful updates are kept separately, so that routine ones never push them out."""
        self._harmless: deque[Summary] = deque(maxlen=_MAX_HARMLESS)
        self.edits: deque[ConfigEdit] = deque(maxlen=_MAX_EDITS)
        self.limits = limits
        self._waiting: dict[str, _Step] = {}
        self._task = OnDemandTask(self._work)

    @property
    def summaries(self) -> list[Summary]:
        """Gives the oldest summary first."""
        return sorted([*self._harmful, *self._harmless], key=lambda summary: summary.at)

    def note(self, old: Bundle, new: Bundle, *, is_reload: bool = False) -> None:
        """Queues a comparison and returns at once. If one is already waiting for this bundle, the two become one."""
        before, after = version_of(old), version_of(new)
        # A change of the settings can admit the same list again.
        if old.digest == new.digest and before.has_list_of(after):
            return
        summary = Summary(time.time(), new.id, old.revision, new.revision, 1, {}, (), old.digest, new.digest, is_reload)
        step = _Step(before, after, summary)
        if earlier := self._waiting.get(new.id):
            span = replace(earlier.summary, at=time.time(), revision=new.revision, digest=new.digest)
            step = _Step(
                earlier.old,
                after,
                replace(span, adoptions=span.adoptions + 1, is_from_reload=span.is_from_reload or is_reload),
            )
        self._waiting[new.id] = step
        self._task.wake()

    async def stop(self) -> None:
        await self._task.stop()

    async def _work(self) -> None:
        while self._waiting:
            step = self._waiting.pop(next(iter(self._waiting)))
            try:
                counts, changes = await compared(step.old, step.new, self.limits)
                before, after = await asyncio.get_running_loop().run_in_executor(_comparing, _fingerprints, step)
            except Exception as error:
                log_exception("comparison_failed", error, bundle=step.summary.bundle)
                continue
            if not changes and step.summary.adoptions == 1 and step.old.has_list_of(step.new):
                continue
            gone = (name for name in step.old.names if name and name not in step.new.names)
            dropped = tuple(islice(gone, _MAX_DROPPED_NAMES))
            summary = replace(
                step.summary, counts=counts, changes=changes, dropped=dropped, previous_fingerprint=before
            )
            if before != after:
                summary = self._as_rollback(summary, after)
            (self._harmful if summary.is_harmful else self._harmless).append(summary)
            log(
                "warning" if summary.is_harmful else "info",
                "manifest_changed",
                bundle=summary.bundle,
                previousRevision=summary.previous_revision,
                revision=summary.revision,
                adoptions=summary.adoptions,
                counts=summary.counts,
                changes=without_witnesses(summary.changes),
            )

    def _as_rollback(self, summary: Summary, restored: bytes) -> Summary:
        """If the update restores an earlier list, this marks it so, and marks the updates since then as undone."""
        own = (each for each in self.summaries if each.bundle == summary.bundle)
        standing = [each for each in own if each.undone_at is None and each.restores is None]
        starts = [index for index, each in enumerate(standing) if each.previous_fingerprint == restored]
        if not starts:
            return summary
        undone = standing[starts[-1] :]
        for each in undone:
            kept = self._harmful if each.is_harmful else self._harmless
            kept[kept.index(each)] = replace(each, undone_at=summary.at)
        is_repair = any(each.is_harmful and summary.at - each.at < _REPAIR_SECONDS for each in undone)
        return replace(summary, restores=undone[0].at, is_repair=is_repair)


def _fingerprints(step: _Step) -> tuple[bytes, bytes]:
    return fingerprint(step.old), fingerprint(step.new)


async def compared(old: Version, new: Version, limits: Limits) -> Tally:
    """Compares in a worker process. The thread only picks out what differs, and waits for the worker."""
    return await asyncio.get_running_loop().run_in_executor(_comparing, tally_in_worker, old, new, limits)
