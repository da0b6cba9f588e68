"""Counts the work of checking one value, so that the same value gets the same answer on any machine.

A unit of work is about a nanosecond of CPU. The prices beside the code are measured by bench/costly.py.
"""

import math

_WORK_PER_BYTE = 170
_SMALL_BYTES = 64 * 1024
LEAST_ALLOWANCE = _WORK_PER_BYTE * _SMALL_BYTES


class TooCostlyError(Exception):
    """The allowance ran out before there was a verdict."""


class Meter:
    __slots__ = ("left",)

    def __init__(self, allowance: float = math.inf) -> None:
        self.left = allowance

    def spend(self, work: float) -> None:
        self.left -= work
        if self.left < 0:
            raise TooCostlyError


def allowance_for(size_bytes: int) -> int:
    return _WORK_PER_BYTE * max(size_bytes, _SMALL_BYTES)


UNMETERED = Meter()
"""For work that was paid for in advance, or that no caller can cause."""
