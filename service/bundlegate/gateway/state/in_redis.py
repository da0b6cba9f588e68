"""The store's database in Redis. Each entry is a key, and sorted sets list those of a collection and of a group."""

import asyncio
import math
from typing import Any

from bundlegate.gateway.registry.redis_client import Client
from bundlegate.gateway.registry.redis_failures import cause_of
from bundlegate.gateway.state.store import BATCH, TIMEOUT_SECONDS, Health, StoreFullError, Swap

_GROUP_IS_FULL = -3
# KEYS are the entry, the collection's set and perhaps the group's. ARGV are the key, the most entries of each set, the
# old and the new value, and milliseconds. The answer is 1 or 0, or else minus the position of the set that is full.
_SWAP = """
local key, old, new, millis = ARGV[1], ARGV[4], ARGV[5], tonumber(ARGV[6])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local held = redis.call('GET', KEYS[1]) or ''
if held ~= old then
    -- The client sends a command again if its reply was lost, and no other write has the same bytes.
    return (held == new and held ~= '') and 1 or 0
end
for i = #KEYS, 2, -1 do
    redis.call('ZREMRANGEBYSCORE', KEYS[i], '-inf', now)
    if held == '' and new ~= '' and ARGV[i] ~= '' and redis.call('ZCARD', KEYS[i]) >= tonumber(ARGV[i]) then
        return -i
    end
end
for i = 2, #KEYS do
    if new == '' then
        redis.call('ZREM', KEYS[i], key)
    else
        redis.call('ZADD', KEYS[i], now + millis, key)
        if redis.call('PTTL', KEYS[i]) < millis then redis.call('PEXPIRE', KEYS[i], ARGV[6]) end
    end
end
if new == '' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], new, 'PX', ARGV[6]) end
return 1
"""


class RedisDatabase:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.health = Health()

    async def get(self, collection: str, key: str) -> bytes | None:
        value: bytes | None = await self._run("GET", f"{_name(collection)}:{key}")
        return value

    async def items(self, collection: str) -> dict[str, bytes]:
        name, items = _name(collection), dict[str, bytes]()
        keys = [key.decode() for key in await self._run("ZRANGE", name, 0, -1)]
        for batch in (keys[start : start + BATCH] for start in range(0, len(keys), BATCH)):
            values = await self._run("MGET", *(f"{name}:{key}" for key in batch))
            items |= {key: value for key, value in zip(batch, values, strict=True) if value is not None}
        return items

    async def swap(self, swap: Swap) -> bool:
        name = _name(swap.collection)
        keys = [f"{name}:{swap.key}", name, *([] if swap.group is None else [f"{name}/{swap.group}"])]
        bounds = ("" if most is None else most for most in (swap.most, swap.most_in_group))
        values = swap.old or b"", swap.new or b"", max(1, math.ceil(swap.seconds * 1000))
        answer = await self._run("EVAL", _SWAP, len(keys), *keys, swap.key, *bounds, *values)
        if answer < 0:
            raise StoreFullError(in_group=answer == _GROUP_IS_FULL)
        return bool(answer)

    async def _run(self, *command: Any) -> Any:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                answer = await self._client.execute_command(*command)
        except Exception as error:  # redis-py can raise any kind when a reply is unexpected
            raise self.health.failed(cause_of(error)) from None
        self.health.answered()
        return answer


def _name(collection: str) -> str:
    """The braces keep a collection on one node of a cluster, so that one script can change an entry and its sets."""
    return f"bundlegate:state:{{{collection}}}"
