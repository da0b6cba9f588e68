"""The start and the end of `serve --stdio`, its ports, and its hold on standard output."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.outside.servers import running
from tests.support.gateway import ERAS, LEGACY, text_of
from tests.support.stdio import GATEWAY, StdioGateway, configuration_file, hello, listening_addresses, message
from tests.support.waiting import eventually, free_port

NOISY_GATEWAY = """
import atexit, os, signal
from bundlegate.cli.main import main

def make_noise(*_):
    print("a library prints", flush=True)
    os.system("echo a child prints; cat")

signal.signal(signal.SIGUSR1, make_noise)
atexit.register(print, "a library prints at the exit")
main()
"""


def children_of(pid):
    return [int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_no_port_is_opened_whatever_the_file_says(start):
    gateway = start(host="0.0.0.0", port=free_port()).greet(LEGACY)
    assert "echo" in gateway.names()
    assert listening_addresses(gateway.process.pid) == []


def test_two_gateways_of_one_file_each_have_an_admin_port_on_loopback(start):
    admin = {"host": "0.0.0.0", "port": free_port(), "token": "the-operators-token"}
    first, second = (start(admin=admin).greet(LEGACY) for _ in range(2))
    urls = [eventually(lambda it=each: it.events("admin_listening"))[0]["url"] for each in (first, second)]

    assert urls[0] == f"http://127.0.0.1:{admin['port']}" != urls[1]
    assert (len(first.events("admin_port_taken")), len(second.events("admin_port_taken"))) == (0, 1)
    for gateway, url in zip((first, second), urls, strict=True):
        assert "echo" in gateway.names()
        assert listening_addresses(gateway.process.pid) == ["0100007F"]
        with httpx.Client(headers={"Authorization": f"Bearer {admin['token']}"}, trust_env=False) as http:
            assert http.get(f"{url}/status").json()["bundles"][0]["id"] == "test"


def test_stray_output_goes_to_standard_error_and_a_child_reads_no_message(lab, service):
    command = (sys.executable, "-c", NOISY_GATEWAY)
    gateway = StdioGateway(lab, configuration_file(lab, service.bundle()), command=command).greet(LEGACY)
    gateway.process.send_signal(signal.SIGUSR1)
    eventually(lambda: "a child prints" in gateway.log)
    assert "echo" in gateway.names()
    assert gateway.end() == []
    assert re.findall("a library prints.*", gateway.log) == ["a library prints", "a library prints at the exit"]


@pytest.mark.parametrize("ending", ["input", "signal"])
def test_programs_and_workers_end_with_the_gateway(lab, service, ending):
    shop = {"id": "shop", "namePrefix": "shop_", "command": running.shop_command("mcp2")}
    gateway = StdioGateway(lab, configuration_file(lab, service.bundle(), shop)).greet(LEGACY)
    assert not gateway.call("shop_quote", item="tea")["result"]["isError"]
    gateway.response("ping", {"padding": "x" * 1_000_000})
    children = children_of(gateway.process.pid)
    commands = b" ".join(Path(f"/proc/{pid}/cmdline").read_bytes() for pid in children)
    assert b"shop.py" in commands
    assert b"worker_process" in commands

    gateway.process.stdin.close() if ending == "input" else gateway.process.terminate()
    assert gateway.process.wait(30) == 0
    eventually(lambda: not any(map(is_running, children)))


@pytest.mark.parametrize("version", ERAS)
def test_at_a_signal_a_read_is_cancelled_and_a_sent_write_is_finished(start, service, version):
    gateway = start().greet(version)
    for name in ("slow_read", "slow_write"):
        gateway.ask("tools/call", {"name": name}, name)
    eventually(lambda: len(service.calls) == 2)
    gateway.process.terminate()
    eventually(lambda: gateway.events("tool_call"))
    service.release.set()

    assert gateway.process.wait(30) == 0
    outcomes = {line["tool"]: line["outcome"] for line in gateway.events("tool_call")}
    assert outcomes == {"slow_read": "cancelled", "slow_write": "ok"}


def test_endless_read_does_not_outlast_the_input_for_long(start, service):
    gateway = start().greet(LEGACY)
    gateway.ask("tools/call", {"name": "slow_read"})
    eventually(lambda: service.calls)
    assert gateway.end() == []
    assert [line["outcome"] for line in gateway.events("tool_call")] == ["cancelled"]


def test_gateway_ends_when_its_output_is_closed(lab, service):
    command = [*GATEWAY, "serve", "--stdio", "--config", configuration_file(lab, service.bundle())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        lab.callback(process.kill)
        process.stdout.close()
        process.stdin.write(json.dumps(message("ping")).encode() + b"\n")
        assert process.wait(30) == 0


@pytest.mark.parametrize("version", ERAS)
def test_file_of_requests_gets_all_its_responses(lab, service, tmp_path, version):
    call = message("tools/call", {"name": "echo", "arguments": {"a": 1}}, version=version)
    (tmp_path / "in").write_text("\n".join(map(json.dumps, [*hello(version), call])), encoding="utf-8")
    command = [*GATEWAY, "serve", "--stdio", "--config", configuration_file(lab, service.bundle())]
    with (tmp_path / "in").open("rb") as requests, (tmp_path / "out").open("wb") as responses:
        subprocess.run(command, stdin=requests, stdout=responses, check=True, timeout=60)

    greeting, response = map(json.loads, (tmp_path / "out").read_bytes().splitlines())
    assert greeting["id"] == "hello"
    assert json.loads(text_of(response["result"])) == {"a": 1}


def test_first_list_has_an_optional_program_that_is_slow_to_start_although_another_is_missing(lab):
    slow = {"id": "slow", "command": ["sh", "-c", 'sleep 2; exec "$@"', "sh", *running.shop_command("mcp2")]}
    bundles = [each | {"optional": True} for each in (slow, {"id": "missing", "command": ["/no/such/program"]})]
    assert "quote" in StdioGateway(lab, configuration_file(lab, *bundles)).greet(LEGACY).names()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--stdio", "--config", "-"], "standard input carries MCP"),
        (["--stdio", "--mcp", "http://127.0.0.1:9/mcp", "--port", "0"], "opens no port"),
        (["--view", "/a", "--mcp", "http://127.0.0.1:9/mcp"], "goes with --stdio"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, words):
    ended = subprocess.run([*GATEWAY, "serve", *options], input="", capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert words in ended.stderr
