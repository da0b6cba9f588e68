"""Makes glibc give freed memory back to the system, because what it keeps counts against the pod's limit."""

import asyncio
import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_TRIM_SECONDS = 10
_libc = ctypes.CDLL(None)


def return_large_blocks_at_once() -> None:
    """By default glibc keeps blocks of up to 32 MB in its heap, once it has seen a few of them."""
    if mallopt := getattr(_libc, "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 1 << 20)
        mallopt(_M_TRIM_THRESHOLD, 16 << 20)


async def keep_trimming() -> None:
    """A burst of large bodies leaves free gaps in the heap, which glibc gives back only when it is asked to."""
    while malloc_trim := getattr(_libc, "malloc_trim", None):
        await asyncio.sleep(_TRIM_SECONDS)
        malloc_trim(0)
