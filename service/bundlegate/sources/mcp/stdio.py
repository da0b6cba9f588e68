"""A link to one process of a server, with a message on each line."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable

from bundlegate.core import jsontext
from bundlegate.core.findings import quotable
from bundlegate.core.logs import log
from bundlegate.net.failures import DroppedError, NoConnectionError
from bundlegate.protocol.messages import read_messages
from bundlegate.sources.mcp import programs
from bundlegate.sources.mcp.links import Listener, SharedLine, UpstreamRequest, too_large
from bundlegate.sources.secrets import Secrets
from bundlegate_contract.config_schema import BundleConfig, Limits

_READ_AT_ONCE = 64 * 1024
_LINES_AT_ONCE = 50
_MAX_LOGGED_CHARACTERS = 2000
_LOGGED_LINES, _LOG_WINDOW_SECONDS = 200, 10
_FLOOD_PAUSE_SECONDS = 0.002
_LAST_WORDS_SECONDS = 0.2


class ProgramLog:
    """What all of a bundle's processes print beside their messages. A flood is counted, and not written."""

    def __init__(self, bundle: BundleConfig, secrets: Secrets) -> None:
        self.is_quiet = True
        """A command has its own output, and says only why a program has ended."""
        self._bundle_id = bundle.id
        self._secrets = secrets
        self._window_end = 0.0
        self._lines = 0

    def has_room(self) -> bool:
        if (now := time.monotonic()) > self._window_end:
            self._window_end, self._lines = now + _LOG_WINDOW_SECONDS, 0
        self._lines += 1
        if self._lines == _LOGGED_LINES + 1:
            self.write("warning", "program_output_dropped", seconds=round(self._window_end - now, 1))
        return self._lines <= _LOGGED_LINES

    def text_of(self, line: bytes) -> str:
        text = line[: 4 * _MAX_LOGGED_CHARACTERS].decode(errors="replace").rstrip()
        return quotable(self._secrets.hidden_in_error(text), _MAX_LOGGED_CHARACTERS)

    def write(self, level: str, event: str, **facts: object) -> None:
        if not self.is_quiet:
            log(level, event, bundle=self._bundle_id, **facts)


class StdioLink(SharedLine):
    def __init__(self, process: programs.Program, listener: Listener, output: ProgramLog, limits: Limits):
        super().__init__(listener, {}, limits.max_reply_bytes)
        self.last_words = ""
        """Its last line on stderr, for an operator and never for a caller."""
        self._process = process
        self._output = output
        self._max_line_bytes = limits.max_reply_bytes
        """A process that is asked for its lists may send more. Each response is also held to its own limit."""
        self._is_wanted = True
        self._stopped: asyncio.Task[None] | None = None
        self._readers = [asyncio.create_task(self._read_messages()), asyncio.create_task(self._read_log())]
        self._exit = asyncio.create_task(self._watch())
        output.write("info", "program_started", pid=process.pid)

    async def _write(self, text: bytes, visit: UpstreamRequest) -> None:
        stdin = self._process.stdin
        assert stdin
        self._max_line_bytes = max(self._max_line_bytes, visit.max_bytes)
        try:
            # Before the write, so that a program that has stopped reading holds one message, and not all.
            await stdin.drain()
            if stdin.is_closing():
                raise ConnectionResetError
        except (OSError, RuntimeError):
            await self._stop()
            raise NoConnectionError(self._cause) from None
        visit.mark_sent()
        try:
            stdin.write((text.translate(None, b"\r\n") if b"\n" in text or b"\r" in text else text) + b"\n")
        except (OSError, RuntimeError):
            raise DroppedError("its program has closed its input") from None

    async def _read_messages(self) -> None:
        def too_long() -> None:
            # It has no id that could be trusted. Among several requests, the one that it answers will time out.
            waiting = [answer for answer, visit in self._waiting.values() if not visit.on_notification]
            if len(waiting) == 1 and not waiting[0].done():
                waiting[0].set_result(too_large(self._max_line_bytes))
            else:
                self._remark(f"{too_large(self._max_line_bytes)} (limits.maxReplyBytes)")

        assert self._process.stdout
        unwanted = 0
        async for line in _lines(self._process.stdout, lambda: self._max_line_bytes, too_long):
            # A program that floods its output is slowed down, so that it does not take a whole core from the gateway.
            if not (self._take_line(line) and self._waiting) and (unwanted := unwanted + 1) % _LINES_AT_ONCE == 0:
                await asyncio.sleep(_FLOOD_PAUSE_SECONDS)

    def _take_line(self, line: bytes) -> bool:
        try:
            taken = [self._take(message) for message in read_messages(line)]
        except jsontext.JsonError:
            self._remark("its program printed other text than JSON-RPC on its standard output")
            self._note("stdout", line)
            return False
        if not all(taken) and self._output.has_room():
            self._output.write("info", "response_unexpected", pid=self._process.pid)
        return all(taken)

    async def _read_log(self) -> None:
        assert self._process.stderr
        async for line in _lines(self._process.stderr, lambda: _READ_AT_ONCE, lambda: None, is_flood=self._is_flood):
            self._note("stderr", line)

    def _is_flood(self) -> bool:
        return not self._output.has_room()

    def _note(self, stream: str, line: bytes) -> None:
        if self._output.has_room():
            self.last_words = self._output.text_of(line)
            level = "info" if stream == "stderr" else "warning"
            self._output.write(level, "program_output", pid=self._process.pid, stream=stream, line=self.last_words)

    async def _watch(self) -> None:
        """Until it closes its output, or exits while a child of its own still holds that."""
        while self._process.returncode is None and not self._readers[0].done():
            await asyncio.wait(self._readers[:1], timeout=1)
        await asyncio.wait(self._readers, timeout=_LAST_WORDS_SECONDS)
        await self._stop()

    def _stop(self) -> "asyncio.Future[None]":
        self._stopped = self._stopped or asyncio.create_task(self._stopping())
        return asyncio.shield(self._stopped)

    async def _stopping(self) -> None:
        try:
            await programs.stop(self._process)
        finally:
            code = self._process.returncode
            how = (
                f"exited with code {code}" if code is not None and code >= 0 else f"was ended by signal {-(code or -9)}"
            )
            level = "warning" if self._is_wanted else "info"
            self._output.write(level, "program_ended", pid=self._process.pid, exitCode=code)
            self._end(f"its program {how}")
            for task in (*self._readers, self._exit):
                task.cancel()

    async def close(self) -> None:
        self._is_wanted = False
        await super().close()
        await self._stop()


async def _lines(
    stream: asyncio.StreamReader,
    max_bytes: Callable[[], int],
    on_too_long: Callable[[], None],
    is_flood: Callable[[], bool] = lambda: False,
) -> AsyncIterator[bytes]:
    """Without the empty ones and those that are too long. Other requests get their turn during a flood."""
    start, is_skipping = bytearray(), False
    while data := await stream.read(_READ_AT_ONCE):
        if len(data) > _MAX_LOGGED_CHARACTERS and is_flood():
            start.clear()
            await asyncio.sleep(_FLOOD_PAUSE_SECONDS)
            continue
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0], is_skipping = b"" if is_skipping else bytes(start) + lines[0], False
            start.clear()
        if not is_skipping:
            start += rest
        if len(start) > max_bytes():
            start.clear()
            is_skipping = True
            on_too_long()
        for count, line in enumerate(filter(bytes.strip, lines), 1):
            yield line
            if count % _LINES_AT_ONCE == 0:
                await asyncio.sleep(0)
        if len(data) == _READ_AT_ONCE:
            await asyncio.sleep(0)
    if start.strip():
        yield bytes(start)
