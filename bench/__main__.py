"""Runs the parts of the benchmark. Each part yields its tables, and stops with a message if a reply is wrong."""

import inspect
import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import click

from bench import many_bundles, scale, tables
from bench.agent_paths import agent_rows
from bench.commands import command_rows
from bench.costly import cost_rows
from bench.crossed import CALLS, crossed_cells
from bench.documents import document_rows
from bench.gitlab import costs
from bench.guards import GUARDS, guard_rows, guarded_manifest
from bench.kinds import SESSIONS, kind_rows, megabytes_of_sessions
from bench.load import Effort, Job, compare
from bench.masking import MASKERS, masking_rows
from bench.paths import path_rows
from bench.pressure import under_pressure
from bench.rig import CALL, LOAD_CORE, Rig
from bench.search import score_rows, time_rows
from bench.servers import SERVERS, package_of, peer_versions, start_servers, version_of
from bench.sizes import size_rows, sized_manifest
from bench.soak import soak_rows
from bench.stalls import shape_rows, shared_body_row, worker_start_rows
from bench.stdio import stdio_rows
from bench.tables import Table
from bench.tokens import SIDES, job_rows, list_rows
from bench.typed_tools import typed_rows
from bench.users import USERS, WAYS, cached_rows, many_users_rows
from tests.support.gateway import LEGACY
from tests.support.needs import DATA, has_data

TOOLS = "data/github-tools.manifest.json"
_README_PEERS = ("MCP Toolbox", "TypeScript SDK", "Python SDK", "FastMCP")
_INVALID = {"name": CALL["name"], "arguments": CALL["arguments"] | {"perPage": "many"}}


class Options(NamedTuple):
    effort: Effort
    servers: tuple[str, ...]
    pythons: dict[str, str]
    """The gateways to measure, by their names in the tables. A baseline comes second, under its version."""


def peers(rig: Rig, options: Options) -> Iterator[Table]:
    """Each server publishes the 117 tools of GitHub's MCP server, in front of a Tool Service that answers with 1 KB."""
    servers = start_servers(rig, options.servers, options.pythons)
    jobs = {
        "call": Job(),
        "call, 2025-11-25": Job(version=LEGACY),
        "invalid call": Job(params=_INVALID, reply=None),
        "list": Job("tools/list"),
    }
    figures = {}
    for label, job in jobs.items():
        # FastMCP does not validate a REST service's arguments, and the last two know no schemas.
        able = {n: s for n, s in servers.items() if job.reply or not n.startswith(("FastMCP", "bare", "nginx"))}
        figures[label] = compare(rig, able, job, options.effort)

    def cell(job: str, name: str, form: str) -> str:
        return form.format(*figures[job][name]) if name in figures[job] else ""

    rows = [
        [name, *(cell(job, name, "{:,.0f} ({:.2f})") for job in jobs), f"{server.peak_megabytes():.0f}"]
        for name, server in servers.items()
    ]
    yield Table("peers", ["CPU µs (ratio)", *jobs, "Peak MB"], rows)
    rows = [
        [label, cell(job, "bundlegate", "{:,.0f} µs"), *(cell(job, name, "{1:.1f}") for name in _README_PEERS)]
        for label, job in (("`tools/call`", "call"), ("an invalid call", "invalid call"), ("`tools/list`", "list"))
    ]
    yield Table("ratios", ["", "bundlegate", *_README_PEERS], rows)
    versions = peer_versions()
    yield Table("versions", list(versions), [list(versions.values())])


def sizes(rig: Rig, options: Options) -> Iterator[Table]:
    """This has bundlegate's CPU time for a call, and the others' ratios. A cell is empty where a server cannot do the
    job.
    """
    with Rig(sized_manifest(), rig.python, rig.smoke) as rig:
        names = [name for name in options.servers if name not in ("floor", "toolbox-gogc")]
        servers = start_servers(rig, names, options.pythons)
        rows = list(size_rows(rig, servers, options.effort.halved()))
    yield Table("sizes", ["Case", "Size", "CPU ms", *list(servers)[1:]], rows)


def crossed(rig: Rig, options: Options) -> Iterator[Table]:
    """This counts the gateway's own source files and functions that run in every small call."""
    columns = [crossed_cells(rig, python) for python in options.pythons.values()]
    yield Table("crossed", ["A call to", *options.pythons], list(zip(CALLS, *columns, strict=True)))


def stalls(rig: Rig, options: Options) -> Iterator[Table]:
    """The first table has the start of a worker process, which the tables of calls leave out.

    In the second, one caller sends or receives a large value while another makes a small call every 5 ms. An outcome
    that names a setting, or HTTP 413, is a refusal at a limit. In the third, all operations of a document share one
    request body.
    """
    yield Table("worker", ["", "CPU ms", "Elapsed ms", "Memory afterwards, MB"], list(worker_start_rows(rig)))
    rows = shape_rows(rig, list(options.pythons.values()), options.effort.repeats)
    yield Table("stalls", ["14 MB as: **slowest other call**, CPU, peak memory, outcome", *options.pythons], rows)
    rows = [[name, *shared_body_row(rig, python)] for name, python in options.pythons.items()]
    head = ["One `maxLength` changes for 9,000 operations", "CPU s", "Peak memory, MB", "Slowest call, ms"]
    yield Table("shared-body", head, rows)


def soak(rig: Rig, _options: Options) -> Iterator[Table]:
    """One gateway serves every kind of source, with arguments of 10 MB, replies of 15 MB and failures.

    The part fails if the memory ever passes the pod's limit in `deploy/`, or if a rest does not bring it back.
    """
    rows, faults = soak_rows(rig)
    yield Table("soak", ["Phase", "Calls", "Peak memory, MB", "Memory afterwards, MB"], rows)
    if faults:
        raise SystemExit("\n".join(faults))


def costly(rig: Rig, _options: Options) -> Iterator[Table]:
    """The first four rows are ordinary calls that only look costly, and must be served.

    The others are the costliest pairs of schema and arguments that are known. `limits.maxWorkerMillis` has a tenth of
    its default here.
    """
    yield Table("costly", ["CPU, peak memory, outcome", "Up to 64 KiB", "10 times", "100 times"], list(cost_rows(rig)))


def kinds(rig: Rig, options: Options) -> Iterator[Table]:
    """All kinds of source have the same service behind them. The ratio is to the Tool Service's row."""
    yield Table("kinds", ["Request", "Version", "To", "CPU µs", "Ratio"], list(kind_rows(rig, options.effort.halved())))
    row = [f"{SESSIONS:,}", f"{megabytes_of_sessions(rig):.0f}"]
    yield Table("sessions", ["Sessions with an MCP server", "Added memory, MB"], [row])


def paths(rig: Rig, options: Options) -> Iterator[Table]:
    """This has the CPU time of a call that takes one of the less usual ways."""
    yield Table("paths", ["Call", "CPU µs"], list(path_rows(rig, options.effort.halved())))


def guards(rig: Rig, options: Options) -> Iterator[Table]:
    """Each gateway has one guard, and every call is a write whose reply is 1 KB of JSON.

    The rule has the same values in each call, so its verdict is remembered. The masker is also timed alone, beside
    Presidio's recognizers without its language model. The 1,398 documents are ko-pii's, which are synthetic and model-
    labelled. The finders were tuned on every second one.
    """
    with Rig(guarded_manifest(), rig.python, rig.smoke) as guarded:
        yield Table("guards", ["CPU µs (ratio)", *GUARDS], list(guard_rows(guarded, options.effort.halved())))
    yield Table("masking", ["ms of CPU for a KiB", *MASKERS], list(masking_rows(rig)))


def users(rig: Rig, options: Options) -> Iterator[Table]:
    """The first table is for a user whose token is in memory. In the second, 10,000 users call once each."""
    yield Table("user-tokens", ["CPU µs (ratio)", *WAYS], list(cached_rows(rig, options.effort)))
    yield Table("users", [f"{USERS:,} users", *WAYS], many_users_rows(rig))


def tokens(rig: Rig, _options: Options) -> Iterator[Table]:
    """A scripted agent does ten jobs in a real Gitea and a real Prefect, with all their operations as tools.

    The count has the list, each request and each answer, in the tokens of SmolLM2. bundlegate has a view with search
    and `resultBytes: 8000`. The agent knows only the words of its task, and uses `select` only after it has seen a
    result's shape. In brackets is how many times more FastMCP takes. The second table has each real document that
    FastMCP can read. bundlegate's lists lack the reads that give out credentials.
    """
    yield Table("tokens", ["Tokens", *SIDES], rows := job_rows(rig))
    yield Table("token-sums", ["", *SIDES], [["Tokens of all jobs", *rows[-1][1:]]])
    yield Table("lists", ["A whole list, KB", "bundlegate", "FastMCP"], list(list_rows(rig)))


def agents(rig: Rig, _options: Options) -> Iterator[Table]:
    """This times shortened results, jobs and stdio, with one request at a time."""
    yield Table("agents", ["CPU µs", "Usual size", "10 times"], agent_rows(rig))
    yield Table("stdio", ["CPU µs", "Over stdio", "Over HTTP"], list(stdio_rows(rig)))


def documents(rig: Rig, options: Options) -> Iterator[Table]:
    """This has the CPU time from the start of the process to the first list of an OpenAPI document."""
    head = ["Document", "bundlegate", "FastMCP", "Slowest call while it changes, ms"]
    yield Table("documents", head, list(document_rows(rig, options.effort.repeats)))


def change(rig: Rig, options: Options) -> Iterator[Table]:
    """One tool of a large list changes. The measurement lasts until the change is served and has been compared."""
    measured = {name: scale.one_change(rig, python, options.effort.rounds) for name, python in options.pythons.items()}
    rows = [[name, f"{seconds:.2f}", f"{megabytes:.0f}"] for name, (seconds, megabytes) in measured.items()]
    yield Table("change", ["One tool changes among 10,000", "CPU s", "Peak memory, MB"], rows)


def admission(rig: Rig, options: Options) -> Iterator[Table]:
    """Every tool of a list changes, while one caller calls every 5 ms."""
    rows = []
    for size in (1000, 10000):
        seconds, slowest, megabytes = scale.admission(rig, size, options.effort.repeats)
        rows.append([f"{size:,}", f"{seconds:.2f}", f"{slowest:.0f}", f"{megabytes:.0f}"])
    yield Table("admission", ["Tools", "Seconds until served", "Slowest call meanwhile, ms", "Peak memory, MB"], rows)


def deployment(rig: Rig, options: Options) -> Iterator[Table]:
    """This gateway has 10,000 tools in 200 bundles, 200 views and 64 sets of scopes."""
    row = [f"{figure:.0f}" for figure in many_bundles.changes(rig, options.effort.rounds)]
    yield Table("deployment", ["Slowest call while 10 bundles change, ms", "Peak memory, MB"], [row])


def pressure(rig: Rig, _options: Options) -> Iterator[Table]:
    """The gateway has 10,000 tools, and the kernel refuses each of its processes any data past the pod's limit."""
    rows = [
        [name, answers["served"], answers["refused"], answers["other"], ordinary, f"{megabytes:.0f}"]
        for name, answers, ordinary, megabytes in under_pressure(rig)
    ]
    head = ["Callers", "Served", "Refused", "Waiting or closed", "An ordinary call", "Peak memory, MB"]
    yield Table("pressure", head, rows)


def commands(rig: Rig, options: Options) -> Iterator[Table]:
    """The time runs from the start of a command's process to its end, so it includes Python's imports."""
    rows = list(command_rows(rig, list(options.pythons.values()), options.effort.repeats))
    yield Table("commands", ["CPU seconds", *options.pythons], rows)


def gitlab(rig: Rig, _options: Options) -> Iterator[Table]:
    """This is the GitLab service's own CPU time for a call, against a stand-in that answers at once."""
    rows = [[f"`{tool}`", note, f"{millis:.1f}"] for tool, note, millis in costs(rig)]
    yield Table("gitlab", ["Tool", "Case", "CPU ms"], rows)


def typed(rig: Rig, options: Options) -> Iterator[Table]:
    """The same Python function is served by FastMCP and by `Service`. Add the last two columns for the whole way."""
    head = ["CPU µs (ratio)", "FastMCP", "`Service`", "The gateway before it"]
    yield Table("typed", head, list(typed_rows(rig, options.effort)))


def search(rig: Rig, options: Options) -> Iterator[Table]:
    """The first table says how often the labelled tool is among the first five that a search finds.

    The English set is MetaTool's (199 tools, 800 queries) and the Korean one FunctionChat-Bench's (144 tools, 100
    queries), with their authors' labels. Hybrid ranking uses all-MiniLM-L6-v2 and its multilingual sibling. The REST
    set has 150 model-written, model-labelled requests for seven real documents, and the same model wrote the synonyms.
    The weights were chosen on one half, but the other half's totals were seen several times, so they flatter slightly.
    """
    yield Table("scores", ["Right tool in the first five, %", "Tuned half", "Other half", "All"], list(score_rows(rig)))
    yield Table("search", ["With 10,000 tools", "By words", "Hybrid"], time_rows(rig, options.effort.rounds))


_IN_ORDER = [
    peers,
    tokens,
    sizes,
    crossed,
    stalls,
    soak,
    costly,
    kinds,
    paths,
    guards,
    users,
    agents,
    search,
    documents,
]
_IN_ORDER += [change, admission, deployment, pressure, commands, typed, gitlab]
PARTS: dict[str, Callable[[Rig, Options], Iterator[Table]]] = {part.__name__: part for part in _IN_ORDER}


def _other_checkout(_context: click.Context, _option: click.Parameter, python: str | None) -> str | None:
    if python:
        if (package := package_of(python)) is None:
            raise click.BadParameter(f"{python} cannot import bundlegate.")
        if package == package_of(sys.executable):
            raise click.BadParameter(f"{python} imports this checkout's code, from {package}.")
    return python


_OTHER_PYTHON = {
    "metavar": "PYTHON",
    "type": click.Path(exists=True, dir_okay=False, executable=True),
    "callback": _other_checkout,
}


@click.command()
@click.option("--manifest", type=click.File("rb"), help=f"By default, {TOOLS} in BUNDLEGATE_TEST_DATA.")
@click.option("--seconds", default=0.6, show_default=True, help="The length of one run of `peers`. Others take half.")
@click.option(
    "--rounds", default=3, type=click.IntRange(1), show_default=True, help="The runs that a median is taken of."
)
@click.option(
    "--server",
    "servers",
    multiple=True,
    type=click.Choice(list(SERVERS)),
    help="Run only this peer beside bundlegate and the baseline. It may be repeated.",
)
@click.option("--baseline", **_OTHER_PYTHON, help="Also measure another checkout, given its .venv/bin/python.")
@click.option("--instead", **_OTHER_PYTHON, help="Measure another checkout's gateway in place of this one's.")
@click.option("--write", is_flag=True, help="Write the tables into the manual and the README.")
@click.option(
    "--smoke", is_flag=True, help="Only check, with tiny sizes, that the parts run and the replies are right."
)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(
    manifest: BinaryIO | None,
    seconds: float,
    rounds: int,
    servers: tuple[str, ...],
    baseline: str | None,
    instead: str | None,
    write: bool,
    smoke: bool,
    parts: tuple[str, ...],
) -> None:
    """Measure the named parts, or all of them. A manifest needs GitHub's tool list_issues."""
    if not (manifest or has_data(TOOLS)):
        problem = f"The benchmark needs {TOOLS}, which is not in this repository: see docs/project/testing.md."
        raise click.UsageError(f"{problem} Set BUNDLEGATE_TEST_DATA to the folder that has it, or give --manifest.")
    if write and (smoke or servers or instead or manifest):
        raise click.UsageError("--write does not go with --smoke, --server, --instead or --manifest.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # the servers are then stopped, as after Ctrl-C
    os.sched_setaffinity(0, [int(LOAD_CORE)])
    document = json.loads(manifest.read() if manifest else Path(DATA, TOOLS).read_bytes())
    pythons = {"bundlegate": instead or sys.executable}
    pythons |= {version_of(baseline, "bundlegate"): baseline} if baseline else {}
    options = Options(Effort(0.05, 1) if smoke else Effort(seconds, rounds), servers or tuple(SERVERS), pythons)
    print(caption := f"Measured on {tables.machine()}.", "\n")
    failed = []
    for name in parts or PARTS:
        started = time.monotonic()
        try:
            with Rig(document, pythons["bundlegate"], smoke) as rig:
                made = []
                for table in PARTS[name](rig, options):
                    made.append(table)
                    if not smoke:
                        print(table.markdown(), "\n", flush=True)
            if write:
                tables.write_part(name, inspect.getdoc(PARTS[name]), made, caption)
        except (Exception, SystemExit) as error:  # the other parts still run
            print(error if isinstance(error, SystemExit) else traceback.format_exc(), file=sys.stderr)
            failed.append(name)
        print(f"{name} {'FAILED' if name in failed else 'ran'} in {time.monotonic() - started:.0f} s.\n", flush=True)
    if failed:
        raise SystemExit(f"These parts failed: {', '.join(failed)}.")


main()
