"""Sends calls no faster than the cap, and again when a guard has held them back."""

import asyncio
import time
from collections.abc import Callable

from bundlegate.cli.verdicts import Verdict, verdict_of
from bundlegate.gateway.local_client import Client

_MAX_WAIT_SECONDS = 65
"""Enough for a limit that counts by the minute."""
_MAX_SECONDS_HELD_BACK = 200


class StoppedError(Exception):
    """The tool cannot be tried further. The message says why."""


class Pacer:
    def __init__(self, client: Client, calls_per_second: float, on_wait: Callable[[str, int], None]) -> None:
        self._client = client
        self._interval_seconds = 1 / calls_per_second
        self._on_wait = on_wait
        self._turn = asyncio.Lock()
        self._next_at = 0.0
        self._first_success: tuple[str, bytes] | None = None

    async def call(self, name: str, arguments: bytes) -> Verdict:
        """Raises StoppedError."""
        verdict = await self._admitted(name, arguments)
        if verdict.kind == "ok":
            self._first_success = self._first_success or (name, arguments)
        # A token that has expired would make all the remaining cases pass.
        if (
            verdict.lacks_credentials
            and (proof := self._first_success)
            and (await self._admitted(*proof)).lacks_credentials
        ):
            raise StoppedError(f"The credentials stopped working during the run. {verdict.text}")
        return verdict

    async def _admitted(self, name: str, arguments: bytes) -> Verdict:
        """A call that is held back says nothing of its arguments, so it is never the verdict."""
        waited = 0
        while True:
            async with self._turn:
                await asyncio.sleep(self._next_at - time.monotonic())
                self._next_at = time.monotonic() + self._interval_seconds
            verdict = verdict_of(await self._client.call(name, arguments))
            if verdict.kind == "unreachable":
                raise StoppedError(verdict.text)
            if verdict.kind != "held-back":
                return verdict
            waited += (seconds := max(1, verdict.wait_seconds))
            if seconds > _MAX_WAIT_SECONDS or waited > _MAX_SECONDS_HELD_BACK:
                raise StoppedError(verdict.text)
            self._on_wait(name, seconds)
            await asyncio.sleep(seconds)
