"""Makes failing arguments simpler. Hypothesis shrinks only what it has made, and so no example or boundary."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any

Fails = Callable[[Any], Awaitable[bool]]
_MAX_SINGLES = 8


async def shrunk(value: Any, fails: Fails) -> Any:
    """`fails` says whether a value is valid, and fails in the same way."""
    if isinstance(value, dict):
        for key in list(value):
            if await fails(rest := {name: member for name, member in value.items() if name != key}):
                value = rest
        for key in value:
            value = await _shrunk_at(value, key, fails)
    elif isinstance(value, list):
        value = await _shortened(value, fails)
        for index in range(min(len(value), _MAX_SINGLES)):
            value = await _shrunk_at(value, index, fails)
    elif isinstance(value, str):
        value = await _shortened(value, fails)
        if value and await fails("a" * len(value)):
            value = "a" * len(value)
    elif isinstance(value, bool):
        value = value and not await fails(False)
    elif isinstance(value, float) and await fails(int(value)):
        value = await shrunk(int(value), fails)
    elif isinstance(value, float):
        for simpler in (0.5, round(value, 1), round(value, 3)):
            if await fails(simpler):
                return simpler
    elif isinstance(value, int):
        sign = -1 if value < 0 else 1
        value = sign * await _least(abs(value), lambda size: fails(sign * size))
    return value


async def _shrunk_at(holder: Any, key: str | int, fails: Fails) -> Any:
    def with_member(member: Any) -> Any:
        copy = holder.copy()
        copy[key] = member
        return copy

    return with_member(await shrunk(holder[key], lambda member: fails(with_member(member))))


async def _least(failing: int, fails: Fails) -> int:
    """By bisection, first of the number of digits."""
    for small in (0, 1):
        if small >= failing or await fails(small):
            return min(small, failing)
    passing = 1
    if failing > 2 and not await fails(failing - 1):  # a boundary, most often
        return failing
    while failing - passing > 1:
        is_far = failing > passing * 8
        middle = 1 << (passing.bit_length() + failing.bit_length()) // 2 if is_far else (passing + failing) // 2
        if await fails(middle):
            failing = middle
        else:
            passing = middle
    return failing


async def _shortened(items: Any, fails: Fails) -> Any:
    whole = items
    items = whole[: await _least(len(whole), lambda length: fails(whole[:length]))]
    is_shorter = True
    while is_shorter:
        is_shorter = False
        for shorter in _cuts(items):
            if await fails(shorter):
                items, is_shorter = shorter, True
                break
    return items


def _cuts(items: Any) -> Iterator[Any]:
    if len(items) > 1:
        yield from (items[-1:], items[len(items) // 2 :])
        yield from (items[:index] + items[index + 1 :] for index in range(min(len(items), _MAX_SINGLES)))
