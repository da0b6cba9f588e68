"""Finds how the live source of a pinned bundle differs from the pinned copy that is served."""

import hashlib
from dataclasses import dataclass, field

from bundlegate.catalog.admission.verdicts import Refusal
from bundlegate.catalog.diff.change import Change, Verdict, counted
from bundlegate.catalog.diff.tally import version_of, without_witnesses
from bundlegate.catalog.tools import Bundle
from bundlegate.core.logs import log
from bundlegate.core.offload import admitting, release
from bundlegate.gateway.registry.configured_bundles import ConfiguredBundle
from bundlegate.gateway.registry.history import compared
from bundlegate.sources.pinning import pin_text


@dataclass(frozen=True, slots=True)
class Drift:
    digest: bytes | None = None
    """The digest of what the source sent. It is None until the source has answered."""
    revision: str | None = None
    refusal: Refusal | None = None
    counts: dict[Verdict, int] = field(default_factory=lambda: counted(()))
    changes: tuple[Change, ...] = ()
    listing: bytes | None = field(default=None, repr=False)
    """What an MCP server sent, if it differs from the pin. A list that fails later must not seem to end the drift."""
    new_tools: tuple[str, ...] = field(default=(), repr=False)
    """The names of the live tools that the pinned copy lacks."""

    @property
    def state(self) -> str:
        if self.digest is None:
            return "unknown"
        return "refused" if self.refusal else "drifted" if self.changes else "same"


async def drift_of(configured: ConfiguredBundle, pinned: Bundle, text: bytes, known: Drift) -> Drift:
    """Compares the source's text with the pinned copy.

    It returns `known` if the source has sent the same bytes again.
    """
    if (digest := await admitting(lambda: hashlib.sha256(text).digest())) == known.digest:
        return known
    live = await admitting(as_if_pulled, configured, pinned, text)
    if isinstance(live, Refusal):
        return Drift(digest, live.revision, live)
    if live is pinned:
        return Drift(digest, live.revision)
    revision, version, tools = live.revision, version_of(live), list(live.tools)
    new_tools = tuple(tool.name for tool in tools if tool.name not in pinned.claims)
    del live
    await release(tools)
    counts, changes = await compared(version_of(pinned), version, configured.admission.limits)
    return Drift(digest, revision, None, counts, changes, text if pinned.server else None, new_tools)


def as_if_pulled(configured: ConfiguredBundle, pinned: Bundle, text: bytes) -> Bundle | Refusal:
    """Admits the live text as `bundlegate pull` would print it, so that a secret which the pinned copy hides is no
    change.
    """
    text = pin_text(text, configured.settings, configured.admission.limits)
    return pinned if text == pinned.received else configured.admitted(text, pinned)


def log_drift(bundle_id: str, before: Drift, drift: Drift) -> None:
    if drift.changes:
        facts = {"revision": drift.revision, "counts": drift.counts, "changes": without_witnesses(drift.changes)}
        log("warning", "pin_drifted", bundle=bundle_id, **facts)
    elif drift.state == "same" != before.state:
        log("info", "pin_matches", bundle=bundle_id, revision=drift.revision)
