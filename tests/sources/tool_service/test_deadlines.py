import asyncio

import pytest

from bundlegate.net.call_client import CallClient
from bundlegate.net.egress import Egress
from bundlegate.sources.tool_service.deadlines import Deadlines
from bundlegate.sources.tool_service.execution import Forwarder
from bundlegate_contract.config_schema import Config
from tests.admission.judging import admitted
from tests.support.manifests import manifest, tool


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


def test_other_work_in_the_same_turn_does_not_use_up_a_calls_time(lab):
    document = manifest(tool(meta={"timeoutMillis": 30_000}))
    bundle = lab.service(document).bundle()
    config = Config.model_validate({"bundles": [bundle]})
    [echo] = admitted(document, **bundle).tools

    async def stall(loop):
        clock = loop.time
        loop.time = lambda: clock() + 3600

    async def scenario():
        upstream = CallClient(Egress())
        call = Forwarder(config.bundles[0], config, upstream).call(echo, b"{}", {}, "id")
        result, _ = await asyncio.gather(call, stall(asyncio.get_running_loop()))
        await upstream.close()
        return result.outcome

    assert asyncio.run(scenario()) == "ok"
