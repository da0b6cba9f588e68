"""The table of rules from which `check --explain` and the reference take their texts.

scripts/generate imports this module before the models exist, so it must not import one.
"""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]


class Rule(NamedTuple):
    id: str
    severity: Severity
    summary: str
    advice: str
    example: str | None
    """A path under contract/examples, if one small manifest can show the rule."""


def _error(id_: str, summary: str, advice: str, variant: str | None = "") -> Rule:
    return Rule(id_, "error", summary, advice, None if variant is None else f"invalid/{id_}{variant}.json")


def _warning(id_: str, summary: str, advice: str) -> Rule:
    return Rule(id_, "warning", summary, advice, f"warnings/{id_}.json")


def _of_source(id_: str, severity: Severity, summary: str, advice: str) -> Rule:
    return Rule(id_, severity, summary, advice, f"openapi/{id_}.yaml")


_TABLE = [
    _error(
        "invalid-json",
        "The manifest is not JSON in UTF-8.",
        "Comments, trailing commas and `NaN` are not JSON. A byte order mark is fine, but UTF-16 is not.",
    ),
    _error(
        "too-deep",
        "The manifest is nested deeper than `limits.maxJsonDepth`.",
        "Flatten it, for example by moving nested schemas to `$defs`.",
    ),
    _error(
        "manifest-too-large",
        "The manifest has more bytes than `limits.maxManifestBytes`, or an OpenAPI document is past a limit.",
        "Split the bundle, or have the operator raise the limit. It holds for a document with all its files, and for "
        "the manifest that it becomes. A document is also refused if it has over 10,000 files, if it grows over "
        "16-fold and by an eighth of the limit besides, or if its `$ref`s take work out of proportion to its size. "
        "For the last two, publish fewer operations with `include`.",
        None,
    ),
    _error(
        "too-many-tools",
        "The manifest has more tools than `limits.maxTools`.",
        "Split the bundle, or have the operator raise the limit.",
        None,
    ),
    _error(
        "too-many-faults",
        "The manifest has over 1,000 faults, and the rest were not looked for.",
        "Fix those that are reported, and check again. Warnings are looked for then too.",
        None,
    ),
    _error(
        "rule-too-costly",
        "A company's rules reach limits.maxWorkerMillis or limits.maxWorkerBytes on this manifest, or find over "
        "200,000 faults.",
        "There is no verdict, so the source is refused. If only staged rules are too costly, it is a warning. "
        "Simplify the rules, such as a pattern that backtracks, or split the bundle.",
        None,
    ),
    _error(
        "missing-field",
        "A required field is absent or null.",
        "A manifest needs `bundleId` and `tools`. A tool needs `name`, `description`, `inputSchema` and "
        "`_meta.version`.",
        ".version",
    ),
    _error(
        "wrong-type",
        "A field has the wrong JSON type.",
        'Types are not coerced: write `false`, not `"false"`, and a schema as an object, not as text.',
        ".enabled",
    ),
    _error(
        "invalid-value",
        "A field has a value that the contract does not allow.",
        "The finding says what belongs there, and `bundlegate schema manifest` prints the whole contract.",
    ),
    _error(
        "bundle-id-mismatch",
        "`bundleId` is not the `id` in the gateway's configuration.",
        "Make them equal. It is judged with `--bundle-id` or `--config`.",
    ),
    _error(
        "invalid-name",
        "A name or an alias is not well formed.",
        "Use 1 to 64 of `A-Z a-z 0-9 _ . / -`, with no empty, `.` or `..` segment between slashes.",
        ".space",
    ),
    _error(
        "name-prefix",
        "A name or an alias does not start with the bundle's `namePrefix`.",
        "Add the prefix. It is judged with `--name-prefix` or `--config`.",
    ),
    _error(
        "duplicate-name",
        "A name or an alias is used twice in one manifest.",
        "Rename one. Disabled tools count too.",
    ),
    _error(
        "name-taken",
        "A name or an alias belongs to another bundle.",
        "Rename the tool or the alias. It is judged with `--config`, where the earlier bundle wins. In a running "
        "gateway the bundle that is serving the name wins.",
        None,
    ),
    _error(
        "portable-name-collision",
        "In a view with `portableNames`, two tools get the same name, as `a.b` and `a_b` do.",
        "Rename one, or have the operator exclude it from the view. It is judged with `--config`.",
        None,
    ),
    _error(
        "blank-description",
        "A tool's description is blank.",
        "Say what the tool does. A model chooses a tool by its description.",
    ),
    _error(
        "invalid-timeout",
        "`_meta.timeoutMillis` is not positive.",
        "Give 1 or more, or leave it out for the gateway's `defaultTimeoutMillis`.",
    ),
    _error(
        "invalid-endpoint",
        "An endpoint cannot be sent as an address.",
        "It must not be empty or over 8,000 characters, or hold a space, a control character, a backslash or `#`.",
    ),
    _error(
        "endpoint-leaves-base",
        "A relative endpoint would leave `baseEndpoint`.",
        "Use a path without `..`, a leading `//` or a backslash, percent-encoded or not.",
    ),
    _error(
        "untrusted-endpoint",
        "An absolute endpoint is not an http(s) URL on a trusted origin, or holds credentials.",
        "Use a relative path, or have the operator add the origin to `trustedOrigins` or set "
        "`ignoreManifestEndpoints`. The origin is judged only with `--config`.",
    ),
    _error(
        "rest-route",
        "A tool has an HTTP `method` other than POST, or an endpoint with a template such as `/orders/{id}`.",
        "A Tool Service is always called by POST to a fixed address, with the arguments as its JSON body, so "
        "`GET /orders` would create an order. A REST route belongs in an OpenAPI bundle. In a manifest, give the tool "
        "an address that takes that POST, and remove `method`.",
    ),
    _error(
        "ignored-guard",
        "A field that guards something is misspelt or in the wrong place, so it would be ignored.",
        "`_meta.enable: false` would leave a tool enabled, and `maxlength` would limit nothing. Correct it, or start "
        "a field of your own with `x-`.",
    ),
    _error(
        "leaked-token",
        "Some text is a private key, or a token in the exact shape of a well-known issuer.",
        "Public fields reach every agent, and the whole manifest is kept in Redis. Remove it and revoke it. A Tool "
        "Service's key belongs in the bundle's `headers` in the gateway's configuration. In a sample, write `xxxxx` "
        "for the secret part.",
        None,
    ),
    _error(
        "schema-not-object",
        'An `inputSchema` lacks `"type": "object"` at its root.',
        "Arguments are always an object, so make any other value a property of one. An `outputSchema` may have any "
        "type.",
    ),
    _error(
        "unsupported-dialect",
        "`$schema` names a dialect other than 2020-12, 2019-09 or draft-07.",
        "Leave `$schema` out for 2020-12.",
    ),
    _error(
        "invalid-schema",
        "A schema is not valid in its dialect.",
        "Generators for OpenAPI 3.0 are a common cause: `exclusiveMinimum` takes the bound itself, not `true`, "
        "and `required` is a list on the object. Patterns are ECMA-262.",
        ".openapi-3.0",
    ),
    _error(
        "unresolved-ref",
        "A `$ref` does not resolve inside its schema.",
        "Nothing is ever fetched. Copy the target into the schema's `$defs`.",
    ),
    _error(
        "ref-loop",
        "References loop without descending into the value.",
        "Break the loop. Recursion through `properties` or `items` is fine.",
    ),
    _error(
        "ref-fan-out",
        "A schema applies too many subschemas to one value, or chains too many.",
        "Repeat fewer `$ref`s, and nest fewer `unevaluatedProperties` or `unevaluatedItems`. The limit is "
        "`limits.maxSchemaFanOut`.",
    ),
    _error(
        "invalid-header-param",
        "An `x-mcp-header` breaks MCP's rules.",
        "Give a header name of its own to a string, integer or boolean property that is reached through "
        "`properties` alone.",
    ),
    _warning(
        "unportable-name",
        "A listed tool's name has a dot or a slash, or over 64 characters.",
        "OpenAI's and Anthropic's APIs refuse names outside `[A-Za-z0-9_-]{1,64}`, and some clients then drop "
        "the whole list. Use `_` or `-`, and keep the old name in `_meta.aliases`. An MCP server's tool gets "
        "another name in `overrides`.",
    ),
    _warning(
        "unportable-property",
        "A property of an `inputSchema` has a name such as `ids[]`, or one that is not ASCII.",
        "Anthropic's API refuses a request in which a tool has a property outside `[A-Za-z0-9_.-]{1,64}`. Rename it, "
        "and put the old name in its `title` or `description`.",
    ),
    _warning(
        "root-composition",
        "An `inputSchema` has `anyOf`, `oneOf` or `allOf` at its root.",
        "Some clients lose the tool, or every tool. Move the choice into a property, or split the tool.",
    ),
    _warning(
        "object-without-properties",
        "An object in an `inputSchema` has no `properties`.",
        'Some clients lose the tool, or every tool. Declare the properties, or write `"properties": {}`. A nested '
        "map that describes its values with `additionalProperties` or `patternProperties` is not reported.",
    ),
    _warning(
        "array-without-items",
        "An array in an `inputSchema` has no `items`.",
        "Some clients lose the tool, or every tool. Say what the items are.",
    ),
    _warning(
        "tuple-schema",
        "A schema describes an array by position, with `prefixItems` or a list in `items`.",
        "Some clients lose a tool with such an `inputSchema`. In an `outputSchema` it is reported only beside `items`, "
        "which a client that does not know `prefixItems` applies to every item. Use an object with named properties.",
    ),
    Rule(
        "large-schema",
        "warning",
        "A listed tool's `inputSchema` has over 100 KB.",
        "Most clients send it to the model with every request, where it takes tens of thousands of tokens. The usual "
        "cause is a body whose classes refer to one another. Take ids in place of nested objects, or split the tool.",
        None,
    ),
    _warning(
        "pattern-lookaround",
        "A `pattern` in an `inputSchema` has a lookahead or a lookbehind.",
        "OpenAI's API can refuse the whole request over it. Write the pattern without, or leave that part of the "
        "check to the service.",
    ),
    _warning(
        "output-dialect",
        "An `outputSchema` declares draft-07 or 2019-09.",
        "Some clients check results with 2020-12 alone, and fail every call of the tool. Leave `$schema` out, and "
        "write 2020-12.",
    ),
    _warning(
        "output-time-format",
        "An `outputSchema` has the `format` `date-time` or `time`.",
        "Some clients assert formats, and refuse a time without an offset, as Java's `LocalDateTime` writes it, after "
        "the call has run. Drop `format`, or ignore this warning if the service always sends an offset.",
    ),
    _warning(
        "schema-ref",
        "An `inputSchema` uses `$ref`.",
        "Some clients do not follow references, and lose the tool or every tool. Write the target in place.",
    ),
    _warning(
        "type-list",
        "A `type` in an `inputSchema` is a list.",
        "Some clients lose the tool, or every tool. Give one type, and leave an optional property out of "
        "`required` instead of allowing null.",
    ),
    _warning(
        "boolean-schema",
        "A property's schema is `true` or `false`.",
        "MCP's schemas before 2026 want an object there, so a client may refuse the list. Write `{}` for `true`, "
        "and remove a property that is `false`. In an `outputSchema` only the root's properties are reported.",
    ),
    _warning(
        "unsafe-integer",
        "A bound, a constant, a default or an example is an integer past 2^53.",
        "JavaScript clients round it. Carry such values as strings, or drop a bound that only spells out the "
        "range of a 64-bit integer.",
    ),
    _warning(
        "openapi-nullable",
        "A schema has `nullable: true`, which does nothing.",
        "It comes from OpenAPI 3.0, and the gateway still refuses null. Remove it, or allow null with `anyOf`.",
    ),
    _warning(
        "ineffective-keyword",
        "A keyword cannot do what it seems to.",
        "`maxLength` limits only strings: an array needs `maxItems`, and a number `maximum`. The values of `enum` must "
        "have the schema's `type`, and a `pattern` is written without the slashes of JavaScript.",
    ),
    _warning(
        "misspelt-field",
        "An unknown field looks like a known one that is misspelt or in the wrong place.",
        "Unknown fields and schema keywords are ignored, so `titel` gives a tool no title. Correct it, or start a "
        "field of your own with `x-`. One that clearly guards something is the error `ignored-guard`.",
    ),
    _warning(
        "required-not-declared",
        "A name in `required` is not among the `properties`.",
        "A model sends what is declared, so its calls fail. Declare the property, or correct the name. An object "
        "that may get its properties from `$ref` or `patternProperties` is not reported.",
    ),
    _warning(
        "invalid-default",
        "A `default` fails its own schema.",
        "A caller that sends the default is refused. Correct the default or the schema.",
    ),
    _warning(
        "invalid-example",
        "An entry of `examples`, or an `example`, fails its own schema.",
        "Models copy examples, and those calls are refused. Correct the example or the schema.",
    ),
    _warning(
        "contradictory-annotations",
        "A tool is marked both read-only and destructive.",
        "A client may run a read-only tool without asking, and the gateway sends its call again after a dropped "
        "connection. Set `readOnlyHint` or `destructiveHint` to false.",
    ),
    _warning(
        "timeout-over-cap",
        "`_meta.timeoutMillis` is over the gateway's `maxTimeoutMillis`.",
        "Calls end at the cap. Lower it, or have the operator raise the cap. Without `--config` it is judged by the "
        "cap's default.",
    ),
    _warning(
        "credential",
        "Some text may be a key, a token or a password.",
        "Public fields reach every agent, and the whole manifest is kept in Redis. Remove it and revoke it. A "
        "Tool Service's key belongs in the bundle's `headers` in the gateway's configuration.",
    ),
    _of_source(
        "not-openapi",
        "error",
        "The document is not Swagger 2.0 or OpenAPI 3.0 to 3.2.",
        "An HTML page is usually a login page or Swagger UI. Give the address of the JSON or YAML itself, such as "
        "`/v3/api-docs`, and its credentials in the bundle's `headers`.",
    ),
    _of_source(
        "invalid-yaml",
        "error",
        "The document cannot be read as YAML 1.2.",
        "The finding has the line. Aliases may expand a document to 1 MiB more than ten times its size.",
    ),
    _of_source(
        "nothing-served",
        "error",
        "Every tool that was to be published is left out.",
        "Each has a warning of its own, which says why.",
    ),
    _of_source(
        "broken-reference",
        "error",
        "A `$ref` that loops or cannot be read would withdraw a tool that is being served.",
        "Mend the reference, or remove the operation. Only a running gateway knows what is being served.",
    ),
    _error(
        "overlay-failed",
        "An action of the bundle's `overlay` does not fit the document, or removes nothing from it.",
        "What a `remove` was written to hide may still be there under another name, so the document is refused and the "
        "last good list stays. Correct the action, or delete it if the document no longer needs it.",
        None,
    ),
    _error(
        "setting-moved",
        "An update would change what an entry of a bundle's `include`, `exclude` or `overrides` stands for.",
        "An excluded tool has a new name, for example, or an included name belongs to another operation. The last good "
        "list stays until you make the edit that the finding gives. Only a gateway that has the list before, from a "
        "fetch, from Redis or from a pin, can tell.",
        None,
    ),
    _of_source(
        "left-out",
        "warning",
        "An operation cannot be served faithfully, so it is no tool.",
        "The finding says why. The others are served.",
    ),
    _of_source(
        "circular-ref",
        "warning",
        "An operation is left out, because a `$ref` leads back to itself.",
        "A schema may refer to itself in a property or an item, but it cannot be only a reference to itself.",
    ),
    _of_source(
        "external-ref",
        "warning",
        "An operation is left out, because a `$ref` leads to a file that is not read.",
        "A file must be on the document's origin, or in its folder or below. Put it there, or into the document.",
    ),
    _of_source(
        "dropped-keyword",
        "warning",
        "A part of the document has no meaning in a tool's schema, and is dropped.",
        "The tool is served, and accepts what that part might have refused. Correct it, or start a keyword of your "
        "own with `x-`.",
    ),
    Rule(
        "overlay-matches-nothing",
        "warning",
        "The target of an action in the bundle's `overlay` matches nothing, so that action changes nothing.",
        "It is misspelt, or the document has changed. A target does not follow `$ref`, so write the path of the schema "
        "that is referred to.",
        None,
    ),
    Rule(
        "list-unread",
        "warning",
        "One of an MCP server's lists failed, took too long or passed a limit.",
        "The other lists are served, and so are the last good entries of this one. The finding has the cause.",
        None,
    ),
    Rule(
        "uri-taken",
        "warning",
        "Two MCP servers have a resource or a template with the same URI.",
        "It stays with the bundle that is serving it, and otherwise goes to the first. Put its name in `exclude` of "
        "the other. It is judged with `--config`.",
        None,
    ),
    _of_source(
        "setting-matches-nothing",
        "warning",
        "An entry of a bundle's `include`, `exclude` or `overrides` matches no tool of its source.",
        "It is misspelt, or the tool has been renamed. A pattern matches a whole name, a route such as "
        "`DELETE /flows/*`, or `tag:NAME`. `bundlegate docs` shows the names.",
    ),
    Rule(
        "stale-setting",
        "warning",
        "An entry that restricts a tool matches nothing, so the tools that it may have been written for are withheld.",
        "For `exclude`, these are the writes that `include` does not spell out. For `fixedArguments`, they are the "
        "tools in which a caller could set that argument. Correct the entry, or remove it if its subject is gone.",
        None,
    ),
    Rule(
        "numbered-name",
        "warning",
        "A setting has a name that a generator has numbered, such as `create_1`, so a write is withheld.",
        "The generator gives that name to another operation when a namesake is added. Write the route that the finding "
        "gives in its place, or pin the document.",
        None,
    ),
    _of_source(
        "credential-read",
        "warning",
        "A read seems to give out a token, a key or a password, so it is withheld.",
        "A wildcard or a tag does not publish it. Write its route or its name in `include` to publish it, or in "
        "`exclude` to end the warning.",
    ),
    _of_source(
        "credential-parameter",
        "warning",
        "A parameter seems to take a token, a key or a password, which the model would have to supply.",
        "Give its value in `fixedArguments`, under the key `*` of `overrides` if many operations take it. The gateway "
        "then sends it, and the model never sees it. Each name is reported once.",
    ),
    Rule(
        "closed-tool",
        "warning",
        "The configuration has `access`, and none of its rules matches a tool.",
        "Nobody can list or call it. Have the operator add a rule; one with `scopes: []` lets in every authenticated "
        "caller. It is judged with `--config`.",
        None,
    ),
    Rule(
        "guard-misfit",
        "error",
        "A guard reads or sets an argument that a tool lacks, or has with another type or in two places.",
        "The gateway closes that tool, and serves the others. Correct the guard, narrow its `tools`, or ask with "
        "`has()` first. It is judged with `--config`.",
        None,
    ),
    Rule(
        "case-failed",
        "error",
        "A call in the file of `--cases` does not get the verdict that it expects.",
        "Correct the guard or the case. It is judged with `--config`.",
        None,
    ),
    Rule(
        "missing-claim",
        "warning",
        "A static token lacks a claim that the bundle's `identityHeaders` needs.",
        "Its calls to that bundle are refused. Add the claim to the token's `claims`. It is judged with `--config`.",
        None,
    ),
    Rule(
        "jobs-without-tasks",
        "warning",
        "A tool has jobs, but the configuration has a `redisUrl` and no `state.key`.",
        "Replicas could not find each other's tasks, so every client waits for its job instead of getting a task. "
        "Set `state.key`. It is judged with `--config`.",
        None,
    ),
    Rule(
        "rule-matches-nothing",
        "warning",
        "A pattern in `access`, `guards`, `rateLimits` or `views` matches no tool, or a guard names an argument that "
        "none of its tools has.",
        "A misspelt pattern protects, limits or hides nothing. Correct it, or remove it. It is judged with "
        "`--config`, once every required bundle is accepted.",
        None,
    ),
    Rule(
        "optional-unreachable",
        "warning",
        "The source of an optional bundle cannot be fetched, so its tools were not checked.",
        "A gateway starts without it, and adds it once it answers. It is judged with `--config`.",
        None,
    ),
    Rule(
        "pin-drifted",
        "warning",
        "The live source of a bundle differs from its `pinnedFile`, which is what a gateway serves.",
        "Review the change, and take it with `bundlegate pull`. It is judged with `--config`.",
        None,
    ),
    Rule(
        "pin-unreachable",
        "warning",
        "The source of a bundle with `pinnedFile` cannot be fetched, so its drift is not known.",
        "A gateway serves the pinned copy, but its calls need the source. It is judged with `--config`.",
        None,
    ),
]
RULES = {rule.id: rule for rule in _TABLE}

MEANINGS: dict[Severity, str] = {
    "error": "The gateway refuses the whole manifest.",
    "warning": "The gateway serves the manifest. A warning fails `check` only with `--strict`; `--ignore` drops it.",
}
