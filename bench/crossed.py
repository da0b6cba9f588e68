"""How many of the gateway's source files and functions one call crosses."""

import signal
import time

from bench.load import Job, request_for
from bench.mixed import post, start_sources
from bench.rig import HERE, Rig
from bench.servers import gateway
from tests.support.waiting import eventually

CALLS = {"a Tool Service": "service", "a REST service": "rest", "an MCP server": "stateless"}


def crossed_cells(rig: Rig, python: str) -> list[str]:
    """Only what runs in each of several calls counts, which leaves out timers and the work of a first call."""
    bundles = start_sources(rig)[1]
    server = gateway(rig, python=python, program=[HERE / "profiled.py"], bundles=[bundles[k] for k in CALLS.values()])

    def functions_since_last_time() -> set[tuple[str, str]]:
        count = len(server.events("profile"))
        server.process.send_signal(signal.SIGUSR1)
        return set(map(tuple, eventually(lambda: server.events("profile")[count:])[0]["functions"]))

    def functions_of_a_call(kind: str) -> set[tuple[str, str]]:
        body, headers = request_for(server, Job(params={"name": f"{kind}_work", "arguments": {"value": "short"}}))
        if (outcome := post(server, body.encode(), headers).outcome()) != "served":
            raise SystemExit(f"A profiled call failed: {outcome}")
        time.sleep(0.02)  # the gateway may record a call after it has answered
        return functions_since_last_time()

    functions_since_last_time()
    crossed = [set.intersection(*(functions_of_a_call(kind) for _ in range(8))) for kind in CALLS.values()]
    server.process.kill()
    return [f"{len({file for file, _ in functions})} files, {len(functions)} functions" for functions in crossed]
