"""Which of a source's tools a bundle's `include` and `exclude` publish."""

import fnmatch
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from bundlegate.findings import Finding, finding
from bundlegate.jsontext import shown

_TAG = "tag:"


class Selection:
    """For one pass over a source's tools."""

    def __init__(self, include: Sequence[str] | None, exclude: Sequence[str]) -> None:
        self._include = include
        self._exclude = exclude
        self._patterns = {glob: re.compile(fnmatch.translate(glob)) for glob in (*(include or ()), *exclude)}
        self._matched = {"*"}

    def takes(self, names: Collection[str], tags: Iterable[str] = (), *, by_default: bool = True) -> bool:
        """A pattern counts if it matches any of the names, so that `exclude` is not escaped under another."""
        labels = [_TAG + tag for tag in tags]
        matching = {
            glob
            for glob, pattern in self._patterns.items()
            if any(map(pattern.match, labels if glob.startswith(_TAG) else names))
        }
        self._matched |= matching
        is_included = by_default if self._include is None else not matching.isdisjoint(self._include)
        return is_included and matching.isdisjoint(self._exclude)

    def unmatched(self, prefix: str) -> Iterator[Finding]:
        for key, globs in (("include", self._include or ()), ("exclude", self._exclude)):
            yield from (matches_nothing(key, glob, prefix) for glob in globs if glob not in self._matched)


def matches_nothing(key: str, pattern: str, prefix: str) -> Finding:
    remedy = "Write the name without the namePrefix." if prefix and pattern.startswith(prefix) else "Correct it."
    message = f"The bundle's {key} has {shown(pattern)}, which matches no tool of its source. {remedy}"
    return finding("setting-matches-nothing", "", None, message, "warning")
