"""A link to one process of a server, with a message on each line."""

import asyncio
import time
from collections.abc import Callable

from bundlegate.core import jsontext
from bundlegate.core.findings import quotable
from bundlegate.core.logs import log
from bundlegate.net.failures import DroppedError, NoConnectionError
from bundlegate.net.replies import MessageBuffer
from bundlegate.sources.mcp import programs
from bundlegate.sources.mcp.links import Listener, MultiplexedLink, UpstreamRequest
from bundlegate.sources.secrets import Secrets
from bundlegate_contract.config_schema import BundleConfig, Limits

_READ_AT_ONCE = 64 * 1024
_LINES_AT_ONCE = 50
_MAX_LOGGED_CHARACTERS = 2000
_LOGGED_LINES, _LOG_WINDOW_SECONDS = 200, 10
_FLOOD_PAUSE_SECONDS = 0.002
_LAST_OUTPUT_SECONDS = 0.2


class ProgramLog:
    """Logs what a bundle's processes print beside their messages, up to a number of lines in each window of time."""

    def __init__(self, bundle: BundleConfig, secrets: Secrets) -> None:
        self.is_quiet = True
        """Nothing is logged for a command such as `check`, which has an output of its own."""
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


class StdioLink(MultiplexedLink):
    def __init__(self, process: programs.Program, listener: Listener, output: ProgramLog, limits: Limits):
        super().__init__(listener, {}, limits.max_reply_bytes)
        self.last_output = ""
        """The last line that the program has logged. An operator may see it, and a caller may not."""
        self._process = process
        self._output = output
        self._should_run = True
        self._stopping: asyncio.Task[None] | None = None
        self._readers = [asyncio.create_task(self._read_messages()), asyncio.create_task(self._read_log())]
        self._exit = asyncio.create_task(self._await_exit())
        output.write("info", "program_started", pid=process.pid)

    async def _write(self, text: bytes, request: UpstreamRequest) -> None:
        stdin = self._process.stdin
        assert stdin
        try:
            # Draining comes first, so that only one message is buffered for a program that has stopped reading.
            await stdin.drain()
            if stdin.is_closing():
                raise ConnectionResetError
        except (OSError, RuntimeError):
            await self._stop()
            raise NoConnectionError(self._end_reason) from None
        request.mark_sent()
        try:
            stdin.write((text.translate(None, b"\r\n") if b"\n" in text or b"\r" in text else text) + b"\n")
        except (OSError, RuntimeError):
            raise DroppedError("its program has closed its input") from None

    async def _read_messages(self) -> None:
        assert self._process.stdout
        lines = _LineReader(self._process.stdout, self.buffer, self._on_line)
        try:
            while await lines.read():
                pass
        finally:
            self.buffer.take()

    def _on_line(self, line: bytes) -> bool:
        try:
            is_expected = self._receive(line)
        except jsontext.JsonError:
            self._remark("its program printed other text than JSON-RPC on its standard output")
            self._log_line("stdout", line)
            return False
        if not is_expected and self._output.has_room():
            self._output.write("info", "response_unexpected", pid=self._process.pid)
        return is_expected and bool(self._waiting)

    async def _read_log(self) -> None:
        def on_line(line: bytes) -> bool:
            self._log_line("stderr", line)
            return True

        assert self._process.stderr
        lines = _LineReader(self._process.stderr, MessageBuffer(_READ_AT_ONCE, on_skipped=lambda *_: True), on_line)
        while await lines.read(is_flood=lambda: not self._output.has_room()):
            pass

    def _log_line(self, stream: str, line: bytes) -> None:
        if self._output.has_room():
            self.last_output = self._output.text_of(line)
            level = "info" if stream == "stderr" else "warning"
            self._output.write(level, "program_output", pid=self._process.pid, stream=stream, line=self.last_output)

    async def _await_exit(self) -> None:
        """Ends the link when the program closes its output, or exits while one of its children holds that open."""
        while self._process.returncode is None and not self._readers[0].done():
            await asyncio.wait(self._readers[:1], timeout=1)
        await asyncio.wait(self._readers, timeout=_LAST_OUTPUT_SECONDS)
        await self._stop()

    def _stop(self) -> "asyncio.Future[None]":
        self._stopping = self._stopping or asyncio.create_task(self._stop_process())
        return asyncio.shield(self._stopping)

    async def _stop_process(self) -> None:
        try:
            await programs.stop(self._process)
        finally:
            code = self._process.returncode
            how = (
                f"exited with code {code}" if code is not None and code >= 0 else f"was ended by signal {-(code or -9)}"
            )
            level = "warning" if self._should_run else "info"
            self._output.write(level, "program_ended", pid=self._process.pid, exitCode=code)
            self._end(f"its program {how}")
            for task in (*self._readers, self._exit):
                task.cancel()

    async def close(self) -> None:
        self._should_run = False
        await super().close()
        await self._stop()


class _LineReader:
    """Gives each line of a pipe to `on_line`, which returns whether anybody was waiting for it.

    A program that floods a pipe with other lines is slowed down, so that it cannot take a whole core from the gateway.
    """

    def __init__(self, pipe: asyncio.StreamReader, buffer: MessageBuffer, on_line: Callable[[bytes], bool]) -> None:
        self._pipe = pipe
        self._buffer = buffer
        self._on_line = on_line
        self._unwanted_lines = 0

    async def read(self, is_flood: Callable[[], bool] = lambda: False) -> bool:
        """Reads one piece, and returns False at the pipe's end. Nothing of a finished line is kept between calls."""
        data = await self._pipe.read(_READ_AT_ONCE)
        if len(data) > _MAX_LOGGED_CHARACTERS and is_flood():
            self._buffer.take()
            await asyncio.sleep(_FLOOD_PAUSE_SECONDS)
            return True
        *line_ends, rest = (data or b"\n").split(b"\n")
        for count, end in enumerate(line_ends, 1):
            self._buffer.add(end)
            line = self._buffer.take()
            if line and not line.isspace() and not self._on_line(line):
                self._unwanted_lines += 1
            if self._unwanted_lines == _LINES_AT_ONCE:
                self._unwanted_lines = 0
                await asyncio.sleep(_FLOOD_PAUSE_SECONDS)
            elif count % _LINES_AT_ONCE == 0:
                await asyncio.sleep(0)
        self._buffer.add(rest)
        if len(data) == _READ_AT_ONCE:
            await asyncio.sleep(0)
        return bool(data)
