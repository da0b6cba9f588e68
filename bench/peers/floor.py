"""The floor: a bare ASGI application that lists and forwards, with no check and no log, on bundlegate's own sockets.

Arguments: the port, the manifest's URL, the base of the tools' URLs.
"""

import asyncio
import sys
import urllib.request
from typing import Any

import uvloop
from msgspec.json import decode, encode

from bundlegate.listener import bind, serving
from bundlegate.net.call_client import CallClient
from bundlegate.net.egress import Egress


async def main(port: int, manifest: dict, base: str) -> None:
    listing = encode({"tools": [{k: v for k, v in tool.items() if k != "_meta"} for tool in manifest["tools"]]})
    client = CallClient(Egress())

    async def app(_scope: Any, receive: Any, send: Any) -> None:
        request = decode((await receive())["body"])
        result = listing
        if request["method"] == "tools/call":
            url, sent = f"{base}/{request['params']['name']}", encode(request["params"]["arguments"])
            reply = await client.send("POST", url, {"Content-Type": "application/json"}, sent, max_bytes=1 << 24)
            result = encode({"content": [{"type": "text", "text": reply.body.decode()}]})
        body = b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (encode(request["id"]), result)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async with serving(app, bind("127.0.0.1", port)):
        await asyncio.Future()


if __name__ == "__main__":
    with urllib.request.urlopen(sys.argv[2]) as response:
        uvloop.run(main(int(sys.argv[1]), decode(response.read()), sys.argv[3]))
