"""What a bundle's settings make of the names of a source that is no manifest."""

from collections.abc import Iterable, Iterator, Sequence

from bundlegate.admission.selection import Selection, matches_nothing
from bundlegate.findings import Finding
from bundlegate_contract.config_schema import BundleConfig, Override

_NONE = Override()


class Naming:
    """For one pass over a source's tools."""

    def __init__(self, bundle: BundleConfig) -> None:
        self._prefix = bundle.name_prefix
        self._overrides = bundle.overrides
        self._selection = Selection(bundle.include, bundle.exclude)
        self._unused = dict.fromkeys(name for name in bundle.overrides if name != "*")
        self.not_included = 0

    def published(
        self, names: Sequence[str], tags: Iterable[str] = (), *, by_default: bool = True
    ) -> tuple[str, Override] | None:
        """A tool's public name and its override, unless it is not to be published. Its own name is the first."""
        keys = [key for key in (*names, self._prefix + names[0]) if key in self._overrides and key != "*"]
        for key in keys:
            self._unused.pop(key, None)
        override = self._overrides[keys[0]] if keys else _NONE
        name = override.name.removeprefix(self._prefix) if override.name else names[0]
        if self._selection.takes([*names, name], tags, by_default=by_default):
            return self._prefix + name, override
        self.not_included += 1
        return None

    def unmatched(self) -> Iterator[Finding]:
        yield from self._selection.unmatched(self._prefix)
        yield from (matches_nothing("overrides", name, "") for name in self._unused)
