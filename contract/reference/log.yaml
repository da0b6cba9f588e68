# Every event of the log, by subject, with its own fields. A test compares the names with those in the code.
Start and stop:
  listening: {meaning: The gateway serves MCP., fields: url}
  admin_listening: {meaning: The admin listener serves., fields: url}
  stopping: {meaning: The gateway has begun to shut down.}
  serving_stdio: {meaning: The gateway reads its standard input., fields: path}
  admin_port_taken: {meaning: "Over stdio, the admin listener takes a free port because its own is in use.", fields: error}
  pages_listening: {meaning: "Over stdio, the pages are served on loopback.", fields: url}
  pages_port_taken: {meaning: "Over stdio, the port of `publicUrl` cannot be opened yet.", fields: url error}
  pages_not_served: {meaning: "Over stdio, `publicUrl` is not plain HTTP on loopback, so the pages are another gateway's.", fields: url}
Lists:
  manifest_adopted: {meaning: A new list is served., fields: bundle revision digest tools notIncluded leftOut source findingCount findings}
  manifest_changed: {meaning: A new list has been compared with the one before it., fields: bundle previousRevision revision adoptions counts changes}
  manifest_refused: {meaning: "A list is refused, and the last good one stays.", fields: bundle revision source findingCount findings}
  manifest_fetch_failed: {meaning: The fetches of a list have begun to fail., fields: bundle error}
  manifest_recovered: {meaning: The fetches of a list succeed again., fields: bundle revision}
  manifest_withdrawn: {meaning: "An optional bundle is no longer served, because a required one has one of its names.", fields: bundle revision}
  pin_drifted: {meaning: The live list of a pinned bundle differs from its copy., fields: bundle revision counts changes}
  pin_matches: {meaning: The live list agrees with the copy., fields: bundle revision}
  list_unread: {meaning: One of an MCP server's lists has begun to fail., fields: bundle message}
  uris_taken: {meaning: Another bundle has the URI of an MCP server's resource., fields: bundle findingCount findings}
Configuration:
  config_pending: {meaning: "What a new file takes away is gone, and the rest of its reload begins.", fields: digest}
  config_reloaded: {meaning: A reload has been applied., fields: digest keys added removed changed}
  config_refused: {meaning: A reload is refused., fields: errors pendingDigest}
  restart_needed: {meaning: A changed setting needs a restart., fields: keys}
  tools_closed: {meaning: No rule in `access` matches some tools., fields: bundle count tools}
  rule_matches_nothing: {meaning: "A pattern in `access`, `guards`, `rateLimits` or `views` matches no tool.", fields: key pattern}
  rule_inherited: {meaning: "A pattern restricts tools that it does not match, because its own tool may have been renamed.", fields: bundle key pattern count tools}
  setting_matches_nothing: {meaning: "An entry of `include`, `exclude` or `overrides` matches no tool.", fields: bundle message}
  setting_unsafe: {meaning: "A restriction matches nothing or has a numbered name, so tools may be withheld.", fields: bundle rule message}
  guard_misfit: {meaning: "A guard does not fit some tools, which are closed.", fields: bundle guard message count tools}
  tls_reload_failed: {meaning: "A replaced certificate cannot be read, and the last good one stays.", fields: error}
  tracing_unavailable: {meaning: "Traces are configured, but the extra `otel` is missing.", fields: error}
Calls:
  tool_call: {meaning: "A call has ended. This is [the audit line](#the-audit-line)."}
  unauthorized: {meaning: Requests have got 401., fields: path reason count}
  progress_dropped: {meaning: A service has sent a progress event that is not valid., fields: bundle tool requestId error}
  circuit_opened: {meaning: A tool's circuit breaker has opened., fields: bundle tool}
  circuit_closed: {meaning: A tool's circuit breaker has closed again., fields: bundle tool}
  message_refused: {meaning: "Over stdio, a notification or an answer was refused, and the client cannot be told.", fields: error}
  embeddings_failing: {meaning: An embeddings endpoint has begun to fail., fields: key error}
  embeddings_recovered: {meaning: An embeddings endpoint answers again., fields: key}
Programs:
  program_started: {meaning: A process of a bundle's `command` has started., fields: bundle pid}
  program_ended: {meaning: A process of a bundle's `command` has ended., fields: bundle pid exitCode}
  program_output: {meaning: A program has printed a line that is not an MCP message., fields: bundle pid stream line}
  program_output_dropped: {meaning: A bundle's programs print more lines than are logged., fields: bundle seconds}
  response_unexpected: {meaning: A server has answered a request that nobody waits for., fields: bundle pid}
People and tokens:
  jwks_adopted: {meaning: The issuer's keys have changed., fields: keys}
  jwks_fetch_failed: {meaning: The issuer's keys cannot be fetched., fields: error}
  oauth_token_failed: {meaning: A bundle's token requests have begun to fail., fields: bundle error code}
  oauth_token_recovered: {meaning: A bundle's token requests succeed again., fields: bundle}
  user_token_failed: {meaning: "An issuer is down, or has refused a user's token. The same cause is logged once a minute.", fields: bundle error code}
  logged_in: {meaning: A person has logged in to the pages., fields: person scopes}
  login_failed: {meaning: A person could not log in., fields: error}
  login_without_scopes: {meaning: "A person has logged in, but got no access token for this gateway.", fields: error}
  approval_requested: {meaning: A call waits for approval on the page., fields: id tool guard}
  approval_given: {meaning: A person has approved a call., fields: id tool guards person}
  approval_denied: {meaning: A person has denied a call., fields: id tool guards person}
  approval_notice_failed: {meaning: "`notifyUrl` could not be told.", fields: id guard error}
  connecting_failed: {meaning: A person could not connect an account., fields: bundle error origin}
  account_connected: {meaning: A person has connected an account., fields: bundle person scopes}
  account_removed: {meaning: A person has removed an account., fields: bundle person revoked}
  account_not_stored: {meaning: "The store has failed after a renewal. The replica holds the new refresh token, so do not restart it now."}
  accounts_reencrypted: {meaning: "While there are `state.previousKeys`, the accounts are encrypted again every 5 minutes. `accounts` is how many had an old key. With `error`, some may still have one.", fields: accounts error}
Redis and the store:
  redis_unavailable: {meaning: Redis has failed to give or take the copy of a list., fields: error}
  redis_copy_unreadable: {meaning: Redis holds something else in place of a copy., fields: bundle}
  rate_limits_not_shared: {meaning: "Redis has failed, so this replica counts calls alone.", fields: error}
  rate_limits_shared: {meaning: The replicas count together again.}
  rate_limit_count_unreadable: {meaning: "Redis holds something else in place of a count, which starts again."}
  replicas_unreachable: {meaning: "Redis carries no messages between replicas. It is down, or its user may not use the channels `bundlegate:replicas*`.", fields: error}
  store_unavailable: {meaning: The store has stopped answering., fields: error}
  store_available: {meaning: The store answers again.}
Faults in the gateway:
  request_failed: {meaning: A request has met a bug., fields: error stack}
  admin_request_failed: {meaning: A request to the admin listener has met a bug., fields: error stack}
  refresh_failed: {meaning: "The refresh of a list, of a bundle's token or of the issuer's keys has met a bug.", fields: bundle error stack}
  reload_failed: {meaning: A reload has met a bug., fields: error stack}
  comparison_failed: {meaning: The comparison of two lists has met a bug., fields: bundle error stack}
  warnings_failed: {meaning: The search for warnings has met a bug., fields: bundle error stack}
  indexing_failed: {meaning: The making of the search index has met a bug., fields: error stack}
  embedding_failed: {meaning: The embedding of tools has met a bug., fields: error stack}
  session_failed: {meaning: A session with an MCP server has met a bug., fields: error stack}
  log_lines_dropped: {meaning: "Lines were lost because the log's reader fell behind. If this cannot be written at the exit either, the exit code is 3.", fields: lines}
  library: {meaning: A dependency has given a warning., fields: logger message}
Tool Services in Python:
  tool_failed: {meaning: A tool's function has raised an exception., fields: message path requestId error stack}
  tool_warning: {meaning: A tool would not pass `check --strict`., fields: tool rule message}
  functions_unused: {meaning: Some functions have no tool in the manifest., fields: names}
  gitlab_failed: {meaning: GitLab has failed., fields: error}
  gitlab_token_failed: {meaning: "GitLab has refused the token, or the token could not be renewed, read or saved.", fields: error}
  gitlab_token_renewed: {meaning: An OAuth token for GitLab was renewed.}
