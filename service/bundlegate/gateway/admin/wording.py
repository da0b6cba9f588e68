"""How the console writes times and amounts. Clock times are in the zone of the process."""

from datetime import UTC, datetime

from bundlegate.gateway.telemetry.timeline import BUCKET_SECONDS, Timed

Time = datetime | float
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def epoch(time: Time) -> float:
    return time.timestamp() if isinstance(time, datetime) else time


def local(time: Time) -> datetime:
    return datetime.fromtimestamp(epoch(time), UTC).astimezone()


def clock(time: Time, now: float) -> str:
    """With the date, unless that is today's."""
    moment = local(time)
    return f"{moment:%H:%M:%S}" if moment.date() == local(now).date() else f"{moment:%Y-%m-%d %H:%M:%S}"


def span(seconds: float) -> str:
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), ("s", 1))
    return f"{max(0, int(seconds / size))} {unit}"


def duration(seconds: float) -> str:
    if seconds < 0.01:
        return f"{round(seconds * 1000, 1):g} ms"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{round(seconds, 1):g} s"


def mean(calls: Timed) -> str:
    return duration(calls.mean_seconds) if calls.sent else "–"


def p95(calls: Timed) -> str:
    if not calls.sent:
        return "–"
    bound = calls.bound_seconds(0.95)
    return f"≤ {duration(bound)}" if bound else f"> {duration(BUCKET_SECONDS[-1])}"
