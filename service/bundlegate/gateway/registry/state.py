"""Holds what is known of each bundle, and derives the catalog from it. It does no I/O and reads no clock."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from bundlegate.catalog.admission.verdicts import Refusal
from bundlegate.catalog.claims import clashes, unservable
from bundlegate.catalog.policy import PlacedBundle, Policy
from bundlegate.catalog.renames import Renames
from bundlegate.catalog.snapshot import Catalog, unmatched_patterns
from bundlegate.catalog.tools import Bundle
from bundlegate.core.findings import Finding
from bundlegate.sources.fetched import Fetched
from bundlegate_contract.config_schema import BundleConfig
from bundlegate_contract.status_schema import LastAttempt, SourceIncident

_MAX_INCIDENTS = 10
_MAX_FINDINGS = 20
if TYPE_CHECKING:
    from bundlegate.gateway.registry.drift import Drift
    from bundlegate.gateway.registry.drift_periods import Periods


def _updated_incidents(
    incidents: tuple[SourceIncident, ...], attempt: LastAttempt, *, from_start: bool
) -> tuple[SourceIncident, ...]:
    """Returns the incidents after one more attempt, oldest first. Only the last one can still be open."""
    new = None
    if attempt.outcome in ("failed", "refused"):
        kind, findings = "outage" if attempt.outcome == "failed" else "refusal", attempt.findings[:_MAX_FINDINGS]
        cause = {"kind": kind, "revision": attempt.revision, "error": attempt.error, "findings": findings}
        period = {"beganAt": attempt.at, "fromStart": from_start, "endedAt": None, "attempts": 1}
        new = SourceIncident.model_validate(cause | period | {"findingCount": attempt.finding_count})
    if incidents and (last := incidents[-1]).ended_at is None:
        if new and (new.kind, new.revision, new.findings) == (last.kind, last.revision, last.findings):
            return (*incidents[:-1], last.model_copy(update={"attempts": last.attempts + 1, "error": new.error}))
        incidents = (*incidents[:-1], last.model_copy(update={"ended_at": attempt.at}))
    return (*incidents, new)[-_MAX_INCIDENTS:] if new else incidents


@dataclass(frozen=True, slots=True)
class Copy:
    """An admitted list, with where it came from and when it was last seen there."""

    placed: PlacedBundle
    source: Literal["fetch", "redis", "pin"]
    seen_at: float
    etag: str | None = None
    stays_out_of_redis: bool = False
    """This is set if the list was fetched under other settings, or if its numbered names are not confirmed."""
    is_of_earlier_address: bool = False
    """A reload has pointed the bundle at another source, which has yet to answer."""

    @property
    def bundle(self) -> Bundle:
        return self.placed.bundle

    def stand_in_for(self, fetched: Fetched) -> bytes | None:
        """Returns the text from which the lists that `fetched` lacks may be filled. Raises FetchError.

        Another server's entries would hide that this server's are unknown, and would never be replaced.
        """
        if not self.is_of_earlier_address:
            return self.bundle.received
        fetched.require_tools()
        return None


class Copies(NamedTuple):
    serving: Copy | None
    latest: Copy | None


@dataclass(slots=True)
class BundleState:
    serving: Copy | None = None
    latest: Copy | None = None
    """The newest list that passed admission. It is not served if its names clash with another bundle's."""
    clashes: tuple[Finding, ...] = ()
    """These findings say why `latest` cannot be served beside the other bundles."""
    attempt: LastAttempt | None = None
    is_optional: bool = False
    is_awaited: bool = True
    """This is true while the first catalog still waits for this optional bundle to answer."""
    drift: "Drift | None" = None
    """How the live source differs from the pinned file. It is None for a bundle that is not pinned."""
    drift_periods: "Periods" = ()
    refusal: Refusal | None = None
    """Why the last list that the source sent was refused, if it has faults of its own."""
    incidents: tuple[SourceIncident, ...] = ()
    """The periods in which its source was down or its update was refused. They are kept after the recovery."""
    sends_faulty_list: bool = False
    """The source's last list was refused for its own faults and not for a clash, so `latest` is out of date."""
    is_from_reload: bool = False
    """A reload has added the bundle, so none of its incidents dates from the replica's start."""

    def note(self, attempt: LastAttempt) -> None:
        from_start = self.attempt is None and not self.is_from_reload
        self.incidents = _updated_incidents(self.incidents, attempt, from_start=from_start)
        self.attempt = attempt
        if attempt.outcome != "failed":
            self.sends_faulty_list = attempt.outcome == "refused" and tuple(attempt.findings[:1]) != self.clashes[:1]

    @property
    def accepted(self) -> Copy | None:
        """The newest list that can be served beside the other bundles."""
        return self.serving if self.clashes else self.latest

    @property
    def blocks_first_catalog(self) -> bool:
        return self.is_awaited and self.latest is None if self.is_optional else self.accepted is None


@dataclass(slots=True)
class Changes:
    """What one step changed in the catalog, for the log, the Redis copy and the open streams."""

    adopted: list[tuple[Bundle | None, Copy]] = field(default_factory=list)
    """Each pair has the list that was replaced, if there was one, and the new list."""
    refused: list[tuple[Bundle, tuple[Finding, ...]]] = field(default_factory=list)
    withdrawn: list[Bundle] = field(default_factory=list)
    """These optional bundles are no longer served, because a required bundle now has one of their names."""
    dropped: list[Bundle] = field(default_factory=list)
    """These bundles are no longer served, because the configuration has changed."""
    is_published: bool = False
    is_reload: bool = False
    """The configuration has changed, and not a source."""


class BundleStates:
    def __init__(self, bundle_ids: Iterable[str], policy: Policy, optional: Mapping[str, str] | None = None) -> None:
        """`optional` maps the id of each optional bundle to its namePrefix."""
        self._optional = optional or {}
        self._prefixes = self._optional
        self.policy = policy
        self.entries = {bundle_id: BundleState(is_optional=bundle_id in self._optional) for bundle_id in bundle_ids}
        self.catalog: Catalog | None = None
        self._renames = Renames()

    def offer(self, copy: Copy) -> Changes:
        """Takes in an admitted list and publishes it if possible. A copy from Redis never replaces a known list."""
        entry = self.entries[copy.bundle.id]
        previous = entry.latest
        if previous and copy.source == "redis":
            return Changes()
        entry.latest = copy
        if previous and previous.bundle is copy.bundle:
            if entry.serving and entry.serving.bundle is copy.bundle:
                entry.serving = replace(copy, placed=entry.serving.placed)
            return Changes()
        entry.clashes = ()
        return self._reconcile()

    def stop_waiting_for(self, bundle_id: str) -> Changes:
        """Lets the first catalog be published without this optional bundle."""
        self.entries[bundle_id].is_awaited = False
        return Changes() if self.catalog else self._reconcile()

    def reconfigure(self, bundles: Sequence[BundleConfig], policy: Policy, copies: Mapping[str, Copies]) -> Changes:
        """Switches to another configuration. The caller has made sure that the serving `copies` share no name."""
        served = {id_: entry.serving.bundle for id_, entry in self.entries.items() if entry.serving}
        entries, self.entries, self.policy = self.entries, {}, policy
        self._prefixes = {bundle.id: bundle.name_prefix for bundle in bundles}
        self._optional = {bundle.id: bundle.name_prefix for bundle in bundles if bundle.optional}
        for id_ in self._prefixes:
            entry = self.entries[id_] = entries.get(id_) or BundleState(is_from_reload=True)
            entry.is_optional, (entry.serving, entry.latest) = id_ in self._optional, copies[id_]
        changes = self._reconcile(served)
        changes.dropped = [old for id_, old in served.items() if id_ not in copies or not self.entries[id_].serving]
        return changes

    def _reconcile(self, served: Mapping[str, Bundle] | None = None) -> Changes:
        """Settles name clashes, and publishes if it can. After a reload, `served` has the lists served before it."""
        changes = Changes(is_reload=served is not None)
        entries = self.entries
        refusals = unservable(
            {id_: entry.serving.placed for id_, entry in entries.items() if entry.serving},
            {id_: entry.latest.placed for id_, entry in entries.items() if entry.latest},
            self._optional,
        )
        for id_, entry in entries.items():
            if entry.latest and refusals.get(id_, entry.clashes) != entry.clashes:
                changes.refused.append((entry.latest.bundle, refusals[id_]))
            entry.clashes = refusals.get(id_, ())
        if self.catalog or not any(entry.blocks_first_catalog for entry in entries.values()):
            self._publish(changes, served)
        return changes

    def _publish(self, changes: Changes, earlier: Mapping[str, Bundle] | None) -> None:
        entries = self.entries
        required = {
            id_: copy.placed for id_, each in entries.items() if not each.is_optional and (copy := each.accepted)
        }
        published = {id_: entry.serving for id_, entry in entries.items()} if earlier is None else {}
        for id_, entry in entries.items():
            before, copy = entry.serving.bundle if entry.serving else None, entry.accepted
            before = before if earlier is None else earlier.get(id_)
            if copy and entry.is_optional and entry.clashes and clashes(copy.placed, required):
                changes.withdrawn.append(copy.bundle)
                copy = None
            if copy and before is not copy.bundle:
                changes.adopted.append((before, copy))
            if copy and (known := published.get(id_)) and known.bundle is copy.bundle:
                copy = replace(copy, placed=known.placed)  # This keeps the rules that its tools have inherited.
            entry.serving = copy
        if changes.adopted or changes.withdrawn or self.catalog is None or earlier is not None:
            absent = [prefix for id_, prefix in self._prefixes.items() if entries[id_].serving is None]
            self.catalog = Catalog(self._with_inherited_rules(absent), self.policy, self.catalog, absent)
            changes.is_published = True

    def _with_inherited_rules(self, absent_prefixes: list[str]) -> list[PlacedBundle]:
        """Returns the served bundles, in which a tool that may have been renamed keeps its old name's rules."""
        copies = [entry.serving for entry in self.entries.values() if entry.serving]
        served = [copy.placed for copy in copies]
        unmatched = {pattern for _, pattern in unmatched_patterns(self.policy, served, absent_prefixes)}
        restricted = self._renames.apply(self.policy, self.catalog.bundles if self.catalog else (), served, unmatched)
        for copy, placed in zip(copies, restricted, strict=True):
            if placed is not copy.placed:
                self.entries[placed.id].serving = replace(copy, placed=placed)
        return restricted
