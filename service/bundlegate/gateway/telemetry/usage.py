"""Counts of calls, for the metrics and the console. They are plain numbers, so that counting costs a call little."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

from msgspec import Struct, field

from bundlegate.catalog.policy import PlacedTool, portable_name
from bundlegate.catalog.tools import Tool
from bundlegate.gateway.telemetry.audit import UnauthorizedLines
from bundlegate.gateway.telemetry.failures import FAULTS, REFUSED, UNAUTHORIZED, Failed, Failure, remembered
from bundlegate.gateway.telemetry.timeline import BUCKET_SECONDS, Minute, Timed, Timeline
from bundlegate.sources.failure_reasons import FailureReason

UNKNOWN_NAMES, NO_VALID_TOKEN, OTHER_REFUSALS = OF_NO_BUNDLE = "", " ", "  "
"""They stand for a bundle's id, which cannot be blank."""
_FAILURES_OF_EACH = 25
_MAX_REMOVED_NAMES = 2000


class Streak(Struct, frozen=True, gc=False):
    """Faults in a row."""

    count: int
    since: float
    last: Failure
    answers: int
    """How many the tool had given before. Once it has given more, the streak is over, at no cost to that call."""


class CallStats(Timed, gc=False):
    outcomes: Counter[str] = field(default_factory=Counter)
    timeline: Timeline | None = None
    """Its bundle's."""
    last_failure: Failure | None = None
    last_streak: Streak | None = None

    @property
    def calls(self) -> int:
        return self.outcomes.total()

    @property
    def errors(self) -> int:
        return self.calls - self.outcomes["ok"] - self.outcomes["input_required"]

    @property
    def answers(self) -> int:
        return self.outcomes["ok"] + self.outcomes["input_required"] + self.outcomes["tool_error"]

    @property
    def streak(self) -> Streak | None:
        return self.last_streak if self.last_streak and self.last_streak.answers == self.answers else None

    def copy(self) -> "CallStats":
        """Safe on another thread: each part is copied in one step, and is at most one call ahead of the others."""
        return CallStats(
            self.buckets.copy(), self.seconds, self.outcomes.copy(), None, self.last_failure, self.last_streak
        )

    def absorb(self, other: "CallStats") -> None:
        self.outcomes.update(other.outcomes)
        self.add_times(other)


@dataclass(frozen=True, slots=True)
class UsageView:
    """For another thread to go through. Each tool's stats goes on counting: copying thousands would be a pause."""

    by_tool: dict[tuple[str, str], CallStats]
    retired: dict[str, CallStats]
    unknown_tool_calls: int
    refused_requests: Counter[int]
    relayed_requests: Counter[tuple[str, str, str]]
    minutes: dict[str, tuple[Minute, ...]]
    failures: dict[str, tuple[Failure, ...]]

    def by_bundle(self, bundle_ids: Iterable[str]) -> dict[str, CallStats]:
        totals = {bundle_id: self.retired.get(bundle_id, CallStats()).copy() for bundle_id in bundle_ids}
        for (bundle_id, _), stats in self.by_tool.items():
            if bundle_id in totals:  # a call may end after a reload has taken its bundle away
                totals[bundle_id].absorb(stats.copy())
        return totals


class Usage:
    def __init__(self) -> None:
        self.by_tool: dict[tuple[str, str], CallStats] = {}
        """By bundle id and a tool's own name, never one that a caller chose."""
        self.retired: dict[str, CallStats] = {}
        """By bundle id, the calls of tools that are gone. Prometheus would take a falling total for a restart."""
        self.unknown_tool_calls = 0
        self.refused_requests: Counter[int] = Counter()
        """By HTTP status."""
        self.relayed_requests: Counter[tuple[str, str, str]] = Counter()
        """Those that are no call of a tool, by bundle id, method and outcome."""
        self.unauthorized_lines = UnauthorizedLines()
        self._timelines: defaultdict[str, Timeline] = defaultdict(Timeline)
        self._failures: defaultdict[str, deque[Failure]] = defaultdict(lambda: deque(maxlen=_FAILURES_OF_EACH))
        """By bundle id, so that a flood of one's failures does not push out another's."""
        self._removed: dict[str, tuple[str, str]] = {}
        """By a name that a tool had, its bundle's id and its own name. Oldest first."""
        self._bundle_ids: frozenset[str] = frozenset()

    def count(self, method: str, tool: Tool, outcome: str, seconds: float, monotonic: float) -> None:
        """A success, which ended at `monotonic`."""
        if tool.kind != "tool":
            self.relayed_requests[tool.bundle_id, method, outcome] += 1
            self._timelines[tool.bundle_id].minute_at(monotonic).add_time(seconds)
            return
        if (stats := self.by_tool.get((tool.bundle_id, tool.name))) is None:
            stats = self._stats_of(tool)
        stats.outcomes[outcome] += 1
        stats.buckets[bucket := bisect_left(BUCKET_SECONDS, seconds)] += 1
        stats.seconds += seconds
        if timeline := stats.timeline:
            minute = timeline.current if monotonic < timeline.ends_at else timeline.minute_at(monotonic)
            minute.buckets[bucket] += 1
            minute.seconds += seconds

    def count_failure(self, failed: Failed) -> FailureReason:
        """Gives the cause, of which more may be known here."""
        tool, outcome = failed.tool, failed.outcome
        bundle_id, name = (tool.bundle_id, tool.name) if tool else (None, None)
        if tool is None:
            self.unknown_tool_calls += 1
            if outcome == "unknown_tool" and isinstance(failed.asked_for, str) and failed.asked_for in self._removed:
                bundle_id, name = self._removed[failed.asked_for]
                failed = failed._replace(cause=FailureReason(f"The bundle {bundle_id} no longer serves {name}."))
        failure = remembered(failed, bundle_id, name, time.time())
        # A bundle that a reload has taken away has no page, and nobody would look at its counts.
        self._note(bundle_id if bundle_id and (tool or bundle_id in self._bundle_ids) else UNKNOWN_NAMES, failure)
        if tool and tool.kind != "tool":
            self.relayed_requests[tool.bundle_id, failed.method, outcome] += 1
        elif tool:
            _note_of_tool(self._stats_of(tool), failure)
        return failed.cause

    def count_unauthorized(self, path: str, reason: str) -> None:
        self._note(NO_VALID_TOKEN, Failure(time.time(), UNAUTHORIZED, FailureReason(reason)))
        self.unauthorized_lines.note(path, reason)

    def count_refusal(self, reason: str) -> None:
        """Of a request that became no call."""
        self._note(OTHER_REFUSALS, Failure(time.time(), REFUSED, FailureReason(reason)))

    def keep_only(self, tools: Mapping[str, PlacedTool], bundle_ids: Iterable[str], earlier: Iterable[Tool]) -> None:
        """`earlier` has the tools of the lists that were replaced."""
        self._bundle_ids = frozenset(bundle_ids)
        for key in list(self.by_tool):
            if (placed := tools.get(key[1])) is None or (placed.tool.bundle_id, placed.tool.name) != key:
                self.retired.setdefault(key[0], CallStats()).absorb(self.by_tool.pop(key))
        for kept in (self._timelines, self._failures):
            for gone in [id_ for id_ in kept if id_ not in self._bundle_ids and id_ not in OF_NO_BUNDLE]:
                del kept[gone]
        for tool in islice((tool for tool in earlier if tool.name not in tools), _MAX_REMOVED_NAMES):
            names = (tool.name, portable_name(tool.name), *tool.aliases)
            self._removed |= dict.fromkeys(names, (tool.bundle_id, tool.name))
        removed = [pair for pair in self._removed.items() if pair[1][1] not in tools]
        self._removed = dict(removed[-_MAX_REMOVED_NAMES:])

    def view(self) -> UsageView:
        return UsageView(
            self.by_tool.copy(),
            {bundle_id: stats.copy() for bundle_id, stats in self.retired.items()},
            self.unknown_tool_calls,
            self.refused_requests.copy(),
            self.relayed_requests.copy(),
            {id_: tuple(timeline.minutes) for id_, timeline in self._timelines.items()},
            {id_: tuple(failures) for id_, failures in self._failures.items()},
        )

    def _stats_of(self, tool: Tool) -> CallStats:
        if (key := (tool.bundle_id, tool.name)) not in self.by_tool:
            self.by_tool[key] = CallStats(timeline=self._timelines[tool.bundle_id])
        return self.by_tool[key]

    def _note(self, key: str, failure: Failure) -> None:
        self._failures[key].append(failure)
        minute = self._timelines[key].minute_at(time.monotonic())
        minute.errors += 1
        minute.faults += failure.outcome in FAULTS
        if failure.seconds is None:
            minute.unsent += 1
        else:
            minute.add_time(failure.seconds)


def _note_of_tool(stats: CallStats, failure: Failure) -> None:
    stats.outcomes[failure.outcome] += 1
    stats.last_failure = failure
    if failure.seconds is not None:
        stats.add_time(failure.seconds)
    if failure.outcome in FAULTS:
        if streak := stats.streak:
            # An open breaker only follows from what went wrong before.
            last = streak.last if failure.outcome == "circuit_open" else failure
            stats.last_streak = Streak(streak.count + 1, streak.since, last, streak.answers)
        else:
            stats.last_streak = Streak(1, failure.at, failure, stats.answers)
