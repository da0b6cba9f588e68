import asyncio
import gc
import json
import threading

import httpx
import pytest

from bundlegate.catalog.tools import Bundle
from bundlegate.config.loading import parse_config
from bundlegate.gateway.admin import app, console, metrics, status
from bundlegate.gateway.process import running_gateway
from bundlegate.listener import bind, url_of
from bundlegate.protocol.errors import RpcError
from tests.support.gateway import rpc
from tests.support.manifests import manifest, tool
from tests.support.waiting import eventually

CLIENT = {"timeout": 60, "trust_env": False, "verify": False}
THRESHOLDS = gc.get_threshold()


@pytest.mark.parametrize(("path", "module"), [("/", console), ("/metrics", metrics), ("/status", app)])
def test_mcp_is_answered_in_the_middle_of_a_rendering(lab, monkeypatch, path, module):
    settings = {"admin": {"port": 0}, "shutdownDelayMillis": 0, "bundles": [lab.service(manifest(tool())).bundle()]}
    config = parse_config(json.dumps(settings).encode(), {})
    begun, answered = threading.Event(), threading.Event()

    def held_up(reading):
        begun.set()
        assert answered.wait(20)
        return status.status_of(reading)

    async def use():
        with bind("127.0.0.1", 0) as listener:
            async with running_gateway(config, listener) as gateway, httpx.AsyncClient(**CLIENT) as client:
                rendering = asyncio.create_task(client.get(gateway.admin_url + path))
                assert await asyncio.to_thread(begun.wait, 60)
                listed = await client.post(url_of(listener) + config.public_path, json=rpc("tools/list")[0])
                answered.set()
                return listed.status_code, (await rendering).status_code

    monkeypatch.setattr(module, "status_of", held_up)
    assert asyncio.run(use()) == (200, 200)


@pytest.mark.parametrize("path", ["/", "/?q=echo", "/bundles?id=test", "/tools?name=echo", "/metrics", "/status"])
def test_rendering_keeps_no_replaced_bundle_alive(lab, path):
    service = lab.service(manifest(tool(), revision=f"first of {path}"))
    settings = {"admin": {"port": 0}, "shutdownDelayMillis": 0, "bundles": [service.bundle()]}

    def is_alive():
        return any(type(each) is Bundle and each.revision == f"first of {path}" for each in gc.get_objects())

    async def use():
        with bind("127.0.0.1", 0) as listener:
            config = parse_config(json.dumps(settings).encode(), {})
            async with running_gateway(config, listener) as gateway, httpx.AsyncClient(**CLIENT) as client:
                await gateway.registry.refresh()
                assert (await client.get(gateway.admin_url + path)).is_success
                assert is_alive()
                service.manifest = manifest(tool(), revision="second")
                await gateway.registry.refresh()
                await asyncio.to_thread(eventually, lambda: not is_alive())

    gc.set_threshold(0)  # a gateway collects seldom, so a cycle would hold the bundle for long
    lab.callback(gc.set_threshold, *THRESHOLDS)
    asyncio.run(use())


def test_counting_a_refusal_keeps_nothing_of_its_request(lab):
    settings = {"shutdownDelayMillis": 0, "bundles": [lab.service(manifest(tool())).bundle()]}

    async def errors_alive():
        with bind("127.0.0.1", 0) as listener:
            config = parse_config(json.dumps(settings).encode(), {})
            async with running_gateway(config, listener), httpx.AsyncClient(**CLIENT) as client:
                gc.collect()
                for body in ([], {"jsonrpc": "1.0"}):
                    assert (await client.post(url_of(listener) + config.public_path, json=body)).status_code == 400
                return [each for each in gc.get_objects() if type(each) is RpcError and each.__traceback__]

    gc.set_threshold(0)
    lab.callback(gc.set_threshold, *THRESHOLDS)
    assert asyncio.run(errors_alive()) == []
