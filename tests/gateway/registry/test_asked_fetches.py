"""The fetches that requests cause."""

import asyncio
import json
import threading
from types import SimpleNamespace

from bundlegate.config.loading import config_of
from bundlegate.gateway.registry.refresh import Registry, TokenBucket
from bundlegate.sources.interface import Fetched
from tests.catalog.admission.judging import BUNDLE
from tests.support.manifests import manifest, tool
from tests.support.service import Answer

NEVER = 86_400_000


def test_tool_that_another_replica_has_listed_is_found_by_its_first_call(lab):
    service, other = lab.service(manifest()), lab.service(manifest(bundle_id="other"))
    views = [{"path": "/view", "portableNames": True}]
    bundles = service.bundle(namePrefix="a."), other.bundle("other", namePrefix="b.")
    gateway = lab.gateway(*bundles, views=views, refreshIntervalMillis=NEVER)
    service.manifest = manifest(tool("a.new"))
    assert not gateway.call("a.new")["isError"]
    service.manifest = manifest(tool("a.newer"))
    assert not gateway.call("a_newer", url=f"{gateway.origin}/view")["isError"]
    assert len(other.fetches) <= 2


def test_unknown_name_fetches_again_after_a_fetch_that_began_before_the_call():
    async def scenario():
        began, answer = asyncio.Event(), asyncio.Event()
        answer.set()

        async def fetch(_):
            text = json.dumps(published).encode()
            began.set()
            await answer.wait()
            return Fetched(text, None)

        config = config_of({"bundles": [BUNDLE]})
        source = SimpleNamespace(fetch=fetch)
        registry, published = Registry(config, {"test": source}, None, lambda _: None), manifest()
        await registry.refresh()
        began.clear()
        answer.clear()
        stale = asyncio.create_task(registry.refresh())
        await began.wait()
        published = manifest(tool("new"))
        asyncio.get_running_loop().call_soon(answer.set)
        catalog = await registry.catalog_after_looking_for("new")
        await stale
        await registry.stop()
        return catalog

    assert "new" in asyncio.run(scenario()).tools


def test_unknown_name_waits_only_briefly_for_a_service_that_hangs(lab):
    service, release = lab.service(manifest()), threading.Event()
    gateway = lab.gateway(service.bundle(), refreshIntervalMillis=NEVER, manifestTimeoutMillis=NEVER)
    service.manifest = lambda _: release.wait(60) and None
    assert "Unknown tool" in gateway.request("tools/call", {"name": "new"}).text
    release.set()


def test_many_requests_cause_few_fetches(lab):
    ready, unready = lab.service(manifest()), lab.service(Answer(status=500))
    first, second = lab.gateway(ready.bundle()), lab.gateway(unready.bundle(), ready=False)
    for number in range(300):
        assert "Unknown tool" in first.request("tools/call", {"name": f"n{number}"}).text
        assert second.request("tools/list").status_code == 503
    assert max(len(ready.fetches), len(unready.fetches)) < 60


def test_allowance_gives_a_burst_and_then_one_in_each_interval():
    allowance = TokenBucket(2, 1)
    assert [allowance.take(now) for now in (0, 0, 0, 0.9, 1, 1, 9, 9, 9)] == [1, 1, 0, 0, 1, 0, 1, 1, 0]


def test_log_line_of_a_refusal_is_bounded(lab):
    gateway = lab.gateway(lab.service(manifest(*[{}] * 5000)).bundle(), ready=False)
    gateway.request("tools/list")
    [line] = gateway.events("manifest_refused")
    assert len(line["findings"]) == 200 < line["findingCount"]
