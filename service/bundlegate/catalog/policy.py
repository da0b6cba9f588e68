"""Which access rules, rate limits and views a tool falls under. It is decided once, when the tool is admitted."""

import fnmatch
import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from bundlegate_contract.config_schema import Config, View

_PORTABLE = str.maketrans("./", "__")


class Placement(Struct, frozen=True, gc=False):
    scopes: frozenset[str] = frozenset()
    rate_limits: tuple[int, ...] = ()
    """Positions in the configuration's rateLimits."""
    views: tuple[View, ...] = ()


class Policy:
    def __init__(self, config: Config) -> None:
        self._access = [(_pattern(rule.tools), rule.scopes) for rule in config.access]
        self._rate_limits = [_pattern(rule.tools) for rule in config.rate_limits]
        self._views = [(_pattern(view.include), _pattern(view.exclude), view) for view in config.views]

    def place(self, names: Sequence[str], read_only: bool) -> Placement:
        """`names` are a tool's name and aliases: no rule is escaped by calling another of them."""

        def matches(pattern: re.Pattern[str]) -> bool:
            return any(map(pattern.match, names))

        return Placement(
            frozenset(scope for pattern, scopes in self._access if matches(pattern) for scope in scopes),
            tuple(index for index, pattern in enumerate(self._rate_limits) if matches(pattern)),
            tuple(
                view
                for include, exclude, view in self._views
                if matches(include) and not matches(exclude) and (read_only or not view.read_only)
            ),
        )


def portable(name: str) -> str:
    return name.translate(_PORTABLE)


def unmatched_patterns(config: Config, names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each pattern that matches none of these names, after its key. A misspelt one protects nothing."""
    names = list(names)
    lists = [(f"access[{index}].tools", rule.tools) for index, rule in enumerate(config.access)]
    lists += [(f"rateLimits[{index}].tools", rule.tools) for index, rule in enumerate(config.rate_limits)]
    for index, view in enumerate(config.views):
        lists += [(f"views[{index}].include", view.include), (f"views[{index}].exclude", view.exclude)]
    for key, globs in lists:
        yield from ((key, glob) for glob in globs if glob != "*" and not any(map(_pattern([glob]).match, names)))


def _pattern(globs: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")
