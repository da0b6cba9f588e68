"""Works out what an operator should look at now, for the status and the top of the console."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import takewhile
from typing import Literal

from bundlegate.catalog.admission.selection import MATCHES_NOTHING, of_unmatched
from bundlegate.catalog.admission.updates import SETTING_MOVED
from bundlegate.catalog.admission.withholding import WITHHOLDING
from bundlegate.catalog.matches import Setting
from bundlegate.core.findings import Finding
from bundlegate.gateway.admin.reading import Reading
from bundlegate.gateway.admin.words import counted
from bundlegate.gateway.registry.history import Summary
from bundlegate.gateway.telemetry.failures import Failure
from bundlegate.gateway.telemetry.timeline import Minute, latest, summed
from bundlegate.gateway.telemetry.usage import NO_VALID_TOKEN, OTHER_REFUSALS, UNKNOWN_NAMES, Streak
from bundlegate.sources.unread_lists import LIST_UNREAD
from bundlegate_contract.status_schema import Attention, BundleStatus, PinStatus, Status

_RECENT_MINUTES = 5
_RECENTLY = f"in the last {_RECENT_MINUTES} minutes"
_HOUR_SECONDS = 3600
_NOTABLE_COUNT = 3
_NOTABLE_SHARE_OF_FAULTS = 0.05
_NOTABLE_SHARE_OF_ERRORS = 0.5
_MAX_MESSAGE_LENGTH = 2000
_MAX_NAMES = 5
# The gateway's own advice is to include "GET *" and "HEAD *", and few services have a HEAD.
_ALL_HEADS = Setting("include", "HEAD *")
_Severity = Literal["critical", "warning"]


def attention_of(status: Status, reading: Reading) -> list[Attention]:
    streaks: defaultdict[str, list[Streak]] = defaultdict(list)
    for (bundle_id, _), stats in reading.usage.by_tool.items():
        if (streak := stats.streak) and reading.now - streak.last.at < _HOUR_SECONDS:
            streaks[bundle_id].append(streak)
    updates: defaultdict[str, list[Summary]] = defaultdict(list)
    for summary in reading.summaries:
        if summary.counts["breaking"] and not summary.is_settled and reading.now - summary.at < _HOUR_SECONDS:
            updates[summary.bundle].append(summary)
    found = [*_of_replica(status, reading), *_of_refused_requests(reading)]
    for bundle in status.bundles:
        own = [*_of_source(bundle, reading), *_of_calls(bundle, streaks[bundle.id], reading)]
        own += (*_of_settings(bundle, reading), *_of_list(bundle, updates[bundle.id], reading))
        own += _of_user_tokens(bundle, reading)
        found += (each.model_copy(update={"bundle": bundle.id}) for each in own)
    return sorted(found, key=lambda each: each.severity != "critical")


def _item(severity: _Severity, kind: str, message: str, since: datetime | float | None = None) -> Attention:
    since = datetime.fromtimestamp(since, UTC) if isinstance(since, int | float) else since
    return Attention(severity=severity, kind=kind, bundle=None, since=since, message=message[:_MAX_MESSAGE_LENGTH])


def _named(names: Iterable[str | None], *, are_all: bool = True) -> str:
    distinct = [name for name in dict.fromkeys(names) if name]
    rest = len(distinct) - _MAX_NAMES
    more = " and more" if not are_all else f" and {rest:,} more" if rest > 0 else ""
    return ", ".join(distinct[:_MAX_NAMES]) + more if distinct else ""


def _describe(found: Finding) -> str:
    place = f" at line {found.line}, column {found.column}" if found.line else f" in {found.tool}" if found.tool else ""
    return f"{found.rule}{place}: {found.message}"


def _of_replica(status: Status, reading: Reading) -> Iterator[Attention]:
    if not status.ready:
        state = "is shutting down" if status.draining else "is not ready, so it gets no traffic"
        yield _item("critical", "not-ready", f"This replica {state}.")
    pending = (status.configuration.pending_digest or "")[:12]
    partly = f"Any access that the new file ({pending}) removes is gone already. What it adds is not in force yet."
    if errors := status.configuration.errors:
        in_force = (
            partly if pending else "The last good one is in force, so a token that the new one removes still works."
        )
        message = f"The configuration on disk is refused. {in_force} The cause: {' '.join(errors)}"
        refused = takewhile(lambda edit: edit.errors, reversed(reading.edits))
        yield _item("critical", "config-refused", message, min((edit.at for edit in refused), default=None))
    elif pending:
        yield _item("warning", "config-pending", f"A reload is under way. {partly}")
    if keys := status.configuration.needs_restart:
        yield _item("warning", "restart-needed", f"These settings have changed, and need a restart: {', '.join(keys)}")
    if (issuer := status.issuer_keys) and issuer.error:
        message = f"The issuer's keys cannot be fetched: {issuer.error}."
        yield _item("warning" if issuer.keys else "critical", "issuer-keys", message)
    if outage := reading.store_outage:
        effect = "Until it is back, logins, approvals, connected accounts, tasks and kept results fail."
        store = "Redis" if reading.config.redis_url else "state.file"
        yield _item("critical", "store-down", f"The store ({store}) fails: {outage.cause}. {effect}", outage.since)
    if status.rate_limits_shared is False:
        yield _item("warning", "redis-down", "Redis does not answer, so this replica counts the rate limits alone.")
    for endpoint in status.search.embeddings if status.search else ():
        if endpoint.error:
            message = f"Searches rank by words alone, because {endpoint.key} fails: {endpoint.error}."
            yield _item("warning", "embeddings-failing", message)
    for rule in status.unmatched_patterns:
        yield _item("warning", "unmatched-pattern", f"{rule.pattern} in {rule.key} matches no tool.")
    if lost := reading.log_backlog.dropped_lines:
        yield _item("warning", "log-lines-dropped", f"The log has lost {counted(lost, 'line')} since the start.")


def _of_refused_requests(reading: Reading) -> Iterator[Attention]:
    """Reports only repeated refusals. One is normal: a client finds its issuer by a 401, and a model may misspell."""
    for key, kind, what in (
        (NO_VALID_TOKEN, "unauthorized", "requests had no valid token (HTTP 401)"),
        (OTHER_REFUSALS, "requests-refused", "requests were refused"),
        (UNKNOWN_NAMES, "unknown-names", "calls named no known tool"),
    ):
        if (
            count := summed(latest(reading.usage.minutes.get(key, ()), reading.now, _RECENT_MINUTES)).errors
        ) >= _NOTABLE_COUNT:
            last = reading.usage.failures[key][-1]
            reason = last.cause.reason + (f" It is close to {last.nearest_tool}." if last.nearest_tool else "")
            yield _item("warning", kind, f"{count:,} {what} {_RECENTLY}. The last: {reason}")


def _of_source(bundle: BundleStatus, reading: Reading) -> Iterator[Attention]:
    attempt, serving, waiting = bundle.last_attempt, bundle.serving, bundle.waiting
    since = bundle.incidents[0].began_at if bundle.incidents and not bundle.incidents[0].ended_at else None
    severity: _Severity = "warning" if serving else "critical"
    meanwhile = "The last good list is still served." if serving else "Not served."
    if attempt and attempt.outcome == "failed":
        earlier = " It was down when this replica started." if bundle.incidents[0].from_start else ""
        message = f"Its source cannot be fetched: {attempt.error}.{earlier} {meanwhile}"
        yield _item("critical" if bundle.stale else "warning", "source-down", message, since)
    elif attempt and reading.entries[bundle.id].sends_faulty_list:
        what = f"Revision {attempt.revision[:100]}" if attempt.revision else "The last update"
        first = f" {_describe(attempt.findings[0])}" if attempt.findings else ""
        message = f"{what} was refused, with {counted(attempt.finding_count, 'problem')}. {meanwhile}{first}"
        # A moved setting is critical: the old list keeps calling a service that has changed, until the operator acts.
        has_moved = any(found.rule == SETTING_MOVED for found in attempt.findings)
        yield _item("critical" if has_moved else severity, "update-refused", message, since)
    elif serving and bundle.stale and not waiting:
        message = "No fetch has succeeded for a while, so the list of tools that is served may be out of date."
        yield _item("warning", "stale", message, reading.now - serving.age_seconds)
    if waiting and waiting.findings and not waiting.superseded:
        label = (waiting.revision or waiting.digest[:12])[:100]
        message = f"Revision {label} is held back: one of its tools has a name that is already in use. {meanwhile}"
        message += f" {_describe(waiting.findings[0])}"
        yield _item(severity, "held-back", message, since if attempt and attempt.outcome == "refused" else None)
    elif waiting and not waiting.findings:
        yield _item(
            "warning",
            "waiting",
            f"Its list is good, but nothing is served until these have one: {_named(waiting.waits_for)}.",
        )
    elif not (serving or attempt):
        yield _item("warning", "waiting", "Its first fetch is under way.", reading.started_at)


def _of_settings(bundle: BundleStatus, reading: Reading) -> Iterator[Attention]:
    copy = reading.entries[bundle.id].serving
    findings = copy.bundle.findings if copy else ()
    if copy and (unopened := copy.placed.unopened):
        message = f"No rule in access matches these tools, so nobody can call them: {_named(unopened)}."
        yield _item("warning", "closed-tools", message)
    if copy and (misfits := copy.placed.misfits):
        names, (first, misfit) = _named(tool.name for tool, _ in misfits), misfits[0]
        message = f"A guard does not fit these, so nobody can call them: {names}. In {first.name}: {misfit.problem}"
        yield _item("critical", "guard-misfit", message)
    if messages := [found.message for found in findings if found.rule in WITHHOLDING]:
        yield _item("critical", "unsafe-setting", " ".join(messages))
    advised = of_unmatched(_ALL_HEADS, copy.bundle.matches.hints.get(_ALL_HEADS, "")) if copy else None
    if messages := [found.message for found in findings if found.rule == MATCHES_NOTHING and found != advised]:
        yield _item("warning", "unmatched-pattern", " ".join(messages))
    of_attempt = bundle.last_attempt.findings if bundle.last_attempt else ()
    unread = {
        it.pointer: f"{it.message} Its last good entries are served." for it in of_attempt if it.rule == LIST_UNREAD
    }
    unread |= {it.pointer: it.message for it in findings if it.rule == LIST_UNREAD}
    if unread:
        yield _item("warning", LIST_UNREAD, " ".join(unread.values()))


def _of_calls(bundle: BundleStatus, streaks: list[Streak], reading: Reading) -> Iterator[Attention]:
    recent = summed(latest(reading.usage.minutes.get(bundle.id, ()), reading.now, _RECENT_MINUTES))
    failures = [each for each in reading.usage.failures.get(bundle.id, ()) if not each.is_about_user_token]
    served = copy.placed.by_name if (copy := reading.entries[bundle.id].serving) else {}
    # A call may fail after its tool has been removed, and no success would ever end that streak.
    streaks = [streak for streak in streaks if streak.last.tool in served]
    none_succeeds = 0 < recent.errors == recent.calls or bundle.last_hour.errors == bundle.last_hour.calls
    if failing := [streak for streak in streaks if streak.count >= _NOTABLE_COUNT or none_succeeds]:
        last = max((streak.last for streak in failing), key=lambda failure: failure.at)
        names, count = _named(streak.last.tool for streak in failing), sum(streak.count for streak in failing)
        message = f"{names}: the last {'call' if count == 1 else f'{count:,} calls'} failed. {last.cause.reason}"
        yield _item("critical", "calls-failing", message, min(streak.since for streak in failing))
    if bundle.open_breakers:
        yield _item(
            "critical",
            "breaker-open",
            f"After repeated failures, calls are refused until a trial succeeds: {_named(bundle.open_breakers)}.",
        )
    start = reading.now - 60 * _RECENT_MINUTES
    stray = [each for each in failures if each.outcome == "unknown_tool" and each.at > start]
    if removed := [each.tool for each in stray if each.tool not in served]:
        yield _item("critical", "removed-tool-called", f"Agents call what it no longer serves: {_named(removed)}.")
    elif not failing:
        yield from _of_errors(recent, failures)


def _of_errors(recent: Minute, failures: list[Failure]) -> Iterator[Attention]:
    """Leaves out the calls of removed tools, which have their own entry until a rollback brings the tools back."""
    calls, errors = recent.calls - recent.unknown, recent.errors - recent.unknown
    has_faults = recent.faults and recent.faults >= _NOTABLE_SHARE_OF_FAULTS * calls
    if has_faults or errors >= max(_NOTABLE_COUNT, _NOTABLE_SHARE_OF_ERRORS * calls):
        reasons = [each.cause.reason for each in failures if each.outcome != "unknown_tool"]
        last = f" The last: {reasons[-1]}" if reasons else ""
        yield _item("warning", "call-errors", f"{errors:,} of {counted(calls, 'call')} failed {_RECENTLY}.{last}")


def _of_user_tokens(bundle: BundleStatus, reading: Reading) -> Iterator[Attention]:
    """One refused token is that user's matter. If several users have one, the settings may be wrong."""
    start = reading.now - 60 * _RECENT_MINUTES
    recent = (each for each in reading.usage.failures.get(bundle.id, ()) if each.at > start)
    refused = [each for each in recent if each.is_about_user_token and each.outcome != "not_connected"]
    if (users := len({each.caller for each in refused})) > 1:
        message = f"The tokens of {users} users were refused {_RECENTLY}. The last: {refused[-1].cause.reason}"
        yield _item("warning", "user-tokens-refused", message)


def _of_list(bundle: BundleStatus, updates: list[Summary], reading: Reading) -> Iterator[Attention]:
    if (serving := bundle.serving) is None:
        return
    server = bundle.mcp_server
    if not (serving.tools or (server and server.prompts + server.resources + server.templates)):
        yield _item("critical", "empty", "Its list has no tool that can be called.")
    if updates:
        yield _of_breaking(updates, reading)
    if bundle.pin and bundle.pin.changes:
        periods = reading.entries[bundle.id].drift_periods
        yield _of_drift(bundle.pin, periods[-1].began_at if periods else None)
    if serving.withdrawn_tools:
        message = f"The pending configuration does not publish these tools: {_named(serving.withdrawn_tools)}."
        yield _item("warning", "withdrawn-tools", message)
    for rule in serving.inherited_rules or ():
        cause = f"{rule.pattern} in {rule.key} may have lost its tool to a rename, so it also restricts"
        remedy = "Correct the pattern, or spell out in that setting the names that it is not meant for."
        yield _item("critical", "rule-inherited", f"{cause} {_named(rule.tools)}. {remedy}")
    if server and server.taken_uris:
        message = f"Another bundle has the URI of {counted(len(server.taken_uris), 'resource')}."
        yield _item("warning", "uris-taken", f"{message} {server.taken_uris[0].message}")
    if serving.left_out:
        yield _item(
            "warning",
            "left-out",
            f"{counted(serving.left_out, 'tool')} cannot be served, because of a faulty definition.",
        )
    for staged in serving.staged_rules:
        if staged.finding_count:
            result = "this bundle is refused" if staged.once_enforced == "refused" else "some tools are left out"
            offenders = f" It is broken by {_named(staged.tools)}." if staged.tools else ""
            yield _item("warning", "staged-rule", f"Once the rule {staged.rule} is enforced, {result}.{offenders}")


def _of_breaking(updates: list[Summary], reading: Reading) -> Attention:
    total = sum(each.counts["breaking"] for each in updates)
    kept = [change.tool for each in updates for change in each.changes if change.verdict == "breaking"]
    count, names = counted(total, "breaking change"), _named(kept, are_all=len(kept) == total)
    message = f"{count} in the last hour. Affected: {names or 'the whole list'}."
    if all(each.is_from_reload and each.digest == each.previous_digest for each in updates):
        message += " The cause is an edit of the configuration or its files."
    dropped = {name for each in updates for name in each.dropped}
    others = (copy.placed for copy in reading.copies() if copy.bundle.id != updates[0].bundle)
    moved = {other.id: taken for other in others if (taken := other.by_name.keys() & dropped)}
    for bundle_id, taken in moved.items():
        message += (
            f" Calls of {_named(sorted(taken))} now go to the bundle {bundle_id}, unless you add them to its exclude."
        )
    return _item("critical" if moved else "warning", "breaking-changes", message, updates[0].at)


def _of_drift(pin: PinStatus, since: float | None) -> Attention:
    """Describes the drift. It never says "compatible", since new wording can make a harmless tool harmful."""
    total = sum(pin.counts.values())
    message = f"The live source differs from the pinned copy, which is still served: {counted(total, 'change')}"
    if harmful := total - pin.counts["compatible"]:
        message += f", of which {harmful:,} can break callers"
    if names := _named((change.tool for change in pin.changes), are_all=len(pin.changes) == total):
        message += f". Affected: {names}"
    return _item("warning", "pin-drifted", f"{message}. Read what changed before you pin the source again.", since)
