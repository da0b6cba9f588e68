"""The program of a worker process. It reads jobs from its standard input, and writes back what became of each."""

import ctypes
import gc
import os
import pickle
import resource
import select
import signal
import sys

_IDLE_SECONDS = 20
_PR_SET_PDEATHSIG = 1


def main() -> None:
    """It leaves when it has been idle for a while, which gives all its memory back."""
    if prctl := getattr(ctypes.CDLL(None), "prctl", None):
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold a caller's data
    while select.select([sys.stdin], [], [], _IDLE_SECONDS)[0] and sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        try:
            _do_one_job()
        except MemoryError:
            os.abort()


def _do_one_job() -> None:
    caps, work, args = pickle.load(sys.stdin.buffer)
    most = resource.getrlimit(resource.RLIMIT_DATA)[1]
    cap = caps.memory_bytes if most == resource.RLIM_INFINITY else min(caps.memory_bytes, most)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, most))
    # This timer counts CPU time, so a busy machine refuses nothing more. Its signal ends the process, even inside Rust.
    signal.setitimer(signal.ITIMER_PROF, caps.cpu_millis / 1000)
    gc.disable()  # decoded JSON has no cycles, and looking for them would double the time to decode it
    outcome: tuple[object, Exception | None]
    try:
        outcome = work(*args), None
    except MemoryError:
        raise
    except Exception as error:
        outcome = None, error.with_traceback(None)
    signal.setitimer(signal.ITIMER_PROF, 0)
    gc.enable()
    pickle.dump(outcome, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
