# Every rule of `bundlegate diff`, with its verdict. A test compares them with the rules that the tests reach.

ofSchemas:
  type-narrowed: A type that was accepted is refused.
  enum-narrowed: An enum or const leaves out a value that was accepted.
  required-added: A property that could be left out is required, always or together with another.
  bound-tightened: A limit on a number, a length or a count is new or tighter.
  multiple-changed: A multipleOf refuses a number that was accepted.
  unique-items-added: An array may no longer repeat an item.
  pattern-changed: A pattern refuses a string that was accepted.
  property-removed: A declared property is no longer declared, or is forbidden.
  object-closed: An object refuses additional properties that were accepted.
  value-forbidden: A schema that is false stands where a value was accepted.
  alternative-removed: No branch of an anyOf or oneOf takes a value that was accepted.
  alternatives-overlap: A value that was accepted matches several branches of a oneOf.
  exclusion-added: A not excludes a value that was accepted.
  constraint-changed: Another keyword, such as contains or unevaluatedProperties, is new or has changed.
  too-complex: The schemas could not be compared within the step budget.
breaking:
  tool-removed: No tool has the name, keeps it as an alias, or has its method and path.
  tool-renamed: The same method and path have another name, and the old name no longer calls them.
  tool-disabled: '`_meta.enabled` became false.'
  alias-removed: An alias can no longer be called.
  operation-moved: A name stands for another method or path, as when springdoc renumbers `get_1`.
  request-changed: 'The same call becomes another HTTP request: an argument has another location, style or true name, or becomes a file, or the body has another media type.'
  no-longer-read-only: '`readOnlyHint` was true and no longer is.'
  now-destructive: '`destructiveHint` was false, or the tool is read-only, and the hint turns true.'
  no-longer-idempotent: '`idempotentHint` was true, and the tool is now neither idempotent nor read-only.'
  now-open-world: '`openWorldHint` was false and no longer is.'
  default-changed: An optional argument has another `default`, so a call that leaves it out may do something else.
  default-removed: An optional argument has lost its `default`.
  output-widened: The tool may return what OLD ruled out.
  output-schema-removed: Callers lose `structuredContent`.
  output-root-changed: 'An `outputSchema` gains or loses `"type": "object"` at its root, which decides whether callers before MCP 2026-07-28 get the schema and `structuredContent`, or only text.'
  header-param-changed: An existing property has a new or different `x-mcp-header`, which a 2026-07-28 caller with the old list does not send.
  bundle-id-changed: The gateway refuses the manifest until its configuration follows.
  version-not-moved: A tool of a manifest has a breaking change, and its `_meta.version` is the same.
  prompt-removed: An MCP server no longer lists a prompt.
  resource-removed: An MCP server no longer lists a resource or a template.
  prompt-argument-changed: A prompt requires an argument that it did not, or has lost one.
  guard-misfit: A guard of `--config` would close the tool.
  guard-unmatched: A guard of `--config` no longer matches the tool that it names.
  capability-removed: An MCP server no longer declares prompts, resources, subscriptions, completions or logging.
unproven:
  schema-unreadable: OLD is a refused manifest, in which a tool's schema is missing or is not valid.
  now-trusted: A hint newly says that the tool is read-only, not destructive, idempotent or closed-world. Callers then ask less, and a read-only tool enters read-only views and escapes the access rules
    for writes.
  endpoint-changed: A tool is called at another address or under another base path, so the same call may run other code.
  reply-type-changed: An operation's request asks for another media type, so callers may get another format.
  alias-moved: An alias reaches another tool, and takes the access rules that name it along. That tool is compared with the one that the alias reached.
  list-unread: An MCP server has failed to give a list that OLD has. A list that either side lacks is not compared.
compatible:
  prompt-added: An MCP server lists a new prompt.
  prompt-changed: A prompt reads differently.
  resource-added: An MCP server lists a new resource or template.
  resource-changed: A resource or a template reads differently.
  capability-added: An MCP server declares a further capability.
  instructions-changed: An MCP server's `instructions` read differently.
  tool-added: There is a new tool. The report says whether it can change data.
  tool-enabled: A disabled tool can be called again.
  tool-renamed: An alias keeps the old name; the tool is then compared with its old self.
  alias-added: A tool has a further name.
  tool-unlisted: A tool is no longer listed, but can still be called.
  tool-listed: A tool that was unlisted is listed.
  input-compatible: The `inputSchema` has changed, and no call can break.
  output-compatible: The `outputSchema` has changed, and no reader can break.
  schema-reworded: A `description`, `title` or `$comment` changed; each is reported, also beside a break.
  output-schema-added: Callers also get `structuredContent`.
  header-param-removed: The header is no longer checked.
  description-changed: A tool has another description.
  title-changed: A tool has another title.
  icons-changed: A tool has other icons.
  annotation-changed: A hint has changed in a harmless way.
  public-field-changed: Another published field has changed.
  timeout-changed: A tool has another deadline.
  version-changed: A tool has another version.
