"""Writes the log, which is one JSON object a line on standard error."""

import asyncio
import contextlib
import logging
import os
import stat
import sys
import traceback
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from bundlegate.core.jsontext import encode
from bundlegate.core.log_queue import LogQueue

_EXIT_WAIT_SECONDS = 0.5
_LINES_LOST_EXIT_CODE = 3

_held: list[bytes] = []
_queue: LogQueue | None = None
_unwritten_lines = _unreported_lines = 0
_is_muted = False


def log(level: str, event: str, **fields: Any) -> None:
    _write([_line(level, event, **fields)])


@contextlib.contextmanager
def unblocking_log() -> Iterator[None]:
    """Writes the log on a thread, so that a server's probes and shutdown never wait for whoever reads it.

    If lines were lost, their number is printed on standard output at the end. If that fails too, the exit code is 3.
    """
    global _queue
    if stat.S_ISREG(os.fstat(2).st_mode):  # a file has no reader to wait for
        yield
        lost = _unreported_lines
    else:
        _queue = queue = LogQueue(2, _dropped_notice)
        try:
            yield
        finally:
            _queue, lost = None, queue.drain(_EXIT_WAIT_SECONDS)
    if lost:
        standard_output = LogQueue(1, _dropped_notice)
        standard_output.put(_dropped_notice(lost))
        if standard_output.drain(_EXIT_WAIT_SECONDS):
            raise SystemExit(_LINES_LOST_EXIT_CODE)


@contextlib.contextmanager
def muted_log() -> Iterator[None]:
    """Silences the log, for a command that runs a gateway and reports in its own words."""
    global _is_muted
    _is_muted = True
    try:
        yield
    finally:
        _is_muted = False


class Backlog(NamedTuple):
    waiting_bytes: int
    dropped_lines: int


def backlog() -> Backlog:
    return Backlog(_queue.backlog_bytes, _queue.dropped_lines) if _queue else Backlog(0, _unwritten_lines)


def _line(level: str, event: str, **fields: Any) -> bytes:
    return encode({"time": datetime.now(UTC), "level": level, "event": event, **fields})


def _dropped_notice(lines: int) -> bytes:
    return _line("error", "log_lines_dropped", lines=lines) + b"\n"


def write_soon(line: bytes) -> None:
    """Writes the lines of one turn of the event loop together, before the replies that follow them."""
    _held.append(line)
    if len(_held) == 1:
        asyncio.get_running_loop().call_soon(_write_held)


def _write_held() -> None:
    _write(_held)
    _held.clear()


def _write(lines: list[bytes]) -> None:
    global _unwritten_lines, _unreported_lines
    if _is_muted:
        return
    text = b"\n".join([*lines, b""])
    if _queue:
        _queue.put(text)
        return
    # The failed write may have cut a line short, so the notice starts on a new line.
    if _unreported_lines and not _write_directly(b"\n" + _dropped_notice(_unreported_lines)):
        _unreported_lines = 0
    lost = len(lines) if _unreported_lines else _write_directly(text).count(b"\n")
    _unwritten_lines += lost
    _unreported_lines += lost


def _write_directly(text: bytes) -> bytes:
    """Returns what was not written. Python's buffer would keep that, and write it after it was counted as lost."""
    stream = getattr(sys.stderr.buffer, "raw", sys.stderr.buffer)
    with contextlib.suppress(OSError):  # a full disk must not fail a request
        while text and (written := stream.write(text)):
            text = text[written:]
    return text


def log_exception(event: str, error: BaseException, **fields: Any) -> None:
    """Logs where it happened but not the exception's text, which can hold arguments or secrets."""
    frames = [f"{f.filename}:{f.lineno} {f.name}" for f in traceback.extract_tb(error.__traceback__)]
    log("error", event, error=type(error).__name__, stack=frames, **fields)


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage().partition("\n")[0]
        if record.exc_info and record.exc_info[1]:
            log_exception("library", record.exc_info[1], logger=record.name, message=message)
        else:
            log(record.levelname.lower(), "library", logger=record.name, message=message)


def _is_news(record: logging.LogRecord) -> bool:
    # Java's HttpClient offers an h2c upgrade with every request, and uvicorn warns twice each time.
    return not str(record.msg).startswith(("Unsupported upgrade", "No supported WebSocket"))


def capture_library_logs() -> None:
    handler = _LibraryHandler()
    handler.addFilter(_is_news)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
