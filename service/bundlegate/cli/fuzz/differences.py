"""Where failing arguments differ from ones that succeed, and in what manner. A 500 says nothing of its cause."""

from collections.abc import Iterator
from typing import Any

from bundlegate.core.jsontext import Path, encode

ABSENT: Any = object()
Traits = frozenset[tuple[Path, str]]


def differences(good: Any, other: Any, path: Path = ()) -> Iterator[Path]:
    if isinstance(good, dict) and isinstance(other, dict):
        for key in good | other:
            yield from differences(good.get(key, ABSENT), other.get(key, ABSENT), (*path, key))
    elif isinstance(good, list) and isinstance(other, list) and len(good) == len(other):
        for index, (one, another) in enumerate(zip(good, other, strict=True)):
            yield from differences(one, another, (*path, index))
    elif (good is not other) if good is ABSENT or other is ABSENT else encode(good) != encode(other):
        yield path


def part(value: Any, path: Path) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return ABSENT
    return value


def with_part(value: Any, path: Path, new: Any) -> Any:
    """A copy."""
    if not path:
        return new
    copy, step = value.copy(), path[0]
    copy[step] = with_part(part(value, (step,)), path[1:], new)
    if copy[step] is ABSENT:
        del copy[step]
    return copy


def traits(value: Any, paths: frozenset[Path]) -> Traits:
    """Of the parts at these paths. A value that has all the traits of a shrunk one most likely fails for its reason."""
    return frozenset(each for path in paths for each in _traits(part(value, path), _without_indexes(path)))


def _without_indexes(path: Path) -> Path:
    return tuple(step for step in path if isinstance(step, str))


def _traits(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    words = [type(value).__name__]
    if isinstance(value, dict):
        yield from (each for key, member in value.items() for each in _traits(member, (*path, key)))
    elif isinstance(value, list):
        words += _sizes("items", len(value))
        yield from (each for item in value for each in _traits(item, path))
    elif isinstance(value, str):
        words += _sizes("length", len(value))
        words += [
            each if each.isascii() else "not ASCII" for each in set(value) if not (each.isascii() and each.isalnum())
        ]
    elif type(value) in (int, float):
        words = (
            ["number"]
            + _sizes("below" if value < 0 else "above", int(abs(value)))
            + ["fraction"] * (value != int(value))
        )
    yield from ((path, word) for word in words)


def _sizes(measure: str, size: int) -> list[str]:
    return [f"{measure} {1 << bits}" for bits in range(min(size.bit_length(), 65))] or [f"{measure} 0"]
