"""What the log and the status say of a fetch, and of a list that is adopted or refused."""

from datetime import UTC, datetime

from bundlegate.catalog.admission.bundles import DROPPED
from bundlegate.catalog.admission.selection import MATCHES_NOTHING
from bundlegate.catalog.admission.verdicts import Refusal
from bundlegate.catalog.admission.withholding import WITHHOLDING
from bundlegate.core.findings import Finding, first_findings
from bundlegate.core.logs import log
from bundlegate.gateway.registry.state import Changes, Copy
from bundlegate_contract.status_schema import LastAttempt

_MAX_LOGGED_NAMES = 50


def attempt_now(
    outcome: str, revision: str | None = None, findings: tuple[Finding, ...] = (), error: str | None = None
) -> LastAttempt:
    facts = {"at": datetime.now(UTC), "outcome": outcome, "revision": revision, "error": error}
    return LastAttempt.model_validate(facts | first_findings(findings))


def log_refusal(bundle_id: str, refusal: Refusal, source: str = "fetch") -> None:
    facts = {"revision": refusal.revision, "source": source, **first_findings(refusal.findings)}
    log("warning", "manifest_refused", bundle=bundle_id, **facts)


def log_changes(changes: Changes) -> None:
    for bundle in changes.withdrawn:
        log("warning", "manifest_withdrawn", bundle=bundle.id, revision=bundle.revision)
    for bundle, findings in changes.refused:
        log_refusal(bundle.id, Refusal(findings, bundle.revision))
    for _, adopted in changes.adopted:
        _log_adoption(adopted)


def _log_adoption(adopted: Copy) -> None:
    bundle = adopted.bundle
    facts = {"revision": bundle.revision, "digest": bundle.digest, "tools": len(bundle.tools)}
    # Hundreds of dropped keywords would crowd out why a tool is missing. The status has them.
    findings = tuple(found for found in bundle.findings if found.rule != DROPPED)
    facts |= {"notIncluded": len(bundle.not_included), "leftOut": bundle.left_out, **first_findings(findings)}
    log("info", "manifest_adopted", bundle=bundle.id, **facts, source=adopted.source)
    for found in (found for found in findings if found.rule == MATCHES_NOTHING):
        log("warning", "setting_matches_nothing", bundle=bundle.id, message=found.message)
    for found in (found for found in findings if found.rule in WITHHOLDING):
        log("warning", "setting_unsafe", bundle=bundle.id, rule=found.rule, message=found.message)
    log_closed(adopted)


def log_closed(copy: Copy) -> None:
    if closed := copy.placed.closed:
        log("warning", "tools_closed", bundle=copy.bundle.id, count=len(closed), tools=closed[:_MAX_LOGGED_NAMES])
