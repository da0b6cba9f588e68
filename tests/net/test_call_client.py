import asyncio
import contextlib

import pytest
import uvloop

from bundlegate.net.call_client import CallClient
from bundlegate.net.egress import Egress
from bundlegate.net.failures import DroppedError, UpstreamError

REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n"


@contextlib.asynccontextmanager
async def served(answer, scheme="http"):
    """A function that sends a request to a server of this handler, and gives the reply's body."""
    client = CallClient(Egress())
    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        url = f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}"

        async def send(method="GET", target="/", **options):
            return (await client.send(method, url + target, {}, None, 100, **options)).body

        yield send
        await client.close()


@pytest.mark.parametrize("while_idle", [False, True], ids=["with the reply", "while idle"])
@pytest.mark.parametrize("surplus", [b"x", REPLY[:20], REPLY + b"more"])
def test_what_a_service_sends_beyond_its_reply_never_answers_the_next_request(surplus, while_idle):
    async def scenario():
        writers = []

        async def answer(reader, writer):
            writers.append(writer)
            with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
                await reader.readuntil(b"\r\n\r\n")
                writer.write(REPLY + (b"next" if writers[1:] else b"mine" + (b"" if while_idle else surplus)))
                await reader.readuntil(b"\r\n\r\n")
                writer.write(REPLY + b"next")
            writer.close()

        async with served(answer) as send:
            with contextlib.suppress(UpstreamError):  # bytes that are not HTTP also put the reply's length in doubt
                assert await send() == b"mine"
            if while_idle:
                writers[0].write(surplus)
                await asyncio.sleep(0.05)
            return await send()

    assert uvloop.run(scenario()) == b"next"


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "PATCH", "DELETE"])
def test_request_of_any_method_is_sent_once_on_a_connection_that_drops(method):
    seen = []

    async def answer(reader, writer):
        while (line := (await reader.readuntil(b"\r\n\r\n")).split()[1]) == b"/warm":
            writer.write(REPLY + b"mine")
        seen.append(line)
        writer.close()

    async def scenario():
        async with served(answer) as send:
            await send(target="/warm")
            with pytest.raises(DroppedError):
                await send(method, "/write")

    uvloop.run(scenario())
    assert seen == [b"/write"]


@pytest.mark.parametrize(("scheme", "was_sent"), [("http", True), ("https", False)])
def test_cancelled_request_closes_its_socket_and_knows_whether_it_left(scheme, was_sent):
    async def scenario():
        accepted, sent = asyncio.Queue(), asyncio.Event()
        async with served(lambda *ends: accepted.put_nowait(ends), scheme) as send:
            call = asyncio.create_task(send(on_sent=sent.set))
            reader, writer = await accepted.get()
            await reader.read(1)
            call.cancel()
            await asyncio.wait_for(reader.read(), 20)
            writer.close()
            return reader.at_eof(), sent.is_set()

    assert uvloop.run(scenario()) == (True, was_sent)
