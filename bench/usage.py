"""The CPU time and the memory of a server together with its worker processes, read from /proc."""

import contextlib
import os
import re
import subprocess
import threading
import time
from pathlib import Path

_WORKER = b"bundlegate.core.worker_process"
_SAMPLE_SECONDS = 0.02


class Usage:
    """The MCP programs that a gateway starts are its children too, but their cost is not the gateway's.

    The kernel adds up all children that have exited, so it cannot tell the two apart. A thread therefore takes samples
    and remembers the last one of each worker. Of a worker that is killed, at most the time since that sample is missed.
    """

    def __init__(self, process: subprocess.Popen, *, has_workers: bool) -> None:
        self._process = process
        self._lock = threading.Lock()
        self._running = {process.pid}
        self._cpu_seconds: dict[int, float] = {}
        self._own_peaks: dict[int, float] = {}
        self._megabytes = self._peak_megabytes = 0.0
        if has_workers:
            threading.Thread(target=self._keep_sampling, daemon=True).start()

    def cpu_seconds(self) -> float:
        with self._lock:
            self._sample()
            return sum(self._cpu_seconds.values())

    def megabytes(self) -> float:
        with self._lock:
            self._sample()
            return self._megabytes

    def peak_megabytes(self) -> float:
        with self._lock:
            self._sample()
            return self._peak_megabytes

    def reset_peak(self) -> None:
        with self._lock:
            for pid in self._running:
                with contextlib.suppress(OSError):
                    Path(f"/proc/{pid}/clear_refs").write_text("5")
            self._own_peaks, self._peak_megabytes = {}, 0.0

    def _keep_sampling(self) -> None:
        while self._process.returncode is None:
            with self._lock:
                self._sample()
            time.sleep(_SAMPLE_SECONDS)

    def _sample(self) -> None:
        self._running |= _workers_of(self._process.pid)
        self._megabytes = highest = 0.0
        for pid in list(self._running):
            try:
                self._cpu_seconds[pid] = time.clock_gettime(~pid << 3 | 2)  # Linux's id for that process's CPU clock
                resident, peak = _resident_and_peak(pid)
            except OSError:
                self._running.remove(pid)
                continue
            self._megabytes += resident
            # If the process's own peak has risen, it reached that peak between the last sample and this one.
            highest += peak if peak > self._own_peaks.get(pid, 0) else resident
            self._own_peaks[pid] = peak
        self._peak_megabytes = max(self._peak_megabytes, highest)


def _workers_of(pid: int) -> set[int]:
    workers = set()
    with contextlib.suppress(OSError):  # a process or a thread has just ended, and the next sample makes up for it
        for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208
            for child in Path(f"/proc/{pid}/task/{thread}/children").read_text().split():
                if _WORKER in Path(f"/proc/{child}/cmdline").read_bytes():
                    workers.add(int(child))
    return workers


def _resident_and_peak(pid: int) -> tuple[float, float]:
    """Both are 0 for a process that has exited and that its parent has not yet waited for."""
    kibibytes = dict(re.findall(r"(VmRSS|VmHWM):\s+(\d+)", Path(f"/proc/{pid}/status").read_text()))
    return int(kibibytes.get("VmRSS", 0)) * 1024 / 1e6, int(kibibytes.get("VmHWM", 0)) * 1024 / 1e6
