# The limits that are not settings, by subject. `constants` names the values in the code, and a test compares them.
Requests:
  - text: The request line and the headers may have 64 KiB together. With the default `httpParser`, one line may have about 16 KiB, and there may be 100 headers.
  - text: A request with both `Content-Length` and `Transfer-Encoding`, or with an empty line before it, gets 400.
  - text: A number in a request, or in a reply that is read as JSON, may have 100 digits and an exponent of ±400.
  - text: A request of many tiny arrays and objects gets 413 if it would take 20 times its size once decoded, and more than 8 MiB.
  - text: A request with over 256 KiB outside its arguments may have 10,000 members in `params` and `_meta`.
  - text: The URI of a resource may have 8,000 characters.
  - text: The gateway closes an idle connection after 330 seconds.
  - text: Each connection counts 24 KiB in the memory budget. The last eighth of the budget is kept for requests and replies of up to 256 KiB.
  - text: A client that falls 1,000 notifications behind loses the oldest.
  - text: A call of an unknown name waits up to 1 second for a fresh list. Callers can start 3 fetches of a bundle at once and then one a second, and 10 a second over all bundles.
  - text: When a replica stops listening, an open connection has 250 ms to send a last request, and a stalled client gets about 4 seconds.
Validation:
  - text: A refusal names the first 50 bad fields.
  - text: The search for a misspelt name covers the first 50 undeclared names of a call. The search at other depths covers 500 declared names, up to three levels down.
  - text: "`lenientArguments` decodes up to 14 MiB of JSON from the strings of one call."
  - text: A pattern may have 20,000 characters, and groups that are 50 deep.
  - text: A schema with references may chain 1,000 subschemas, and 100 on one value.
  - text: A check that could take over about 12 ms runs in a worker. Two workers take values of up to 1 MiB, and a third takes the larger ones, and any job that needs over 0.5 seconds or 64 MiB.
Manifests and findings:
  - text: A number in a manifest may have 4,300 digits.
  - text: A tool may have 256 aliases, and 256 icons of 256 sizes each.
  - text: A refusal lists up to 1,000 errors, and `check` reports the first 1,000 of each warning. The log and the status have the first 200 findings.
  - text: A finding cuts a name at 200 characters, and a pointer or a message at 1,000.
  - text: A default or an example is not checked if it has over 4 KiB, or once those of its schema have used 1 second of CPU time, or those of its manifest 5.
  - text: A file of company rules may have 1 MiB, and must not refer to another file. Past 200,000 faults its finding is `rule-too-costly`. A rule cannot be staged below `not`, `if`, `contains`, `propertyNames` or `oneOf`, or beside `unevaluatedProperties` or `unevaluatedItems`.
  - text: The search for credentials in a manifest knows private keys, JWTs and the tokens of a few large vendors. It does not replace a secret scanner.
  - text: "`diff` cuts a changed text of over 300 characters down to its differences. The log has the worst 50 changes of an update, with 1,000 characters of each text."
  - text: At the start an optional bundle has 1.5 seconds to answer, and 3.5 more for its admission. After that it joins when it can.
  - text: A start waits up to 5 seconds for the copies in Redis.
  - text: A reload waits until the file has been still for half a second. On Linux it waits up to 10 seconds more while a program has the file open for writing.
  - text: A ConfigMap holds 1 MiB, and one of over 256 KiB needs `oc apply --server-side`.
OpenAPI documents:
  - text: A document with all its files, and the manifest that it becomes, may each have `limits.maxManifestBytes`. The manifest may be 16 times as large as the document, and an eighth of that limit besides.
  - text: A document may have 10,000 files, which must be read within 60 seconds.
  - text: YAML aliases may expand a document to 1 MiB more than ten times its size. The work of following `$ref`s must stay in proportion to its size.
  - text: A tool's name that is used twice, or has over 64 characters with its prefix, ends in 8 digits of a hash of its method and path.
  - text: The name of an argument has 1 to 64 of the characters `A-Z a-z 0-9 _ . -`. Any other is changed, but names deeper in a value stay as they are.
  - text: A parameter outside the body may have 64 KiB, and the value of a header must be visible ASCII.
  - text: A form or a multipart body may have 10,000 values, each with a name of up to 256 characters.
Replies and jobs:
  - text: The body of a 4xx is cut at 4 KiB.
  - text: The gateway reuses an idle connection to a service for 1.5 seconds.
  - text: After a 401, the token of a bundle's `oauth` is dropped at most 3 times in 30 seconds. A token without `expires_in` is renewed every 4 minutes.
  - text: A client without tasks waits for a job for an hour, or for `maxTimeoutMillis` if that is set.
  - text: A task is forgotten after 24 hours, and ten minutes after its end was first seen.
  - text: The store holds 1,000 tasks of a caller, and 4,000 in all. A tool with guards gets no task for arguments of over 16 KiB. Without a task, a job that asks the user a question is cancelled.
  - text: The Python helper keeps 1,000 jobs, each for an hour after its end. It runs 40 calls of each plain function at once, unless the tool sets `threads`.
MCP servers:
  - text: The gateway does not relay `notifications/tasks`, skills, or the experimental tasks of 2025-11-25. A client without the Tasks extension cannot use a tool that runs only as a task.
  - text: A tool's name may have 128 characters before its prefix. Past 64, the APIs of OpenAI and Anthropic refuse it.
  - text: The gateway follows up to 5 redirects, on the server's own origin.
  - text: A person has 10 minutes to answer a question. One result may ask 32 questions, and a call may have 20 rounds of them.
  - text: The gateway holds up to `maxConcurrentCalls` questions open for clients of 2026-07-28. Beyond that, the caller with the most loses its oldest.
  - text: A client of 2026-07-28 whose answer was handed to another replica gets no further progress for that call.
  - text: At `maxSessions`, the caller with the most sessions loses its stalest. A caller's only session is spared for 60 seconds after its use.
  - text: A server that stays silent for 30 seconds after a ping is replaced, once its calls have reached their deadlines.
  - text: A program has 120 seconds to start. The log takes 200 lines of its output in 10 seconds.
  - text: A log message or a progress notification of over 1 MiB is dropped.
  - text: A replica remembers the last 10,000 links of each caller and 50,000 in all, the cookies of 10,000 clients, and the lost sessions of 20,000 clients of each bundle.
  - text: A client is told that its subscription is lost after about 8 seconds of attempts to renew it.
Tokens and accounts:
  - text: A JWT's `exp` has no leeway, and its `nbf` and `iat` may be 30 seconds ahead. Symmetric keys and RSA keys under 2048 bits are not used.
  - text: The issuer's keys are fetched every 5 minutes, so a withdrawn key works for that long. Fetches for an unknown key are at least 2 seconds apart.
  - text: A 401 names the scopes to ask for only if they fit in 2 KiB.
  - text: If Redis takes over 250 ms to count a call, the replica counts alone until Redis answers again.
  - text: An assertion lasts 5 minutes, and never longer than the caller's token.
  - text: A login on the gateway's pages lasts as long as its access token, and at most an hour.
  - text: A call waits 45 seconds for its user to connect an account, if the client can open the link.
  - text: Other replicas stop using a removed account within 5 seconds. Only its owner can remove an account, and one that nobody uses for 400 days is forgotten.
  - text: The gateway has neither DPoP nor workload identity federation, and does not guess the endpoints of an issuer without metadata. A pasted token is not tried when it is entered.
Guards:
  - text: An expression fails if its loops take over 10,000 steps, or if a string that it reads holds NUL.
  - text: An expression fails if a name that it reads is given in another case, or if two numbers differ only beyond their 15th digit and are not both integers of 64 bits.
  - text: "`record` cuts a value at 16 KiB."
  - text: A mask withholds a progress or log message of over 32 KiB.
  - text: A mask may miss a pattern's match of over 2,000 characters, and does not look into an image or a PDF that stands in a JSON string as Base64.
  - text: A call that needs an approval may have 256 KiB of arguments, since a person must see them whole.
  - text: A caller can have 100 requests waiting for approval, and all callers together 5,000.
Search and results:
  - text: A search reads 1,000 characters of its query, and gives up to 100 tools. It knows only English verbs and synonyms.
  - text: The text of a search result has at most 12,000 bytes, or 2,400 for each tool if `limit` is above 5.
  - text: Beyond 32 queries at once, a search ranks by words alone.
  - text: A `select` expression may have 1,000 characters. `avg`, `to_number` and comparisons of fractions use about 16 significant digits.
  - text: A shortened result is kept for 10 minutes, and may have 8 MiB once compressed.
  - text: A caller can have 256 kept results of up to 32 KiB, 16 of up to 512 KiB and 2 larger ones, and a new one replaces its oldest. All callers together can have 1,024, 64 and 4. Past that, a result has no `resultId`.
Stdio:
  - text: At the start, requests wait up to 8 seconds for the first lists.
  - text: Requests under way get 5 seconds after the end of input. A write that has been sent runs on to its deadline.
The log and the console:
  - text: Up to 32 MiB of log lines wait for their reader, and further ones are dropped. At its exit the gateway gives up on a reader that takes nothing for half a second.
  - text: The event `unauthorized` is logged at most once in 10 seconds for each path and reason.
  - text: The console keeps 60 minutes of counts, 25 failures and 10 outages for each bundle.
  - text: The console keeps 100 updates that can break callers and 20 others, each with its worst 50 changes. It leaves out a witness of over 2,000 bytes.
  - text: The form that tries a tool takes 256 KiB, shows the first 100,000 characters of a result, and remembers its last 100 writes. It answers no question of an MCP server.
Fuzzing:
  - text: The tools of a run share 4,000 cases, with at least 12 each. More than 50 `--examples` raise the total in proportion.
  - text: Where a schema sets no limit, a text has up to 4,001 characters and a list up to 1,001 items.
  - text: Four tools are called at once, and a fault is shrunk for up to 15 seconds. A rate limit that demands a wait of over 65 seconds leaves its tool unfinished.
The GitLab service:
  - text: A call has 28 seconds, and a reply from GitLab may have 32 MiB. A job's log may be larger, but `get_job` streams all of it for each part.
  - text: The tools have been checked only against the schema of GitLab EE. GitLab CE, the limit on a query's complexity, and the first version that has each field newer than 18.7 are not verified.
  - text: A `url` argument must be on the configured instance. An unknown argument is refused.
  - text: "`get_mcp_server_version` gives the instance's version."
  - text: A rename with `save_pipeline` needs `project_id` or `url`.
  - text: "`submit_review` is not atomic, so a failure names the notes that were posted. `post_duo_review` asks `@GitLabDuo` as it would any reviewer."
  - text: After a push, `get_merge_request` gives `conflicts` as `"unchecked"` until GitLab has checked. `get_merge_request_conflicts` needs push access to the source branch.
  - text: A `strategy` of `accept_merge_request` fails if nothing is pending.
  - text: The commits, pipelines and discussions of a merge request stop at 100, and its diffs at the instance's limits. `search_labels` stops at 500. Each result says so.
  - text: "`get_commit` stops at 1,000 files, and leaves out the patches past 500,000 characters."
  - text: Only `get_repository_file` applies Duo's context exclusions.
  - text: "`save_merge_request` and `save_work_item` replace a concurrent edit of a description or a list. The `warnings` of `save_work_item` do not cover the title, the description, to-dos, `agent_plan` or `readiness_score`."
  - text: In `add_commit`, `old_str` takes only UTF-8 files of up to 10 MiB outside LFS. A whole `content` overwrites a concurrent change unless `last_commit_id` is given.
  - text: "`get_saved_view_work_items` names the filters that it could not apply. `list_projects` leaves out subgroups when `visibility` or `min_access_level` is given."
  - text: "`search` needs advanced search for code, commits, notes and wikis beyond one project."
