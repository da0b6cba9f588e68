"""Prepares the console's pages about tools: the list, which can be searched and sorted, and one tool's details."""

import math
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, NamedTuple

import msgspec

from bundlegate.catalog.admission.selection import letters_of
from bundlegate.catalog.policy import PlacedTool, Placement
from bundlegate.catalog.tools import Tool
from bundlegate.core.jsontext import encode, verbatim
from bundlegate.gateway.admin.absences import Absence, absences, disabled
from bundlegate.gateway.admin.reading import Reading
from bundlegate.gateway.telemetry.usage import CallStats
from bundlegate.schemas.parameters import Row, blank_value, parameter_rows, root_type
from bundlegate.schemas.public_fields import further_fields, title_of
from bundlegate_contract.status_schema import Status

PAGE_SIZE = 25
Order = Literal["catalogue", "calls", "errors", "latency"]
_NO_CALLS = CallStats()
_MEASURES: dict[Order, Callable[[CallStats], float]] = {
    "calls": lambda stats: stats.calls,
    "errors": lambda stats: stats.errors,
    "latency": lambda stats: stats.mean_seconds,
}
MAX_ROWS = 1000
_FEW_ABSENT = 5
_NEAR_PAGES = 2


class Query(NamedTuple):
    q: str = ""
    bundle: str = ""
    sort: Order = "catalogue"
    page: int = 1


class Item(NamedTuple):
    bundle_id: str
    name: str
    tool: Tool | None
    """This is None for a tool that is not served, which has an `absence` instead."""
    stats: CallStats
    placement: Placement | None = None
    absence: Absence | None = None


@dataclass(frozen=True, slots=True)
class Page:
    items: list[Item]
    number: int
    last_number: int
    matches: int

    @property
    def linked_numbers(self) -> list[int]:
        """The first page, the last one, and those around this one."""
        near = range(max(1, self.number - _NEAR_PAGES), min(self.last_number, self.number + _NEAR_PAGES) + 1)
        return sorted({1, *near, self.last_number})


def page_of(reading: Reading, status: Status, query: Query, found: list[str]) -> Page:
    """Returns one page of the list. `found` has the names that the search for the query's words gave, best first."""
    items, exact = list(_items(reading, status, query.bundle)), letters_of(_folded(query.q))
    if query.q.strip():
        items = _matching(items, reading, query, found)
    else:
        copies = (entry.serving for id_, entry in reading.entries.items() if query.bundle in ("", id_))
        items += (_absent(each) for copy in copies if copy for each in disabled(copy.bundle))
    if measure := _MEASURES.get(query.sort):
        items.sort(key=lambda item: measure(item.stats), reverse=True)
    elif exact:
        items.sort(key=lambda item: exact not in map(letters_of, _names_of(item)))
    last_number = max(1, math.ceil(len(items) / PAGE_SIZE))
    number = min(max(1, query.page), last_number)
    shown = items[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]
    return Page([item._replace(stats=item.stats.copy()) for item in shown], number, last_number, len(items))


def _items(reading: Reading, status: Status, bundle_id: str) -> Iterator[Item]:
    """Yields the served tools."""
    for state in status.bundles:
        copy = reading.entries[state.id].serving
        if copy is None or bundle_id not in ("", state.id):
            continue
        for tool in copy.bundle.tools:
            stats = reading.usage.by_tool.get((state.id, tool.name), _NO_CALLS)
            yield Item(state.id, tool.name, tool, stats, copy.placed.by_name[tool.name].placement)


def _matching(served: list[Item], reading: Reading, query: Query, found: list[str]) -> list[Item]:
    """A few absent tools come first, since they are likely what is looked for. Many would bury the served ones."""
    words, ranks = _folded(query.q).split(), {name: rank for rank, name in enumerate(found)}
    items = map(_absent, absences(reading).values())
    absent = [item for item in items if query.bundle in ("", item.bundle_id) and _has_words(item, words)]
    served = [item for item in served if item.name in ranks or item.name == query.q.strip()]
    served.sort(key=lambda item: ranks.get(item.name, 0))
    return absent + served if len(absent) <= _FEW_ABSENT else served + absent


def _absent(absence: Absence) -> Item:
    return Item(absence.bundle_id, absence.name, None, _NO_CALLS, absence=absence)


def _names_of(item: Item) -> tuple[str, ...]:
    return (item.name, item.absence.own_name, item.absence.route) if item.absence else (item.name,)


def _has_words(item: Item, words: list[str]) -> bool:
    text = _folded(" ".join(_names_of(item)))
    return all(word in text for word in words)


def _folded(text: str) -> str:
    """Ignores case and character width, since Korean keyboards can type full-width Latin letters."""
    return unicodedata.normalize("NFKC", text).casefold()


class Details(NamedTuple):
    title: str
    description: str
    parameters: list[Row]
    result_type: str | None
    """This is None for a tool without an outputSchema."""
    result_fields: list[Row]
    further: list[tuple[str, str]]
    blank_arguments: str
    """A JSON object with an empty value for each required argument, for an operator to fill in."""


def details_of(placed: PlacedTool) -> Details:
    public = verbatim(placed.public)
    output = public.get("outputSchema")
    further = [
        (name, value if isinstance(value, str) else encode(value).decode()) for name, value in further_fields(public)
    ]
    kind, fields = (None, []) if output is None else (root_type(output), _rows(output))
    schema = public["inputSchema"]
    blank = msgspec.json.format(encode(value if isinstance(value := blank_value(schema), dict) else {})).decode()
    return Details(title_of(public), public.get("description", ""), _rows(schema), kind, fields, further, blank)


def caption_of(tool: Tool) -> tuple[str, str]:
    """Returns the tool's title and description."""
    public = verbatim(tool.public)
    return title_of(public), public.get("description", "")


def _rows(schema: dict[str, Any]) -> list[Row]:
    """Returns up to one row more than is shown, by which the template knows that there are more."""
    return list(islice(parameter_rows(schema, splits_alternatives=True), MAX_ROWS + 1))
