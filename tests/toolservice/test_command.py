import json
import socket
import sys

import pytest

from bundlegate.toolservice import Service


@pytest.fixture
def run(monkeypatch, capfd):
    def run(service, *arguments, **options):
        monkeypatch.setattr(sys, "argv", ["tools.py", *arguments])
        with pytest.raises(SystemExit) as ended:
            service.run(**options)
        return ended.value.code, *capfd.readouterr()

    monkeypatch.delenv("TOOL_SERVICE_KEY", raising=False)
    monkeypatch.delenv("PORT", raising=False)
    return run


@pytest.fixture
def taken_port():
    """So that no test goes on to serve."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        yield taken.getsockname()[1]


def ping() -> str:
    """살아 있는지 확인합니다."""
    return "pong"


def test_manifest_is_printed_as_it_is_served(run):
    service = Service("test")
    service.tool(ping)
    code, printed, _ = run(service, "--manifest")
    assert (code, json.loads(printed)) == (0, json.loads(service.manifest()))
    assert "살아 있는지" in printed


def test_mistake_stops_the_start_without_a_traceback(run):
    service = Service("test")
    service.tool(ping, name="a b")
    code, printed, told = run(service)
    assert (code, printed) == (1, "")
    assert told.startswith(f"Error: the service cannot start.\n{__file__}:")


@pytest.mark.parametrize(
    ("arguments", "key", "words"),
    [
        (["--host", "0.0.0.0"], None, "Set TOOL_SERVICE_KEY, or pass --no-key"),
        (["--host", "0.0.0.0", "--no-key"], None, "already in use"),
        (["--host", "0.0.0.0"], "a-key", "already in use"),
        ([], " ", "the key is empty"),
    ],
)
def test_service_is_not_left_open_by_accident(run, taken_port, arguments, key, words):
    code, _, told = run(Service("test"), *arguments, port=taken_port, key=key)
    assert code == 1
    assert words in told


def test_warning_is_logged_at_the_start(run, taken_port):
    service = Service("test")
    service.tool(ping, name="a.b")
    line = json.loads(run(service, port=taken_port)[2].splitlines()[0])
    assert (line["event"], line["tool"], line["rule"]) == ("tool_warning", "a.b", "unportable-name")
