"""Lists every metric, for /metrics and for the reference.

The generator imports this module before the generated models exist, so it must not import them.
"""

from typing import Literal, NamedTuple

PREFIX = "bundlegate_"


class Definition(NamedTuple):
    name: str
    type: Literal["gauge", "counter", "histogram"]
    labels: tuple[str, ...]
    meaning: str


_TABLE = [
    Definition("ready", "gauge", (), "1 while /readyz is 200."),
    Definition("draining", "gauge", (), "1 once the gateway is shutting down."),
    Definition(
        "snapshot_age_seconds",
        "gauge",
        ("bundle",),
        "Time since the service last confirmed the manifest that is served, if one is.",
    ),
    Definition(
        "snapshot_stale",
        "gauge",
        ("bundle",),
        "1 if nothing is served, or that age is over 3 × refreshIntervalMillis + manifestTimeoutMillis.",
    ),
    Definition(
        "manifest_last_attempt",
        "gauge",
        ("bundle", "outcome"),
        "1 for the outcome of the last fetch, 0 for the others: accepted, unchanged, refused or failed.",
    ),
    Definition(
        "manifest_last_attempt_timestamp_seconds",
        "gauge",
        ("bundle",),
        "When the last fetch ended. Absent before the first.",
    ),
    Definition(
        "pin_drifted",
        "gauge",
        ("bundle",),
        "1 if the live source differs from pinnedFile in what agents would get, or would be refused.",
    ),
    Definition("pin_drift_changes", "gauge", ("bundle", "verdict"), "Changes from pinnedFile to the live source."),
    Definition("config_reloads_total", "counter", (), "Reloads of the configuration that were applied."),
    Definition("config_reload_failing", "gauge", (), "1 while the files on disk are refused, and grant nothing."),
    Definition("config_restart_needed", "gauge", (), "Keys that have changed in the file, and need a restart."),
    Definition("tools", "gauge", ("bundle",), "Tools that can be called, unlisted ones included."),
    Definition("staged_rule_tools", "gauge", ("bundle", "rule"), "Tools that break a staged rule."),
    Definition(
        "staged_rule_refuses",
        "gauge",
        ("bundle", "rule"),
        "1 if the bundle is refused once this staged rule is enforced.",
    ),
    Definition("tool_calls_total", "counter", ("bundle", "tool", "outcome"), "Calls. An alias counts as its tool."),
    Definition(
        "tool_call_duration_seconds",
        "histogram",
        ("bundle",),
        "Time of a call that was sent, the Tool Service's included; buckets from 5 ms to 30 s.",
    ),
    Definition("tool_call_seconds_total", "counter", ("bundle", "tool"), "The same time, summed for each tool."),
    Definition(
        "guard_calls_total",
        "counter",
        ("guard", "action", "verdict"),
        "Requests to which a guard applied. The verdict is passed, blocked, or waiting for an approval.",
    ),
    Definition(
        "masked_total", "counter", ("kind",), "Finds that guards have masked. A withheld block counts as binary."
    ),
    Definition("unknown_tool_calls_total", "counter", (), "Calls of a name that is not served."),
    Definition("calls_in_flight", "gauge", ("bundle",), "Calls that wait for the Tool Service."),
    Definition("calls_in_flight_limit", "gauge", ("bundle",), "The bundle's maxConcurrentCalls."),
    Definition(
        "relayed_requests_total",
        "counter",
        ("bundle", "method", "outcome"),
        "Requests for an MCP server's prompts, resources and completions.",
    ),
    Definition("mcp_sessions", "gauge", ("bundle",), "Callers' own sessions with an MCP server, or its processes."),
    Definition("open_streams", "gauge", (), "Open event streams."),
    Definition("open_streams_limit", "gauge", (), "limits.maxStreams."),
    Definition("bytes_in_flight", "gauge", (), "Memory that connections, requests and replies are counted to hold."),
    Definition("bytes_in_flight_limit", "gauge", (), "limits.maxBytesInFlight."),
    Definition("log_backlog_bytes", "gauge", (), "Log and audit lines that wait for the reader of standard error."),
    Definition("log_lines_dropped_total", "counter", (), "Log and audit lines that could not be written or held."),
    Definition("open_breakers", "gauge", ("bundle",), "Tools whose circuit breaker is open."),
    Definition(
        "refused_requests_total", "counter", ("status",), "MCP requests that got an HTTP status of 400 or more."
    ),
    Definition(
        "closed_tools",
        "gauge",
        ("bundle",),
        "Tools that nobody can call: no rule in access matches them, or a guard does not fit them.",
    ),
    Definition("unmatched_patterns", "gauge", (), "Patterns in access, rateLimits and views that match no tool."),
    Definition("jwks_keys", "gauge", (), "Usable keys of the issuer. Only with auth.jwt."),
    Definition("jwks_fetch_failing", "gauge", (), "1 if the last fetch of those keys failed. Only with auth.jwt."),
    Definition(
        "rate_limits_shared",
        "gauge",
        (),
        "1 while Redis holds the counts, 0 while this replica counts alone. Only with rateLimits and redisUrl.",
    ),
    Definition(
        "searches_total",
        "counter",
        ("ranking",),
        "Searches: lexical, hybrid, or fallback for one that did without its embeddings. Only with a view with search.",
    ),
    Definition("embeddings_failing", "gauge", ("key",), "1 while this endpoint fails. Only with embeddings."),
    Definition("embeddings_failures_total", "counter", ("key",), "Its failed requests. Only with embeddings."),
    Definition("embeddings_pending_tools", "gauge", ("key",), "Tools that it has yet to embed. Only with embeddings."),
]
METRICS = {metric.name: metric for metric in _TABLE}
