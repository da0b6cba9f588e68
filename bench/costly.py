"""The costliest pairs of schema and arguments that are known, and ordinary ones that only look costly."""

import json
import random
from collections.abc import Callable, Iterator

from bench.mixed import is_limit, post, with_value
from bench.rig import Rig, Server
from tests.support.gateway import rpc
from tests.support.manifests import manifest, tool

SIZE = 64 * 1024 - 200
WORKER_MILLIS = 1000
"""This is a tenth of the default, so that the requests which reach the cap do not take minutes together."""
Maker = Callable[[int], str]
"""It makes the JSON text of a value of about that many bytes."""


def items(make: Callable[[int], object], brackets: str = "[]") -> Maker:
    def text(size: int) -> str:
        parts = []
        while (size := size - len(part := str(make(len(parts)))) - 1) > 0:
            parts.append(part)
        return brackets[0] + ",".join(parts) + brackets[1]

    return text


def letters(alphabet: str) -> Maker:
    return lambda size: '"' + "".join(random.Random(1).choices(alphabet, k=size - 3)) + '!"'


def repeated(item: str, count: int) -> Maker:
    """The array has `count` items at SIZE, and more in proportion."""
    return lambda size: "[" + ",".join([item] * (count * size // SIZE)) + "]"


def doubled(times: int) -> dict:
    links = {f"d{n}": {"allOf": [{"$ref": f"#/properties/a/$defs/d{n + 1}"}] * 2} for n in range(times)}
    return {"items": {"$ref": "#/properties/a/$defs/d0"}, "$defs": links | {f"d{times}": {"minimum": 0}}}


TINY, COUNT = items(lambda n: f"{n + 1}e-390"), items(lambda n: n)
ENUM = {"items": {"enum": list(range(2, 502))}}
FORMS = [{"required": [f"a{n}"]} for n in range(50)]
NAMES = {f"name{n}x": {"type": "integer"} for n in range(500)}
SELF = {"$ref": "#/properties/a"}
SCALARS = [{"type": name} for name in ("string", "integer", "number", "boolean", "null")]
ANY_JSON = {"anyOf": [*SCALARS, {"type": "array", "items": SELF}, {"type": "object", "additionalProperties": SELF}]}
ORDINARY: dict[str, tuple[dict, Maker]] = {
    "a table of 1,000 by 10 cells, each an `anyOf` of five types": (
        {"items": {"items": {"anyOf": SCALARS}}},
        repeated('["text",12,1.5,true,null,"more",3456,0.25,false,null]', 1000),
    ),
    "10,000 bounded integers": (
        {"items": {"type": "integer", "minimum": 0, "maximum": 65535}},
        repeated("8080", 10_000),
    ),
    "500 records under a recursive schema for any JSON": (
        ANY_JSON,
        repeated('{"id":7,"name":"a name","tags":["a","b"],"owner":{"id":1,"active":true,"team":null}}', 500),
    ),
    "5 KB under `^((?!<script).)*$`": (
        {"pattern": "^((?!<script).)*$"},
        lambda size: json.dumps("<p>Hi</p> " * (500 * size // SIZE)),
    ),
}
"""At their first size these must be served."""
COSTLY: dict[str, tuple[dict, Maker]] = {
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
INVALID = ("all wrong", "nested repeats", "many states", "lookahead", "backreference", "unknown names")
"""The arguments of a case whose name ends in one of these are invalid."""
CASES = ORDINARY | COSTLY
_WARM_UP = {"pattern": r"^(a)\1"}  # only a worker can match a backreference


def _outcome(server: Server, name: str, value: str) -> str:
    return post(
        server, with_value(rpc("tools/call", {"name": name, "arguments": {"a": "VALUE"}})[0], value), {}
    ).outcome()


def _cell(server: Server, number: int, size: int) -> str:
    case = list(CASES)[number]
    value = CASES[case][1](size)
    _outcome(server, "warm_up", json.dumps("a" * len(value)))  # this replaces a worker that has reached its cap
    server.usage.reset_peak()
    before = server.cpu_seconds()
    outcome = _outcome(server, f"case_{number}", value)
    cell = f"{(server.cpu_seconds() - before) * 1000:,.0f} ms, {server.peak_megabytes():.0f} MB, {outcome}"
    may_reach_a_limit = case in COSTLY or size > SIZE
    if outcome != ("invalid" if case.endswith(INVALID) else "served") and not (may_reach_a_limit and is_limit(outcome)):
        raise SystemExit(f"The outcome of {case} is wrong: {outcome}")
    return cell


def cost_rows(rig: Rig) -> Iterator[list[str]]:
    schemas = {f"case_{number}": schema for number, (schema, _) in enumerate(CASES.values())} | {"warm_up": _WARM_UP}
    tools = [tool(name, inputSchema={"type": "object", "properties": {"a": each}}) for name, each in schemas.items()]
    url = rig.publish("costly.json", manifest(*tools, bundle_id=rig.manifest["bundleId"]))
    limits = {"maxWorkerMillis": rig.scaled(WORKER_MILLIS, least=300)}
    strict, lenient = (rig.gateway({"manifestUrl": url, "lenientArguments": on}, limits=limits) for on in (False, True))
    sizes = (SIZE,) if rig.smoke else (SIZE, 10 * SIZE, 100 * SIZE)
    for number, case in enumerate(CASES):
        yield [case, *(_cell(lenient if "to mend" in case else strict, number, size) for size in sizes)]
