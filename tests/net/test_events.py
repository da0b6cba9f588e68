"""The reader of event streams agrees with httpx-sse, and bodies are read in short steps."""

import asyncio
import gzip
import random
from itertools import pairwise

import httpx
import pytest
from httpx_sse import EventSource

from bundlegate.core.memory import Account, MemoryBudget
from bundlegate.net.events import read_stream
from bundlegate.net.replies import BodyReader, MessageBuffer

TYPE = "text/event-stream"
FIELDS = ["data:", "data: ", "data:  ", "data", "event: ", "event:", "id: ", "retry: ", ":", "datum: ", "", ""]
VALUES = ["", "", "7", "a: b", "data: é😀", "\u2028", "x" * 40]


def reading(pieces):
    rest = iter(pieces)

    async def read():
        return next(rest, b"")

    return read


def cut(text, rng):
    places = sorted({0, len(text), *(rng.randrange(len(text)) for _ in range(rng.choice([0, 5, len(text)])))})
    return [text[start:end] for start, end in pairwise(places)]


async def events_of(pieces, buffer):
    events = []
    await read_stream(reading(pieces), TYPE, lambda event: events.append(event) or True, buffer)
    return [(event.name, event.data.decode()) for event in events if event.data]


def test_events_are_those_of_httpx_sse_wherever_the_stream_is_cut():
    async def compare(rng):
        lines = (rng.choice(FIELDS) + rng.choice(VALUES) + rng.choice(["\n", "\r", "\r\n"]) for _ in range(40))
        text, account = ("".join(lines) + "data: unfinished").encode(), Account(MemoryBudget(1 << 20))
        source = EventSource(httpx.Response(200, headers={"content-type": TYPE}, content=text))
        expected = [(event.event, event.data) for event in source.iter_sse() if event.data]
        assert await events_of(cut(text, rng), MessageBuffer(1 << 20, account)) == expected
        assert account.held == 0
        return len(expected)

    async def scenario():
        return sum([await compare(random.Random(seed)) for seed in range(500)])

    assert asyncio.run(scenario()) > 500


@pytest.mark.parametrize("seed", range(10))
def test_event_over_the_limit_is_skipped_with_its_ends_reported(seed):
    large, reports = b"<" + b"x" * 2000 + b">", []
    buffer = MessageBuffer(1000, on_skipped=lambda _error, head, tail: reports.append((head, tail)))
    pieces = cut(b"data: a\n\ndata: %b\n\ndata: b\n\n" % large, random.Random(seed))
    assert asyncio.run(events_of(pieces, buffer)) == [("message", "a"), ("message", "b")]
    assert reports == [(large[:256], b""), (large[:256], large[-256:])]


def test_compressed_body_is_inflated_in_steps_between_which_others_get_a_turn():
    members = [b"x" * 5_000_000, b"", random.Random(1).randbytes(100_000)]

    async def scenario():
        reader = BodyReader(reading([b"".join(map(gzip.compress, members))]), 200, "", "gzip", 1 << 24)
        body, turns = asyncio.create_task(reader.read_all()), 0
        while not body.done():
            turns += 1
            await asyncio.sleep(0)
        return body.result(), turns

    body, turns = asyncio.run(scenario())
    assert body == b"".join(members)
    assert turns > 15
