"""What is known of each bundle, and the snapshot that follows from it. No I/O, and no clock."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from bundlegate.catalog.policy import PlacedBundle, Policy
from bundlegate.catalog.snapshot import Catalog, unservable
from bundlegate.catalog.tools import Bundle
from bundlegate.findings import Finding
from bundlegate_contract.status_schema import LastAttempt


@dataclass(frozen=True, slots=True)
class Copy:
    """An admitted manifest, and where and when it was last seen."""

    placed: PlacedBundle
    source: Literal["fetch", "redis"]
    seen_at: float
    etag: str | None = None

    @property
    def bundle(self) -> Bundle:
        return self.placed.bundle


@dataclass(slots=True)
class BundleState:
    serving: Copy | None = None
    latest: Copy | None = None
    """The newest manifest that passed admission by itself."""
    clashes: tuple[Finding, ...] = ()
    """Why `latest` cannot be served beside the other bundles."""
    attempt: LastAttempt | None = None

    @property
    def accepted(self) -> Copy | None:
        return self.serving if self.clashes else self.latest


@dataclass(slots=True)
class Changes:
    adopted: list[tuple[Bundle | None, Copy]] = field(default_factory=list)
    """Each new manifest, after the one that it replaces."""
    refused: list[tuple[Bundle, tuple[Finding, ...]]] = field(default_factory=list)


class BundleStates:
    def __init__(self, bundle_ids: Iterable[str], policy: Policy) -> None:
        self.policy = policy
        self.entries = {bundle_id: BundleState() for bundle_id in bundle_ids}
        self.catalog: Catalog | None = None

    def offer(self, copy: Copy) -> Changes:
        entry = self.entries[copy.bundle.id]
        previous = entry.latest
        if previous and copy.source == "redis":
            return Changes()
        entry.latest = copy
        if previous and previous.bundle is copy.bundle:
            if entry.serving and entry.serving.bundle is copy.bundle:
                entry.serving = copy
            return Changes()
        entry.clashes = ()
        return self._reconcile()

    def _reconcile(self) -> Changes:
        changes = Changes()
        entries = self.entries
        clashes = unservable(
            {id_: entry.serving.placed for id_, entry in entries.items() if entry.serving},
            {id_: entry.latest.placed for id_, entry in entries.items() if entry.latest},
        )
        for id_, entry in entries.items():
            if entry.latest and clashes.get(id_, entry.clashes) != entry.clashes:
                changes.refused.append((entry.latest.bundle, clashes[id_]))
            entry.clashes = clashes.get(id_, ())
        copies = [copy for entry in entries.values() if (copy := entry.accepted)]
        if len(copies) < len(entries):
            return changes
        for entry, copy in zip(entries.values(), copies, strict=True):
            before = entry.serving.bundle if entry.serving else None
            if before is not copy.bundle:
                changes.adopted.append((before, copy))
            entry.serving = copy
        if changes.adopted:
            self.catalog = Catalog((copy.placed for copy in copies), self.policy, self.catalog)
        return changes
