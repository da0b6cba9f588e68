"""A circuit breaker for each tool. It takes the time as a value."""

from collections.abc import Container
from dataclasses import dataclass

from bundlegate_contract.config_schema import CircuitBreaker

COUNTED = frozenset(["timeout", "unreachable", "unavailable"])
"""The outcomes that say that a service is down. Any other shows that it answers."""


@dataclass(slots=True)
class _Streak:
    failures: int = 0
    retry_at: float = 0
    probing: bool = False


class Breakers:
    def __init__(self, settings: CircuitBreaker) -> None:
        self._threshold = settings.failures
        self._open_seconds = settings.open_millis / 1000
        self._streaks: dict[str, _Streak] = {}

    def wait_seconds(self, name: str, now: float) -> float:
        """0 lets the call through. Once an open breaker's time is up, that is one call, as a probe."""
        streak = self._streaks.get(name)
        if streak is None or streak.failures < self._threshold:
            return 0
        if streak.probing:
            return self._open_seconds
        if now < streak.retry_at:
            return streak.retry_at - now
        streak.probing = True
        return 0

    def abandon(self, name: str) -> None:
        """For a call that was let through and has no outcome to record."""
        if streak := self._streaks.get(name):
            streak.probing = False

    def record(self, name: str, outcome: str, now: float) -> str | None:
        """Returns "opened" or "closed" if this outcome did that."""
        if outcome not in COUNTED:
            ended = self._streaks.pop(name, None)
            return "closed" if ended and ended.failures >= self._threshold else None
        streak = self._streaks.setdefault(name, _Streak())
        streak.failures += 1
        streak.probing = False
        streak.retry_at = now + self._open_seconds
        return "opened" if streak.failures == self._threshold else None

    def open_tools(self) -> list[str]:
        return [name for name, streak in self._streaks.items() if streak.failures >= self._threshold]

    def keep_only(self, names: Container[str]) -> None:
        self._streaks = {name: streak for name, streak in self._streaks.items() if name in names}
