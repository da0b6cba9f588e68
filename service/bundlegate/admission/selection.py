"""Which of a source's tools a bundle's `include` and `exclude` publish."""

import fnmatch
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from bundlegate.findings import Finding, finding
from bundlegate.jsontext import shown

MATCHES_NOTHING = "setting-matches-nothing"
_TAG = "tag:"
_METHOD_OR_PATH = re.compile(r"/|(GET|HEAD|POST|PUT|PATCH|DELETE)\b")
_NO_LETTER = re.compile(r"[\W_]")


class Selection:
    """For one pass over a source's tools."""

    def __init__(self, include: Sequence[str] | None, exclude: Sequence[str], prefix: str = "") -> None:
        """`prefix` is put before the names when they are published, and `exclude` may have it too."""
        self._include = include
        self._exclude = exclude
        self._patterns = {glob: re.compile(fnmatch.translate(glob)) for glob in include or ()}
        for glob in exclude:
            self._patterns[glob] = re.compile("|".join(map(fnmatch.translate, {glob, glob.removeprefix(prefix)})))
        self._matched = {"*"}
        self.names: list[str] = []

    def takes(self, names: Collection[str], tags: Iterable[str] = (), *, by_default: bool = True) -> bool:
        """A pattern counts if it matches any of the names, so that `exclude` is not escaped under another."""
        labels = [_TAG + tag for tag in tags]
        self.names += (*names, *labels)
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
            yield from (matches_nothing(key, glob, prefix, self.names) for glob in globs if glob not in self._matched)


def _remedy(pattern: str, prefix: str, names: Iterable[str]) -> str:
    if prefix and pattern.startswith(prefix):
        return "Write the name without the namePrefix."
    if "," in pattern:
        return "Give each pattern separately."
    if _METHOD_OR_PATH.match(pattern):
        return "A pattern matches a name or tag:NAME, not a method or a path."
    # FastAPI adds the path and the method to a function's name, and springdoc a number.
    start = _NO_LETTER.sub("", pattern).casefold()
    near = next((name for name in names if start and _NO_LETTER.sub("", name).casefold().startswith(start)), None)
    return f"Did you mean {shown(near)}?" if near else "Correct it."


def matches_nothing(key: str, pattern: str, prefix: str, names: Iterable[str] = ()) -> Finding:
    remedy = _remedy(pattern, prefix, names)
    message = f"The bundle's {key} has {shown(pattern)}, which matches no tool of its source. {remedy}"
    return finding(MATCHES_NOTHING, "", None, message, "warning")
