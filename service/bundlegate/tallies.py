"""Counts of calls, for the metrics and the console. They are plain numbers, so that counting costs a call little."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field

from bundlegate.catalog import Tool

BUCKET_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)


@dataclass(slots=True)
class Tally:
    bundle_id: str
    outcomes: Counter[str] = field(default_factory=Counter)
    buckets: list[int] = field(default_factory=lambda: [0] * (len(BUCKET_SECONDS) + 1))
    """The calls up to each of BUCKET_SECONDS and above the one before, then the slower ones."""
    seconds: float = 0


class Tallies:
    def __init__(self) -> None:
        self.by_tool: dict[str, Tally] = {}
        """By a tool's own name, never by one that a caller chose."""
        self.unknown_tool_calls = 0
        self.refused_requests: Counter[int] = Counter()
        """By HTTP status."""

    def count(self, tool: Tool | None, outcome: str, seconds: float) -> None:
        if tool is None:
            self.unknown_tool_calls += 1
            return
        if (tally := self.by_tool.get(tool.name)) is None:
            tally = self.by_tool[tool.name] = Tally(tool.bundle_id)
        tally.bundle_id = tool.bundle_id
        tally.outcomes[outcome] += 1
        tally.buckets[bisect_left(BUCKET_SECONDS, seconds)] += 1
        tally.seconds += seconds

    def keep_only(self, names: Container[str]) -> None:
        self.by_tool = {name: tally for name, tally in self.by_tool.items() if name in names}
