"""Copies a gateway's state at one moment, on the event loop, so that a thread can render it without locks."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from bundlegate.core.findings import Finding
from bundlegate.core.logs import Backlog, backlog
from bundlegate.gateway.registry.history import Summary
from bundlegate.gateway.registry.state import BundleState
from bundlegate.gateway.replica import ConfigStatus, Gateway
from bundlegate.gateway.telemetry.usage import UsageView
from bundlegate_contract.config_schema import Config
from bundlegate_contract.status_schema import Warnings


@dataclass(frozen=True, slots=True)
class Reading:
    now: float
    started_at: float
    config: Config
    config_status: ConfigStatus
    ready: bool
    draining: bool
    entries: Mapping[str, BundleState]
    warnings: Mapping[str, Warnings]
    usage: UsageView
    in_flight: Mapping[str, int]
    sessions: Mapping[str, int]
    """The number of sessions of each bundle that is an MCP server."""
    taken_uris: Mapping[str, list[Finding]]
    bytes_in_flight: int
    log_backlog: Backlog
    open_streams: int
    open_breakers: frozenset[str]
    unmatched_patterns: list[tuple[str, str]]
    summaries: tuple[Summary, ...]
    issuer_keys: tuple[int, str | None] | None
    """The number of the issuer's keys, and the reason if their last fetch failed."""
    rate_limits_shared: bool | None
    search: Mapping[str, Any] | None


def reading_of(gateway: Gateway) -> Reading:
    keys, limits = gateway.setup.issuer_keys, gateway.setup.rate_limits
    return Reading(
        now=time.time(),
        started_at=gateway.started_at,
        config=gateway.config,
        config_status=gateway.config_status,
        ready=gateway.ready,
        draining=gateway.draining,
        entries={id_: replace(entry) for id_, entry in gateway.registry.states.entries.items()},
        warnings=dict(gateway.advisor.warnings),
        usage=gateway.usage.view(),
        in_flight=gateway.calls_in_flight(),
        sessions={id_: source.count_sessions() for id_, source in gateway.setup.relaying.items()},
        taken_uris=catalog.offers.clashes if (catalog := gateway.registry.states.catalog) else {},
        bytes_in_flight=gateway.budget.used,
        log_backlog=backlog(),
        open_streams=len(gateway.streams),
        open_breakers=frozenset(gateway.pipeline.breakers.open_tools()),
        unmatched_patterns=catalog.unmatched_patterns if catalog else [],
        summaries=tuple(gateway.history.summaries),
        issuer_keys=(len(keys.keys), keys.error) if keys else None,
        rate_limits_shared=limits.is_shared if limits and gateway.config.redis_url else None,
        search=gateway.finder.status() if gateway.finder and gateway.setup.search_paths else None,
    )
