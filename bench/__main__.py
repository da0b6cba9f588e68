"""Prints the tables of docs/performance.md."""

import json
import os
import sys
from pathlib import Path
from typing import BinaryIO, NamedTuple

import click

from bench import many_bundles, scale
from bench.commands import command_rows
from bench.costly import cost_rows
from bench.documents import document_rows
from bench.gitlab import costs
from bench.kinds import SESSIONS, kind_rows, megabytes_of_sessions
from bench.large import large_manifest, large_rows
from bench.load import Effort, Job, compare
from bench.paths import path_rows
from bench.pressure import under_pressure
from bench.rig import CALL, LOAD_CORE, Rig
from bench.search import score_rows, time_rows
from bench.servers import SERVERS, package_of, start_servers
from bench.sizes import size_rows, sized_manifest
from bench.typed_tools import typed_rows
from tests.support.gateway import LEGACY
from tests.support.needs import DATA, has_data

TOOLS = "data/github-tools.manifest.json"
_QUICK_PARTS, _QUICK_SERVERS = ("peers", "sizes", "commands"), ("toolbox",)
_INVALID = {"name": CALL["name"], "arguments": CALL["arguments"] | {"perPage": "many"}}


class Options(NamedTuple):
    effort: Effort
    servers: tuple[str, ...]
    baseline: str | None

    @property
    def rounds(self) -> int:
        return self.effort.rounds

    @property
    def pythons(self) -> dict[str, str]:
        return {"bundlegate": sys.executable} | ({"baseline": self.baseline} if self.baseline else {})


def table(*rows: list) -> None:
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def peers(rig: Rig, options: Options) -> None:
    servers = start_servers(rig, options.servers, options.baseline)
    jobs = {
        "call": Job(),
        "call, 2025-11-25": Job(version=LEGACY),
        "invalid call": Job(params=_INVALID, reply=None),
        "list": Job("tools/list"),
    }
    rows = {name: [name] for name in servers}
    for job in jobs.values():
        # FastMCP does not validate a REST service's arguments, and the last two know no schemas.
        able = {n: s for n, s in servers.items() if job.reply or not n.startswith(("FastMCP", "bare", "nginx"))}
        figures = compare(rig, able, job, options.effort)
        for name, row in rows.items():
            row.append(f"{figures[name].cpu_micros:,.0f} ({figures[name].ratio:.2f})" if name in able else "")
    table(["CPU µs (ratio)", *jobs, "Peak MB"], *([*rows[n], f"{s.peak_megabytes():.0f}"] for n, s in servers.items()))


def sizes(_rig: Rig, options: Options) -> None:
    with Rig(sized_manifest()) as rig:
        names = [name for name in options.servers if name not in ("floor", "toolbox-gogc")]
        servers = start_servers(rig, names, options.baseline)
        table(["Case", "Size", "CPU ms", *list(servers)[1:]], *size_rows(rig, servers, options.effort))


def large(_rig: Rig, options: Options) -> None:
    with Rig(large_manifest()) as rig:
        rows = large_rows(rig, list(options.pythons.values()), options.rounds)
        table(["CPU, added memory, slowest other call", *options.pythons], *rows)


def kinds(rig: Rig, options: Options) -> None:
    table(["Request", "Version", "To", "CPU µs", "Ratio"], *kind_rows(rig, options.effort))
    print(f"{SESSIONS:,} sessions take {megabytes_of_sessions(rig):.0f} MB.\n")


def paths(rig: Rig, options: Options) -> None:
    table(["Call", "CPU µs"], *path_rows(rig, options.effort))


def documents(rig: Rig, options: Options) -> None:
    table(
        ["Document", "bundlegate", "FastMCP", "Slowest call while it changes, ms"], *document_rows(rig, options.rounds)
    )


def change(rig: Rig, options: Options) -> None:
    measured = {name: scale.one_change(rig, python, options.rounds) for name, python in options.pythons.items()}
    rows = ([name, f"{seconds:.2f}", f"{megabytes:.0f}"] for name, (seconds, megabytes) in measured.items())
    table(["One tool changes among 10,000", "CPU s", "Peak memory, MB"], *rows)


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


def commands(rig: Rig, options: Options) -> None:
    table(["CPU seconds", *options.pythons], *command_rows(rig, list(options.pythons.values()), options.rounds))


def gitlab(rig: Rig, _options: Options) -> None:
    table(["Tool", "Case", "CPU ms"], *([f"`{tool}`", note, f"{millis:.1f}"] for tool, note, millis in costs(rig)))


def typed(rig: Rig, options: Options) -> None:
    table(["CPU µs (ratio)", "FastMCP", "`Service`", "The gateway before it"], *typed_rows(rig, options.effort))


def search(rig: Rig, options: Options) -> None:
    table(["Right tool in the first five, %", "Tuned half", "Other half", "All"], *score_rows(rig))
    table(["With 10,000 tools", "By words", "Hybrid"], *time_rows(rig, options.rounds))


_ALL = (
    peers,
    sizes,
    large,
    kinds,
    paths,
    documents,
    change,
    admission,
    deployment,
    costly,
    pressure,
    commands,
    gitlab,
    typed,
    search,
)
PARTS = {part.__name__: part for part in _ALL}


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
@click.option("--seconds", default=1, show_default=True, help="The length of one run.")
@click.option("--rounds", default=5, show_default=True, help="The runs that a median is taken of.")
@click.option(
    "--server",
    "servers",
    multiple=True,
    type=click.Choice(list(SERVERS)),
    help="Run only this peer beside bundlegate and the baseline. It may be repeated.",
)
@click.option(
    "--baseline",
    metavar="PYTHON",
    type=click.Path(exists=True, dir_okay=False, executable=True),
    callback=_other_checkout,
    help="Also run the bundlegate of another checkout, given that checkout's .venv/bin/python.",
)
@click.option("--quick", is_flag=True, help="One round of peers, sizes and commands, beside MCP Toolbox alone.")
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(
    manifest: BinaryIO | None,
    seconds: int,
    rounds: int,
    servers: tuple[str, ...],
    baseline: str | None,
    quick: bool,
    parts: tuple[str, ...],
) -> None:
    """Measure all parts, or the named ones. The manifest must have GitHub's tool list_issues."""
    if not (manifest or has_data(TOOLS)):
        problem = f"The benchmark needs {TOOLS}, which is not in this repository: see docs/testing.md."
        raise click.UsageError(f"{problem} Set BUNDLEGATE_TEST_DATA to the folder that has it, or give --manifest.")
    os.sched_setaffinity(0, [int(LOAD_CORE)])
    document = json.loads(manifest.read() if manifest else Path(DATA, TOOLS).read_bytes())
    print(Path("/proc/cpuinfo").read_text().partition("model name")[2].splitlines()[0].strip("\t: "), "\n")
    if quick:
        rounds, servers, parts = 1, servers or _QUICK_SERVERS, parts or _QUICK_PARTS
    options = Options(Effort(seconds, rounds), servers or tuple(SERVERS), baseline)
    for name in parts or PARTS:
        with Rig(document) as rig:
            PARTS[name](rig, options)


main()
