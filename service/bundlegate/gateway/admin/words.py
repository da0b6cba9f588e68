"""Holds the console's plain words for the ids that the status document, the log and the metrics use."""

from bundlegate_contract.status_schema import SourceIncident

LABELS = {
    "not-ready": "Not ready",
    "config-refused": "Configuration refused",
    "config-pending": "Reload under way",
    "restart-needed": "Restart needed",
    "issuer-keys": "Cannot fetch token keys",
    "store-down": "Store down",
    "user-tokens-refused": "Users' tokens refused",
    "redis-down": "Redis down",
    "embeddings-failing": "Search by meaning fails",
    "unmatched-pattern": "Pattern matches nothing",
    "log-lines-dropped": "Log lines lost",
    "unauthorized": "Tokens refused",
    "requests-refused": "Requests refused",
    "unknown-names": "Unknown tools called",
    "source-down": "Source down",
    "update-refused": "Update refused",
    "unsafe-setting": "Unsafe setting",
    "held-back": "Held back",
    "waiting": "Waiting",
    "stale": "List not confirmed",
    "empty": "No tools",
    "calls-failing": "Calls failing",
    "breaker-open": "Calls paused",
    "removed-tool-called": "Removed tool called",
    "call-errors": "Call errors",
    "breaking-changes": "Breaking changes",
    "pin-drifted": "Differs from pinned copy",
    "closed-tools": "Tools nobody may call",
    "guard-misfit": "Guard does not fit",
    "withdrawn-tools": "Tools withdrawn",
    "rule-inherited": "Rule lost its tool",
    "uris-taken": "Resource URIs clash",
    "list-unread": "List not read",
    "left-out": "Tools left out",
    "staged-rule": "Breaks an upcoming rule",
}
NEXT_STEPS = {
    "config-refused": "Correct the file. The gateway reloads it by itself.",
    "store-down": "Check that the store runs and that this replica can reach it. The gateway needs no restart.",
    "held-back": "You can also add one of the two tools to its bundle's exclude.",
    "removed-tool-called": "Restore the tool in its source, or move the agents to another one.",
    "breaking-changes": "If that was not meant, undo the change, or pin an earlier copy of the source.",
}
"""What an operator can do about an entry that needs attention, where the entry's own message does not say."""
KINDS = {"manifest": "Tool Service", "openapi": "REST service", "mcp": "MCP server"}
OUTCOMES = {
    "ok": "Succeeded",
    "input_required": "Asked for input",
    "running": "Answered with a task",
    "tool_error": "Tool gave an error",
    "denied": "Service denied access",
    "unknown_tool": "Unknown tool",
    "forbidden": "Caller not allowed",
    "bad_request": "Malformed request",
    "invalid_arguments": "Invalid arguments",
    "blocked": "Blocked by a guard",
    "awaiting_approval": "Waiting for approval",
    "not_connected": "Account not connected",
    "no_token": "No token for the service",
    "rate_limited": "Over a rate limit",
    "overloaded": "Too many calls at once",
    "circuit_open": "Paused after failures",
    "timeout": "Timed out",
    "unreachable": "Service unreachable",
    "unavailable": "Service unavailable",
    "service_error": "Service failed",
    "bad_reply": "Unusable reply",
    "over_budget": "Over the memory limit",
    "cancelled": "Cancelled by the caller",
    "aborted": "Cut short in the gateway",
    "unauthorized": "No valid token",
    "refused": "Request refused",
}
JOB_STATUSES = OUTCOMES | {"running": "Still running", "input_required": "Waits for its user"}
VERDICTS = {"breaking": "breaking", "unproven": "possibly breaking", "compatible": "not breaking"}
FETCHES = {
    "accepted": "It brought a new list",
    "unchanged": "Nothing had changed",
    "refused": "Its list was refused",
    "failed": "It failed",
}
PIN_STATES = {
    "unknown": "The source has not answered yet",
    "same": "The source matches it",
    "drifted": "The source differs from it",
    "refused": "The source now has a list that would be refused",
}
DRIFT_ENDINGS = {
    "reverted": "It ended because the source went back to what is pinned.",
    "changed-again": "Then the source changed again.",
    "pinned-again": "It ended because the pinned file was replaced.",
    "unpinned": "It ended because pinnedFile was removed from the configuration.",
}
USER_AUTH = {
    "exchange": "The identity provider exchanges each caller's token for one that the service takes",
    "assertion": "The gateway signs a token that names each caller",
    "connect": "Each user connects their own account",
}


def label_of(incident: SourceIncident) -> str:
    if incident.findings and incident.findings[0].rule == "name-taken":
        return "Name already taken"
    return LABELS["source-down" if incident.kind == "outage" else "update-refused"]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
