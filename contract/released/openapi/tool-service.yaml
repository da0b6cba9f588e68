openapi: 3.1.0
info:
  title: A Tool Service
  version: 0.2.0
  description: >-
    What a team implements so that bundlegate can serve its tools. Only the gateway should be able to reach it. The
    format of a call is this project's own definition. Every request also carries the bundle's configured `headers`,
    which win over the ones below. The gateway follows no redirect and keeps no cookie.

paths:
  /tool-manifest:
    description: The address is the bundle's `manifestUrl`; this path is only a convention.
    get:
      operationId: getManifest
      summary: The bundle's complete list of tools
      description: >-
        Fetched at start and about every `refreshIntervalMillis`, with `Accept: application/json` and no header of any
        caller. The whole reply must arrive within `manifestTimeoutMillis`.
      parameters:
        - name: If-None-Match
          in: header
          description: The ETag of the manifest that the gateway last accepted, if it had one.
          schema: {type: string}
      responses:
        "200":
          description: >-
            The manifest, in UTF-8, of at most `limits.maxManifestBytes`. It holds no secrets. One fault refuses all of
            it, and the gateway keeps the last good copy. See ../examples/manifest-response.json.
          headers:
            ETag:
              description: Changes whenever the manifest does.
              schema: {type: string}
          content:
            application/json:
              schema: {$ref: ../schemas/manifest.schema.json}
        "304":
          description: The manifest is still the one that `If-None-Match` names.
        default:
          description: The gateway keeps the last good copy, and tries again later.

  /tools/{name}:
    description: >-
      The default address, `{baseEndpoint}/{name}`. A manifest may declare another `endpoint`, below `baseEndpoint` or
      on its origin or one of `trustedOrigins`. An alias calls its tool's address.
    post:
      operationId: callTool
      summary: Run one tool
      description: >-
        A call is sent once. Only a tool with `readOnlyHint` is sent a second time, and only after a dropped connection.
        One deadline covers it: the tool's `_meta.timeoutMillis`, else `defaultTimeoutMillis`, capped by
        `maxTimeoutMillis`. Of the caller's headers, only those below and the bundle's `forwardHeaders` arrive.
      parameters:
        - name: name
          in: path
          required: true
          description: The tool's name. A slash in it is not escaped.
          schema: {$ref: "../schemas/manifest.schema.json#/$defs/ToolName"}
        - name: X-Request-Id
          in: header
          required: true
          description: The caller's, or one that the gateway made up. The gateway's log has it too.
          schema: {type: string}
        - {name: guid, in: header, description: The caller's., schema: {type: string}}
        - {name: Mcp-Session-Id, in: header, description: The caller's., schema: {type: string}}
        - {name: traceparent, in: header, description: The caller's., schema: {type: string}}
        - {name: tracestate, in: header, description: The caller's., schema: {type: string}}
      requestBody:
        required: true
        description: The arguments, already checked against the tool's `inputSchema`. Numbers keep their digits.
        content:
          application/json:
            schema: {type: object}
      responses:
        2XX:
          description: >-
            The tool ran. The body may be empty, and holds at most `limits.maxReplyBytes` after decompression. A tool
            with an `outputSchema` must return a JSON object that matches it, or the caller gets `isError`.
          content:
            application/json:
              schema:
                description: Becomes one text block, as sent, and `structuredContent` if there is an `outputSchema`.
            text/*:
              schema: {type: string, description: "Becomes one text block, decoded by its charset or as UTF-8."}
            image/*:
              schema: {description: Becomes an image block.}
            audio/*:
              schema: {description: Becomes an audio block.}
            application/vnd.bundlegate.result+json:
              schema: {$ref: ../schemas/tool-result.schema.json}
            "*/*":
              schema: {description: Other binary data becomes an embedded resource.}
        4XX:
          description: >-
            The tool refused the call. The caller gets `isError` with the status and the body, cut at 4 KiB, so say what
            to correct. An HTML body is dropped, and so are the JSON keys `path`, `instance`, `trace` and `exception`.
          content:
            "*/*": {}
        default:
          description: >-
            The service failed. The caller gets `isError` with the kind of failure and the request id, never the body.
            Unless the tool has `readOnlyHint`, it is told that the outcome is unknown.
