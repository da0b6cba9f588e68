"""Mixes of callers and replies that would each take gigabytes, against a gateway under the memory limit of deploy/."""

import asyncio
import contextlib
import json
import resource
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from bench.rig import CALL, POD_MEGABYTES, Rig, Server
from bench.scale import enlarged
from tests.support.gateway import rpc
from tests.support.manifests import tool

_LARGE = 15_000_000
_HOLD_SECONDS = 3
_REPLIES = {
    "text": lambda size: json.dumps("😀" + "가" * (size // 3), ensure_ascii=False),
    "escapes": lambda size: "😀" + "\0" * size,
    "records": lambda size: json.dumps({"rows": [{"id": n, "price": n / 4} for n in range(size // 36)]}),
}


class Crowd(NamedTuple):
    count: int
    request: bytes
    reads: bool = True


def _posted(body: str | dict | list, missing: int = 0) -> bytes:
    text = (body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)).encode()
    return b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(text) + missing, text)


def _call(name: str, value: str = "0") -> bytes:
    return _posted(
        json.dumps(rpc("tools/call", {"name": name, "arguments": {"a": "VALUE"}})[0]).replace('"VALUE"', value)
    )


def _array(item: str, size: int) -> str:
    return "[" + ",".join([item] * (size // (len(item) + 1))) + "]"


def _mixes(size: int) -> dict[str, list[Crowd]]:
    listing = rpc("tools/list")[0]
    mixes = {
        "10 calls of 15 MB of `1.5`": [Crowd(10, _call("any", _array("1.5", size)))],
        "20 calls of 15 MB of records": [Crowd(20, _call("any", _REPLIES["records"](size)))],
        "20 calls of 15 MB of Korean text": [Crowd(20, _call("any", _REPLIES["text"](size)))],
        "1,000 calls of 64 KB of nested arrays": [Crowd(1000, _call("any", _array("[[[[[[[[]]]]]]]]", 64_000)))],
        "70 unfinished uploads of 15 MB": [Crowd(70, _posted(" " * size, missing=1), reads=False)],
        "50 replies of 15 MB, unread": [Crowd(50, _call("text"), reads=False)],
        "50 replies of 15 MB that grow sixfold, unread": [Crowd(50, _call("escapes"), reads=False)],
        "50 replies of 15 MB with `outputSchema`": [Crowd(50, _call("records"))],
        "3,000 batches of 20 lists, unread": [Crowd(3000, _posted([listing] * 20), reads=False)],
        "8,000 unfinished heads of 60 KB": [
            Crowd(8000, b"POST /mcp HTTP/1.1\r\n" + b"X: %b\r\n" % (b"x" * 6000) * 10, False)
        ],
    }
    return mixes | {
        "all at once, a third of each": [crowd._replace(count=crowd.count // 3) for [crowd] in mixes.values()]
    }


async def _client(port: int, crowd: Crowd, done: asyncio.Event, turn: asyncio.Semaphore) -> str:
    """How it was answered: served, refused with the limit's name, or neither."""
    with contextlib.suppress(OSError, TimeoutError, asyncio.IncompleteReadError):
        async with turn:
            reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=4096)
        with contextlib.closing(writer):
            writer.write(crowd.request)
            if not crowd.reads:
                await done.wait()
            try:
                async with asyncio.timeout(60 if crowd.reads else 0.5):
                    head = await reader.readuntil(b"\r\n\r\n")
                    start = await reader.read(1000)
            finally:
                writer.transport.abort()
            if b"maxBytesInFlight" in start or b"maxWorker" in start or b" 413 " in head[:15] or b"20 times" in start:
                return "refused"
            return "served" if b" 200 " in head[:15] else "failed"
    return "other"


async def _run(server: Server, crowds: list[Crowd], hold_seconds: float) -> tuple[Counter[str], str]:
    done, turn = asyncio.Event(), asyncio.Semaphore(200)
    clients = asyncio.gather(*(_client(server.port, crowd, done, turn) for crowd in crowds for _ in range(crowd.count)))
    await asyncio.sleep(hold_seconds)
    ordinary = await _client(server.port, Crowd(1, _posted(rpc("tools/call", CALL)[0])), done, asyncio.Semaphore())
    done.set()
    return Counter(await clients), ordinary


def under_pressure(rig: Rig) -> Iterator[tuple[str, Counter[str], str, float]]:
    """Each mix, how its callers were answered, how an ordinary call was meanwhile, and the peak in megabytes."""
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    manifest = enlarged(rig.manifest, rig.scaled(10_000, least=len(rig.manifest["tools"])), 0)
    manifest["tools"].append(tool("any"))
    for name, make in _REPLIES.items():
        rig.write(f"reply_{name}", make(rig.scaled(_LARGE)))
        schema = {"type": "object"} if name == "records" else None
        manifest["tools"].append(tool(name, endpoint=f"{rig.origin}/reply_{name}", outputSchema=schema))
    server = rig.gateway({"manifestUrl": rig.publish("large.json", manifest)})
    # The kernel then refuses any allocation past the cap, touched or not, which is stricter than a pod's limit.
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, [round(POD_MEGABYTES * 1e6)] * 2)
    for name, crowds in _mixes(rig.scaled(_LARGE)).items():
        server.usage.reset_peak()
        crowds = [crowd._replace(count=rig.scaled(crowd.count)) for crowd in crowds]
        answers, ordinary = asyncio.run(_run(server, crowds, 0.1 if rig.smoke else _HOLD_SECONDS))
        if server.process.poll() is not None or answers["failed"] or b"MemoryError" in server.log.read_bytes():
            raise SystemExit(f"The gateway ran out of memory, or failed, under {name}.")
        yield name, answers, ordinary, server.peak_megabytes()
