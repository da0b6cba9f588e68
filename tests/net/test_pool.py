import asyncio

import pytest
import uvloop

from bundlegate.net.pool import Peer, Pool

REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n"


def exchange(pool, server, secure=False):
    peer = Peer("127.0.0.1", server.sockets[0].getsockname()[1], secure)
    return pool.exchange(peer, b"GET", b"/", [(b"Host", b"localhost")], b"", 100)


@pytest.mark.parametrize("surplus", [b"x", REPLY[:20], REPLY + b"more"])
def test_connection_that_sent_more_than_its_reply_is_not_used_again(surplus):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(REPLY + b"mine" + surplus)
        if await reader.read(1):
            writer.write(REPLY + b"late")
        writer.close()

    async def bodies():
        pool = Pool()
        async with await asyncio.start_server(answer, "127.0.0.1") as server:
            return [(await exchange(pool, server)).chunks for _ in range(2)]

    assert uvloop.run(bodies()) == [[b"mine"], [b"mine"]]


@pytest.mark.parametrize("secure", [False, True], ids=["waiting for a reply", "in the TLS handshake"])
def test_cancelled_exchange_closes_its_socket(secure):
    async def scenario():
        accepted = asyncio.Queue()
        async with await asyncio.start_server(lambda *ends: accepted.put_nowait(ends), "127.0.0.1") as server:
            call = asyncio.create_task(exchange(Pool(), server, secure))
            reader, writer = await accepted.get()
            await reader.read(1)
            call.cancel()
            await asyncio.wait_for(reader.read(), 20)
            writer.close()
            return reader.at_eof()

    assert uvloop.run(scenario())
