"""The CPU time of the start, and of each command, from the start of its process to its end."""

import json
import os
import statistics
import subprocess
from collections.abc import Iterator

from bench.rig import SERVER_CORE, Rig
from bench.scale import enlarged


def _cpu_seconds(python: str, arguments: list) -> float | None:
    """None if that version lacks the command."""
    command = ["taskset", "-c", SERVER_CORE, python, "-I", "-m", "bundlegate", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    return usage.ru_utime + usage.ru_stime if os.waitstatus_to_exitcode(status) in (0, 1) else None


def _start_seconds(rig: Rig, python: str) -> float:
    server = rig.gateway(python=python)
    seconds = server.cpu_seconds()
    server.process.kill()
    return seconds


def _cases(rig: Rig) -> dict[str, list]:
    def file(size: int, revision: int = 0) -> str:
        return str(rig.write(f"{size}-{revision}.json", json.dumps(enlarged(rig.manifest, size, revision))))

    real = len(rig.manifest["tools"])
    return {
        "`--help`": ["--help"],
        "`check`, 1 tool": ["check", file(1)],
        f"`check`, {real} tools": ["check", file(real)],
        "`check`, 10,000 tools": ["check", file(10_000)],
        f"`diff`, {real} tools, all changed": ["diff", file(real), file(real, 1)],
        "`diff`, 1,000 tools, all changed": ["diff", file(1000), file(1000, 1)],
        f"`docs`, {real} tools": ["docs", file(real)],
        f"`import`, {real} tools": ["import", file(real)],
    }


def command_rows(rig: Rig, pythons: list[str], rounds: int) -> Iterator[list[str]]:
    def cells(runs: list[list]) -> list[str]:
        return ["" if None in times else f"{statistics.median(times):.2f}" for times in zip(*runs, strict=True)]

    yield ["`serve`, until it is ready", *cells([[_start_seconds(rig, p) for p in pythons] for _ in range(rounds)])]
    for name, arguments in _cases(rig).items():
        yield [name, *cells([[_cpu_seconds(p, arguments) for p in pythons] for _ in range(min(rounds, 3))])]
