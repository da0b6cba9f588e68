# Every kind of entry in the status document's `attention`. A test compares the names with those in the code.
calls-failing: {severity: critical, meaning: "A tool has had 3 faults since its last answer, or all the bundle's recent calls have failed."}
breaker-open: {severity: critical, meaning: A tool's circuit breaker is open.}
removed-tool-called: {severity: critical, meaning: A tool that the bundle has removed was called recently.}
empty: {severity: critical, meaning: "The bundle serves no tool, prompt or resource."}
not-ready: {severity: critical, meaning: "`/readyz` answers 503."}
config-refused: {severity: critical, meaning: The configuration on disk was refused.}
guard-misfit: {severity: critical, meaning: "A guard does not fit a tool, which is therefore closed."}
rule-inherited: {severity: critical, meaning: "A pattern restricts tools that it does not match, because its own tool may have been renamed."}
unsafe-setting: {severity: critical, meaning: "A restriction matches nothing or has a numbered name, so tools may be withheld."}
store-down: {severity: critical, meaning: "The store does not answer, so calls that need it are refused."}
source-down: {severity: critical once the list is stale, meaning: The fetches of a list fail.}
update-refused: {severity: critical if nothing is served or a setting would change its meaning, meaning: The service's newest list is refused.}
held-back: {severity: critical if nothing is served, meaning: Another bundle has one of this bundle's names.}
breaking-changes: {severity: critical if another bundle now serves a dropped name, meaning: An update of the last hour breaks callers.}
issuer-keys: {severity: critical without a key, meaning: The issuer's keys cannot be fetched.}
config-pending: {severity: warning, meaning: A reload is under way.}
withdrawn-tools: {severity: warning, meaning: "A pending file does not publish some tools, which are therefore gone already."}
call-errors: {severity: warning, meaning: "Of the recent calls, 5% are faults, or half and at least 3 are errors."}
user-tokens-refused: {severity: warning, meaning: A service has refused the tokens of at least two users recently.}
unauthorized: {severity: warning, meaning: At least 3 recent requests got 401.}
requests-refused: {severity: warning, meaning: "At least 3 recent requests were refused for another cause, such as their `Host` or their size."}
unknown-names: {severity: warning, meaning: At least 3 recent calls named no known tool.}
pin-drifted: {severity: warning, meaning: The live list differs from its pinned copy.}
staged-rule: {severity: warning, meaning: The bundle breaks a staged rule.}
list-unread: {severity: warning, meaning: One of an MCP server's lists fails.}
left-out: {severity: warning, meaning: Some tools cannot be served faithfully.}
closed-tools: {severity: warning, meaning: No rule in `access` opens some tools.}
uris-taken: {severity: warning, meaning: Another bundle has the URI of a resource.}
waiting: {severity: warning, meaning: "The bundle waits for its first fetch, or for other bundles."}
stale: {severity: warning, meaning: No fetch has ended for too long.}
restart-needed: {severity: warning, meaning: A changed setting needs a restart.}
unmatched-pattern: {severity: warning, meaning: "A pattern of a rule, or of a bundle's settings, matches no tool."}
redis-down: {severity: warning, meaning: "Redis is down, so this replica counts rate limits alone."}
embeddings-failing: {severity: warning, meaning: "The embeddings endpoint fails, so searches rank by words alone."}
log-lines-dropped: {severity: warning, meaning: The log has lost lines.}
