"""One replica's own count for a rate limit. It takes the time as a value.

The memory storage of `limits` never forgets a key, and walks over all of them in a new thread every 10 ms.
"""

from collections import OrderedDict, deque


class MovingWindows:
    def __init__(self, calls: int, seconds: int) -> None:
        self._calls = calls
        self._seconds = seconds
        # When each call leaves its window, by caller. The caller who has been quiet for longest comes first.
        self._ends: OrderedDict[str, deque[float]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._ends)

    def wait_seconds(self, who: str, now: float) -> float:
        """0 if there is room for a call."""
        ends = self._ends.get(who)
        return max(0, ends[0] - now) if ends and len(ends) >= self._calls else 0

    def count(self, who: str, now: float) -> None:
        ends = self._ends.pop(who, None) or deque()
        ends.append(now + self._seconds)
        self._ends[who] = ends
        while ends[0] <= now:
            ends.popleft()
        while next(iter(self._ends.values()))[-1] <= now:
            self._ends.popitem(last=False)
