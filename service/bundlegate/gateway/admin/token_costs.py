"""Finds the tools whose definitions and results take the most room in a model's context."""

from heapq import nlargest
from typing import NamedTuple

from bundlegate.catalog.policy import PlacedTool
from bundlegate.core.jsontext import encode, verbatim
from bundlegate.gateway.admin.reading import Reading
from bundlegate.gateway.telemetry.token_estimate import tokens_in
from bundlegate.gateway.telemetry.usage import CallStats

_MAX_TOOLS = 20
_MAX_ARGUMENTS = 3


class Size(NamedTuple):
    bytes: float
    tokens: float


class DefinitionCost(NamedTuple):
    name: str
    size: Size
    optional_arguments: list[str]
    """The largest ones, which hiddenArguments could take out."""


class ResultCost(NamedTuple):
    name: str
    results: int
    mean: Size
    largest: Size
    total: Size
    has_select: bool


class Costs(NamedTuple):
    listed_tools: int
    whole_list: Size
    definitions: list[DefinitionCost]
    results: list[ResultCost]


def costs_of(reading: Reading) -> Costs:
    copies = reading.copies()
    served = [copy.placed.by_name[tool.name] for copy in copies for tool in copy.bundle.tools]
    listed = [each for each in served if each.tool.listed and each.placement.paths and not each.placement.is_closed]
    sizes = [size_of(each.public) for each in listed]
    largest = nlargest(_MAX_TOOLS, zip(listed, sizes, strict=True), key=lambda pair: pair[1].tokens)
    stats = reading.usage.by_tool
    results = (result_cost(each, stats.get((each.tool.bundle_id, each.tool.name))) for each in served)
    return Costs(
        len(listed),
        Size(sum(size.bytes for size in sizes), sum(size.tokens for size in sizes)),
        [DefinitionCost(each.tool.name, size, _largest_optional_arguments(each)) for each, size in largest],
        nlargest(_MAX_TOOLS, filter(None, results), key=lambda cost: cost.total.tokens),
    )


def size_of(text: bytes) -> Size:
    return Size(len(text), tokens_in(text))


def result_cost(placed: PlacedTool, stats: CallStats | None) -> ResultCost | None:
    if stats is None or not (count := stats.outcomes.get("ok")):
        return None
    amounts = stats.result_bytes / count, stats.largest_result_bytes, stats.result_bytes
    mean, largest, total = (Size(amount, amount * stats.tokens_per_byte) for amount in amounts)
    return ResultCost(placed.tool.name, count, mean, largest, total, bool(placed.tool.select))


def _largest_optional_arguments(placed: PlacedTool) -> list[str]:
    schema = verbatim(placed.public)["inputSchema"]
    properties, required = schema.get("properties", {}), set(schema.get("required", ()))
    optional = (name for name in properties if name not in required)
    return nlargest(_MAX_ARGUMENTS, optional, key=lambda name: len(encode(properties[name])))
