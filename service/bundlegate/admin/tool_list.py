"""The console's list of tools: searched, sorted and cut into pages."""

import math
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from bundlegate.admin.reading import Reading
from bundlegate.catalog.policy import Placement
from bundlegate.catalog.tools import Bundle, Tool
from bundlegate.jsontext import verbatim
from bundlegate.schemas.public_fields import further_fields
from bundlegate.telemetry.usage import CallStats
from bundlegate_contract.status_schema import Status

PAGE_SIZE = 25
Order = Literal["catalogue", "calls", "errors", "latency"]
_NO_CALLS = CallStats()
_MEASURES: dict[Order, Callable[[CallStats], float]] = {
    "calls": lambda stats: stats.calls,
    "errors": lambda stats: stats.errors,
    "latency": lambda stats: stats.mean_seconds,
}


class Query(NamedTuple):
    q: str = ""
    bundle: str = ""
    sort: Order = "catalogue"
    page: int = 1


class Item(NamedTuple):
    bundle_id: str
    name: str
    tool: Tool | None
    """None for a disabled tool, of which only the name is kept."""
    stats: CallStats
    placement: Placement | None = None


@dataclass(frozen=True, slots=True)
class Page:
    items: list[Item]
    number: int
    last_number: int
    matches: int


class ToolList:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._texts: dict[str, tuple[str, list[str]]] = {}
        """By bundle id: a digest, and the searchable text of each tool. It keeps no replaced bundle alive."""

    def page(self, reading: Reading, status: Status, query: Query) -> Page:
        found = list(self._matches(reading, status, query))
        if measure := _MEASURES.get(query.sort):
            found.sort(key=lambda item: measure(item.stats), reverse=True)
        last_number = max(1, math.ceil(len(found) / PAGE_SIZE))
        number = min(max(1, query.page), last_number)
        shown = found[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]
        return Page([item._replace(stats=item.stats.copy()) for item in shown], number, last_number, len(found))

    def _matches(self, reading: Reading, status: Status, query: Query) -> Iterator[Item]:
        words = set(_folded(query.q).split())
        for state in status.bundles:
            copy = reading.entries[state.id].serving
            if copy is None or state.serving is None or query.bundle not in ("", state.id):
                continue
            texts = self._texts_of(copy.bundle) if words else []
            for index, tool in enumerate(copy.bundle.tools):
                if all(word in texts[index] for word in words):
                    stats = reading.usage.by_tool.get((state.id, tool.name), _NO_CALLS)
                    yield Item(state.id, tool.name, tool, stats, copy.placed.by_name[tool.name].placement)
            for name in state.serving.disabled_tools:
                if all(word in _folded(name) for word in words):
                    yield Item(state.id, name, None, _NO_CALLS)

    def _texts_of(self, bundle: Bundle) -> list[str]:
        known = self._texts.get(bundle.id)
        if known is None or known[0] != bundle.digest:
            known = self._texts[bundle.id] = bundle.digest, [_searchable(tool) for tool in bundle.tools]
        return known[1]


def title_of(public: dict[str, Any]) -> str:
    return str(public.get("title") or public.get("annotations", {}).get("title", ""))


def _searchable(tool: Tool) -> str:
    public = verbatim(tool.public)
    texts = [tool.name, *tool.aliases, title_of(public), public.get("description", "")]
    texts += [str(value) for _, value in further_fields(public)]
    for name, schema in public["inputSchema"].get("properties", {}).items():
        texts += [name, schema.get("description", "") if isinstance(schema, dict) else ""]
    return _folded("\n".join(texts))


def _folded(text: str) -> str:
    """macOS spells Hangul decomposed, and Korean keyboards can type full-width Latin."""
    return unicodedata.normalize("NFKC", text).casefold()
