import asyncio
import time
from types import SimpleNamespace

import pytest
import uvloop

from bundlegate.gateway.calls.control import CallControl, GivenUpError
from bundlegate.sources.interface import Call


def run(control, execute, seconds=60, *, read_only=False):
    call = Call(SimpleNamespace(read_only=read_only), None, {}, None, "", None, None)
    return control.run(SimpleNamespace(execute=execute), call, seconds, seconds)


async def hang(_call):
    await asyncio.Future()


def test_deadline_ends_the_wait_and_leaves_the_task_alone_afterwards():
    async def scenario():
        with pytest.raises(TimeoutError):
            await run(CallControl(), hang, 0.01)
        finished = CallControl()
        assert await run(finished, lambda _: asyncio.sleep(0, "quick"), 0.01) == "quick"
        finished.cancel()
        await asyncio.sleep(0.05)
        return asyncio.current_task().cancelling()

    assert uvloop.run(scenario()) == 0


def test_shutdown_is_not_taken_for_a_timeout():
    async def scenario():
        task = asyncio.create_task(run(CallControl(), hang))
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    uvloop.run(scenario())


def test_stall_of_the_gateway_does_not_use_up_a_calls_time():
    def stall():
        time.sleep(0.3)

    async def execute(_call):
        asyncio.get_running_loop().call_soon(stall)
        for _ in range(10):  # the turns that it takes to read a reply that has been waiting
            await asyncio.sleep(0)
        return "in time"

    assert uvloop.run(run(CallControl(), execute, 0.1)) == "in time"


@pytest.mark.parametrize(
    ("read_only", "sent", "runs_on"),
    [(True, True, False), (True, False, False), (False, False, False), (False, True, True)],
)
def test_cancelling_stops_all_but_a_write_that_was_sent(read_only, sent, runs_on):
    control = CallControl()

    async def execute(call):
        call.sent = sent
        asyncio.get_running_loop().call_soon(control.cancel)
        return await asyncio.sleep(0.01, True)

    async def scenario():
        try:
            return await run(control, execute, read_only=read_only)
        except GivenUpError:
            return False

    assert uvloop.run(scenario()) == runs_on


def test_call_that_was_cancelled_beforehand_is_not_run():
    control = CallControl()
    control.cancel()
    with pytest.raises(GivenUpError):
        uvloop.run(run(control, pytest.fail))
