import asyncio

import pytest

from bundlegate.deadlines import Deadlines


async def hang(deadlines):
    with deadlines:
        await asyncio.Future()


def test_each_call_gets_its_whole_time_and_a_finished_one_is_left_alone():
    async def scenario():
        deadlines, loop = Deadlines(0.05), asyncio.get_running_loop()

        async def lasted(delay):
            await asyncio.sleep(delay)
            started = loop.time()
            with pytest.raises(TimeoutError):
                await hang(deadlines)
            return loop.time() - started

        with deadlines:
            pass
        return await asyncio.gather(*(lasted(delay) for delay in (0, 0.02, 0.04, 0.15)))

    assert min(asyncio.run(scenario())) >= 0.05


def test_cancellation_is_not_taken_for_a_timeout():
    async def scenario():
        task = asyncio.create_task(hang(Deadlines(60)))
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(scenario())
