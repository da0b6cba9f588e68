"""How the live source of a pinned bundle differs from the copy that is served."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from bundlegate.catalog.admission.verdicts import Refusal
from bundlegate.catalog.diff.change import Change, Verdict, counted
from bundlegate.catalog.diff.tally import all_changes, version_of, without_witnesses
from bundlegate.catalog.tools import Bundle
from bundlegate.core.logs import log
from bundlegate.core.offload import admitting, release
from bundlegate.gateway.registry.configured_bundles import ConfiguredBundle
from bundlegate.gateway.registry.history import compared
from bundlegate.sources.pinning import pin_text
from bundlegate_contract.config_schema import Limits


@dataclass(frozen=True, slots=True)
class Drift:
    digest: bytes | None = None
    """Of what the source sent. None until it has answered."""
    revision: str | None = None
    refusal: Refusal | None = None
    counts: dict[Verdict, int] = field(default_factory=lambda: counted(()))
    changes: tuple[Change, ...] = ()

    @property
    def state(self) -> str:
        if self.digest is None:
            return "unknown"
        return "refused" if self.refusal else "drifted" if self.changes else "same"


async def drift_of(feed: ConfiguredBundle, pinned: Bundle, text: bytes, known: Drift) -> Drift:
    """`known` itself if the source has sent the same bytes again."""
    if (digest := await admitting(lambda: hashlib.sha256(text).digest())) == known.digest:
        return known
    live = await admitting(as_if_pulled, feed, pinned, text)
    if isinstance(live, Refusal):
        return Drift(digest, live.revision, live)
    if live is pinned:
        return Drift(digest, live.revision)
    revision, version, tools = live.revision, version_of(live), list(live.tools)
    del live
    await release(tools)
    return Drift(digest, revision, None, *await compared(version_of(pinned), version, feed.terms.limits))


def as_if_pulled(feed: ConfiguredBundle, pinned: Bundle, text: bytes) -> Bundle | Refusal:
    """So that a secret which the pinned copy hides is no change."""
    text = pin_text(text, feed.settings, feed.terms.limits)
    return pinned if text == pinned.received else feed.admitted(text, pinned)


def changes_since(pinned: Bundle, live: Bundle, limits: Limits) -> Iterator[Change]:
    return all_changes(version_of(pinned), version_of(live), limits)


def log_drift(bundle_id: str, before: Drift, drift: Drift) -> None:
    if drift.changes:
        facts = {"revision": drift.revision, "counts": drift.counts, "changes": without_witnesses(drift.changes)}
        log("warning", "pin_drifted", bundle=bundle_id, **facts)
    elif drift.state == "same" != before.state:
        log("info", "pin_matches", bundle=bundle_id, revision=drift.revision)
