"""Counts the calls in each minute of the last hour, for the console's charts."""

import time
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable
from itertools import accumulate
from operator import add

from msgspec import Struct, field

BUCKET_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
MINUTES = 60


class Timed(Struct, gc=False):
    """A histogram of call durations. It leaves out unsent calls, which would make a slow tool look fast."""

    buckets: list[int] = field(default_factory=lambda: [0] * (len(BUCKET_SECONDS) + 1))
    """Entry i counts the calls over bound i - 1 and up to bound i of BUCKET_SECONDS. The last has the slower ones."""
    seconds: float = 0

    @property
    def sent(self) -> int:
        return sum(self.buckets)

    @property
    def mean_seconds(self) -> float:
        return self.seconds / (self.sent or 1)

    def bound_seconds(self, share: float) -> float | None:
        """Returns the lowest bound that this share of the calls stayed within, or None if they were slower than all."""
        counts = zip(BUCKET_SECONDS, accumulate(self.buckets), strict=False)
        return next((bound for bound, count in counts if count >= share * self.sent), None)

    def add_time(self, seconds: float) -> None:
        self.buckets[bisect_left(BUCKET_SECONDS, seconds)] += 1
        self.seconds += seconds

    def add_times(self, other: "Timed") -> None:
        self.buckets = list(map(add, self.buckets, other.buckets))
        self.seconds += other.seconds


class Minute(Timed, gc=False):
    """The calls of one minute, or the sum of several minutes."""

    number: int = 0
    """Minutes are numbered from the Unix epoch."""
    unsent: int = 0
    errors: int = 0
    faults: int = 0
    """Faults are the errors that the caller did not cause."""
    unknown: int = 0
    """These errors named a tool that was not served."""

    @property
    def calls(self) -> int:
        return self.sent + self.unsent


class Timeline:
    __slots__ = ("current", "ends_at", "minutes")

    def __init__(self) -> None:
        self.minutes: deque[Minute] = deque(maxlen=MINUTES)
        """Only the minutes that had a call are kept, oldest first."""
        self.current = Minute()
        self.ends_at = -1.0
        """The current minute ends at this time on the monotonic clock, which every call has already read."""

    def minute_at(self, monotonic: float) -> Minute:
        if monotonic >= self.ends_at:
            number, passed = divmod(time.time(), 60)
            self.current, self.ends_at = Minute(number=int(number)), monotonic + 60 - passed
            self.minutes.append(self.current)
        return self.current


def summed(minutes: Iterable[Minute], number: int = 0) -> Minute:
    if not (parts := list(minutes)):
        return Minute(number=number)
    buckets = list(map(sum, zip(*(part.buckets for part in parts), strict=True)))
    counts = (sum(getattr(part, name) for part in parts) for name in ("unsent", "errors", "faults", "unknown"))
    return Minute(buckets, sum(part.seconds for part in parts), number, *counts)


def latest(minutes: Iterable[Minute], now: float, count: int = MINUTES) -> list[Minute]:
    """Returns those of `minutes` that are among the last `count`. The current, unfinished minute counts as one."""
    first = int(now // 60) - count + 1
    return [minute for minute in minutes if minute.number >= first]


def series(minutes: Iterable[Minute], now: float) -> list[Minute]:
    """Returns one entry for each minute of the last hour, including the minutes without calls."""
    last = int(now // 60)
    parts: dict[int, list[Minute]] = {number: [] for number in range(last - MINUTES + 1, last + 1)}
    for minute in minutes:
        if minute.number in parts:
            parts[minute.number].append(minute)
    return [summed(each, number) for number, each in parts.items()]
