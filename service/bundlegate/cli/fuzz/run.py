"""Fuzzes all chosen tools of a gateway, a few at a time, and shows the progress."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from bundlegate.cli.fuzz.boundaries import Boundaries
from bundlegate.cli.fuzz.cases import Cases
from bundlegate.cli.fuzz.pacing import Pacer
from bundlegate.cli.fuzz.search import Report, Search
from bundlegate.cli.printing import inert
from bundlegate.gateway.local_client import Client

NO_READ = "It has no readOnlyHint. --writes calls it."
_TOOLS_AT_ONCE = 4
_SECONDS_WORTH_A_LINE = 5


@dataclass(frozen=True)
class Plan:
    seed: int
    examples: int
    calls_per_second: float
    writes: bool = False
    patterns: tuple[str, ...] = ()
    fail_on: tuple[str, ...] = ()
    """A refusal that matches one of these regular expressions counts as a fault."""
    management: frozenset[str] = frozenset()
    """These tools manage the service and are skipped. Spring's actuator, for example, can stop the service."""

    def takes(self, name: str) -> bool:
        return not self.patterns or any(fnmatchcase(name, pattern) for pattern in self.patterns)


async def fuzz_tools(client: Client, plan: Plan, reports: list[Report]) -> None:
    """Fills `reports` as it goes, so that an interrupted run keeps what it has found."""
    chosen: list[tuple[Report, Any]] = []
    borrowed: dict[str, str] = {}
    for tool in (listed := await client.tools()):
        borrowed |= Boundaries(tool["inputSchema"]).text_examples()
        if plan.takes(tool["name"]):
            reports.append(report := Report(tool["name"]))
            if report.name in plan.management:
                report.skipped = "It manages the service. --include calls it."
            elif plan.writes or tool.get("annotations", {}).get("readOnlyHint") is True:
                report.stopped = "The run was interrupted."
                chosen.append((report, tool["inputSchema"]))
            else:
                report.skipped = NO_READ
    reports += (each for each in _hidden(client, {tool["name"] for tool in listed}) if plan.takes(each.name))
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        # All cases are made before the first call, so that making them does not eat into a call's deadline.
        making, work = progress.add_task("Making arguments", total=len(chosen)), []
        for report, schema in chosen:
            work.append((report, await asyncio.to_thread(Cases, schema, plan.examples, plan.seed, borrowed)))
            progress.advance(making)
        progress.remove_task(making)
        await _call_all(client, plan, work, progress)


def _hidden(client: Client, listed: set[str]) -> Iterator[Report]:
    for name, placed in client.catalog.tools.items():
        if name in listed or name != placed.tool.name:
            continue
        if not placed.tool.listed:
            yield Report(name, skipped="It is not listed. `bundlegate call` calls it.")
        elif placed.placement.is_closed:
            yield Report(name, skipped="No rule in access opens it.")
        else:
            yield Report(name, skipped=f"It needs the scopes: {' '.join(sorted(placed.placement.scopes))}.")


async def _call_all(client: Client, plan: Plan, work: list[tuple[Report, Cases]], progress: Progress) -> None:
    bar, slots = (
        progress.add_task("Calling", total=sum(len(cases.all) for _, cases in work)),
        asyncio.Semaphore(_TOOLS_AT_ONCE),
    )
    done: list[Report] = []

    def on_wait(name: str, seconds: int) -> None:
        if seconds > _SECONDS_WORTH_A_LINE:
            progress.console.print(inert(f"{name} is held back by a rate limit or a breaker. Waiting {seconds} s."))

    def on_case() -> None:
        progress.update(bar, advance=1, description=f"Calling (faults: {sum(len(each.faults) for each, _ in work)})")

    pacer = Pacer(client, plan.calls_per_second, on_wait)

    async def search(report: Report, cases: Cases) -> None:
        async with slots:
            report.remarks += [cases.remark.strip()] if cases.remark else []
            await Search(report, cases, pacer, on_case, plan.fail_on).run()
        done.append(report)
        if not progress.console.is_terminal:  # A CI log shows no progress bar.
            progress.console.print(inert(f"[{len(done)}/{len(work)}] {report.name}"))

    async with asyncio.TaskGroup() as group:
        for report, cases in work:
            group.create_task(search(report, cases))
