"""Prints the tables of docs/performance.md."""

import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import click

from bench import many_bundles, scale
from bench.costly import cost_rows
from bench.gitlab import costs
from bench.load import measure, median
from bench.pressure import under_pressure
from bench.rig import LOAD_CORE, Rig
from bench.servers import SERVERS, package_of, start_servers
from tests.support.gateway import ERAS, STATELESS
from tests.support.needs import DATA, has_data

PARTS = ["peers", "connections", "admission", "deployment", "costly", "pressure", "start", "gitlab"]
TOOLS = "data/github-tools.manifest.json"


class Options(NamedTuple):
    seconds: int
    rounds: int
    servers: tuple[str, ...]
    baseline: str | None


def table(*rows: list) -> None:
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def peers(rig: Rig, options: Options) -> None:
    servers = start_servers(rig, options.servers, options.baseline)
    seconds, rounds = options.seconds, options.rounds
    for method in ("tools/list", "tools/call"):
        rows = []
        for version in reversed(ERAS):
            # The first round warms up, and the servers take turns so that drift hits all alike.
            runs = [[measure(rig, s, method, version, seconds) for s in servers.values()] for _ in range(rounds + 1)]
            for index, name in enumerate(servers):
                cpu, rate, p99 = median([run[index] for run in runs[1:]])
                ratio = statistics.median(run[index].cpu_micros / run[0].cpu_micros for run in runs[1:])
                rows.append([version, name, f"{cpu:,.0f}", f"{ratio:.2f}", f"{rate:,.0f}", f"{p99:.1f}"])
        table([method, "Server", "CPU µs", "Ratio", "Requests/s", "p99 ms"], *rows)
    table(["Server", "Peak memory, MB"], *([name, f"{s.peak_megabytes():.0f}"] for name, s in servers.items()))


def connections(rig: Rig, options: Options) -> None:
    server = rig.gateway({"baseEndpoint": rig.slow_service()})
    rows = []
    for count in (32, 256):
        runs = [
            measure(rig, server, "tools/call", STATELESS, options.seconds, count) for _ in range(options.rounds + 1)
        ]
        cpu, rate, p99 = median(runs[1:])
        rows.append([count, f"{cpu:,.0f}", f"{rate:,.0f}", f"{p99:.1f}"])
    table(["Connections", "CPU µs", "Requests/s", "p99 ms"], *rows)


def admission(rig: Rig, options: Options) -> None:
    rows = []
    for size in (1000, 10000):
        seconds, slowest, megabytes = scale.admission(rig, size, options.rounds)
        rows.append([f"{size:,}", f"{seconds:.2f}", f"{slowest:.0f}", f"{megabytes:.0f}"])
    table(["Tools", "Seconds until served", "Slowest call meanwhile, ms", "Peak memory, MB"], *rows)


def deployment(rig: Rig, options: Options) -> None:
    slowest, megabytes = many_bundles.changes(rig, options.rounds)
    table(["Slowest call while 10 bundles change, ms", "Peak memory, MB"], [f"{slowest:.0f}", f"{megabytes:.0f}"])


def costly(rig: Rig, options: Options) -> None:
    table(["Request", "64 KiB", "10 times", "100 times"], *cost_rows(rig, options.rounds))


def pressure(rig: Rig, _options: Options) -> None:
    rows = [
        [name, answers["served"], answers["refused"], answers["other"], ordinary, f"{megabytes:.0f}"]
        for name, answers, ordinary, megabytes in under_pressure(rig)
    ]
    table(["Callers", "Served", "Refused", "Waiting or closed", "An ordinary call", "Peak memory, MB"], *rows)


def start(rig: Rig, options: Options) -> None:
    times = []
    for _ in range(options.rounds):
        started = time.perf_counter()
        server = rig.gateway()
        times.append(time.perf_counter() - started)
        server.process.kill()
    print(f"Ready after {statistics.median(times):.2f} s.\n")


def gitlab(rig: Rig, _options: Options) -> None:
    table(["Tool", "Case", "CPU ms"], *([f"`{tool}`", note, f"{millis:.1f}"] for tool, note, millis in costs(rig)))


def _other_checkout(_context: click.Context, _option: click.Parameter, python: str | None) -> str | None:
    if python:
        if (package := package_of(python)) is None:
            raise click.BadParameter(f"{python} cannot import bundlegate.")
        if package == package_of(sys.executable):
            raise click.BadParameter(f"{python} imports this checkout's code, from {package}.")
        print(f"The baseline is {package}.")
    return python


@click.command()
@click.option("--manifest", type=click.File("rb"), help=f"By default, {TOOLS} in BUNDLEGATE_TEST_DATA.")
@click.option("--seconds", default=2, show_default=True, help="The length of one run.")
@click.option("--rounds", default=7, show_default=True, help="The runs that a median is taken of.")
@click.option(
    "--server",
    "servers",
    multiple=True,
    type=click.Choice(list(SERVERS)),
    help="For peers: run only this server beside bundlegate and the baseline. It may be repeated.",
)
@click.option(
    "--baseline",
    metavar="PYTHON",
    type=click.Path(exists=True, dir_okay=False, executable=True),
    callback=_other_checkout,
    help="For peers: also run the bundlegate of another checkout, given that checkout's .venv/bin/python.",
)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(manifest: BinaryIO | None, parts: tuple[str, ...], **options: Any) -> None:
    """Measure all parts, or the named ones. The manifest must have GitHub's tool list_issues."""
    if not (manifest or has_data(TOOLS)):
        problem = f"The benchmark needs {TOOLS}, which is not in this repository: see docs/testing.md."
        raise click.UsageError(f"{problem} Set BUNDLEGATE_TEST_DATA to the folder that has it, or give --manifest.")
    os.sched_setaffinity(0, [int(LOAD_CORE)])
    document = json.loads(manifest.read() if manifest else Path(DATA, TOOLS).read_bytes())
    print(Path("/proc/cpuinfo").read_text().partition("model name")[2].splitlines()[0].strip("\t: "), "\n")
    for part in (peers, connections, admission, deployment, costly, pressure, start, gitlab):
        if part.__name__ in (parts or PARTS):
            with Rig(document) as rig:
                part(rig, Options(**options))


main()
