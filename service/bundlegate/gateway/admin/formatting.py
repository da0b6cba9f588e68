"""Formats times and amounts for the console, and lays out its charts. Times are in the zone of the process."""

import math
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from bundlegate.gateway.telemetry.timeline import BUCKET_SECONDS, Minute, Timed, series, summed

Time = datetime | float
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def epoch(time: Time) -> float:
    return time.timestamp() if isinstance(time, datetime) else time


def local(time: Time) -> datetime:
    return datetime.fromtimestamp(epoch(time), UTC).astimezone()


def clock(time: Time, now: float) -> str:
    """Formats a time of day, with the date unless that is today's."""
    moment = local(time)
    return f"{moment:%H:%M:%S}" if moment.date() == local(now).date() else f"{moment:%Y-%m-%d %H:%M:%S}"


def span(seconds: float) -> str:
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), ("s", 1))
    return f"{max(0, int(seconds / size))} {unit}"


def duration(seconds: float) -> str:
    if seconds < 0.01:
        return f"{round(seconds * 1000, 1):g} ms"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{round(seconds, 1):g} s"


def byte_size(count: float) -> str:
    if count < 1000:
        return f"{count:.0f} bytes"
    return f"{count / 1000:.1f} KB" if count < 1_000_000 else f"{count / 1_000_000:,.1f} MB"


def rough(count: float) -> str:
    """Keeps two digits, so that an estimate does not look exact."""
    return f"{float(f'{count:.2g}'):,.0f}"


def mean(calls: Timed) -> str:
    return duration(calls.mean_seconds) if calls.sent else "–"


def p95(calls: Timed) -> str:
    if not calls.sent:
        return "–"
    bound = calls.bound_seconds(0.95)
    return f"≤ {duration(bound)}" if bound else f"> {duration(BUCKET_SECONDS[-1])}"


class Bar(NamedTuple):
    position: int
    height: float
    """The height is a percentage of the chart's."""
    label: str


class Plot(NamedTuple):
    title: str
    figure: str
    note: str
    top: str
    bars: list[Bar]
    ticks: list[str]


def plots_of(minutes: Iterable[Minute], now: float) -> list[Plot]:
    """Returns the bar charts of the last hour's calls, errors and latency, as numbers for a template to draw."""
    hour = series(minutes, now)
    total = summed(hour)
    times = [f"{local(minute.number * 60):%H:%M}" for minute in hour]
    ticks = [times[0], times[len(times) // 2], times[-1]]

    def drawn(values: list[float], write: Callable[[float], str]) -> tuple[str, list[Bar]]:
        top = _round_up(max(values))
        # A bar has a minimum height, so that one error beside a thousand is still visible.
        heights = [max(2, round(100 * value / top, 1)) for value in values]
        bars = [Bar(at, heights[at], f"{times[at]}: {write(value)}") for at, value in enumerate(values) if value]
        return write(top) if bars else "", bars

    count = "{:,.0f}".format
    share = f"{total.errors / total.calls:.1%} of calls" if total.calls else ""
    spread = f"on average, 95% of calls {p95(total)}" if total.sent else ""
    means = [minute.mean_seconds for minute in hour]
    return [
        Plot("Calls", count(total.calls), "", *drawn([minute.calls for minute in hour], count), ticks),
        Plot("Errors", count(total.errors), share, *drawn([minute.errors for minute in hour], count), ticks),
        Plot("Response time", mean(total), spread, *drawn(means, duration), ticks),
    ]


def _round_up(value: float) -> float:
    if value <= 0:
        return 1
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 3, 4, 5, 6, 8, 10, 20) if step * unit >= value)
