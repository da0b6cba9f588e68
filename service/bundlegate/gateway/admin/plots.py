"""The last hour as three bar charts, in numbers that a template draws."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from bundlegate.gateway.admin import wording
from bundlegate.gateway.telemetry.timeline import Minute, series, summed


class Bar(NamedTuple):
    position: int
    height: float
    """Of 100."""
    label: str


class Plot(NamedTuple):
    title: str
    figure: str
    note: str
    top: str
    bars: list[Bar]
    ticks: list[str]


def plots_of(minutes: Iterable[Minute], now: float) -> list[Plot]:
    hour = series(minutes, now)
    total = summed(hour)
    times = [f"{wording.local(minute.number * 60):%H:%M}" for minute in hour]
    ticks = [times[0], times[len(times) // 2], times[-1]]

    def drawn(values: list[float], write: Callable[[float], str]) -> tuple[str, list[Bar]]:
        top = _round_up(max(values))
        # One error beside a thousand must still be seen.
        heights = [max(2, round(100 * value / top, 1)) for value in values]
        bars = [Bar(at, heights[at], f"{times[at]}: {write(value)}") for at, value in enumerate(values) if value]
        return write(top) if bars else "", bars

    count = "{:,.0f}".format
    share = f"{total.errors / total.calls:.1%} of calls" if total.calls else ""
    spread = f"mean, p95 {wording.p95(total)}" if total.sent else ""
    means = [minute.mean_seconds for minute in hour]
    return [
        Plot("Calls", count(total.calls), "", *drawn([minute.calls for minute in hour], count), ticks),
        Plot("Errors", count(total.errors), share, *drawn([minute.errors for minute in hour], count), ticks),
        Plot("Latency", wording.mean(total), spread, *drawn(means, wording.duration), ticks),
    ]


def _round_up(value: float) -> float:
    if value <= 0:
        return 1
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 3, 4, 5, 6, 8, 10, 20) if step * unit >= value)
