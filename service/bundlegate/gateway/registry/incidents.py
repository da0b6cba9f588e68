"""The times when a bundle's source was down or its update refused, which outlast the recovery."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from bundlegate.core.findings import Finding
from bundlegate_contract.status_schema import LastAttempt

_MAX_INCIDENTS = 10
_MAX_FINDINGS = 3


@dataclass(frozen=True, slots=True)
class Incident:
    kind: Literal["outage", "refusal"]
    began_at: datetime
    from_start: bool
    """The very first fetch met it, so it may be older."""
    revision: str | None
    error: str | None
    findings: tuple[Finding, ...]
    attempts: int = 1
    ended_at: datetime | None = None


def after(incidents: tuple[Incident, ...], attempt: LastAttempt, *, is_first: bool) -> tuple[Incident, ...]:
    """Oldest first. Only the last can be open."""
    new = None
    if attempt.outcome in ("failed", "refused"):
        kind: Literal["outage", "refusal"] = "outage" if attempt.outcome == "failed" else "refusal"
        findings = tuple(attempt.findings[:_MAX_FINDINGS])
        new = Incident(kind, attempt.at, is_first, attempt.revision, attempt.error, findings)
    if incidents and (last := incidents[-1]).ended_at is None:
        if new and (new.kind, new.revision, new.findings) == (last.kind, last.revision, last.findings):
            return (*incidents[:-1], replace(last, attempts=last.attempts + 1, error=new.error))
        incidents = (*incidents[:-1], replace(last, ended_at=attempt.at))
    return (*incidents, new)[-_MAX_INCIDENTS:] if new else incidents
