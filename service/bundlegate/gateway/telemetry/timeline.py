"""The calls of each minute of the last hour."""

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
    """Calls, and the time of those that were sent. The others end at once, and would make a slow tool look fast."""

    buckets: list[int] = field(default_factory=lambda: [0] * (len(BUCKET_SECONDS) + 1))
    """The sent calls up to each of BUCKET_SECONDS and above the one before, then the slower ones."""
    seconds: float = 0

    @property
    def sent(self) -> int:
        return sum(self.buckets)

    @property
    def mean_seconds(self) -> float:
        return self.seconds / (self.sent or 1)

    def bound_seconds(self, share: float) -> float | None:
        """The first of BUCKET_SECONDS that this share of the calls stayed within, if any."""
        counts = zip(BUCKET_SECONDS, accumulate(self.buckets), strict=False)
        return next((bound for bound, count in counts if count >= share * self.sent), None)

    def add_time(self, seconds: float) -> None:
        self.buckets[bisect_left(BUCKET_SECONDS, seconds)] += 1
        self.seconds += seconds

    def add_times(self, other: "Timed") -> None:
        self.buckets = list(map(add, self.buckets, other.buckets))
        self.seconds += other.seconds


class Minute(Timed, gc=False):
    """Or the sum of several."""

    number: int = 0
    """Since the epoch."""
    unsent: int = 0
    errors: int = 0
    faults: int = 0
    """The errors that are not the caller's."""

    @property
    def calls(self) -> int:
        return self.sent + self.unsent


class Timeline:
    __slots__ = ("current", "ends_at", "minutes")

    def __init__(self) -> None:
        self.minutes: deque[Minute] = deque(maxlen=MINUTES)
        """Those with a call, oldest first."""
        self.current = Minute()
        self.ends_at = -1.0
        """By the monotonic clock, which a call has read anyway."""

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
    counts = (sum(getattr(part, name) for part in parts) for name in ("unsent", "errors", "faults"))
    return Minute(buckets, sum(part.seconds for part in parts), number, *counts)


def latest(minutes: Iterable[Minute], now: float, count: int = MINUTES) -> list[Minute]:
    """Those among the last `count`, of which the last is not over yet."""
    first = int(now // 60) - count + 1
    return [minute for minute in minutes if minute.number >= first]


def series(minutes: Iterable[Minute], now: float) -> list[Minute]:
    """One for each minute of the last hour."""
    last = int(now // 60)
    parts: dict[int, list[Minute]] = {number: [] for number in range(last - MINUTES + 1, last + 1)}
    for minute in minutes:
        if minute.number in parts:
            parts[minute.number].append(minute)
    return [summed(each, number) for number, each in parts.items()]
