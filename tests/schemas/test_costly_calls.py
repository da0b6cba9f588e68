"""Large and costly arguments, sent through a real gateway."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.gateway import text_of
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.waiting import eventually

SCALARS = [{"type": name} for name in ("string", "integer", "number", "boolean", "null")]
ANY = {"$ref": "#/$defs/any"}
ANY_JSON = {"anyOf": [*SCALARS, {"type": "array", "items": ANY}, {"type": "object", "additionalProperties": ANY}]}
RECORD = {"id": 7, "name": "a name", "tags": ["a", "b"], "address": {"city": "Seoul", "position": [37.5, 127.0]}}
ORDINARY = {
    "table": ({"items": {"items": {"anyOf": SCALARS}}}, [[1, "a", None, True, 2.5] * 2] * 1000),
    "integers": ({"items": {"type": "integer", "minimum": 0, "maximum": 99_999}}, list(range(10_000))),
    "records": (ANY, [RECORD] * 500),
    "text": ({"pattern": "^((?!<script).)*$"}, "plain text " * 500),
}


def taking(name, schema):
    return tool(name, inputSchema={"type": "object", "properties": {"a": schema}, "$defs": {"any": ANY_JSON}})


def test_ordinary_calls_that_take_many_steps_to_check_are_sent(lab):
    service = lab.service(manifest(*(taking(name, schema) for name, (schema, _) in ORDINARY.items())))
    gateway = lab.gateway(service.bundle())
    for name, (_, value) in ORDINARY.items():
        assert not gateway.call(name, {"a": value}).get("isError"), name
        assert json.loads(service.calls[-1].body) == {"a": value}
    assert "a does not match" in text_of(gateway.call("text", {"a": "plain text " * 500 + "<script"}))


def test_call_that_reaches_a_cap_is_refused_by_its_name_and_the_next_is_judged(lab):
    service = lab.service(manifest(taking("match", {"pattern": r"^(a|aa)+\1$"})))
    gateway = lab.gateway(service.bundle(), limits={"maxWorkerMillis": 1000})
    assert "1000 ms of CPU time to process (limits.maxWorkerMillis)" in text_of(
        gateway.call("match", {"a": "a" * 80 + "!"})
    )
    assert not service.calls
    assert not gateway.call("match", {"a": "aaaa"}).get("isError")


def test_reply_that_reaches_a_cap_is_not_called_a_mismatch_and_says_that_the_tool_ran(lab):
    service = lab.service(manifest(tool("give", outputSchema={"type": "string", "pattern": r"^(a|aa)+\1$"})))
    service.routes["/tools/give"] = Answer(f'"{"a" * 80}!"'.encode())
    said = text_of(lab.gateway(service.bundle(), limits={"maxWorkerMillis": 100}).call("give"))
    assert said.startswith("The tool ran (HTTP 200), but its reply could not be checked, because it takes over 100 ms")


def workers_of(gateway):
    lists = Path(f"/proc/{gateway.process.pid}/task").glob("*/children")
    return [int(pid) for each in lists for pid in each.read_text().split()]


@pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="needs Linux's list of child processes")
def test_valid_call_is_answered_while_a_large_invalid_one_is_being_judged(lab):
    service = lab.service(manifest(taking("numbers", {"items": {"type": "integer", "minimum": 0}})))
    gateway = lab.gateway(service.bundle())
    with ThreadPoolExecutor() as pool:
        large = pool.submit(gateway.call, "numbers", {"a": [*[123_456] * 2_000_000, -1]})
        # The worker that has the large call is paused, so that call cannot end before the other one.
        [worker] = eventually(lambda: workers_of(gateway))
        os.kill(worker, signal.SIGSTOP)
        try:
            assert not gateway.call("numbers", {"a": [1] * 95_000}).get("isError")
            assert not large.done()
        finally:
            os.kill(worker, signal.SIGCONT)
        assert "a[2000000] is less than the minimum of 0" in text_of(large.result())
