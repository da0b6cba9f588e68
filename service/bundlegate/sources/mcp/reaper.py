"""A small process that ends the servers' process groups when the gateway is gone, even by SIGKILL.

It is run as a script, and imports nothing of the gateway. Each line of its input is a group to end, or with a minus
one that has ended. The end of the input is the end of the gateway.
"""

import contextlib
import os
import signal
import sys
import time

_GRACE_SECONDS = 0.5


def main() -> None:
    # Whoever stops the gateway may signal its children too, and this one has to outlive it.
    for ignored in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ignored, signal.SIG_IGN)
    groups: set[int] = set()
    for line in sys.stdin:
        group = int(line)
        groups = groups | {group} if group > 0 else groups - {-group}
    for ending in (signal.SIGTERM, signal.SIGKILL) if groups else ():
        for group in groups:
            with contextlib.suppress(OSError):
                os.killpg(group, ending)
        time.sleep(_GRACE_SECONDS * (ending == signal.SIGTERM))


if __name__ == "__main__":
    main()
