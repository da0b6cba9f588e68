"""How often requests may cause a fetch. It takes the time as a value."""


class TokenBucket:
    """A few at once, and then one in each interval."""

    def __init__(self, burst: int, interval_seconds: float) -> None:
        self._interval_seconds = interval_seconds
        self._ahead_seconds = (burst - 1) * interval_seconds
        self._due = float("-inf")

    def take(self, now: float) -> bool:
        if now < self._due - self._ahead_seconds:
            return False
        self._due = max(self._due, now) + self._interval_seconds
        return True
