"""The status document, which the metrics and the console are made from too."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

from bundlegate.admin.reading import Reading
from bundlegate.catalog.tools import Staged
from bundlegate.findings import first_findings
from bundlegate.registry.drift import Drift
from bundlegate.registry.history import without_witnesses
from bundlegate.registry.state import Copy
from bundlegate_contract.status_schema import Status

_STALE_INTERVALS = 3
_STAGED_FINDINGS = 10


def status_of(reading: Reading) -> Status:
    keys, loaded = reading.issuer_keys, reading.loaded
    return Status.model_validate(
        {
            "ready": reading.ready,
            "draining": reading.draining,
            "bundles": [_bundle(bundle_id, reading) for bundle_id in reading.entries],
            "unmatchedPatterns": [{"key": key, "pattern": pattern} for key, pattern in reading.unmatched_patterns],
            "openStreams": reading.open_streams,
            "issuerKeys": keys and {"keys": keys[0], "error": keys[1]},
            "rateLimitsShared": reading.rate_limits_shared,
            "search": reading.search,
            "configuration": {
                "digest": loaded.digest,
                "loadedAt": datetime.fromtimestamp(loaded.at, UTC),
                "reloads": loaded.reloads,
                "errors": list(loaded.errors),
                "needsRestart": list(loaded.needs_restart),
            },
        }
    )


def _bundle(bundle_id: str, reading: Reading) -> dict[str, Any]:
    entry, config = reading.entries[bundle_id], reading.config
    serving = _serving(entry.serving, reading) if entry.serving else None
    stale_millis = _STALE_INTERVALS * config.refresh_interval_millis + config.manifest_timeout_millis
    tools = entry.serving.bundle.tools if entry.serving and reading.open_breakers else ()
    return {
        "id": bundle_id,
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
    kinds = Counter(offer.tool.kind for offer in (copy.placed.offers if copy else ()) if offer.tool.listed)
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
        # A copy from Redis was dated by another replica's clock.
        "ageSeconds": round(max(0.0, reading.now - copy.seen_at), 3),
        "tools": len(copy.bundle.tools),
        "disabledTools": list(copy.bundle.disabled),
        "closedTools": list(copy.placed.closed),
        "unlistedTools": [tool.name for tool in copy.bundle.tools if not tool.listed],
        "notIncluded": copy.bundle.not_included,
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
        "waitsFor": [id_ for id_, other in reading.entries.items() if id_ != bundle_id and other.holds_first_list],
        **first_findings(entry.clashes),
    }


def _identity(copy: Copy) -> dict[str, Any]:
    return {"revision": copy.bundle.revision, "digest": copy.bundle.digest, "source": copy.source}
