"""Everything that is served at one moment. It never changes, and publishing it is one assignment."""

from collections.abc import Iterable, Mapping

from bundlegate.catalog.claims import settle
from bundlegate.catalog.listings import Listings
from bundlegate.catalog.policy import PlacedBundle, PlacedTool, Policy, name_in_view
from bundlegate.findings import Finding


class Catalog:
    def __init__(self, bundles: Iterable[PlacedBundle], policy: Policy, previous: "Catalog | None" = None) -> None:
        """Of `previous`, the names of the bundles that stay are copied, which is many times faster than adding them."""
        self._bundles: tuple[PlacedBundle, ...] = tuple(bundles)
        bundles = self._bundles
        before = set(previous._bundles if previous else ())
        if before.isdisjoint(bundles):
            previous, before = None, set()
        self.tools: dict[str, PlacedTool] = previous.tools.copy() if previous else {}
        """By name and alias."""
        self.listings = Listings(run for bundle in bundles for run in bundle.runs)
        self.unmatched_patterns = policy.unmatched_patterns(bundles)
        self._portable_paths = policy.portable_paths
        self._by_portable_name: dict[str, PlacedTool] = previous._by_portable_name.copy() if previous else {}
        for bundle in before.difference(bundles):
            for name in bundle.by_name:
                del self.tools[name]
            for name in bundle.by_portable_name:
                del self._by_portable_name[name]
        for bundle in (bundle for bundle in bundles if bundle not in before):
            self.tools.update(bundle.by_name)
            self._by_portable_name.update(bundle.by_portable_name)

    def find(self, path: str, name: str) -> PlacedTool | None:
        """The tool that this name calls on this MCP path."""
        if path in self._portable_paths:
            return self._by_portable_name.get(name_in_view(path, name))
        found = self.tools.get(name)
        return found if found and path in found.placement.paths else None


def unservable(
    serving: Mapping[str, PlacedBundle], latest: Mapping[str, PlacedBundle]
) -> dict[str, tuple[Finding, ...]]:
    """The findings of each bundle whose latest manifest cannot join a catalog: for its own names, or for others'."""
    colliding = {id_: bundle.collisions for id_, bundle in latest.items() if bundle.collisions}
    wanted = {id_: serving.get(id_) if id_ in colliding else bundle for id_, bundle in latest.items()}
    return settle(serving, {id_: bundle for id_, bundle in wanted.items() if bundle}) | colliding
