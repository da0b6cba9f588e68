"""The worst requests that are known, at 64 KiB and at 10 and 100 times that, each sent to a gateway of its own."""

import json
import random
import statistics
from collections.abc import Callable, Iterator

import httpx

from bench.rig import Rig, Server
from tests.support.gateway import rpc
from tests.support.manifests import manifest, tool

SIZE = 64 * 1024 - 200
Maker = Callable[[int], str]


def items(make: Callable[[int], object], brackets: str = "[]") -> Maker:
    def text(size: int) -> str:
        parts = []
        while (size := size - len(part := str(make(len(parts)))) - 1) > 0:
            parts.append(part)
        return brackets[0] + ",".join(parts) + brackets[1]

    return text


def letters(alphabet: str) -> Maker:
    return lambda size: '"' + "".join(random.Random(1).choices(alphabet, k=size - 3)) + '!"'


def doubled(times: int) -> dict:
    links = {f"d{n}": {"allOf": [{"$ref": f"#/properties/a/$defs/d{n + 1}"}] * 2} for n in range(times)}
    return {"items": {"$ref": "#/properties/a/$defs/d0"}, "$defs": links | {f"d{times}": {"minimum": 0}}}


TINY, COUNT = items(lambda n: f"{n + 1}e-390"), items(lambda n: n)
ENUM = {"items": {"enum": list(range(2, 502))}}
FORMS = [{"required": [f"a{n}"]} for n in range(50)]
NAMES = {f"name{n}x": {"type": "integer"} for n in range(500)}
SELF = {"$ref": "#/properties/a"}
CASES: dict[str, tuple[dict, Maker]] = {
    "no schema, fractions": ({}, items(lambda _: "1.5")),
    "no schema, `{}`": ({}, items(lambda _: "{}")),
    "`uniqueItems`, `1e-390`": ({"uniqueItems": True}, TINY),
    "`uniqueItems`, integers with one hash": ({"uniqueItems": True}, items(lambda n: n * (2**61 - 1))),
    "`uniqueItems`, arrays": ({"uniqueItems": True}, items(lambda n: f"[[{n + 1}0],[0]]")),
    "`enum` of 500, all wrong": (ENUM, items(lambda _: 1)),
    "`enum` of 500, fractions": (ENUM, items(lambda _: "501.0")),
    "`integer`, `1e-390`": ({"items": {"not": {"type": "integer"}}}, TINY),
    "`multipleOf`, `1e400`": ({"items": {"multipleOf": 0.07}}, items(lambda _: "7e399")),
    "bounds, fractions": ({"items": {"minimum": 0.5, "maximum": 9.5}}, items(lambda _: "1.5")),
    "`oneOf` of 50, all wrong": ({"items": {"oneOf": FORMS}}, items(lambda _: "{}")),
    "`anyOf` of 50, the last right": ({"items": {"anyOf": [*FORMS, {}]}}, items(lambda _: "{}")),
    "fan-out of 2,048": (doubled(11), COUNT),
    "recursion in two branches": (
        {"anyOf": [{"items": SELF, "contains": False}, {"items": SELF}]},
        items(lambda _: "[" * 40 + "]" * 40),
    ),
    "`unevaluatedProperties`": (
        {"items": {"anyOf": [{"properties": {"b": {}}}] * 20, "unevaluatedProperties": False}},
        items(lambda _: '{"b":1}'),
    ),
    "pattern, nested repeats": ({"pattern": "^(a+)+$"}, letters("a")),
    "pattern, many states": ({"pattern": "a[ab]{1000}c"}, letters("ab")),
    "pattern, lookahead": ({"pattern": "(?=.*c)a"}, letters("ab")),
    "pattern, backreference": ({"pattern": r"^(a|aa)+\1$"}, letters("a")),
    "pattern, short strings": ({"items": {"pattern": r"\b[a-z]*\b"}}, items(lambda _: '"ab"')),
    "`patternProperties`": (
        {"patternProperties": {f"^{n}x": {} for n in range(50)}},
        items(lambda n: f'"{n}":1', "{}"),
    ),
    "unknown names": ({"properties": NAMES, "additionalProperties": False}, items(lambda n: f'"name{n}":1', "{}")),
    "undeclared names": ({"items": {"properties": NAMES}}, items(lambda n: f'{{"{n}":1}}')),
    "strings to mend": ({"items": {"type": "integer"}}, items(lambda _: '"1"')),
    "nulls to mend": ({"items": {"properties": {"b": {"type": "string"}}}}, items(lambda _: '{"b":null}')),
}


def _call(client: httpx.Client, server: Server, value: str) -> str:
    message, _ = rpc("tools/call", {"name": "costly", "arguments": {"a": "VALUE"}})
    body = json.dumps(message).replace('"VALUE"', value)
    reply = client.post(server.url, content=body, headers={"Content-Type": "application/json"})
    if "result" not in reply.json():
        return f"HTTP {reply.status_code}"
    return "limit" if "work limit" in reply.text else "invalid" if "Invalid arguments" in reply.text else "sent"


def _cell(client: httpx.Client, server: Server, value: str, rounds: int, idle_megabytes: float) -> str:
    times = []
    for _ in range(rounds):
        before = server.cpu_seconds()
        outcome = _call(client, server, value)
        times.append((server.cpu_seconds() - before) * 1000)
    return f"{statistics.median(times):,.0f} ms, {server.peak_megabytes() - idle_megabytes:.0f} MB, {outcome}"


def cost_rows(rig: Rig, rounds: int) -> Iterator[list[str]]:
    with httpx.Client(trust_env=False, timeout=60) as client:
        for name, (schema, make) in CASES.items():
            entry = tool("costly", inputSchema={"type": "object", "properties": {"a": schema}})
            url = rig.publish("costly.json", manifest(entry, bundle_id=rig.manifest["bundleId"]))
            server = rig.gateway({"manifestUrl": url, "lenientArguments": "to mend" in name})
            _call(client, server, "0")
            idle = server.peak_megabytes()
            sizes = ((SIZE, rounds), (10 * SIZE, 1), (100 * SIZE, 1))
            yield [name, *(_cell(client, server, make(size), times, idle) for size, times in sizes)]
            server.process.kill()
