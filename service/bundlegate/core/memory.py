"""One budget for the memory that connections, requests and replies hold."""

from collections.abc import Callable

from msgspec import Struct

# The last eighth is kept for small accounts, so that large bodies cannot shut out ordinary calls and probes.
_SMALL_REQUEST_BYTES = 256 * 1024
_SHARE_FOR_LARGE = 7 / 8


class OverBudgetError(Exception):
    def __init__(self, total: int) -> None:
        super().__init__(f"the gateway's {total} bytes for requests and replies are used up (limits.maxBytesInFlight)")


class MemoryBudget:
    def __init__(self, total: int) -> None:
        self.used = 0
        self.reclaim: Callable[[bool], None] = lambda _: None
        """Is called to free memory, such as that of idle connections, before a refusal. It is given `is_small`."""
        self.resize(total)

    def resize(self, total: int) -> None:
        self.total = total
        self.for_large = int(total * _SHARE_FOR_LARGE)

    def require_room(self, size: int, *, is_small: bool = False) -> None:
        limit = self.total if is_small else self.for_large
        if self.used + size > limit:
            self.reclaim(is_small)
            if self.used + size > limit:
                raise OverBudgetError(self.total)


class Account(Struct, eq=False, gc=False):
    """The part of the budget that one connection, request or call has taken. Closing it gives that back."""

    budget: MemoryBudget
    small_bytes: int = _SMALL_REQUEST_BYTES
    """An account that holds no more than this may use the last eighth of the budget too."""
    held: int = 0

    def take(self, size: int) -> None:
        """Charges for memory that is about to be used. Raises OverBudgetError if the budget has no room for it."""
        budget = self.budget
        if budget.used + size > budget.for_large:
            budget.require_room(size, is_small=self.held + size <= self.small_bytes)
        self.held += size
        budget.used += size

    def add(self, size: int) -> None:
        """Charges for memory that is in use already, and so never refuses. A negative size gives some back."""
        self.held += size
        self.budget.used += size

    def close(self) -> None:
        self.budget.used -= self.held
        self.held = 0
