"""Counts the work of checking one value, so that the same value gets the same answer on any machine.

A unit of work is about a nanosecond of CPU. The prices beside the code are measured by bench/costly.py.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

_WORK_PER_BYTE = 170
_SMALL_BYTES = 64 * 1024
LEAST_ALLOWANCE = _WORK_PER_BYTE * _SMALL_BYTES
_STACK_WORDS = 33_000

Function = TypeVar("Function", bound=Callable[..., Any])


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


def with_stack_room(function: Function) -> Function:
    """Keeps the price of a call the same at any depth.

    CPython maps its stack in 16 KiB chunks, and unmaps one as soon as it is left. A caller can nest a value so that
    every item crosses that border. A frame of just over 256 KiB gets a chunk of 512, and the rest of it is never left.
    """
    function.__code__ = function.__code__.replace(co_stacksize=_STACK_WORDS)
    return function


UNMETERED = Meter()
"""For work that was paid for in advance, or that no caller can cause."""
