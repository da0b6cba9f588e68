"""The floor: a bare ASGI application that lists and forwards, with no check and no log.

Arguments: the port, the manifest's URL, the base of the tools' URLs.
"""

import sys
import urllib.request
from typing import Any

import aiohttp
import uvicorn
import uvloop
from msgspec.json import decode, encode


async def main(port: int, manifest: dict, base: str) -> None:
    listing = encode({"tools": [{k: v for k, v in tool.items() if k != "_meta"} for tool in manifest["tools"]]})
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar())

    async def app(_scope: Any, receive: Any, send: Any) -> None:
        request = decode((await receive())["body"])
        result = listing
        if request["method"] == "tools/call":
            params = request["params"]
            async with session.post(f"{base}/{params['name']}", data=encode(params["arguments"])) as reply:
                result = encode({"content": [{"type": "text", "text": (await reply.read()).decode()}]})
        body = b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (encode(request["id"]), result)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    config = uvicorn.Config(app, port=port, http="zttp", lifespan="off", log_level="warning", access_log=False)
    await uvicorn.Server(config).serve()


if __name__ == "__main__":
    with urllib.request.urlopen(sys.argv[2]) as response:
        uvloop.run(main(int(sys.argv[1]), decode(response.read()), sys.argv[3]))
