"""Prometheus metrics, worked out from the plain tallies when they are scraped. docs/admin.md lists them."""

from collections.abc import Iterator
from itertools import accumulate
from typing import get_args

from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from bundlegate.admin.reading import Reading
from bundlegate.admin.status import status_of
from bundlegate.telemetry.counts import BUCKET_SECONDS, Tallies
from bundlegate_contract.status_schema import BundleStatus, LastAttempt, Status

_ATTEMPT_OUTCOMES = get_args(LastAttempt.model_fields["outcome"].annotation)
_BOUNDS = [*map(str, BUCKET_SECONDS), "+Inf"]


def exposition(reading: Reading) -> bytes:
    return generate_latest(_Collector(reading))


class _Collector(Collector):
    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def collect(self) -> Iterator[Metric]:
        reading = self._reading
        status = status_of(reading)
        yield from _of_replica(status, reading)
        yield from _of_manifests(status.bundles)
        yield from _of_load(status.bundles, reading)
        yield from _of_calls(reading.tallies)
        yield _durations(reading)
        yield from PROCESS_COLLECTOR.collect()


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"bundlegate_{name}", meaning, value)


def _by_bundle(name: str, meaning: str, values: dict[str, float]) -> Metric:
    family = GaugeMetricFamily(f"bundlegate_{name}", meaning, labels=["bundle"])
    for bundle_id, value in values.items():
        family.add_metric([bundle_id], value)
    return family


def _of_replica(status: Status, reading: Reading) -> Iterator[Metric]:
    yield _gauge("ready", "1 while /readyz is 200.", status.ready)
    yield _gauge("draining", "1 once the gateway is shutting down.", status.draining)
    yield _gauge("open_streams", "Open event streams.", status.open_streams)
    yield _gauge("open_streams_limit", "The setting limits.maxStreams.", reading.config.limits.max_streams)
    yield _gauge("unmatched_patterns", "Configured patterns that match no tool.", len(status.unmatched_patterns))
    if keys := status.issuer_keys:
        yield _gauge("jwks_keys", "Usable keys of the issuer.", keys.keys)
        yield _gauge("jwks_fetch_failing", "1 if the last fetch of the issuer's keys failed.", keys.error is not None)
    if status.rate_limits_shared is not None:
        yield _gauge("rate_limits_shared", "1 while Redis holds the rate limits' counts.", status.rate_limits_shared)


def _of_manifests(bundles: list[BundleStatus]) -> Iterator[Metric]:
    yield _by_bundle(
        "snapshot_age_seconds",
        "Time since the Tool Service last confirmed the manifest that is served.",
        {b.id: b.serving.age_seconds for b in bundles if b.serving},
    )
    yield _by_bundle("snapshot_stale", "1 if nothing is served, or it is too old.", {b.id: b.stale for b in bundles})
    yield _by_bundle("tools", "Tools that can be called.", {b.id: b.serving.tools if b.serving else 0 for b in bundles})
    yield _by_bundle(
        "manifest_last_attempt_timestamp_seconds",
        "When the last fetch ended.",
        {b.id: b.last_attempt.at.timestamp() for b in bundles if b.last_attempt},
    )
    meaning = "1 for the outcome of the last fetch."
    attempts = GaugeMetricFamily("bundlegate_manifest_last_attempt", meaning, labels=["bundle", "outcome"])
    for bundle in bundles:
        last = bundle.last_attempt.outcome if bundle.last_attempt else None
        for outcome in _ATTEMPT_OUTCOMES:
            attempts.add_metric([bundle.id, outcome], outcome == last)
    yield attempts


def _of_load(bundles: list[BundleStatus], reading: Reading) -> Iterator[Metric]:
    limits: dict[str, float] = {b.id: b.max_concurrent_calls for b in reading.config.bundles}
    yield _by_bundle("calls_in_flight", "Calls that wait for a reply.", {b.id: b.calls_in_flight for b in bundles})
    yield _by_bundle("calls_in_flight_limit", "The setting maxConcurrentCalls.", limits)
    yield _by_bundle("open_breakers", "Open circuit breakers.", {b.id: len(b.open_breakers) for b in bundles})


def _of_calls(tallies: Tallies) -> Iterator[Metric]:
    calls = CounterMetricFamily("bundlegate_tool_calls", "Calls.", labels=["bundle", "tool", "outcome"])
    seconds = CounterMetricFamily("bundlegate_tool_call_seconds", "Time spent in calls.", labels=["bundle", "tool"])
    for key, live in tallies.by_tool.items():
        tally = live.copy()
        for outcome, count in tally.outcomes.items():
            calls.add_metric([*key, outcome], count)
        seconds.add_metric(key, tally.seconds)
    refused = CounterMetricFamily("bundlegate_refused_requests", "Refused MCP requests.", labels=["status"])
    for status, count in tallies.refused_requests.items():
        refused.add_metric([str(status)], count)
    unknown = CounterMetricFamily("bundlegate_unknown_tool_calls", "Calls of no tool.", tallies.unknown_tool_calls)
    yield from (calls, seconds, refused, unknown)


def _durations(reading: Reading) -> Metric:
    family = HistogramMetricFamily("bundlegate_tool_call_duration_seconds", "Time of a call.", labels=["bundle"])
    for bundle_id, total in reading.tallies.by_bundle(reading.entries).items():
        family.add_metric([bundle_id], list(zip(_BOUNDS, accumulate(total.buckets), strict=True)), total.seconds)
    return family
