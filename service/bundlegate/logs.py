"""One JSON object a line, on standard error."""

import asyncio
import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

from bundlegate.jsontext import encode

_held: list[bytes] = []


def log(level: str, event: str, **fields: Any) -> None:
    _write([encode({"time": datetime.now(UTC), "level": level, "event": event, **fields})])


def write_soon(line: bytes) -> None:
    """On the event loop: the lines of one turn are written together, before the replies that follow them."""
    _held.append(line)
    if len(_held) == 1:
        asyncio.get_running_loop().call_soon(_write_held)


def _write_held() -> None:
    _write(_held)
    _held.clear()


def _write(lines: list[bytes]) -> None:
    try:
        sys.stderr.buffer.write(b"\n".join([*lines, b""]))
        sys.stderr.buffer.flush()
    except OSError:
        pass  # a log that nobody reads must not fail a request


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
