"""What is known of each bundle, and the snapshot that follows from it. No I/O, and no clock."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from bundlegate.catalog.claims import clashes
from bundlegate.catalog.policy import PlacedBundle, Policy
from bundlegate.catalog.renames import Renames
from bundlegate.catalog.snapshot import Catalog, unmatched_patterns, unservable
from bundlegate.catalog.tools import Bundle
from bundlegate.core.findings import Finding
from bundlegate.gateway.registry.incidents import Incident, after
from bundlegate_contract.config_schema import BundleConfig
from bundlegate_contract.status_schema import LastAttempt

if TYPE_CHECKING:
    from bundlegate.gateway.registry.drift import Drift


@dataclass(frozen=True, slots=True)
class Copy:
    """An admitted manifest, and where and when it was last seen."""

    placed: PlacedBundle
    source: Literal["fetch", "redis", "pin"]
    seen_at: float
    etag: str | None = None
    stays_out_of_redis: bool = False
    """It does not belong in Redis: it was fetched under other settings, or its numbered names are not confirmed."""

    @property
    def bundle(self) -> Bundle:
        return self.placed.bundle


class Copies(NamedTuple):
    serving: Copy | None
    latest: Copy | None


@dataclass(slots=True)
class BundleState:
    serving: Copy | None = None
    latest: Copy | None = None
    """The newest manifest that passed admission by itself."""
    clashes: tuple[Finding, ...] = ()
    """Why `latest` cannot be served beside the other bundles."""
    attempt: LastAttempt | None = None
    is_optional: bool = False
    is_in_grace: bool = True
    """Whether the first list still gives an optional bundle time to answer."""
    drift: "Drift | None" = None
    """None unless the bundle is pinned."""
    incidents: tuple[Incident, ...] = ()
    sends_faulty_list: bool = False
    """The last list that arrived was refused for its own faults, so the source no longer offers `latest`."""

    def note(self, attempt: LastAttempt) -> None:
        self.incidents = after(self.incidents, attempt, is_first=self.attempt is None)
        self.attempt = attempt
        if attempt.outcome != "failed":
            self.sends_faulty_list = attempt.outcome == "refused" and tuple(attempt.findings[:1]) != self.clashes[:1]

    @property
    def accepted(self) -> Copy | None:
        return self.serving if self.clashes else self.latest

    @property
    def holds_first_list(self) -> bool:
        return self.is_in_grace and self.latest is None if self.is_optional else self.accepted is None


@dataclass(slots=True)
class Changes:
    adopted: list[tuple[Bundle | None, Copy]] = field(default_factory=list)
    """Each new manifest, after the one that it replaces."""
    refused: list[tuple[Bundle, tuple[Finding, ...]]] = field(default_factory=list)
    withdrawn: list[Bundle] = field(default_factory=list)
    """The optional bundles that are no longer served, because a required one now has one of their names."""
    dropped: list[Bundle] = field(default_factory=list)
    """Those that another configuration no longer serves."""
    is_published: bool = False


class BundleStates:
    def __init__(self, bundle_ids: Iterable[str], policy: Policy, optional: Mapping[str, str] | None = None) -> None:
        """`optional` has the namePrefix of each optional bundle, by id."""
        self._optional = optional or {}
        self._prefixes = self._optional
        self.policy = policy
        self.entries = {bundle_id: BundleState(is_optional=bundle_id in self._optional) for bundle_id in bundle_ids}
        self.catalog: Catalog | None = None
        self._renames = Renames()

    def offer(self, copy: Copy) -> Changes:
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

    def end_grace(self, bundle_id: str) -> Changes:
        """The first list waits no longer for this optional bundle."""
        self.entries[bundle_id].is_in_grace = False
        return Changes() if self.catalog else self._reconcile()

    def succeed(self, bundles: Sequence[BundleConfig], policy: Policy, copies: Mapping[str, Copies]) -> Changes:
        """Takes another configuration, under which the serving copies share no name."""
        served = {id_: entry.serving.bundle for id_, entry in self.entries.items() if entry.serving}
        entries, self.entries, self.policy = self.entries, {}, policy
        self._prefixes = {bundle.id: bundle.name_prefix for bundle in bundles}
        self._optional = {bundle.id: bundle.name_prefix for bundle in bundles if bundle.optional}
        for id_ in self._prefixes:
            entry = self.entries[id_] = entries.get(id_) or BundleState()
            entry.is_optional, (entry.serving, entry.latest) = id_ in self._optional, copies[id_]
        changes = self._reconcile(served)
        changes.dropped = [old for id_, old in served.items() if id_ not in copies or not self.entries[id_].serving]
        return changes

    def _reconcile(self, served: Mapping[str, Bundle] | None = None) -> Changes:
        """`served` is what the catalog holds, where that was made under another configuration."""
        changes = Changes()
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
        if self.catalog or not any(entry.holds_first_list for entry in entries.values()):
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
                copy = replace(copy, placed=known.placed)  # with the rules that its tools have inherited
            entry.serving = copy
        if changes.adopted or changes.withdrawn or self.catalog is None or earlier is not None:
            absent = [prefix for id_, prefix in self._prefixes.items() if entries[id_].serving is None]
            self.catalog = Catalog(self._guarded(absent), self.policy, self.catalog, absent)
            changes.is_published = True

    def _guarded(self, absent_prefixes: list[str]) -> list[PlacedBundle]:
        """Puts the serving copies under the rules that a rename would have taken their tools out of."""
        copies = [entry.serving for entry in self.entries.values() if entry.serving]
        served = [copy.placed for copy in copies]
        unmatched = {pattern for _, pattern in unmatched_patterns(self.policy, served, absent_prefixes)}
        guarded = self._renames.guarded(self.policy, self.catalog.bundles if self.catalog else (), served, unmatched)
        for copy, placed in zip(copies, guarded, strict=True):
            if placed is not copy.placed:
                self.entries[placed.id].serving = replace(copy, placed=placed)
        return guarded
