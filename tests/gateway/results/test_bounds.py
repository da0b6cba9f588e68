"""Kept results and tasks expire, and all callers together cannot fill more than a bounded room."""

import asyncio
import os
import time
from types import SimpleNamespace

import pytest

from bundlegate.gateway.jobs.records import TaskRecords
from bundlegate.gateway.results.kept import Kept, KeptResults
from bundlegate.gateway.state import in_sqlite
from bundlegate.gateway.state.store import Store, StoreFullError
from bundlegate.protocol.jobs import Job
from bundlegate.protocol.requests import Request
from bundlegate.protocol.result_bodies import Body

HOUR = 3600


@pytest.fixture
def store():
    return Store(in_sqlite.SqliteDatabase(None), ["k" * 32])


@pytest.fixture
def pass_time(monkeypatch):
    return lambda seconds: monkeypatch.setattr(in_sqlite, "time", SimpleNamespace(time=lambda: time.time() + seconds))


def caller(name):
    return SimpleNamespace(subject=str(name), claims={}, scopes=())


def call_of(name):
    tool = SimpleNamespace(bundle_id="test", name="report")
    return SimpleNamespace(caller=caller(name), path="/mcp", tool=tool, request=Request("2026-07-28"))


def test_results_of_other_callers_are_not_pushed_out_and_expire_after_ten_minutes(store, pass_time):
    results, large = KeptResults(store), Kept("rows", b"", Body(os.urandom(600_000), is_json=False))
    ids = [asyncio.run(results.keep(caller(number), "/mcp", large)) for number in range(5)]
    assert [each is not None for each in ids] == [True] * 4 + [False]
    for seconds, found in ((590, large), (610, None)):
        pass_time(seconds)
        assert asyncio.run(results.find(caller(0), "/mcp", ids[0])) == found


def test_task_is_forgotten_after_a_day_or_soon_after_its_end(store, pass_time):
    records = TaskRecords(store)
    ids = [asyncio.run(records.add(call_of("ann"), Job("handle"))).id for _ in range(2)]

    def found():
        return [asyncio.run(records.find(caller("ann"), "/mcp", each)) for each in ids]

    asyncio.run(records.ended(found()[0]))
    for seconds, known in ((590, [True, True]), (23 * HOUR, [False, True]), (25 * HOUR, [False, False])):
        pass_time(seconds)
        assert list(map(bool, found())) == known


@pytest.mark.parametrize("steps", [("question", "end"), ("end", "question")])
def test_task_has_ended_whichever_of_two_overlapping_polls_writes_last(store, steps):
    async def overlap():
        records = TaskRecords(store)
        task_id = (await records.add(call_of("ann"), Job("handle"))).id
        task = await records.find(caller("ann"), "/mcp", task_id)
        for step in steps:
            await (records.ended(task) if step == "end" else records.note_status(task, Job("handle", "input_required")))
        return await records.find(caller("ann"), "/mcp", task_id)

    assert asyncio.run(overlap()).record.ended_at


def test_polls_that_see_the_end_together_agree_on_its_time(store):
    async def overlap():
        records = TaskRecords(store)
        task_id = (await records.add(call_of("ann"), Job("handle"))).id
        task = await records.find(caller("ann"), "/mcp", task_id)
        return await asyncio.gather(*(records.ended(task) for _ in range(20)))

    assert len({each.record.ended_at for each in asyncio.run(overlap())}) == 1


def test_tasks_of_all_callers_are_bounded(store):
    async def fill():
        for number in range(4000):
            await TaskRecords(store).add(call_of(number % 5), Job("handle"))

    asyncio.run(fill())
    with pytest.raises(StoreFullError):
        asyncio.run(TaskRecords(store).add(call_of("another"), Job("handle")))
