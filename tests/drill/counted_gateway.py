"""The `bundlegate` command, which also logs what it holds when it gets SIGUSR1."""

import asyncio
import gc
import os
import signal
import sys
from pathlib import Path

from bundlegate.cli.main import main
from bundlegate.core.logs import log
from bundlegate.gateway.replica import Gateway


def census():
    gc.collect()
    sockets = sum(descriptor.is_socket() for descriptor in Path("/proc/self/fd").iterdir())
    pages = int(Path("/proc/self/statm").read_text(encoding="ascii").split()[1])
    memory = {"blocks": sys.getallocatedblocks(), "resident_bytes": pages * os.sysconf("SC_PAGE_SIZE")}
    log("info", "census", tasks=len(asyncio.all_tasks()), sockets=sockets, **memory)


def start(gateway, real=Gateway.start):
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, census)
    real(gateway)


if __name__ == "__main__":
    Gateway.start = start
    main()
