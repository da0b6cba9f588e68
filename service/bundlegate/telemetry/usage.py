"""Counts of calls, for the metrics and the console. They are plain numbers, so that counting costs a call little."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate
from operator import add

from bundlegate.catalog.policy import PlacedTool
from bundlegate.catalog.tools import Tool

BUCKET_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)


@dataclass(slots=True)
class CallStats:
    outcomes: Counter[str] = field(default_factory=Counter)
    buckets: list[int] = field(default_factory=lambda: [0] * (len(BUCKET_SECONDS) + 1))
    """The calls up to each of BUCKET_SECONDS and above the one before, then the slower ones."""
    seconds: float = 0

    @property
    def calls(self) -> int:
        return self.outcomes.total()

    @property
    def errors(self) -> int:
        return self.calls - self.outcomes["ok"] - self.outcomes["input_required"]

    @property
    def mean_seconds(self) -> float:
        return self.seconds / (self.calls or 1)

    def bound_seconds(self, share: float) -> float | None:
        """The first of BUCKET_SECONDS that this share of the calls stayed within, if any."""
        counts = zip(BUCKET_SECONDS, accumulate(self.buckets), strict=False)
        return next((bound for bound, count in counts if count >= share * sum(self.buckets)), None)

    def copy(self) -> "CallStats":
        """Safe on another thread: each part is copied in one step, and is at most one call ahead of the others."""
        return CallStats(self.outcomes.copy(), self.buckets.copy(), self.seconds)

    def absorb(self, other: "CallStats") -> None:
        self.outcomes.update(other.outcomes)
        self.buckets = list(map(add, self.buckets, other.buckets))
        self.seconds += other.seconds


@dataclass(slots=True)
class Usage:
    by_tool: dict[tuple[str, str], CallStats] = field(default_factory=dict)
    """By bundle id and a tool's own name, never one that a caller chose."""
    retired: dict[str, CallStats] = field(default_factory=dict)
    """By bundle id, the calls of tools that are gone. Prometheus would take a falling total for a restart."""
    unknown_tool_calls: int = 0
    refused_requests: Counter[int] = field(default_factory=Counter)
    """By HTTP status."""

    relayed_requests: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """Those that are no call of a tool, by bundle id, method and outcome."""

    def count(self, method: str, tool: Tool | None, outcome: str, seconds: float) -> None:
        if tool is None:
            self.unknown_tool_calls += 1
            return
        if tool.kind != "tool":
            self.relayed_requests[tool.bundle_id, method, outcome] += 1
            return
        if (stats := self.by_tool.get(key := (tool.bundle_id, tool.name))) is None:
            stats = self.by_tool[key] = CallStats()
        stats.outcomes[outcome] += 1
        stats.buckets[bisect_left(BUCKET_SECONDS, seconds)] += 1
        stats.seconds += seconds

    def keep_only(self, tools: Mapping[str, PlacedTool]) -> None:
        for key in list(self.by_tool):
            if (placed := tools.get(key[1])) is None or (placed.tool.bundle_id, placed.tool.name) != key:
                self.retired.setdefault(key[0], CallStats()).absorb(self.by_tool.pop(key))

    def view(self) -> "Usage":
        """For another thread to go through. Each tool's stats goes on counting: copying thousands would be a pause."""
        retired = {bundle_id: stats.copy() for bundle_id, stats in self.retired.items()}
        return replace(
            self,
            by_tool=self.by_tool.copy(),
            retired=retired,
            refused_requests=self.refused_requests.copy(),
            relayed_requests=self.relayed_requests.copy(),
        )

    def by_bundle(self, bundle_ids: Iterable[str]) -> dict[str, CallStats]:
        totals = {bundle_id: self.retired.get(bundle_id, CallStats()).copy() for bundle_id in bundle_ids}
        for (bundle_id, _), stats in self.by_tool.items():
            totals[bundle_id].absorb(stats.copy())
        return totals
