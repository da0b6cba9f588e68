"""How long a large value of each shape, or a change in a large document, makes other callers wait."""

import json
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from bench.load import Job, request_for, wait_until_idle
from bench.mixed import is_limit, mixed_gateway, post, start_sources, with_value
from bench.rig import Rig, Server
from bench.scale import slowest_call
from bench.servers import gateway
from bench.sizes import decimals, rows
from tests.support.gateway import rpc

_BYTES = 14_000_000


class Shape(NamedTuple):
    request: bytes
    outcome: str = "served"
    other_call: bytes | None = None
    """What the other caller sends meanwhile, if that is not the usual small call."""


def _call(name: str, **arguments: object) -> dict:
    return rpc("tools/call", {"name": name, "arguments": arguments})[0]


def _shapes(rig: Rig) -> dict[str, Shape]:
    numbers = json.dumps(decimals(rig.scaled(_BYTES)))
    invalid = numbers[:-1] + ',"no number"]'
    keys = "{" + ",".join(f'"k{number}":1' for number in range(rig.scaled(1_000_000))) + "}"
    call, in_meta = _call("service_work", value="VALUE"), _call("service_work")
    in_meta["params"]["_meta"] = {"example.com/numbers": "VALUE"}
    shapes = {
        "arguments, decimals": Shape(with_value(call, numbers)),
        "arguments in a batch of one": Shape(with_value([call], numbers)),
        "arguments that are invalid": Shape(with_value(call, invalid), "invalid"),
        "the same, while the other calls have 190 KB": Shape(
            with_value(call, invalid), "invalid", with_value(call, json.dumps(decimals(190_000)))
        ),
        "arguments with a million keys": Shape(with_value(call, keys)),
        "a request's `_meta`": Shape(with_value(in_meta, numbers)),
    }

    def add_reply(label: str, tool: str, text: str, outcome: str = "served") -> None:
        file = rig.write(f"shape-{len(shapes)}", text).name
        shapes[label] = Shape(json.dumps(_call(tool, reply=file)).encode(), outcome)

    valid = rows(rig.scaled(_BYTES))
    values = {
        "rows under `outputSchema`": ("checked", valid, "served"),
        "rows that are invalid": ("checked", valid[:-2] + ',{"id":"no number"}]}', "invalid"),
        "an array": ("work", numbers, "served"),
        "a million keys": ("checked", keys[:-1] + ',"rows":[]}', "served"),
    }
    for label, (tool, text, outcome) in values.items():
        add_reply(f"a Tool Service's reply, {label}", f"service_{tool}", text, outcome)
    for label in ("an array", "a million keys"):
        add_reply(f"a REST service's reply, {label}", "rest_work", values[label][1])
    for label, (tool, text, outcome) in values.items():
        result = f'{{"content":[],"structuredContent":{text}}}'
        add_reply(f"an MCP server's `structuredContent`, {label}", f"stateless_{tool}", result, outcome)
    result = f'{{"content":[],"_meta":{{"example.com/numbers":{numbers}}}}}'
    add_reply("a Tool Service's streamed result, `_meta`", "streamed_work", result)
    for label, kind in (("Streamable HTTP", "sessions"), ("HTTP+SSE", "sse"), ("stdio", "stdio_sessions")):
        add_reply(f"an MCP server's `_meta`, over {label}", f"{kind}_work", result)
    return shapes


def _cell(server: Server, shape: Shape, repeats: int, is_baseline: bool) -> str:
    other_call = (shape.other_call, {"Content-Type": "application/json"}) if shape.other_call else None
    runs = []
    for _ in range(repeats):
        server.usage.reset_peak()
        before = server.cpu_seconds()
        with ThreadPoolExecutor() as pool:
            reply = pool.submit(post, server, shape.request, {})
            slowest = slowest_call(server, *other_call or request_for(server, Job()), reply)
        runs.append((slowest * 1000, (server.cpu_seconds() - before) * 1000, server.peak_megabytes()))
    outcome = reply.result().outcome()
    if outcome != shape.outcome and not is_limit(outcome):
        if not is_baseline:
            raise SystemExit(f"The outcome of {shape.request[:200]} should have been `{shape.outcome}`: {outcome}")
        outcome = "wrong"
    slowest, millis, megabytes = map(statistics.median, zip(*runs, strict=True))
    return f"**{slowest:,.0f} ms**, {millis:,.0f} ms, {megabytes:,.0f} MB, {outcome}"


def shape_rows(rig: Rig, pythons: list[str], repeats: int) -> list[list[str]]:
    shapes, bundles, columns = _shapes(rig), [rig.bundle(), *start_sources(rig)[1].values()], []
    for python in pythons:
        server = mixed_gateway(rig, bundles, python=python)
        warm_up = shapes["the same, while the other calls have 190 KB"]
        for request in (warm_up.request, warm_up.other_call):
            post(server, request, {})
        wait_until_idle(server)
        columns.append([_cell(server, shape, repeats, python != pythons[0]) for shape in shapes.values()])
        server.process.kill()
    return [list(row) for row in zip(shapes, *columns, strict=True)]


def _shared_body(operations: int, max_length: int) -> str:
    fields = {f"field{n}": {"type": "string", "maxLength": 100, "description": f"The field {n}."} for n in range(40)}
    fields["field0"]["maxLength"] = max_length
    body = {"required": True, "content": {"application/json": {"schema": {"type": "object", "properties": fields}}}}
    operation = {
        "requestBody": {"$ref": "#/components/requestBodies/shared"},
        "responses": {"200": {"description": ""}},
    }
    paths = {
        f"/things{n}": {"post": {"operationId": f"make_thing_{n}", "summary": f"Makes the thing {n}.", **operation}}
        for n in range(operations)
    }
    components = {"requestBodies": {"shared": body}}
    return json.dumps(
        {"openapi": "3.1.0", "info": {"title": "t", "version": "1"}, "paths": paths, "components": components}
    )


def shared_body_row(rig: Rig, python: str) -> list[str]:
    """The measurement lasts until the gateway is idle again, because it compares the two lists after it serves one."""
    operations = rig.scaled(9000)
    rig.write("shared.json", _shared_body(operations, 100))
    bundle = {"id": "shared", "openapiUrl": f"{rig.origin}/shared.json", "include": ["*"]}
    server = gateway(rig, python=python, bundles=[rig.bundle(), bundle], refreshIntervalMillis=3_600_000)
    wait_until_idle(server)
    changed, before = _shared_body(operations, 99), server.cpu_seconds()

    def change() -> None:
        rig.write("shared.json", changed)
        server.refresh("shared")
        wait_until_idle(server, seconds=0.3, share=0.25)  # the other caller's calls take less than that share

    with ThreadPoolExecutor() as pool:
        slowest = slowest_call(server, *request_for(server, Job()), pool.submit(change))
    if server.log.read_text().count('"manifest_adopted"') != 3:
        raise SystemExit("The change of the shared body was not adopted.")
    row = [f"{server.cpu_seconds() - before:.2f}", f"{server.peak_megabytes():,.0f}", f"{slowest * 1000:,.0f}"]
    server.process.kill()
    return row


def worker_start_rows(rig: Rig) -> Iterator[list[str]]:
    """The call is large enough to need a worker, so the two rows differ by the worker's start."""
    server = gateway(rig, bundles=[start_sources(rig)[1]["service"]])
    request = with_value(_call("service_work", value="VALUE"), json.dumps(decimals(1_200_000)))
    post(server, json.dumps(_call("service_work")).encode(), {})
    wait_until_idle(server)
    yield ["before any large call", "", "", f"{server.usage.megabytes():.0f}"]
    for label in ("the first call of 1.2 MB, which starts a worker", "the next one"):
        before, started = server.cpu_seconds(), time.perf_counter()
        reply = post(server, request, {})
        seconds = (server.cpu_seconds() - before, time.perf_counter() - started)
        if reply.outcome() != "served":
            raise SystemExit(f"A large call failed: {reply.outcome()}")
        yield [label, *(f"{each * 1000:.0f}" for each in seconds), f"{server.usage.megabytes():.0f}"]
    server.process.kill()
