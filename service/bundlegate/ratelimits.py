"""Counts each caller's calls in moving windows: in Redis while it answers, and always in this replica too."""

import asyncio
import hashlib
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from limits import RateLimitItem, RateLimitItemPerSecond, storage, strategies
from limits.aio import storage as aio_storage
from limits.aio import strategies as aio_strategies

from bundlegate.auth.callers import Caller
from bundlegate.jsontext import encode
from bundlegate.logs import log
from bundlegate_contract.config_schema import Config

if TYPE_CHECKING:
    from redis.asyncio import Redis

_REDIS_WAIT_SECONDS = 0.25
_PROBE_SECONDS = 1.0
_PROBE = RateLimitItemPerSecond(1, namespace="probe")


class Exceeded(NamedTuple):
    calls: int
    per_seconds: int
    wait_seconds: float


class RateLimits:
    def __init__(self, config: Config, redis: "Redis | None") -> None:
        # Replicas of one deployment share a count. Another deployment on the same Redis has its own.
        deployment = [config.public_url, sorted((bundle.id, bundle.manifest_url) for bundle in config.bundles)]
        self._items: list[RateLimitItem] = [
            RateLimitItemPerSecond(rule.calls, rule.per_seconds, _digest(deployment, rule.tools))
            for rule in config.rate_limits
        ]
        self._local = strategies.MovingWindowRateLimiter(storage.MemoryStorage())
        self._shared = None
        self._probe: asyncio.Task[None] | None = None
        if redis:
            options: dict[str, Any] = {"connection_pool": redis.connection_pool, "key_prefix": "bundlegate:rate"}
            counts = aio_storage.RedisStorage("async+redis://", implementation="redispy", **options)
            self._shared = aio_strategies.MovingWindowRateLimiter(counts)

    @property
    def is_shared(self) -> bool:
        return self._shared is not None and self._probe is None

    async def spend(self, rules: tuple[int, ...], caller: Caller) -> Exceeded | None:
        """Counts a call under each of these rules, unless one of them has no room for it."""
        items = list(dict.fromkeys(self._items[index] for index in rules))
        who = _digest(caller.claims.get("iss"), caller.subject)
        # What this replica has counted is part of the shared count, so its refusal needs no second opinion.
        exceeded = self._full_here(items, who)
        if exceeded is None and self._shared and self._probe is None:
            exceeded = await self._spend_shared(self._shared, items, who) or self._full_here(items, who)
        if exceeded is None:
            for item in items:
                self._local.hit(item, who)
        return exceeded

    def stop(self) -> None:
        if self._probe:
            self._probe.cancel()

    def _full_here(self, items: list[RateLimitItem], who: str) -> Exceeded | None:
        return _longest([(item, self._local.get_window_stats(item, who)) for item in items])

    async def _spend_shared(
        self, shared: aio_strategies.MovingWindowRateLimiter, items: list[RateLimitItem], who: str
    ) -> Exceeded | None:
        try:
            async with asyncio.timeout(_REDIS_WAIT_SECONDS):
                # Looking first keeps a call that one rule refuses from using up another rule's budget.
                if len(items) > 1 and (full := _longest([(i, await shared.get_window_stats(i, who)) for i in items])):
                    return full
                for item in items:
                    if not await shared.hit(item, who):
                        return _exceeded(item, (await shared.get_window_stats(item, who)).reset_time)
        except _failures(shared) as error:
            if self._probe is None:
                log("warning", "rate_limits_not_shared", error=type(error).__name__)
                self._probe = asyncio.create_task(self._wait_for_redis(shared))
        return None

    async def _wait_for_redis(self, shared: aio_strategies.MovingWindowRateLimiter) -> None:
        while self._probe:
            await asyncio.sleep(_PROBE_SECONDS)
            try:
                async with asyncio.timeout(_REDIS_WAIT_SECONDS):
                    await shared.hit(_PROBE, str(id(self)))
            except _failures(shared):
                continue
            log("info", "rate_limits_shared")
            self._probe = None


def _failures(shared: aio_strategies.MovingWindowRateLimiter) -> tuple[Any, ...]:
    # The last two come of a key that holds something else.
    return shared.storage.base_exceptions, OSError, ValueError, TypeError


def _longest(windows: list[tuple[RateLimitItem, Any]]) -> Exceeded | None:
    full = [_exceeded(item, window.reset_time) for item, window in windows if window.remaining <= 0]
    return max(full, key=lambda exceeded: exceeded.wait_seconds, default=None)


def _exceeded(item: RateLimitItem, reset_time: float) -> Exceeded:
    return Exceeded(item.amount, item.multiples, reset_time - time.time())


def _digest(*facts: object) -> str:
    return hashlib.sha256(encode(facts)).hexdigest()[:24]
