"""Arguments and replies of 1 KB, 100 KB and 10 MB."""

import json
import random
from collections.abc import Iterator

from bench.load import Effort, Job, compare
from bench.rig import Rig, Server
from tests.support.manifests import manifest, tool

SIZES = {"1 KB": 1_000, "100 KB": 100_000, "10 MB": 10_000_000}
_WORDS = ["계약", "보험금", "청구서를", "접수했습니다.", "고객님의", "2027년", "서울특별시", "(확인", "필요)", "A-17\n"]
_ROW = {
    "type": "object",
    "properties": {"id": {"type": "integer"}, "name": {"type": "string"}, "price": {"type": "number", "minimum": 0}},
    "required": ["id", "name", "price"],
}
ROWS = {"type": "object", "properties": {"rows": {"type": "array", "items": _ROW}}, "required": ["rows"]}
_WITHOUT_OUTPUT_SCHEMAS = ("MCP Toolbox", "FastMCP", "bare ASGI")


def korean_text(size: int) -> str:
    return " ".join(random.Random(size).choices(_WORDS, k=size // 11))


def decimals(size: int) -> list[float]:
    chance = random.Random(size)
    return [round(chance.uniform(0, 100_000), 2) for _ in range(size // 10)]


def rows(size: int) -> str:
    chance = random.Random(size)
    made = [
        {"id": number, "name": chance.choice(_WORDS[:4]), "price": round(chance.uniform(0, 10_000), 2)}
        for number in range(size // 48)
    ]
    return json.dumps({"rows": made}, ensure_ascii=False, separators=(",", ":"))


def sized_manifest() -> dict:
    def taking(name: str, schema: dict) -> dict:
        return tool(name, inputSchema={"type": "object", "properties": {"value": schema}, "required": ["value"]})

    tools = [taking("text", {"type": "string"}), taking("decimals", {"type": "array", "items": {"type": "number"}})]
    for size in SIZES.values():  # FastMCP would rename a tool that has a hyphen in its name
        tools += [tool(f"reply_{size}"), tool(f"reply_checked_{size}", outputSchema=ROWS)]
    return manifest(*tools)


def _jobs(rig: Rig, size: int) -> Iterator[tuple[str, Job]]:
    length, connections = rig.scaled(size, least=1000), 32 if size < 10_000 else 8
    text = rows(length)
    for name in (f"reply_{size}", f"reply_checked_{size}"):
        rig.write(name, text)
    job = Job(connections=connections)
    yield "arguments, Korean text", job._replace(params={"name": "text", "arguments": {"value": korean_text(length)}})
    yield "arguments, decimals", job._replace(params={"name": "decimals", "arguments": {"value": decimals(length)}})
    yield "reply", job._replace(params={"name": f"reply_{size}", "arguments": {}}, reply=text)
    yield (
        "reply with `outputSchema`",
        job._replace(params={"name": f"reply_checked_{size}", "arguments": {}}, reply=text),
    )


def size_rows(rig: Rig, servers: dict[str, Server], effort: Effort) -> Iterator[list[str]]:
    """bundlegate's CPU time, and each other server's ratio to it."""
    for label, size in list(SIZES.items())[-1:] if rig.smoke else SIZES.items():
        for case, job in _jobs(rig, size):
            able = {
                name: server
                for name, server in servers.items()
                if ("outputSchema" not in case or not name.startswith(_WITHOUT_OUTPUT_SCHEMAS))
                # The stand-in answers before it has read a large body, and nginx as a proxy then drops connections.
                and (server.speaks_mcp or case.startswith("reply"))
            }
            figures = compare(rig, able, job, effort)
            ratios = (f"{figures[name].ratio:.2f}" if name in figures else "" for name in list(servers)[1:])
            yield [case, label, f"{figures['bundlegate'].cpu_micros / 1000:,.2f}", *ratios]
