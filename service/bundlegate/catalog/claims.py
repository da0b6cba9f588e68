"""Decides which bundle gets a name when several claim it."""

from collections.abc import Mapping
from typing import Protocol

from bundlegate.catalog.tools import Claim
from bundlegate.core.findings import Finding, finding
from bundlegate.core.jsontext import shown


class Claimant(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def claims(self) -> Mapping[str, Claim]: ...


def settle(serving: Mapping[str, Claimant], latest: Mapping[str, Claimant]) -> dict[str, tuple[Finding, ...]]:
    """Returns the findings of each bundle whose latest list cannot be served. `latest` is in configuration order.

    The bundle that is serving a name keeps it, and otherwise the earlier one gets it. All changes are
    tried together, so two bundles can trade names.
    """
    if len(latest) == 1 or _share_no_name(serving, latest):
        return {}
    chosen = dict(latest)
    refused = []
    while loser := _next_loser(serving, chosen):
        refused.append(loser)
        if loser in serving:
            chosen[loser] = serving[loser]
        else:
            del chosen[loser]
    # A bundle may have lost a name to one that was later refused itself, and then it can be served after all.
    while freed := next((id_ for id_ in latest if id_ in refused and not clashes(latest[id_], chosen)), None):
        refused.remove(freed)
        chosen[freed] = latest[freed]
    return {id_: clashes(latest[id_], chosen) for id_ in refused}


def _share_no_name(serving: Mapping[str, Claimant], latest: Mapping[str, Claimant]) -> bool:
    """Bundles that are already served together share no name, so only the names of changed bundles are checked."""
    changed = [bundle.claims for id_, bundle in latest.items() if serving.get(id_) is not bundle]
    names: set[str] = set().union(*changed)
    kept = (bundle.claims.keys() for id_, bundle in latest.items() if serving.get(id_) is bundle)
    return len(names) == sum(map(len, changed)) and all(claims.isdisjoint(names) for claims in kept)


def _next_loser(serving: Mapping[str, Claimant], chosen: Mapping[str, Claimant]) -> str | None:
    later = None
    owners: dict[str, str] = {}
    for bundle in chosen.values():
        for name in owners.keys() & bundle.claims.keys():
            for holder, rival in ((owners[name], bundle.id), (bundle.id, owners[name])):
                if holder in serving and name in serving[holder].claims:
                    return rival
            later = later or bundle.id
        owners.update(dict.fromkeys(bundle.claims, bundle.id))
    return later


def portable_collision(name: str, claim: Claim, rival: str) -> Finding:
    problem = f"In the view {claim.view}, portableNames makes this name {shown(name)}, as it does one of {rival}."
    return finding("portable-name-collision", claim.pointer, claim.tool, f"{problem} Rename it, or exclude it there.")


def clashes(bundle: Claimant, chosen: Mapping[str, Claimant]) -> tuple[Finding, ...]:
    """Returns a finding for each name of `bundle` that another of the `chosen` bundles has."""
    findings: dict[str, Finding] = {}
    for other in chosen.values():
        if other.id == bundle.id or bundle.claims.keys().isdisjoint(other.claims.keys()):
            continue
        for name, claim in bundle.claims.items():
            if name in other.claims:
                findings.setdefault(claim.pointer, _clash(name, claim, f"the bundle {shown(other.id)}"))
    return tuple(findings.values())


def _clash(name: str, claim: Claim, rival: str) -> Finding:
    if claim.view:
        return portable_collision(name.partition(" ")[2], claim, rival)
    problem = f"The name {shown(name)} belongs to {rival}. Rename the tool or the alias."
    if claim.pointer.startswith("/prompts/"):
        problem = f"The prompt name {shown(claim.tool or '')} belongs to {rival}. Give one of the two a namePrefix."
    return finding("name-taken", claim.pointer, claim.tool, problem)
