"""Runs the official conformance suite, and reads what it found."""

import contextlib
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

from tests.support.needs import ROOT, node

PACKAGE = "@modelcontextprotocol/conformance"


def command(*arguments):
    loopback = Path(__file__).with_name("loopback.mjs").as_uri()
    return [node(), "--import", loopback, ROOT / "node_modules" / PACKAGE / "dist" / "index.js", *map(str, arguments)]


def checks_in(folder):
    """By scenario, without the entries that only inform."""
    found = {}
    for file in folder.rglob("checks.json"):
        name = re.sub(r"-\d{4}-\d\d-\d\dT.*", "", file.parent.relative_to(folder).as_posix())
        found[name] = [check for check in json.loads(file.read_bytes()) if check["status"] != "INFO"]
    return found


def server_checks(url, version, folder):
    """Of all server scenarios of the version, in one process."""
    arguments = ["server", "--url", url, "--suite", "all", "--spec-version", version, "-o", folder]
    run = subprocess.run(command(*arguments), capture_output=True, encoding="utf-8", timeout=240)
    found = checks_in(folder)
    assert found, run.stdout + run.stderr
    return {name.removeprefix("server-"): checks for name, checks in found.items()}


@contextlib.contextmanager
def client_scenarios(wanted, folder, *selection):
    """Gives the name, URL and context of each wanted scenario, whose server runs until the block ends."""
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(60)
        client = f"{sys.executable} -IS {Path(__file__).with_name('handover.py')} {listener.getsockname()[1]}"
        arguments = command("client", "--command", client, *selection, "--timeout", 170_000, "-o", folder)
        process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        stack.callback(process.wait)
        stack.callback(process.kill)
        scenarios = {}
        with contextlib.ExitStack() as clients:
            while not wanted <= scenarios.keys():
                with clients.enter_context(listener.accept()[0]).makefile("rb") as lines:
                    scenario = json.loads(lines.readline())
                scenarios[scenario["name"]] = scenario
            listener.close()
            yield [scenarios[name] for name in sorted(wanted)]
        process.wait(60)


def require_success(scenario, checks, excuses):
    """An excuse starts with a scenario, a check and its status. One that is not needed fails too."""
    others = [check for check in checks if check["status"] != "SUCCESS"]
    excused = {(check, status) for name, check, status, *_ in excuses if name == scenario}
    assert {(check["id"], check["status"]) for check in others} == excused, json.dumps({scenario: others}, indent=2)
    assert excused or checks, f"no check of {scenario} passed"


def table_under(heading):
    """The rows of a section of docs/project/conformance.md."""
    page = (ROOT / "docs/project/conformance.md").read_text(encoding="utf-8")
    section = re.split(r"\n#+ ", page.partition(f"# {heading}\n")[2])[0]
    rows = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("|")]
    return [tuple(cell.strip(" `") for cell in row) for row in rows[2:]]
