"""Writes the log on a thread, so that a reader that stops cannot stop the process."""

import contextlib
import os
import select
import threading
from collections import deque
from collections.abc import Callable

_MAX_BACKLOG_BYTES = 32 << 20


class LogQueue:
    """Drops new lines while its backlog is full, and reports their number once it can write again."""

    def __init__(self, descriptor: int, notice_of: Callable[[int], bytes]) -> None:
        self.backlog_bytes = 0
        self.dropped_lines = 0
        self._descriptor = descriptor
        self._notice_of = notice_of
        self._unreported = 0
        self._texts: deque[bytes] = deque()
        self._changed = threading.Condition()
        threading.Thread(target=self._keep_writing, name="log", daemon=True).start()

    def put(self, text: bytes) -> None:
        with self._changed:
            if self.backlog_bytes + len(text) > _MAX_BACKLOG_BYTES:
                self._drop(text)
                return
            self._texts.append(text)
            self.backlog_bytes += len(text)
            self._changed.notify_all()

    def drain(self, seconds: float) -> int:
        """Waits for as long as the reader takes something within `seconds`. Returns the lines that it never got."""
        with self._changed:
            while self._texts and self._changed.wait(seconds):
                pass
            return self._unreported + sum(text.count(b"\n") for text in self._texts)

    def _drop(self, text: bytes) -> None:
        self.dropped_lines += (lines := text.count(b"\n"))
        self._unreported += lines

    def _keep_writing(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._texts)
                text = self._texts[0]
            is_written = self._write(text)
            with self._changed:
                self.backlog_bytes -= len(self._texts.popleft())
                if not is_written:
                    self._drop(text)
                elif self._unreported and self.backlog_bytes < _MAX_BACKLOG_BYTES // 2:
                    count, self._unreported = self._unreported, 0
                    self.put(self._notice_of(count))
                self._changed.notify_all()

    def _write(self, text: bytes) -> bool:
        with contextlib.suppress(OSError):
            while text:
                select.select([], [self._descriptor], [])  # another process may have made it non-blocking
                text = text[os.write(self._descriptor, text) :]
        return not text
