"""Counts calls for the metrics and the console. The counts are plain numbers, which are cheap to update."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from msgspec import Struct, field
from msgspec.structs import replace

from bundlegate.catalog.guards.report import GuardReport
from bundlegate.catalog.policy import PlacedTool, portable_name
from bundlegate.catalog.tools import Tool
from bundlegate.gateway.telemetry.activity import MAX_NAME_LENGTH, Intervention, RunningJob, subject_of
from bundlegate.gateway.telemetry.audit import UnauthorizedLines
from bundlegate.gateway.telemetry.failures import FAULTS, REFUSED, SUCCESSES, UNAUTHORIZED, Failed, Failure
from bundlegate.gateway.telemetry.known_names import KnownNames
from bundlegate.gateway.telemetry.timeline import BUCKET_SECONDS, Minute, Timed, Timeline, series
from bundlegate.gateway.telemetry.token_estimate import tokens_per_byte
from bundlegate.protocol.callers import Caller
from bundlegate.sources.failure_reasons import FailureReason

UNKNOWN_NAMES, NO_VALID_TOKEN, OTHER_REFUSALS, USER_TOKENS, REMOVED_BUNDLES = OF_NO_BUNDLE = tuple(
    " " * n for n in range(5)
)
"""These keys take the place of a bundle id for failures that belong to no bundle. A real id is never blank."""
_FAILURES_OF_EACH = 25
_MAX_REMOVED_NAMES = 2000
MAX_INTERVENTIONS = 50


class Streak(Struct, frozen=True, gc=False):
    """A run of faults of one tool, with no answer in between."""

    count: int
    since: float
    last: Failure
    answers: int
    """How many answers the tool had given before the run. Once it has more, the run is over, so a successful call never
    has to reset anything.
    """


class CallStats(Timed, gc=False):
    outcomes: dict[str, int] = field(default_factory=dict)
    """The number of calls with each outcome. It is a plain dict, because writing to a Counter is slower."""
    timeline: Timeline | None = None
    """All tools of a bundle share one timeline."""
    last_failure: Failure | None = None
    last_streak: Streak | None = None
    token_failures: int = 0
    """The calls that failed over their user's own token. They are no errors of the tool."""
    result_bytes: int = 0
    """The size of all results with the outcome `ok`, as their callers got them."""
    largest_result_bytes: int = 0
    tokens_per_byte: float = 0
    """This is estimated from the largest result, so that other calls pay nothing for it."""

    @property
    def calls(self) -> int:
        return sum(self.outcomes.values())

    @property
    def errors(self) -> int:
        return self.calls - self.token_failures - sum(self.outcomes.get(outcome, 0) for outcome in SUCCESSES)

    @property
    def answers(self) -> int:
        return sum(self.outcomes.get(outcome, 0) for outcome in (*SUCCESSES, "tool_error"))

    @property
    def streak(self) -> Streak | None:
        return self.last_streak if self.last_streak and self.last_streak.answers == self.answers else None

    def copy(self) -> "CallStats":
        """Another thread may call this. Each field is copied atomically, so the fields differ by one call at most."""
        return replace(self, buckets=self.buckets.copy(), outcomes=self.outcomes.copy(), timeline=None)

    def add_failure(self, failure: Failure) -> None:
        self.outcomes[failure.outcome] = self.outcomes.get(failure.outcome, 0) + 1
        self.last_failure = failure
        if failure.seconds is not None:
            self.add_time(failure.seconds)
        if failure.is_about_user_token:
            self.token_failures += 1
        elif failure.outcome in FAULTS:
            if streak := self.streak:
                # An open breaker is only a consequence, so the streak keeps the fault that opened it.
                last = streak.last if failure.outcome == "circuit_open" else failure
                self.last_streak = Streak(streak.count + 1, streak.since, last, streak.answers)
            else:
                self.last_streak = Streak(1, failure.at, failure, self.answers)

    def absorb(self, other: "CallStats") -> None:
        for outcome, count in other.outcomes.items():
            self.outcomes[outcome] = self.outcomes.get(outcome, 0) + count
        self.token_failures += other.token_failures
        self.add_times(other)


@dataclass(frozen=True, slots=True)
class UsageView:
    """The counts in a form that another thread can iterate over.

    The values of `by_tool` are still live, because copying thousands of them would stall the event loop.
    """

    by_tool: dict[tuple[str, str], CallStats]
    retired: dict[str, CallStats]
    unknown_tool_calls: int
    refused_requests: Counter[int]
    relayed_requests: Counter[tuple[str, str, str]]
    guarded_calls: Counter[tuple[str, str, str]]
    masked: Counter[str]
    blocked_calls: tuple[Intervention, ...]
    masked_calls: tuple[Intervention, ...]
    awaited_jobs: tuple[RunningJob, ...]
    minutes: dict[str, tuple[Minute, ...]]
    failures: dict[str, tuple[Failure, ...]]
    removed: dict[str, tuple[str, str]]

    def by_bundle(self, bundle_ids: Iterable[str]) -> dict[str, CallStats]:
        totals = {bundle_id: self.retired.get(bundle_id, CallStats()).copy() for bundle_id in bundle_ids}
        for (bundle_id, _), stats in self.by_tool.items():
            if bundle_id in totals:  # A call may end after a reload has removed its bundle.
                totals[bundle_id].absorb(stats.copy())
        return totals


class Usage:
    def __init__(self) -> None:
        self.by_tool: dict[tuple[str, str], CallStats] = {}
        """The key is the bundle id and the tool's own name. It is never a name that a caller chose."""
        self.retired: dict[str, CallStats] = {}
        """Each bundle keeps the counts of its removed tools, as Prometheus would take a falling total for a restart."""
        self.unknown_tool_calls = 0
        self.refused_requests: Counter[int] = Counter()
        """The key is the HTTP status."""
        self.relayed_requests: Counter[tuple[str, str, str]] = Counter()
        """This counts the requests for prompts, resources and completions, by bundle id, method and outcome."""
        self.guarded_calls: Counter[tuple[str, str, str]] = Counter()
        """The key is a guard's name, its action and its verdict."""
        self.masked: Counter[str] = Counter()
        """The number of finds of each kind."""
        self._blocked_calls: deque[Intervention] = deque(maxlen=MAX_INTERVENTIONS)
        self._masked_calls: deque[Intervention] = deque(maxlen=MAX_INTERVENTIONS)
        self.awaited_jobs: set[RunningJob] = set()
        """The jobs for which a call waits now. Each bundle's maxConcurrentCalls bounds them."""
        self.unauthorized_lines = UnauthorizedLines()
        self._timelines: defaultdict[str, Timeline] = defaultdict(Timeline)
        self._failures: defaultdict[str, deque[Failure]] = defaultdict(lambda: deque(maxlen=_FAILURES_OF_EACH))
        """Each bundle has its own queue, so that a flood of failures in one does not push out those of another."""
        self.removed: dict[str, tuple[str, str]] = {}
        """This maps each name of a removed tool to its bundle id and its own name, oldest first."""
        self.known_names = KnownNames()
        self._bundle_ids: frozenset[str] = frozenset()

    def count(
        self,
        method: str,
        tool: Tool,
        outcome: str,
        seconds: float,
        monotonic: float,
        result: Sequence[bytes] = (),
        size: int = 0,
    ) -> None:
        """Counts a successful call that ended at the time `monotonic`. `size` is that of its result's pieces."""
        if tool.kind != "tool":
            self.relayed_requests[tool.bundle_id, method, outcome] += 1
            self._timelines[tool.bundle_id].minute_at(monotonic).add_time(seconds)
            return
        stats = self.by_tool.get((tool.bundle_id, tool.name)) or self._add_stats(tool)
        stats.outcomes[outcome] = stats.outcomes.get(outcome, 0) + 1
        stats.buckets[bucket := bisect_left(BUCKET_SECONDS, seconds)] += 1
        stats.seconds += seconds
        if outcome == "ok":
            stats.result_bytes += size
            if size > stats.largest_result_bytes:
                stats.largest_result_bytes, stats.tokens_per_byte = size, tokens_per_byte(result)
        if timeline := stats.timeline:
            minute = timeline.current if monotonic < timeline.ends_at else timeline.minute_at(monotonic)
            minute.buckets[bucket] += 1
            minute.seconds += seconds

    def count_failure(self, failed: Failed) -> FailureReason:
        """Counts a failed call, and returns the reason for its audit line. That is more exact for a removed tool."""
        tool, outcome, cause = failed.tool, failed.outcome, failed.cause
        bundle_id, name = (tool.bundle_id, tool.name) if tool else (None, None)
        nearest = None
        if tool is None:
            self.unknown_tool_calls += 1
        if tool is None and outcome == "unknown_tool" and isinstance(asked_for := failed.asked_for, str):
            if asked_for in self.removed:
                bundle_id, name = self.removed[asked_for]
                cause = FailureReason(f"The bundle {bundle_id} no longer serves {name}.")
            elif (nearest := self.known_names.nearest(asked_for)) == asked_for:
                name, nearest = nearest, None
        caller = subject_of(failed.caller)
        request_id, seconds = failed.request_id[:MAX_NAME_LENGTH] or None, failed.seconds if failed.sent else None
        details = caller, request_id, seconds, failed.path, nearest, failed.is_about_user_token
        failure = Failure(time.time(), outcome, cause, bundle_id, name, *details)
        # A bundle that a reload has removed has no page in the console, so its names count as unknown.
        self._note(bundle_id if bundle_id and (tool or bundle_id in self._bundle_ids) else UNKNOWN_NAMES, failure)
        if tool and tool.kind != "tool":
            self.relayed_requests[tool.bundle_id, failed.method, outcome] += 1
        elif tool:
            (self.by_tool.get((tool.bundle_id, tool.name)) or self._add_stats(tool)).add_failure(failure)
        return cause

    def count_guards(self, report: GuardReport, outcome: str) -> None:
        is_waiting = outcome in ("awaiting_approval", "input_required") and not report.approved_by
        for name, action in report.applied.items():
            verdict = (
                "blocked"
                if name == report.blocked_by
                else "waiting"
                if is_waiting and action == "approve"
                else "passed"
            )
            self.guarded_calls[name, action, verdict] += 1
        for kind, count in report.masked.items():
            self.masked[kind] += count

    def note_intervention(
        self, report: GuardReport, tool: Tool, caller: Caller, request_id: str, cause: FailureReason | None
    ) -> None:
        """Remembers a call that was blocked, or masked, or both."""
        call = time.time(), tool.kind, tool.name, subject_of(caller), request_id[:MAX_NAME_LENGTH]
        if report.blocked_by:
            self._blocked_calls.append(Intervention(*call, (report.blocked_by,), cause.reason if cause else ""))
        if report.masked:
            masks = tuple(name for name, action in report.applied.items() if action == "mask")
            self._masked_calls.append(Intervention(*call, masks, finds=tuple(report.masked.items())))

    def count_unauthorized(self, path: str, reason: str) -> None:
        self._note(NO_VALID_TOKEN, Failure(time.time(), UNAUTHORIZED, FailureReason(reason)))
        self.unauthorized_lines.note(path, reason)

    def count_refusal(self, reason: str) -> None:
        """Counts a request that was refused before it became a call."""
        self._note(OTHER_REFUSALS, Failure(time.time(), REFUSED, FailureReason(reason)))

    def keep_only(self, tools: Mapping[str, PlacedTool], bundle_ids: Iterable[str], earlier: Iterable[Tool]) -> None:
        """Drops the counts of whatever is no longer served. `earlier` has the tools of the lists that were replaced."""
        self._bundle_ids = frozenset(bundle_ids)
        for key in list(self.by_tool):
            if (placed := tools.get(key[1])) is None or (placed.tool.bundle_id, placed.tool.name) != key:
                self.retired.setdefault(key[0], CallStats()).absorb(self.by_tool.pop(key))
        for gone in {*self._timelines, *self._failures}.difference(self._bundle_ids, OF_NO_BUNDLE):
            self._retire_bundle(gone)
        for tool in islice((tool for tool in earlier if tool.name not in tools), _MAX_REMOVED_NAMES):
            names = (tool.name, portable_name(tool.name), *tool.aliases)
            self.removed |= dict.fromkeys(names, (tool.bundle_id, tool.name))
        removed = [pair for pair in self.removed.items() if pair[1][1] not in tools]
        self.removed = dict(removed[-_MAX_REMOVED_NAMES:])

    def view(self) -> UsageView:
        return UsageView(
            self.by_tool.copy(),
            {bundle_id: stats.copy() for bundle_id, stats in self.retired.items()},
            self.unknown_tool_calls,
            self.refused_requests.copy(),
            self.relayed_requests.copy(),
            self.guarded_calls.copy(),
            self.masked.copy(),
            tuple(reversed(self._blocked_calls)),
            tuple(reversed(self._masked_calls)),
            tuple(self.awaited_jobs),
            {id_: tuple(timeline.minutes) for id_, timeline in self._timelines.items()},
            {id_: tuple(failures) for id_, failures in self._failures.items()},
            self.removed.copy(),
        )

    def _retire_bundle(self, bundle_id: str) -> None:
        """All removed bundles share one timeline and one queue, so the totals do not fall and memory does not grow."""
        shared, own = self._timelines[REMOVED_BUNDLES], self._timelines.pop(bundle_id, Timeline())
        minutes = series([*shared.minutes, *own.minutes], time.time())
        shared.minutes.clear()
        shared.minutes.extend(minute for minute in minutes if minute.calls)
        self._failures[REMOVED_BUNDLES].extend(self._failures.pop(bundle_id, ()))

    def _add_stats(self, tool: Tool) -> CallStats:
        stats = self.by_tool[tool.bundle_id, tool.name] = CallStats(timeline=self._timelines[tool.bundle_id])
        return stats

    def _note(self, key: str, failure: Failure) -> None:
        self._failures[key].append(failure)
        minute = self._timelines[USER_TOKENS if failure.is_about_user_token else key].minute_at(time.monotonic())
        minute.errors += 1
        minute.faults += failure.outcome in FAULTS
        minute.unknown += failure.outcome == "unknown_tool"
        if failure.seconds is None:
            minute.unsent += 1
        else:
            minute.add_time(failure.seconds)
