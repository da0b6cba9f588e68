"""The console's list of tools: searched, sorted and cut into pages."""

import math
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from bundlegate.admin.reading import Reading
from bundlegate.catalog.policy import Placement
from bundlegate.catalog.tools import Tool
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


def page_of(reading: Reading, status: Status, query: Query, found: list[str]) -> Page:
    """`found` are the names that a search for the query's words has given, best first."""
    items = list(_items(reading, status, query.bundle))
    if words := _folded(query.q).split():
        ranks = {name: rank for rank, name in enumerate(found)}
        served = sorted((item for item in items if item.tool and item.name in ranks), key=lambda item: ranks[item.name])
        items = served + [item for item in items if not item.tool and all(w in _folded(item.name) for w in words)]
    if measure := _MEASURES.get(query.sort):
        items.sort(key=lambda item: measure(item.stats), reverse=True)
    last_number = max(1, math.ceil(len(items) / PAGE_SIZE))
    number = min(max(1, query.page), last_number)
    shown = items[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]
    return Page([item._replace(stats=item.stats.copy()) for item in shown], number, last_number, len(items))


def _items(reading: Reading, status: Status, bundle_id: str) -> Iterator[Item]:
    for state in status.bundles:
        copy = reading.entries[state.id].serving
        if copy is None or state.serving is None or bundle_id not in ("", state.id):
            continue
        for tool in copy.bundle.tools:
            stats = reading.usage.by_tool.get((state.id, tool.name), _NO_CALLS)
            yield Item(state.id, tool.name, tool, stats, copy.placed.by_name[tool.name].placement)
        yield from (Item(state.id, name, None, _NO_CALLS) for name in state.serving.disabled_tools)


def _folded(text: str) -> str:
    """Korean keyboards can type full-width Latin."""
    return unicodedata.normalize("NFKC", text).casefold()
