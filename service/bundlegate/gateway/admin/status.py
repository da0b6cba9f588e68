"""Builds the status document, from which the metrics and the console are made too."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from heapq import nlargest
from itertools import chain
from typing import Any

from bundlegate.catalog.diff.tally import without_witnesses
from bundlegate.catalog.tools import Staged
from bundlegate.config.bundles import kind_of
from bundlegate.core.findings import first_findings
from bundlegate.gateway.admin.attention import attention_of
from bundlegate.gateway.admin.reading import Reading
from bundlegate.gateway.registry.drift import Drift
from bundlegate.gateway.registry.state import Copy
from bundlegate.gateway.telemetry.failures import Failure
from bundlegate.gateway.telemetry.timeline import Minute, latest, summed
from bundlegate_contract.status_schema import Status

_STALE_INTERVALS = 3
_STAGED_FINDINGS = 10
_MAX_FAILURES = 100


def status_of(reading: Reading) -> Status:
    status = _facts(reading)
    attention = attention_of(status, reading)
    worst = {each.bundle: each.severity for each in reversed(attention)}
    bundles = [bundle.model_copy(update={"health": worst.get(bundle.id, "healthy")}) for bundle in status.bundles]
    return status.model_copy(update={"attention": attention, "bundles": bundles})


def newest(failures: Iterable[Failure], count: int = _MAX_FAILURES) -> list[Failure]:
    return nlargest(count, failures, key=lambda failure: failure.at)


def _facts(reading: Reading) -> Status:
    kinds = {bundle.id: kind_of(bundle) for bundle in reading.config.bundles}
    hours = {id_: summed(latest(minutes, reading.now)) for id_, minutes in reading.usage.minutes.items()}
    return Status.model_validate(
        {
            "ready": reading.ready,
            "draining": reading.draining,
            "startedAt": datetime.fromtimestamp(reading.started_at, UTC),
            "attention": [],
            "lastHour": _counts(summed(hours.values())),
            "recentFailures": list(map(_failure, newest(chain(*reading.usage.failures.values())))),
            "bundles": [_bundle(id_, kinds[id_], hours.get(id_, Minute()), reading) for id_ in reading.entries],
            "unmatchedPatterns": [{"key": key, "pattern": pattern} for key, pattern in reading.unmatched_patterns],
            "openStreams": reading.open_streams,
            "issuerKeys": reading.issuer_keys,
            "rateLimitsShared": reading.rate_limits_shared,
            "search": reading.search,
            "configuration": reading.config_status,
        }
    )


def _counts(total: Minute) -> dict[str, Any]:
    mean_millis = round(total.mean_seconds * 1000, 1) if total.sent else None
    return {"calls": total.calls, "errors": total.errors, "sent": total.sent, "meanMillis": mean_millis}


def _failure(failure: Failure) -> dict[str, Any]:
    return {
        "at": datetime.fromtimestamp(failure.at, UTC),
        "outcome": failure.outcome,
        "bundle": failure.bundle,
        "tool": failure.tool,
        "caller": failure.caller,
        "requestId": failure.request_id,
        "reason": failure.cause.reason,
        "upstreamStatus": failure.cause.status,
        "path": failure.path,
        "nearestTool": failure.nearest_tool,
        "aboutUserToken": failure.is_about_user_token,
        "fields": list(failure.cause.fields),
    }


def _bundle(bundle_id: str, kind: str, last_hour: Minute, reading: Reading) -> dict[str, Any]:
    entry, config = reading.entries[bundle_id], reading.config
    serving = _serving(entry.serving, reading) if entry.serving else None
    stale_millis = _STALE_INTERVALS * config.refresh_interval_millis + config.manifest_timeout_millis
    tools = entry.serving.bundle.tools if entry.serving and reading.open_breakers else ()
    return {
        "id": bundle_id,
        "kind": kind,
        "health": "healthy",
        "lastHour": _counts(last_hour),
        "incidents": list(reversed(entry.incidents)),
        "stale": serving is None or (serving["ageSeconds"] * 1000 > stale_millis and not entry.drift),
        "serving": serving,
        "waiting": _waiting(bundle_id, reading),
        "lastAttempt": entry.attempt,
        "callsInFlight": reading.in_flight[bundle_id],
        "openBreakers": [tool.name for tool in tools if tool.name in reading.open_breakers],
        "mcpServer": _mcp_server(bundle_id, entry.serving, reading) if bundle_id in reading.sessions else None,
        "pin": entry.drift and _pin(entry.drift),
    }


def _pin(drift: Drift) -> dict[str, Any]:
    return {
        "live": drift.state,
        "liveRevision": drift.revision,
        "counts": drift.counts,
        "changes": without_witnesses(drift.changes),
    }


def _mcp_server(bundle_id: str, copy: Copy | None, reading: Reading) -> dict[str, Any]:
    offers = copy.placed.offers if copy else ()
    kinds = Counter(offer.tool.kind for offer in offers if offer.tool.listed and offer.placement.paths)
    return {
        "prompts": kinds["prompt"],
        "resources": kinds["resource"],
        "templates": kinds["template"],
        "sessions": reading.sessions[bundle_id],
        "takenUris": first_findings(tuple(reading.taken_uris.get(bundle_id, ())))["findings"],
    }


def _serving(copy: Copy, reading: Reading) -> dict[str, Any]:
    return {
        **_identity(copy),
        # A copy from Redis was dated by another replica's clock, which may be ahead of ours.
        "ageSeconds": round(max(0.0, reading.now - copy.seen_at), 3),
        "tools": len(copy.bundle.tools) - len(withdrawn := copy.placed.withdrawn),
        "withdrawnTools": withdrawn,
        "inheritedRules": [
            {"key": restriction.key, "pattern": restriction.pattern, "tools": sorted(names)}
            for restriction, names in copy.placed.inherited.items()
        ],
        "disabledTools": list(copy.bundle.disabled),
        "closedTools": list(copy.placed.closed),
        "unlistedTools": [tool.name for tool in copy.bundle.tools if not tool.listed],
        "notIncluded": len(copy.bundle.not_included),
        "leftOut": copy.bundle.left_out,
        "stagedRules": [_staged(rule) for rule in copy.bundle.staged],
        "warnings": reading.warnings.get(copy.bundle.id),
    }


def _staged(staged: Staged) -> dict[str, Any]:
    return {
        "rule": staged.rule,
        "description": staged.description,
        "onceEnforced": "refused" if staged.refuses else "tools-left-out" if staged.count else "served",
        "tools": list(staged.tools),
        "findingCount": staged.count,
        "findings": list(staged.findings[:_STAGED_FINDINGS]),
    }


def _waiting(bundle_id: str, reading: Reading) -> dict[str, Any] | None:
    entry = reading.entries[bundle_id]
    if entry.latest is None or (entry.serving and entry.serving.bundle is entry.latest.bundle):
        return None
    return {
        **_identity(entry.latest),
        "reason": "name-taken" if entry.clashes else "other-bundles",
        "superseded": entry.sends_faulty_list,
        "waitsFor": [id_ for id_, other in reading.entries.items() if id_ != bundle_id and other.blocks_first_catalog],
        **first_findings(entry.clashes),
    }


def _identity(copy: Copy) -> dict[str, Any]:
    return {"revision": copy.bundle.revision, "digest": copy.bundle.digest, "source": copy.source}
