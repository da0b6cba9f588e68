"""Calls of typed functions, directly and through a gateway."""

import asyncio
import functools
import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from bundlegate.toolservice import Raw, Service, ToolError, report_progress, request_headers
from tests.support.gateway import text_of
from tests.support.waiting import eventually
from tests.toolservice.programs import bundle_at
from tests.toolservice.test_service import JSON, client_of


class Colour(Enum):
    RED = "빨강"


class Grade(IntEnum):
    FIRST = 1


@dataclass
class Line:
    price: Annotated[Decimal, Field(gt=0, decimal_places=2)]
    colour: Colour = Colour.RED


class Card(BaseModel):
    model_config = ConfigDict(strict=True, alias_generator=to_camel)
    kind: Literal["card"]
    valid_until: date


class Cash(BaseModel):
    kind: Literal["cash"]


class Till(Cash):
    combination: str


class Tree(BaseModel):
    branches: list["Tree"] = []


UUID_TEXT = "12345678-1234-5678-1234-567812345678"
CARD = '{"kind":"card","validUntil":"2027-01-02"}'
# The type, the JSON that is sent, what the function gets, and the JSON that comes back if it is another.
TYPES = {
    "whole": (int, "3000.0", 3000, "3000"),
    "large": (int, "12345678901234567.0", 12345678901234567, "12345678901234567"),
    "float": (float, "2.50", 2.5, "2.5"),
    "decimal": (Decimal, "12345678901234567.10", Decimal("12345678901234567.10"), '"12345678901234567.10"'),
    "decimal_text": (Decimal, '"0.10"', Decimal("0.10"), None),
    "date": (date, '"2027-01-02"', date(2027, 1, 2), None),
    "datetime": (datetime, '"2027-01-02T03:04:05"', datetime(2027, 1, 2, 3, 4, 5), None),
    "time": (time, '"03:04:05"', time(3, 4, 5), None),
    "duration": (timedelta, '"P2D"', timedelta(2), None),
    "uuid": (UUID, f'"{UUID_TEXT}"', UUID(UUID_TEXT), None),
    "enum": (Colour, '"빨강"', Colour.RED, None),
    "lines": (list[Line], '[{"price":1.10}]', [Line(Decimal("1.10"))], '[{"price":"1.10","colour":"빨강"}]'),
    "union": (
        Annotated[Card | Cash, Field(discriminator="kind")],
        CARD,
        Card(kind="card", validUntil=date(2027, 1, 2)),
        None,
    ),
    "nothing": (Cash | None, "null", None, None),
    "pair": (tuple[str, int], '["a",1]', ("a", 1), None),
    "set": (set[int], "[1]", {1}, None),
    "anything": (dict[str, Any], '{"a":[2.50,null]}', {"a": [2.5, None]}, '{"a":[2.5,null]}'),
    "keys": (dict[Grade, str], '{"1":"a"}', {Grade.FIRST: "a"}, None),
    "list": (list, "[1]", [1], None),
}
service = Service("test")
got = {}


def echoing(name, hint):
    @service.tool(name=name)
    def echo(value: hint) -> hint:
        """Gives it back."""
        got[name] = value
        return value


for name, (hint, *_) in TYPES.items():
    echoing(name, hint)


def passing_through(function):
    return functools.wraps(function)(lambda **arguments: function(**arguments))


@service.tool
@passing_through
async def decorated(rate: Decimal = Decimal("0.5"), seen: list[int] = []) -> str:  # noqa: B006
    """Has defaults."""
    seen.append(1)
    await report_progress(1)
    return f"{rate} {seen} {request_headers.get()[b'x-request-id'].decode()}"


@service.tool
def ending(how: str) -> Cash:
    """Ends in one of several ways."""
    if how == "refusal":
        raise ToolError("다른 값을 보내세요.")
    return {
        "dict": lambda: {"kind": "cash", "combination": "1234"},
        "subclass": lambda: Till(kind="cash", combination="1234"),
        "raw": lambda: Raw(b'{"kind":"cash"}'),
        "misfit": lambda: {"kind": "1234"},
        "crash": lambda: int("a private word"),
        "stop": lambda: next(iter(())),
        "exit": sys.exit,
    }[how]()


@service.tool
def tree() -> Tree:
    """Contains itself."""
    return Tree(branches=[Tree()])


@pytest.fixture(scope="module")
def http():
    with client_of(service.app()) as client:
        yield client


@pytest.fixture(scope="module")
def gateway(module_lab, http):
    return module_lab.gateway(bundle_at(str(http.base_url).rstrip("/")))


def test_manifest_of_all_these_types_has_no_warning():
    assert service.warnings() == []


@pytest.mark.parametrize("name", TYPES)
def test_value_arrives_as_its_type_and_returns_as_its_schema_says(gateway, name):
    _, sent, value, returned = TYPES[name]
    params = f'{{"name":"{name}","arguments":{{"value":{sent}}}}}'
    body = f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}'
    result = gateway.http.post(gateway.url, content=body, headers=JSON).json()["result"]
    assert (text_of(result), result.get("isError", False)) == (returned or sent, False)
    assert got[name] == value
    assert type(got[name]) is type(value)


def test_result_may_contain_its_own_type(gateway):
    assert gateway.call("tree")["structuredContent"] == {"branches": [{"branches": []}]}


def test_defaults_are_fresh_in_each_call_of_a_decorated_function(gateway):
    assert [text_of(gateway.call("decorated", headers={"X-Request-Id": "r"})) for _ in range(2)] == ["0.5 [1] r"] * 2


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("date", {"value": "2027-02-30"}, "value: Input should be a valid date"),
        ("lines", {"value": [{"price": 0.001}]}, "value[0].price: Decimal input should have no more than 2"),
        ("whole", {}, "value: Field required"),
        ("whole", {"value": 1, "field0": 2}, "field0: Extra inputs"),
        ("set", {"value": ["a"] * 30}, "; and more"),
        ("ending", {"how": "refusal"}, "다른 값을 보내세요."),
    ],
)
def test_refusal_says_what_to_change(http, name, arguments, words):
    reply = http.post(f"/tools/{name}", json=arguments)
    assert reply.status_code == 400
    assert words in reply.json()["error"]


@pytest.mark.parametrize("how", ["dict", "subclass", "raw"])
def test_result_has_only_the_declared_fields(http, how):
    assert http.post("/tools/ending", json={"how": how}).json() == {"kind": "cash"}


@pytest.mark.parametrize(
    ("how", "words"),
    [("misfit", "does not fit"), ("crash", "a private word"), ("stop", "StopIteration"), ("exit", "SystemExit")],
)
def test_failure_is_told_only_to_the_log(http, capfd, how, words):
    reply = http.post("/tools/ending", json={"how": how})
    assert (reply.status_code, reply.json()) == (500, {"error": "Internal error."})
    assert words in json.loads(capfd.readouterr().err)["message"]


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit])
def test_async_function_that_exits_or_awaits_a_cancelled_task_has_failed(capfd, read_only, error):
    failing = Service("test")

    @failing.tool(read_only=read_only)
    async def fail() -> bool:
        """Fails."""
        raise error

    with client_of(failing.app()) as http:
        assert [http.post("/tools/fail", json={}).json() for _ in range(2)] == [{"error": "Internal error."}] * 2
    assert f"the function raised {error.__name__}" in capfd.readouterr().err


def test_plain_function_that_has_used_up_its_threads_blocks_no_other():
    busy, entered, release = Service("test"), [], threading.Event()

    @busy.tool(threads=2)
    def slow() -> bool:
        """Waits."""
        entered.append(1)
        return release.wait(30)

    @busy.tool
    def quick() -> int:
        """Counts."""
        return len(entered)

    with client_of(busy.app()) as client, ThreadPoolExecutor(3) as callers:
        calls = [callers.submit(client.post, "/tools/slow", json={}) for _ in range(3)]
        eventually(lambda: len(entered) == 2)
        assert client.post("/tools/quick", json={}).json() == 2
        release.set()
        assert [call.result().json() for call in calls] == [True] * 3


def test_plain_read_stops_at_its_next_report_once_its_caller_has_gone():
    reads, stopped = Service("test"), threading.Event()

    @reads.tool(read_only=True)
    def long() -> None:
        """Goes on."""
        try:
            for step in range(1000):
                report_progress(step)
                stopped.wait(0.02)
        except asyncio.CancelledError:
            stopped.set()

    with client_of(reads.app()) as client:
        with socket.create_connection(("127.0.0.1", client.base_url.port), 30) as caller:
            head = "Host: localhost\r\nContent-Type: application/json\r\nAccept: text/event-stream\r\nContent-Length: 2"
            caller.sendall(f"POST /tools/long HTTP/1.1\r\n{head}\r\n\r\n{{}}".encode())
            assert caller.recv(100).startswith(b"HTTP/1.1 200")
        assert stopped.wait(20)


def test_function_stays_callable_in_a_unit_test():
    async def use():
        await report_progress(1)
        report_progress(2)
        return ending("dict")["kind"]

    assert asyncio.run(use()) == "cash"
