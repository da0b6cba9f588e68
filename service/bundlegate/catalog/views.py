"""What each MCP path offers of a catalog, and to whom."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bundlegate.catalog.policy import portable
from bundlegate.catalog.tools import Catalog, Tool
from bundlegate.jsontext import json_array
from bundlegate_contract.config_schema import Config, View

_MAX_LISTINGS = 64


@dataclass(frozen=True, slots=True, eq=False)
class Shelf:
    tools: Mapping[str, Tool]
    """By every name that can be called on this path."""
    _entries: list[tuple[frozenset[str], bytes]]
    _scopes: frozenset[str]
    """Those that decide whether some tool is listed."""
    _listings: dict[frozenset[str], bytes] = field(default_factory=dict)

    def listing(self, scopes: frozenset[str]) -> bytes:
        """The JSON array of tools/list. Callers who hold the same of the scopes that matter share its bytes."""
        held = scopes & self._scopes
        if (listing := self._listings.get(held)) is None:
            if len(self._listings) >= _MAX_LISTINGS:
                del self._listings[next(iter(self._listings))]
            listing = json_array([entry for needed, entry in self._entries if needed <= held])
            self._listings[held] = listing
        return listing


def shelves_of(catalog: Catalog, config: Config) -> dict[str, Shelf]:
    """By path."""
    tools = [tool for bundle in catalog.bundles for tool in bundle.tools]
    shelves = {config.public_path: _whole(catalog, tools if config.access else [])}
    return shelves | {view.path: _subset(tools, view) for view in config.views}


def _whole(catalog: Catalog, tools: list[Tool]) -> Shelf:
    entries = [(tool.placement.scopes, tool.public) for tool in tools if tool.listed]
    scopes = _union(entries)
    return Shelf(catalog.tools, entries, scopes, {scopes: catalog.listing})


def _subset(tools: list[Tool], view: View) -> Shelf:
    tools = [tool for tool in tools if any(view is other for other in tool.placement.views)]
    rename = portable if view.portable_names else str
    entries = [(tool.placement.scopes, _entry(tool, rename(tool.name))) for tool in tools if tool.listed]
    return Shelf(
        {rename(name): tool for tool in tools for name in (tool.name, *tool.aliases)}, entries, _union(entries)
    )


def _entry(tool: Tool, name: str) -> bytes:
    # The name is an entry's first member, and has no character that JSON escapes.
    return tool.public.replace(b'{"name":"%b"' % tool.name.encode(), b'{"name":"%b"' % name.encode(), 1)


def _union(entries: list[tuple[frozenset[str], bytes]]) -> frozenset[str]:
    return frozenset().union(*{scopes for scopes, _ in entries})
