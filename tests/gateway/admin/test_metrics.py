import re
import sys

import pytest

from bundlegate.gateway.telemetry.usage import CallStats
from tests.gateway.admin.operating import Operator
from tests.support.manifests import manifest, tool
from tests.support.needs import ROOT
from tests.support.service import Answer
from tests.support.sse import listening
from tests.support.waiting import eventually

TOOLS = [tool("echo", meta={"aliases": ["alias"]}), tool("down")]


@pytest.fixture(scope="module")
def service(module_lab):
    service = module_lab.service(manifest(*TOOLS))
    service.routes["/tools/down"] = Answer(status=503)
    return service


@pytest.fixture(scope="module")
def operator(module_lab, service):
    return Operator(module_lab, service.bundle(), circuitBreaker={"failures": 2, "openMillis": 60_000})


def test_calls_count_under_admitted_names_only(operator):
    operator.gateway.call("echo")
    operator.gateway.call("alias")
    operator.gateway.request("tools/call", {"name": "made-up"})
    metrics = operator.metrics()
    assert metrics["tool_calls_total", "test", "ok", "echo"] == 2
    assert metrics["tool_call_seconds_total", "test", "echo"] > 0
    assert metrics["unknown_tool_calls_total",] == 1
    assert not {"alias", "made-up"} & {label for key in metrics for label in key}


def test_open_breaker_shows_everywhere(operator):
    for _ in range(3):
        operator.gateway.call("down")
    metrics = operator.metrics()
    assert [metrics["tool_calls_total", "test", outcome, "down"] for outcome in ("unavailable", "circuit_open")] == [
        2,
        1,
    ]
    assert metrics["open_breakers", "test"] == 1
    assert operator.status()["bundles"][0]["openBreakers"] == ["down"]
    assert "paused after failures" in operator.request("/").text


def test_removed_tool_loses_its_series_but_the_histogram_does_not_fall(operator, service):
    def histogram():
        return {key: value for key, value in operator.metrics().items() if re.search("_(bucket|count)$", key[0])}

    service.manifest = manifest(*TOOLS, tool("brief"))
    operator.refresh()
    operator.gateway.call("brief")
    before = histogram()
    counts = {key: value for key, value in operator.metrics().items() if key[0] == "tool_calls_total"}
    calls = sum(value for key, value in counts.items() if "circuit_open" not in key)
    assert before["tool_call_duration_seconds_count", "test"] == calls
    service.manifest = manifest(*TOOLS)
    operator.refresh()
    assert histogram() == before
    assert not [key for key in operator.metrics() if "brief" in key]


def test_streams_refusals_and_the_last_attempt_are_measured(operator, service):
    operator.gateway.request("tools/list", headers={"Origin": "https://example.com"})
    service.manifest = manifest(tool("not a name"))
    operator.refresh()
    with listening(operator.gateway):
        metrics = operator.metrics()
    assert metrics["open_streams",] == metrics["refused_requests_total", "403"] == metrics["ready",] == 1
    assert [key[2] for key, value in metrics.items() if key[0] == "manifest_last_attempt" and value] == ["refused"]
    assert (metrics["tools", "test"], metrics["snapshot_stale", "test"]) == (2, 0)
    assert sys.platform != "linux" or metrics["process_resident_memory_bytes",] > 0


def test_page_lists_exactly_the_metrics_of_a_gateway_with_every_part(lab):
    service, redis = lab.service(manifest(*TOOLS)), lab.redis()
    service.routes["/keys"] = Answer(status=500)
    jwt = {"issuer": service.url, "audience": "gateway", "jwksUrl": f"{service.url}/keys"}
    limits = [{"tools": ["*"], "calls": 1, "perSeconds": 1}]
    settings = {"auth": {"jwt": jwt}, "publicUrl": "https://mcp.example.com", "rateLimits": limits}
    settings["views"] = [{"path": "/find", "search": True, "embeddings": {"url": f"{service.url}/keys", "model": "m"}}]
    operator = Operator(lab, service.bundle(), redisUrl=redis.url, ready=False, **settings)
    eventually(lambda: operator.gateway.events("manifest_adopted") and operator.metrics()["jwks_fetch_failing",])

    page = (ROOT / "docs/reference/metrics.md").read_text(encoding="utf-8")
    served = re.findall(r"^# TYPE (bundlegate_\w+) (\w+)", operator.request("/metrics").text, re.M)
    assert sorted(served) == sorted(re.findall(r"^\| `(bundlegate_\w+)` \| (\w+) ", page, re.M))
    assert "keys cannot be fetched: it answered HTTP 500" in operator.page()


@pytest.mark.parametrize(("quick", "slow", "bound"), [(19, 1, 0.005), (18, 2, None)])
def test_percentile_is_the_bound_of_its_bucket(quick, slow, bound):
    stats = CallStats()
    stats.buckets[0], stats.buckets[-1] = quick, slow
    assert stats.bound_seconds(0.95) == bound
