# The limits that are not settings, by subject. `constants` names the values in the code, and a test compares them.
Requests:
  - text: The gateway speaks HTTP/1.1 and HTTP/1.0, without TLS or HTTP/2. It ignores `X-Forwarded-*` headers.
  - text: The request line and the headers may have 64 KiB together. With the default `httpParser`, one line may have about 16 KiB, and there may be 100 headers.
    constants:
      bundlegate.net.connection:MAX_HEAD_BYTES: 65536
  - text: A request with both `Content-Length` and `Transfer-Encoding`, or with an empty line before it, gets 400.
  - text: A number in a request, or in a reply that is read as JSON, may have 100 digits and an exponent of ±400.
    constants:
      bundlegate.core.payloads:MAX_DIGITS: 100
      bundlegate.core.payloads:_MAX_EXPONENT: 400
  # The decoded value may take 17 times the text, and three copies of the text make 20.
  - text: A request of many tiny arrays and objects gets 413 if it would take 20 times its size once decoded, and more than 8 MiB.
    constants:
      bundlegate.core.payloads:_MAX_GROWTH: 17
      bundlegate.core.payloads:_FREE_BYTES: 8388608
  - text: A request with over 256 KiB outside its arguments may have 10,000 members in `params` and `_meta`.
    constants:
      bundlegate.protocol.requests:_MAX_MEMBERS: 10000
  - text: The URI of a resource may have 8,000 characters.
    constants:
      bundlegate.catalog.offers:MAX_URI_LENGTH: 8000
  - text: The gateway closes an idle connection after 330 seconds.
    constants:
      bundlegate.listener:_KEEP_ALIVE_SECONDS: 330
  - text: Each connection counts 24 KiB in the memory budget. The last eighth of the budget is kept for requests and replies of up to 256 KiB.
    constants:
      bundlegate.net.connection:_BYTES_OF_A_CONNECTION: 24576
      bundlegate.core.memory:_SHARE_FOR_LARGE: 0.875
      bundlegate.core.memory:_SMALL_REQUEST_BYTES: 262144
  - text: A client that falls 1,000 notifications or 256 KiB behind loses the oldest.
    constants:
      bundlegate.gateway.endpoint.outbox:_MAX_MESSAGES: 1000
      bundlegate.gateway.endpoint.outbox:_MAX_BYTES: 262144
  - text: A call of an unknown name waits up to 1 second for a fresh list. Callers can start 3 fetches of a bundle at once and then one a second, and 10 a second over all bundles.
    constants:
      bundlegate.gateway.registry.refresh:_UNKNOWN_NAME_WAIT_SECONDS: 1
      bundlegate.gateway.registry.refresh:_ON_DEMAND_BURST: 3
      bundlegate.gateway.registry.refresh:_ON_DEMAND_PER_SECOND: 10
  - text: When a replica stops listening, an open connection has 250 ms to send a last request, and a stalled client gets about 4 seconds.
    constants:
      bundlegate.listener:LAST_REQUEST_SECONDS: 0.25
Validation:
  - text: A refusal names the first 50 bad fields.
    constants:
      bundlegate.schemas.faults:MAX_FAULTS_SHOWN: 50
  - text: The search for a misspelt name covers the first 50 undeclared names of a call. The search at other depths covers 500 declared names, up to three levels down.
    constants:
      bundlegate.schemas.spelling:_MAX_TYPO_SEARCHES: 50
      bundlegate.schemas.spelling:_MAX_INNER_NAMES: 500
      bundlegate.schemas.spelling:_MAX_INNER_DEPTH: 3
  # Large values get seven eighths of a budget, so 16 MiB in the code are 14 here.
  - text: "`lenientArguments` decodes up to 14 MiB of JSON from the strings of one call."
    constants:
      bundlegate.schemas.mending:_MAX_DECODED_BYTES: 16777216
      bundlegate.core.memory:_SHARE_FOR_LARGE: 0.875
  - text: A pattern may have 20,000 characters, and groups that are 50 deep.
    constants:
      bundlegate.schemas.patterns.parsing:_MAX_LENGTH: 20000
      bundlegate.schemas.patterns.parsing:_MAX_NESTING: 50
  - text: A schema with references may chain 1,000 subschemas, and 100 on one value.
    constants:
      bundlegate.schemas.validation:_MAX_CHAIN: 1000
      bundlegate.schemas.validation:_MAX_CHAIN_IN_PLACE: 100
  - text: A check that could take over about 12 ms runs in a worker. Two workers take values of up to 1 MiB, and a third takes the larger ones, and any job that needs over 0.5 seconds or 64 MiB.
    constants:
      bundlegate.schemas.cost:MAX_NANOS_IN_PLACE: 12000000
      bundlegate.core.workers:SMALL_BYTES: 1048576
      bundlegate.core.workers:_SMALL_JOB_MILLIS: 500
      bundlegate.core.workers:_SMALL_WORKER_BYTES: 67108864
Manifests and findings:
  - text: A number in a manifest may have 4,300 digits.
    constants:
      bundlegate.core.jsontext:_MAX_DIGITS: 4300
  - text: A tool's `endpoint` may have 8,000 characters.
    constants:
      bundlegate.sources.tool_service.addresses:_MAX_LENGTH: 8000
  - text: A tool may have 256 aliases, and 256 icons of 256 sizes each.
    constants:
      bundlegate.catalog.admission.shapes:_LONGEST_LIST: 256
  - text: A refusal lists up to 1,000 errors, and `check` reports the first 1,000 of each warning. The log and the status have the first 200 findings.
    constants:
      bundlegate.core.findings:MAX_FAULTS: 1000
      bundlegate.core.findings:_MAX_LISTED: 200
  - text: A finding cuts a name at 200 characters, and a pointer or a message at 1,000.
    constants:
      bundlegate.core.findings:_MAX_NAME_LENGTH: 200
      bundlegate.core.findings:_MAX_TEXT_LENGTH: 1000
  - text: A default or an example is not checked if it has over 4 KiB, or once those of its schema have used 1 second of CPU time, or those of its manifest 5.
    constants:
      bundlegate.catalog.advice.samples:_MAX_VALUE_BYTES: 4096
      bundlegate.catalog.advice.samples:_MAX_CPU_SECONDS_FOR_SCHEMA: 1
      bundlegate.catalog.advice.samples:_MAX_CPU_SECONDS: 5
  - text: A file of company rules may have 1 MiB, and must not refer to another file. Past 200,000 faults its finding is `rule-too-costly`. A rule cannot be staged below `not`, `if`, `contains`, `propertyNames` or `oneOf`, or beside `unevaluatedProperties` or `unevaluatedItems`.
    constants:
      bundlegate.catalog.admission.rule_files:_MAX_BYTES: 1048576
      bundlegate.catalog.admission.ruling:_MAX_BREACHES: 200000
  - text: The search for credentials in a manifest knows private keys, JWTs and the tokens of a few large vendors. It does not replace a secret scanner.
  - text: "`diff` cuts a changed text of over 300 characters down to its differences. The log has the worst 50 changes of an update, with 1,000 characters of each text."
    constants:
      bundlegate.catalog.diff.change:_MAX_WHOLE: 300
      bundlegate.catalog.diff.tally:_MAX_CHANGES: 50
      bundlegate.catalog.diff.tally:_MAX_EXCERPT: 1000
  - text: At the start an optional bundle has 1.5 seconds to answer, and 3.5 more for its admission. After that it joins when it can.
    constants:
      bundlegate.gateway.registry.refresh:_OPTIONAL_ANSWER_WAIT_SECONDS: 1.5
      bundlegate.gateway.registry.refresh:_OPTIONAL_ADMISSION_WAIT_SECONDS: 3.5
  - text: A start waits up to 5 seconds for the copies in Redis.
    constants:
      bundlegate.gateway.registry.redis_copy:_TIMEOUT_SECONDS: 5
  - text: A reload waits until the file has been still for half a second. On Linux it waits up to 10 seconds more while a program has the file open for writing.
    constants:
      bundlegate.gateway.reloading:_POLL_SECONDS: 0.5
      bundlegate.gateway.reloading:_WRITER_TIMEOUT_SECONDS: 10
  - text: A ConfigMap holds 1 MiB, and one of over 256 KiB needs `oc apply --server-side`.
OpenAPI documents:
  - text: A document with all its files, and the manifest that it becomes, may each have `limits.maxManifestBytes`. The manifest may be 16 times as large as the document, and an eighth of that limit besides.
    constants:
      bundlegate.sources.openapi.importer:_MAX_GROWTH: 16
  - text: A document may have 10,000 files, which must be read within 60 seconds.
    constants:
      bundlegate.sources.openapi.gathering:_MAX_FILES: 10000
      bundlegate.sources.openapi.gathering:_SECONDS_FOR_ALL: 60
  - text: YAML aliases may expand a document to 1 MiB more than ten times its size. The work of following `$ref`s must stay in proportion to its size.
    constants:
      bundlegate.core.yamltext:_FREE_WEIGHT: 1048576
      bundlegate.core.yamltext:_MAX_GROWTH: 10
  - text: A tool's name that is used twice, or has over 64 characters with its prefix, ends in 8 digits of a hash of its method and path.
    constants:
      bundlegate.sources.openapi.operations:MAX_NAME_LENGTH: 64
  - text: The name of an argument has 1 to 64 of the characters `A-Z a-z 0-9 _ . -`. Any other is changed, but names deeper in a value stay as they are.
  - text: A parameter outside the body may have 64 KiB, and the value of a header must be visible ASCII.
    constants:
      bundlegate.sources.openapi.requests:_MAX_PARAMETER_BYTES: 65536
  - text: A form or a multipart body may have 10,000 values, each with a name of up to 256 characters.
    constants:
      bundlegate.sources.openapi.bodies:_MAX_VALUES: 10000
      bundlegate.sources.openapi.styles:_MAX_NAME_LENGTH: 256
Replies and jobs:
  - text: The body of a 4xx is cut at 4 KiB.
    constants:
      bundlegate.sources.error_bodies:_MAX_SHOWN_BYTES: 4096
  - text: The gateway reuses an idle connection to a service for 1.5 seconds.
    constants:
      bundlegate.net.call_client:_IDLE_SECONDS: 1.5
  - text: After a 401, the token of a bundle's `oauth` is dropped at most 3 times in 30 seconds. A token without `expires_in` is renewed every 4 minutes.
    constants:
      bundlegate.sources.oauth_tokens:_MAX_DROPS: 3
      bundlegate.sources.oauth_tokens:_DROP_WINDOW_SECONDS: 30
      bundlegate.sources.bearer_tokens:UNSTATED_SECONDS: 240
  - text: A client without tasks waits for a job for an hour, or for `maxTimeoutMillis` if that is set.
    constants:
      bundlegate.config.deadlines:JOB_MILLIS: 3600000
  - text: A task is forgotten after 24 hours, and ten minutes after its end was first seen.
    constants:
      bundlegate.gateway.jobs.records:_LONGEST_SECONDS: 86400
      bundlegate.gateway.jobs.records:_SECONDS_AFTER_THE_END: 600
  - text: The store holds 1,000 tasks of a caller, and 4,000 in all. A tool with guards gets no task for arguments of over 16 KiB. Without a task, a job that asks the user a question is cancelled.
    constants:
      bundlegate.gateway.jobs.records:_MOST_OF_A_CALLER: 1000
      bundlegate.gateway.jobs.records:_MOST_IN_ALL: 4000
      bundlegate.gateway.jobs.records:MAX_ARGUMENT_BYTES: 16384
  - text: The Python helper keeps 1,000 jobs, each for an hour after its end. It runs 40 calls of each plain function at once, unless the tool sets `threads`.
    constants:
      bundlegate.toolservice.jobs:MOST_JOBS: 1000
      bundlegate.toolservice.jobs:_KEPT_SECONDS: 3600
      bundlegate.toolservice.routes:THREADS: 40
MCP servers:
  - text: The gateway does not relay `notifications/tasks`, skills, or the experimental tasks of 2025-11-25. A client without the Tasks extension cannot use a tool that runs only as a task.
  - text: A tool's name may have 128 characters before its prefix. Past 64, the APIs of OpenAI and Anthropic refuse it.
    constants:
      bundlegate.sources.mcp.definitions:_MAX_NAME_LENGTH: 128
  - text: The gateway follows up to 5 redirects, on the server's own origin.
    constants:
      bundlegate.sources.mcp.http_access:_MAX_REDIRECTS: 5
  - text: A list may have 2,000 pages, and a server's `instructions` are cut at 65,536 characters.
    constants:
      bundlegate.sources.mcp.listing:_MAX_PAGES: 2000
      bundlegate.sources.mcp.definitions:_MAX_INSTRUCTIONS: 65536
  - text: A person has 10 minutes to answer a question. One result may ask 32 questions, and a call may have 20 rounds of them.
    constants:
      bundlegate.sources.peers:ANSWER_SECONDS: 600
      bundlegate.protocol.relayed_results:MAX_QUESTIONS: 32
      bundlegate.sources.mcp.rounds:_MAX_ROUNDS_WITH_QUESTIONS: 20
  - text: The gateway holds up to `maxConcurrentCalls` questions open for clients of 2026-07-28. Beyond that, the caller with the most loses its oldest.
  - text: A client of 2026-07-28 whose answer was handed to another replica gets no further progress for that call.
  - text: At `maxSessions`, the caller with the most sessions loses its stalest. A caller's only session is spared for 60 seconds after its use.
    constants:
      bundlegate.sources.mcp.pool:_SPARED_SECONDS: 60
  - text: A server that stays silent for 30 seconds after a ping is replaced, once its calls have reached their deadlines.
    constants:
      bundlegate.sources.mcp.health:_SILENCE_SECONDS: 30
  - text: A program has 120 seconds to start. The log takes 200 lines of its output in 10 seconds.
    constants:
      bundlegate.sources.mcp.stdio:_LOGGED_LINES: 200
      bundlegate.sources.mcp.stdio:_LOG_WINDOW_SECONDS: 10
  - text: A log message or a progress notification of over 1 MiB is dropped.
    constants:
      bundlegate.sources.mcp.params:_MAX_NOTIFICATION_BYTES: 1048576
  - text: A replica remembers the last 10,000 links of each caller and 50,000 in all, the cookies of 10,000 clients, and the lost sessions of 20,000 clients of each bundle.
    constants:
      bundlegate.gateway.endpoint.given_links:MAX_OF_A_CALLER: 10000
      bundlegate.gateway.endpoint.given_links:MAX_LINKS: 50000
      bundlegate.sources.mcp.streamable:_MAX_AFFINITIES: 10000
      bundlegate.sources.mcp.continuity:_MAX_CLIENTS: 20000
  - text: A client is told that its subscription is lost after about 8 seconds of attempts to renew it.
    constants:
      bundlegate.sources.mcp.renewals:_MAX_PAUSE_SECONDS: 8
Tokens and accounts:
  - text: A JWT's `exp` has no leeway, and its `nbf` and `iat` may be 30 seconds ahead. Symmetric keys and RSA keys under 2048 bits are not used.
    constants:
      bundlegate.gateway.auth.access_tokens:_CLOCK_SKEW_SECONDS: 30
      bundlegate.gateway.auth.keys:_MIN_RSA_BITS: 2048
  - text: The issuer's keys are fetched every 5 minutes, so a withdrawn key works for that long. Fetches for an unknown key are at least 2 seconds apart.
    constants:
      bundlegate.gateway.auth.keys:REFRESH_SECONDS: 300
      bundlegate.gateway.auth.keys:_RETRY_SECONDS: 2
  - text: A 401 names the scopes to ask for only if they fit in 2 KiB.
    constants:
      bundlegate.gateway.auth.resources:_MAX_CHALLENGE_SCOPES_BYTES: 2048
  - text: If Redis takes over 250 ms to count a call, the replica counts alone until Redis answers again.
    constants:
      bundlegate.gateway.calls.rate_limits:_REDIS_WAIT_SECONDS: 0.25
  - text: An assertion lasts 5 minutes, and never longer than the caller's token.
    constants:
      bundlegate.gateway.user_auth.assertions:_LIFE_SECONDS: 300
  - text: A credential of fewer than 4 characters is not hidden in replies.
    constants:
      bundlegate.config.credentials:MIN_LENGTH: 4
  - text: A login on the gateway's pages lasts as long as its access token, and at most an hour.
    constants:
      bundlegate.gateway.pages.login:_LONGEST_SESSION_SECONDS: 3600
  - text: A call waits 45 seconds for its user to connect an account, if the client can open the link.
    constants:
      bundlegate.gateway.user_auth.step:_CONNECTING_SECONDS: 45
  - text: Other replicas stop using a removed account within 5 seconds. Only its owner can remove an account, and one that nobody uses for 400 days is forgotten.
    constants:
      bundlegate.gateway.user_auth.connected:LOOKED_UP_EVERY_SECONDS: 5
      bundlegate.gateway.user_auth.accounts:_KEPT_SECONDS: 34560000
  - text: The gateway has neither DPoP nor workload identity federation, and does not guess the endpoints of an issuer without metadata. A pasted token is not tried when it is entered.
Guards:
  - text: An expression fails if its loops take over 10,000 steps, or if a string that it reads holds NUL.
  - text: An expression fails if a name that it reads is given in another case, or if two numbers differ only beyond their 15th digit and are not both integers of 64 bits.
    constants:
      bundlegate.core.expressions.values:_SHORT_DIGITS: 15
  - text: "`record` cuts a value at 16 KiB."
    constants:
      bundlegate.gateway.guards.rules:_MAX_RECORDED_BYTES: 16384
  - text: A mask withholds a progress or log message of over 32 KiB.
    constants:
      bundlegate.gateway.guards.masks:_MAX_NOTIFICATION_BYTES: 32768
  - text: A mask may miss a pattern's match of over 2,000 characters, and does not look into an image or a PDF that stands in a JSON string as Base64.
    constants:
      bundlegate.core.masking.patterns:_OVERLAP: 2000
  - text: A call that needs an approval may have 256 KiB of arguments, since a person must see them whole.
    constants:
      bundlegate.gateway.approvals.readable:MAX_ARGUMENT_BYTES: 262144
  - text: A caller can have 100 requests waiting for approval, and all callers together 5,000.
    constants:
      bundlegate.gateway.approvals.records:MOST_OF_A_CALLER: 100
      bundlegate.gateway.approvals.records:MOST_IN_ALL: 5000
Search and results:
  - text: A search reads 1,000 characters of its query, and gives up to 100 tools. It knows only English verbs and synonyms, and uses routes only for a bundle with an OpenAPI document.
    constants:
      bundlegate.catalog.search.words:MAX_QUERY_LENGTH: 1000
  - text: The text of a search result has at most 12,000 bytes, or 2,400 for each tool if `limit` is above 5.
    constants:
      bundlegate.gateway.endpoint.own_tools:_SEARCH_BYTES: 12000
      bundlegate.gateway.endpoint.own_tools:_BYTES_OF_A_FOUND_TOOL: 2400
  - text: Beyond 32 queries at once, a search ranks by words alone.
    constants:
      bundlegate.catalog.search.vectors:_MAX_QUERIES_AT_ONCE: 32
  - text: A `select` expression may have 1,000 characters. `avg`, `to_number` and comparisons of fractions use about 16 significant digits.
    constants:
      bundlegate.core.selecting:MAX_LENGTH: 1000
  - text: A shortened result is kept for 10 minutes, and may have 8 MiB once compressed.
    constants:
      bundlegate.gateway.results.kept:KEPT_SECONDS: 600
  - text: A tool of a bundle that is named `read_result` gives way to the gateway's own on a path with `resultBytes`.
  - text: A caller can have 256 kept results of up to 32 KiB, 16 of up to 512 KiB and 2 larger ones, and a new one replaces its oldest. All callers together can have 1,024, 64 and 4. Past that, a result has no `resultId`.
Stdio:
  - text: At the start, requests wait up to 8 seconds for the first lists.
    constants:
      bundlegate.gateway.stdio.serving:_FIRST_LISTS_SECONDS: 8
  - text: Requests under way get 5 seconds after the end of input. A write that has been sent runs on to its deadline.
    constants:
      bundlegate.gateway.stdio.serving:_LAST_REQUESTS_SECONDS: 5
The log and the console:
  - text: Up to 32 MiB of log lines wait for their reader, and further ones are dropped. At its exit the gateway gives up on a reader that takes nothing for half a second.
    constants:
      bundlegate.core.log_queue:_MAX_BACKLOG_BYTES: 33554432
      bundlegate.core.logs:_EXIT_WAIT_SECONDS: 0.5
  - text: The event `unauthorized` is logged at most once in 10 seconds for each path and reason.
    constants:
      bundlegate.gateway.telemetry.audit:_UNAUTHORIZED_PAUSE_SECONDS: 10
  - text: The console keeps 60 minutes of counts, 25 failures and 10 outages for each bundle.
    constants:
      bundlegate.gateway.telemetry.timeline:MINUTES: 60
      bundlegate.gateway.telemetry.usage:_FAILURES_OF_EACH: 25
      bundlegate.gateway.registry.state:_MAX_INCIDENTS: 10
  - text: The console keeps 100 updates that can break callers and 20 others, each with its worst 50 changes and 2,000 of the names that it dropped. It leaves out a witness of over 2,000 bytes.
    constants:
      bundlegate.gateway.registry.history:_MAX_HARMFUL: 100
      bundlegate.gateway.registry.history:_MAX_HARMLESS: 20
      bundlegate.gateway.registry.history:_MAX_DROPPED_NAMES: 2000
      bundlegate.catalog.diff.tally:_MAX_CHANGES: 50
      bundlegate.catalog.diff.tally:_MAX_WITNESS_BYTES: 2000
  - text: The console keeps 50 edits of the configuration, 10 periods of drift for each bundle, and 20 findings of each refusal.
    constants:
      bundlegate.gateway.registry.history:_MAX_EDITS: 50
      bundlegate.gateway.registry.drift_periods:_MAX_PERIODS: 10
      bundlegate.gateway.registry.state:_MAX_FINDINGS: 20
  - text: The console shows the last 50 blocked and 50 masked calls, the oldest 100 approvals and tasks, and 1,000 parameters of a tool. It does not list the approvals that a client asks for itself.
    constants:
      bundlegate.gateway.telemetry.usage:MAX_INTERVENTIONS: 50
      bundlegate.gateway.admin.stored_work:MAX_LISTED: 100
      bundlegate.gateway.admin.tool_pages:MAX_ROWS: 1000
  - text: The form that tries a tool takes 4 MiB, shows the first 100,000 characters of a result, and remembers its last 100 writes. It answers no question of an MCP server, and of `forwardHeaders` it sends only `Authorization`.
    constants:
      bundlegate.gateway.admin.try_form:MAX_FORM_BYTES: 4194304
      bundlegate.gateway.admin.try_form:_MAX_SHOWN: 100000
      bundlegate.gateway.admin.try_form:_MAX_WRITES: 100
Fuzzing:
  - text: The tools of a run share 4,000 cases, with at least 12 each. More than 50 `--examples` raise the total in proportion.
    constants:
      bundlegate.cli.fuzz.run:_CASES_IN_A_RUN: 4000
      bundlegate.cli.fuzz.run:_MIN_CASES: 12
  - text: Where a schema sets no limit, a text has up to 4,001 characters and a list up to 1,001 items.
    constants:
      bundlegate.cli.fuzz.boundaries:_OVER_A_VARCHAR: 4001
      bundlegate.cli.fuzz.boundaries:_MAX_ITEMS: 1001
  - text: Four tools are called at once, and a fault is shrunk for up to 15 seconds. A rate limit that demands a wait of over 65 seconds leaves its tool unfinished.
    constants:
      bundlegate.cli.fuzz.run:_TOOLS_AT_ONCE: 4
      bundlegate.cli.fuzz.search:_SHRINK_SECONDS: 15
      bundlegate.cli.fuzz.pacing:_MAX_WAIT_SECONDS: 65
The GitLab service:
  - text: A call has 28 seconds, and a reply from GitLab may have 32 MiB. A job's log may be larger, but `get_job` streams all of it for each part.
    constants:
      bundlegate_gitlab.service:_DEADLINE_SECONDS: 28
      bundlegate_gitlab.api:_MAX_REPLY_BYTES: 33554432
  - text: The tools have been checked only against the schema of GitLab EE. GitLab CE, the limit on a query's complexity, and the first version that has each field newer than 18.7 are not verified.
  - text: A `url` argument must be on the configured instance. An unknown argument is refused.
  - text: "`get_mcp_server_version` gives the instance's version."
  - text: A rename with `save_pipeline` needs `project_id` or `url`.
  - text: "`submit_review` is not atomic, so a failure names the notes that were posted. `post_duo_review` asks `@GitLabDuo` as it would any reviewer."
  - text: After a push, `get_merge_request` gives `conflicts` as `"unchecked"` until GitLab has checked. `get_merge_request_conflicts` needs push access to the source branch.
  - text: A `strategy` of `accept_merge_request` fails if nothing is pending.
  - text: The commits, pipelines and discussions of a merge request stop at 100, and its diffs at the instance's limits. `search_labels` stops at 500. Each result says so.
    constants:
      bundlegate_gitlab.subjects.merge_requests:_FULL_PAGE: 100
      bundlegate_gitlab.subjects.search:_MAX_LABEL_PAGES: 5
  - text: "`get_commit` stops at 1,000 files, and leaves out the patches past 500,000 characters."
    constants:
      bundlegate_gitlab.subjects.commits:_MAX_FILES: 1000
      bundlegate_gitlab.subjects.commits:_MAX_PATCH_CHARACTERS: 500000
  - text: Only `get_repository_file` applies Duo's context exclusions.
  - text: "`save_merge_request` and `save_work_item` replace a concurrent edit of a description or a list. The `warnings` of `save_work_item` do not cover the title, the description, to-dos, `agent_plan` or `readiness_score`."
  - text: In `add_commit`, `old_str` takes only UTF-8 files of up to 10 MiB outside LFS. A whole `content` overwrites a concurrent change unless `last_commit_id` is given.
    constants:
      bundlegate_gitlab.subjects.commit_edits:_MAX_BYTES: 10485760
  - text: "`get_saved_view_work_items` names the filters that it could not apply. `list_projects` leaves out subgroups when `visibility` or `min_access_level` is given."
  - text: "`search` needs advanced search for code, commits, notes and wikis beyond one project."
