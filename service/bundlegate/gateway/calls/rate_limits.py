"""Counts each caller's calls in moving windows: in Redis while it answers, and always in this replica too."""

import asyncio
import contextlib
import hashlib
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from limits import RateLimitItem, RateLimitItemPerSecond
from limits.aio.storage import RedisClusterStorage, RedisStorage
from limits.aio.strategies import MovingWindowRateLimiter

from bundlegate.config.bundles import locator_of
from bundlegate.config.redis_url import redis_address
from bundlegate.core.jsontext import encode
from bundlegate.core.logs import log
from bundlegate.gateway.calls.rate_windows import MovingWindows
from bundlegate.gateway.registry.redis_failures import cause_of
from bundlegate.protocol.callers import Caller
from bundlegate_contract.config_schema import Config

if TYPE_CHECKING:
    from bundlegate.gateway.registry.redis_client import Client

_REDIS_WAIT_SECONDS = 0.25
_PROBE_SECONDS = 1.0
_RECONNECT_SECONDS = 5.0
_CLOCK_SKEW_SECONDS = 60
# What Redis says when a key is not a list, or not one of numbers.
_GARBAGE_ERRORS = ("WRONGTYPE", "attempt to compare")
_PROBE = RateLimitItemPerSecond(1, namespace="probe")


class Exceeded(NamedTuple):
    calls: int
    per_seconds: int
    wait_seconds: float


class RateLimits:
    def __init__(self, config: Config, redis: "Client | None", previous: "RateLimits | None" = None) -> None:
        """A rule that the `previous` limits have too goes on with its counts."""
        # Replicas of one deployment share a count. Another deployment on the same Redis has its own.
        deployment = [config.public_url, sorted((bundle.id, locator_of(bundle)) for bundle in config.bundles)]
        self._items: list[RateLimitItem] = [
            RateLimitItemPerSecond(rule.calls, rule.per_seconds, _digest(deployment, rule.tools))
            for rule in config.rate_limits
        ]
        self._rules: list[tuple[object, ...]] = [
            (*rule.tools, rule.calls, rule.per_seconds) for rule in config.rate_limits
        ]
        self._local = {item: MovingWindows(item.amount, item.multiples) for item in self._items}
        self._former: dict[RateLimitItem, tuple[RateLimitItem, float]] = {}
        """A rule's key in Redis before a reload, and until when it may hold calls that the new key lacks."""
        if previous:
            self._go_on_from(previous)
        self._shared: MovingWindowRateLimiter | None = previous._shared if previous else None
        self._probe: asyncio.Task[None] | None = None
        if redis and config.redis_url and not self._shared:
            self._shared = MovingWindowRateLimiter(_counts_in(redis, config.redis_url))

    def _go_on_from(self, previous: "RateLimits") -> None:
        known = dict(zip(previous._rules, previous._items, strict=True))
        for rule, item in zip(self._rules, self._items, strict=True):
            if (old := known.get(rule)) is None:
                continue
            self._local[item] = previous._local[old]
            # Every call has been counted under the oldest key too, so that one is enough.
            oldest = next(iter(previous._former_keys([old])), old)
            if oldest.namespace != item.namespace:  # their == ignores it
                is_moved = old.namespace != item.namespace
                until = time.monotonic() + item.multiples if is_moved else previous._former[old][1]
                self._former[item] = oldest, until

    def _former_keys(self, items: list[RateLimitItem]) -> list[RateLimitItem]:
        now = time.monotonic()
        return [key for key, until in filter(None, map(self._former.get, items)) if now < until]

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
                self._local[item].count(who, time.monotonic())
        return exceeded

    def take_over_from(self, previous: "RateLimits") -> None:
        """No call should have to find out again that Redis is down."""
        if previous._probe and self._shared:
            self._probe = asyncio.create_task(self._wait_for_redis(self._shared))

    def stop(self) -> None:
        if self._probe:
            self._probe.cancel()

    def _full_here(self, items: list[RateLimitItem], who: str) -> Exceeded | None:
        now = time.monotonic()
        return _longest([(item, wait) for item in items if (wait := self._local[item].wait_seconds(who, now))])

    async def _spend_shared(
        self, shared: MovingWindowRateLimiter, items: list[RateLimitItem], who: str
    ) -> Exceeded | None:
        try:
            async with asyncio.timeout(_REDIS_WAIT_SECONDS):
                return await _spend_in_redis(shared, [*items, *self._former_keys(items)], who)
        except Exception as error:  # redis-py raises ones of any kind when a reply is not what it expects
            if self._probe is None:
                log("warning", "rate_limits_not_shared", error=cause_of(error))
                self._probe = asyncio.create_task(self._wait_for_redis(shared))
        return None

    async def _wait_for_redis(self, shared: MovingWindowRateLimiter) -> None:
        while self._probe:
            await asyncio.sleep(_PROBE_SECONDS)
            with contextlib.suppress(Exception):
                # The first try has the time to pass over a silent Sentinel or node.
                for seconds in (_RECONNECT_SECONDS, _REDIS_WAIT_SECONDS):
                    async with asyncio.timeout(seconds):
                        await shared.hit(_PROBE, str(id(self)))
                log("info", "rate_limits_shared")
                self._probe = None


def _counts_in(redis: "Client", url: str) -> RedisStorage:
    from redis.asyncio import Redis

    from bundlegate.gateway.registry.redis_client import cluster_options

    options: dict[str, Any] = {"implementation": "redispy", "key_prefix": "bundlegate:rate"}
    if isinstance(redis, Redis):
        options["connection_pool"] = redis.connection_pool
        return RedisStorage("async+redis://", **options)
    # A cluster has no one pool to share, so limits makes a client of its own.
    return RedisClusterStorage("async+redis+cluster://", **options, **cluster_options(redis_address(url)))


class _GarbageError(Exception):
    pass


async def _spend_in_redis(shared: MovingWindowRateLimiter, items: list[RateLimitItem], who: str) -> Exceeded | None:
    try:
        return await _hit_all(shared, items, who)
    except Exception as error:
        if not (isinstance(error, _GarbageError) or any(words in str(error) for words in _GARBAGE_ERRORS)):
            raise
    # Such a key need never expire, and would end the sharing for everyone each time that its caller came.
    log("warning", "rate_limit_count_unreadable")
    for item in items:
        await shared.clear(item, who)
    return await _hit_all(shared, items, who)


async def _hit_all(shared: MovingWindowRateLimiter, items: list[RateLimitItem], who: str) -> Exceeded | None:
    if len(items) > 1:
        # A call that one rule refuses must not use up another's budget: so look first, and, since a whole
        # burst sees the same room, begin with the rule that has least.
        windows = {item: await shared.get_window_stats(item, who) for item in items}
        if full := [(item, _wait(item, each.reset_time)) for item, each in windows.items() if each.remaining <= 0]:
            return _longest(full)
        items = sorted(items, key=lambda item: windows[item].remaining)
    for item in items:
        if not await shared.hit(item, who):
            return _longest([(item, _wait(item, (await shared.get_window_stats(item, who)).reset_time))])
    return None


def _wait(item: RateLimitItem, reset_time: float) -> float:
    seconds = reset_time - time.time()
    if seconds > item.multiples + _CLOCK_SKEW_SECONDS:
        raise _GarbageError
    return seconds


def _longest(waits: list[tuple[RateLimitItem, float]]) -> Exceeded | None:
    if not waits:
        return None
    item, seconds = max(waits, key=lambda pair: pair[1])
    return Exceeded(item.amount, item.multiples, seconds)


def _digest(*facts: object) -> str:
    return hashlib.sha256(encode(facts)).hexdigest()[:24]
