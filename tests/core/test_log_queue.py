"""Nobody reads the log."""

import json
import os
import resource
import signal
import subprocess
import sys

import httpx
import pytest

from tests.support.gateway import rpc
from tests.support.manifests import manifest, tool
from tests.support.waiting import eventually

CALLS = 150
SMALL_BACKLOG = "from bundlegate.core import log_queue; log_queue._MAX_BACKLOG_BYTES = 300_000"


@pytest.fixture
def stalled(lab, tmp_path):
    """Starts a gateway whose standard error is a pipe, and makes calls whose lines overfill that and the backlog."""

    def start(stdout, **settings):
        config = tmp_path / "config"
        config.write_text(json.dumps({"port": 0, "bundles": [lab.service(manifest(tool())).bundle()], **settings}))
        command = [sys.executable, "-c", f"{SMALL_BACKLOG}; from bundlegate.cli.main import main; main()"]
        process = lab.enter_context(
            subprocess.Popen([*command, "serve", "--config", config], stderr=subprocess.PIPE, stdout=stdout)
        )
        lab.callback(process.kill)
        while (line := json.loads(process.stderr.readline()))["event"] != "listening":
            process.admin_url = line["url"]
        url = line["url"]
        http = lab.enter_context(httpx.Client(trust_env=False, timeout=20, headers={"X-Request-Id": "x" * 4000}))
        eventually(lambda: http.get(url.replace("/mcp", "/readyz")).is_success)
        for _ in range(CALLS):
            assert "result" in http.post(url, json=rpc("tools/call", {"name": "echo"})[0]).json()
        assert http.get(url.replace("/mcp", "/healthz")).is_success
        return process

    return start


def test_each_audit_line_is_written_or_counted_once_the_reader_is_back(stalled):
    process = stalled(subprocess.DEVNULL)
    audited = 0
    while (line := json.loads(process.stderr.readline()))["event"] != "log_lines_dropped":
        audited += line["event"] == "tool_call"
    assert line["lines"] > 0
    assert audited + line["lines"] == CALLS


def test_sigterm_ends_it_and_standard_output_tells_what_was_lost(stalled):
    process = stalled(subprocess.PIPE)
    process.send_signal(signal.SIGTERM)
    assert process.wait(20) == 0
    written = process.stderr.read().rpartition(b"\n")[0].count(b'"tool_call"')
    assert written + json.loads(process.stdout.read())["lines"] == CALLS + 1  # and the line `stopping`


def test_exit_code_tells_when_no_output_can(stalled):
    reader, writer = os.pipe()
    os.close(reader)
    process = stalled(writer)
    os.close(writer)
    process.send_signal(signal.SIGTERM)
    assert process.wait(20) == 3


def test_metrics_tell_of_the_backlog_while_the_log_cannot(stalled):
    process = stalled(subprocess.DEVNULL, admin={"port": 0})
    lines = httpx.get(f"{process.admin_url}/metrics", trust_env=False).text.splitlines()
    metrics = dict(line.rsplit(" ", 1) for line in lines)
    assert 200_000 < float(metrics["bundlegate_log_backlog_bytes"]) <= 300_000
    assert 0 < float(metrics["bundlegate_log_lines_dropped_total"]) < CALLS


@pytest.mark.parametrize("unbuffered", ["", "1"], ids=["buffered", "unbuffered"])
def test_lines_that_a_full_disk_refused_are_told_of_once_it_has_room(lab, unbuffered):
    gateway = lab.gateway(lab.service(manifest(tool())).bundle(), env={"PYTHONUNBUFFERED": unbuffered})
    unlimited = resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (1, unlimited[1]))
    for _ in range(5):
        assert not gateway.call("echo")["isError"]
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, unlimited)
    gateway.call("echo")
    (notice,) = eventually(lambda: gateway.events("log_lines_dropped"))
    assert notice["lines"] + len(gateway.events("tool_call")) == 6
