"""Runs `bundlegate`, and at each SIGUSR1 prints the functions of that package which have run since the last one.

It names no module inside the package, so it runs any version.
"""

import json
import os
import runpy
import signal
import sys

import bundlegate

PACKAGE = bundlegate.__path__[0]
entered = set()


def report(*_: object) -> None:
    # A comprehension has a frame of its own before Python 3.12, but a reader does not count it as a function.
    own = [code for code in list(entered) if code.co_filename.startswith(PACKAGE) and not code.co_name.startswith("<")]
    functions = [(code.co_filename, code.co_qualname) for code in own]
    os.write(2, json.dumps({"event": "profile", "functions": functions}).encode() + b"\n")
    entered.clear()
    sys.setprofile(lambda frame, event, _: entered.add(frame.f_code) if event == "call" else None)


signal.signal(signal.SIGUSR1, report)
runpy.run_module("bundlegate", run_name="__main__")
