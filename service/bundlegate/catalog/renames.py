"""Keeps a tool under the rules that restrict it by name when its source gives it another name.

Nothing says which new name is which old one. So every tool that may be the renamed one inherits the rule.
"""

import fnmatch
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from bundlegate.catalog.matches import WILDCARD
from bundlegate.catalog.policy import Guard, PlacedBundle, PlacedTool, Placement, Policy
from bundlegate.catalog.tools import Bundle, Tool
from bundlegate_contract.config_schema import Config


class _Rule(NamedTuple):
    guard: Guard
    spelt_out: frozenset[str]
    """The names in the same setting. The operator has said what holds for those tools, so they inherit nothing."""


class Renames:
    """It remembers what this process has served. A process that starts knows only the names in its configuration."""

    def __init__(self) -> None:
        self._matched: dict[str, frozenset[str]] = {}
        """By bundle id, the patterns that have matched something since the bundle's first list."""
        self._heirs: dict[tuple[str, str], frozenset[str]] = {}
        """By bundle id and pattern, the names that came in an update in which the pattern lost a tool."""
        self._guarded: dict[str, tuple[PlacedBundle, dict[Guard, frozenset[str]]]] = {}
        """By bundle id, the last result and its heirs, so that another bundle's update costs this one nothing."""

    def guarded(
        self, policy: Policy, before: Sequence[PlacedBundle], now: Sequence[PlacedBundle], unmatched: Collection[str]
    ) -> list[PlacedBundle]:
        """The bundles of the next catalog. `unmatched` has the patterns that match nothing in it."""
        rules = list(_rules(policy.config))
        patterns = {rule.guard.pattern for rule in rules}
        self._heirs = {key: names for key, names in self._heirs.items() if key[1] in patterns}
        earlier = {each.id: each for each in before}
        for placed in now:
            old = earlier.get(placed.id)
            self._matched[placed.id] = placed.matched | self._matched[placed.id] if old else placed.matched
            if old and old.bundle is not placed.bundle:
                self._note_update(old, placed, patterns)
        never_matched = patterns.intersection(unmatched).difference(*self._matched.values())
        unknown = {name for name in never_matched if not WILDCARD.search(name)}
        unknown -= {name for placed in now for name in _switched_off(placed.bundle)} if unknown else set()
        prefixes = {bundle.id: bundle.name_prefix for bundle in policy.config.bundles}
        guarded, latest = [], {}
        for placed in now:
            heirs = {}
            for guard, spelt_out in rules:
                names = self._heirs.get((placed.id, guard.pattern), frozenset())
                if guard.pattern in unknown:
                    names = frozenset(_suspects(guard.pattern, placed.bundle, prefixes[placed.id]))
                if names := names - spelt_out:
                    heirs[guard] = names
            known = self._guarded.get(placed.id)
            guarded.append(
                placed if known and known[0] is placed and known[1] == heirs else _with_heirs(policy, placed, heirs)
            )
            latest[placed.id] = guarded[-1], heirs
        self._guarded = latest
        return guarded

    def _note_update(self, old: PlacedBundle, new: PlacedBundle, patterns: Collection[str]) -> None:
        if not patterns:
            return
        gone, come = _missing_from(old, new), _missing_from(new, old)
        for pattern in patterns:
            heirs = self._heirs.get(key := (new.id, pattern), frozenset())
            if _matches_any(pattern, come):
                # The pattern has its tool again, or else it goes on to cover what replaces the tool.
                heirs = heirs if pattern in old.matched else frozenset()
            elif _matches_any(pattern, gone) or not heirs.isdisjoint(chain(*gone)):
                heirs = heirs.union(*come)
            self._heirs[key] = heirs


def _rules(config: Config) -> Iterator[_Rule]:
    """Each pattern that takes something from the tools that it matches."""
    spelt_out = frozenset(pattern for rule in config.access for pattern in rule.tools)
    for index, rule in enumerate(config.access):
        yield from (_Rule(Guard("access", index, pattern), spelt_out) for pattern in rule.tools if rule.scopes)
    spelt_out = frozenset(pattern for limit in config.rate_limits for pattern in limit.tools)
    for index, limit in enumerate(config.rate_limits):
        yield from (_Rule(Guard("rateLimits", index, pattern), spelt_out) for pattern in limit.tools)
    for index, view in enumerate(config.views):
        yield from (_Rule(Guard("views", index, pattern), frozenset(view.include)) for pattern in view.exclude)


def _suspects(name: str, bundle: Bundle, prefix: str) -> Iterator[str]:
    """The tools that a name which has never matched may be meant for: the same but for the prefix, and all writes."""
    for tool in bundle.tools:
        is_same = name.endswith(tool.name.removeprefix(prefix)) and not name.startswith(prefix)
        if is_same or (name.startswith(prefix) and not tool.read_only):
            yield tool.name


def _switched_off(bundle: Bundle) -> set[str]:
    return {*bundle.not_included, *bundle.disabled}


def _missing_from(one: PlacedBundle, other: PlacedBundle) -> list[tuple[str, ...]]:
    """The names of each tool that only `one` has. A tool that is switched off counts, since it may be switched on."""
    known = other.by_name.keys() | _switched_off(other.bundle)
    tools = [*((tool.name, *tool.aliases) for tool in one.bundle.tools), *zip(_switched_off(one.bundle))]
    return [names for names in tools if known.isdisjoint(names)]


def _matches_any(pattern: str, tools: list[tuple[str, ...]]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for name in chain(*tools))


def _with_heirs(policy: Policy, placed: PlacedBundle, heirs: dict[Guard, frozenset[str]]) -> PlacedBundle:
    """Of the heirs it keeps those for which a rule changes anything. Unless they are new, nothing is made again."""
    plain = placed.plain or placed
    if not heirs:
        return plain

    def is_changed(guard: Guard, each: PlacedTool | None) -> bool:
        return bool(each and _under(guard, each.tool, each.placement, policy.config) != each.placement)

    changed = {
        guard: frozenset(name for name in names if is_changed(guard, plain.by_name.get(name)))
        for guard, names in heirs.items()
    }
    heirs = {guard: names for guard, names in changed.items() if names}

    def narrow(each: PlacedTool) -> Placement:
        placement = each.placement
        for guard, names in heirs.items():
            if each.tool.name in names and each.tool.kind == "tool":
                placement = _under(guard, each.tool, placement, policy.config)
        return placement

    if heirs == placed.heirs:
        return placed
    return replace(policy.narrowed(plain, narrow), heirs=heirs, plain=plain) if heirs else plain


def _under(guard: Guard, tool: Tool, placement: Placement, config: Config) -> Placement:
    scopes, limits, paths = placement.scopes, placement.rate_limits, placement.paths
    if guard.setting == "views":
        paths -= {config.views[guard.position].path}
    elif guard.setting == "rateLimits":
        limits = tuple(sorted({*limits, guard.position}))
    elif not placement.is_closed:
        rule = config.access[guard.position]
        if tool.bundle_id in (rule.bundles or [tool.bundle_id]) and rule.writes != tool.read_only:
            scopes = scopes.union(rule.scopes)
    return Placement(placement.is_closed, scopes, limits, paths, placement.searched_paths & paths)
