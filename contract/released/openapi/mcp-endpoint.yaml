openapi: 3.1.0
info:
  title: bundlegate's public listener
  version: 0.3.0
  description: >-
    This listener serves every supported version of MCP over Streamable HTTP on one path. It also serves the OAuth
    metadata and the two probes. `contract/schemas/mcp.schema.json` defines the messages, and this document has the
    statuses and the headers.
servers:
  - url: http://127.0.0.1:8080
    description: The default `host` and `port`.

paths:
  /mcp:
    description: >-
      The path is the setting `publicPath`, with or without a trailing slash. It is never redirected. An origin in
      `allowedOrigins` gets CORS headers on every response. Each path in `views` is served in the same way.
    parameters:
      - $ref: "#/components/parameters/Origin"
    post:
      operationId: sendMessage
      summary: Send one JSON-RPC message, or a batch
      description: >-
        The reply is JSON, unless `Accept` allows only `text/event-stream` or the method is `subscriptions/listen`. The
        reply to a tools/call becomes an event stream at its first progress if the call has a `progressToken`, or after 10
        to 15 s if `Accept` names event streams. So does that of any request to an MCP server, also when the server logs
        or asks something. For other callers a slow call's JSON is preceded by spaces. From
        2026-07-28 on, closing the connection cancels the call.
        A tools/call passes the headers below that are marked as forwarded, and its bundle's `forwardHeaders`, to the
        Tool Service. From 2026-07-28 on, an argument whose schema has `x-mcp-header: Name` must be mirrored in the
        header `Mcp-Param-Name`, encoded like `Mcp-Name`.
      security: [{bearerToken: []}, {}]
      parameters:
        - $ref: "#/components/parameters/ProtocolVersion"
        - name: Mcp-Method
          in: header
          description: The body's `method`. Required in a request from 2026-07-28 on.
          schema: {type: string}
        - name: Mcp-Name
          in: header
          description: >-
            The `params.name` of a tools/call or a prompts/get, or the `params.uri` of a resources/read. Required in
            those from 2026-07-28 on. A value that is not plain ASCII is sent as `=?base64?...?=`.
          schema: {type: string}
        - {name: X-Request-Id, in: header, description: "Forwarded, and made up if absent.", schema: {type: string}}
        - $ref: "#/components/parameters/SessionId"
        - {name: guid, in: header, description: Forwarded., schema: {type: string}}
        - {name: traceparent, in: header, description: "Forwarded, unless `params._meta` has one.", schema: {type: string}}
        - {name: tracestate, in: header, description: "Forwarded, unless `params._meta` has a `traceparent`.", schema: {type: string}}
        - {name: baggage, in: header, description: "Forwarded, unless `params._meta` has one.", schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              anyOf:
                - $ref: "#/components/schemas/HandshakeMessage"
                - $ref: "#/components/schemas/StatelessMessage"
                - $ref: "#/components/schemas/Batch"
      responses:
        "200":
          description: >-
            A result or an error, with the id as it was sent. Errors with this status are an unknown tool or prompt
            (-32602); an unknown resource (-32002, or -32602 from 2026-07-28 on); a prompt or a resource that is refused
            or whose server fails (-31000); an MCP server's own error, with its code; a
            tool that no rule in `access` matches, or whose scopes a static token lacks (-31000); and, before 2026-07-28,
            an unknown method (-32601) or invalid params (-32602). Invalid arguments and a failed tool are results with
            `isError`.
          headers:
            Mcp-Session-Id:
              description: >-
                A random id, in the reply to an initialize that had none, or to any if a bundle is an MCP server. Every
                replica accepts it.
              schema: {type: string}
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/Response"
                  - {type: array, minItems: 1, items: {$ref: "#/components/schemas/Response"}}
            text/event-stream:
              schema:
                type: string
                description: >-
                  A call's progress, what its MCP server logs and asks, and a comment every 15 s, then one event with
                  the reply, which a cancelled call lacks. Events have no id, so a stream cannot be resumed.
                  For subscriptions/listen: the acknowledgement, the notifications that were
                  asked for, a comment every 15 s, and the result when the gateway shuts down or the token expires.
              x-event-data:
                anyOf:
                  - $ref: "#/components/schemas/Response"
                  - {type: array, minItems: 1, items: {$ref: "#/components/schemas/Response"}}
                  - $ref: ../schemas/mcp.schema.json#/$defs/ServerNotification
                  - $ref: ../schemas/mcp.schema.json#/$defs/ProgressNotification
                  - $ref: "#/components/schemas/RelayedMessage"
        "202":
          description: The body held only notifications or responses. The reply is empty.
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404":
          $ref: "#/components/responses/Error"
          description: The method is not served at 2026-07-28 (-32601), or the session has been ended (-31000).
        "406":
          $ref: "#/components/responses/Error"
          description: "`Accept` allows neither JSON nor an event stream."
        "408":
          $ref: "#/components/responses/Error"
          description: The body did not arrive within `clientTimeoutMillis`.
        "413":
          $ref: "#/components/responses/Error"
          description: The body is larger than `limits.maxRequestBytes`, or would take over 20 times its size in memory.
        "415":
          $ref: "#/components/responses/Error"
          description: "`Content-Type` is not `application/json`."
        "500":
          $ref: "#/components/responses/Error"
          description: A fault in the gateway (-32603). No request should be able to cause it.
        "503":
          description: >-
            There is no tool list yet, because a bundle has not delivered a valid manifest; the issuer's keys are not
            available; `limits.maxStreams` streams are open; or `limits.maxBytesInFlight` is used up.
          headers:
            Retry-After:
              description: Seconds to wait.
              schema: {type: integer}
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: ../schemas/mcp.schema.json#/$defs/ErrorResponse
                  - {type: array, minItems: 1, items: {$ref: "../schemas/mcp.schema.json#/$defs/ErrorResponse"}}
    get:
      operationId: openStream
      summary: Hear of changes to the lists, and what an MCP server says outside a request, before 2026-07-28
      security: [{bearerToken: []}, {}]
      parameters:
        - $ref: "#/components/parameters/ProtocolVersion"
        - $ref: "#/components/parameters/SessionId"
      responses:
        "200":
          description: A comment at once and every 15 s, and an event whenever a public list changes or a server speaks.
          content:
            text/event-stream:
              schema: {type: string}
              x-event-data:
                anyOf:
                  - $ref: ../schemas/mcp.schema.json#/$defs/ServerNotification
                  - $ref: "#/components/schemas/RelayedMessage"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/SessionEnded"}
        "405":
          $ref: "#/components/responses/MethodNotAllowed"
          description: The version is 2026-07-28, which has subscriptions/listen in place of this stream.
        "406":
          $ref: "#/components/responses/Error"
          description: "`Accept` does not allow an event stream."
        "503":
          $ref: "#/components/responses/Unavailable"
          description: The issuer's keys are not available, or `limits.maxStreams` streams are open.
    delete:
      operationId: endSession
      summary: End the caller's session on this replica, with its streams and its sessions of MCP servers
      security: [{bearerToken: []}, {}]
      parameters:
        - $ref: "#/components/parameters/ProtocolVersion"
        - $ref: "#/components/parameters/SessionId"
          required: true
          schema: {type: string, minLength: 1}
      responses:
        "204":
          description: It has ended. An id that was never issued gets this too.
        "400":
          $ref: "#/components/responses/Error"
          description: There is no `Mcp-Session-Id` (-32600), or the version is not supported (-32022).
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/SessionEnded"}
        "405":
          $ref: "#/components/responses/MethodNotAllowed"
          description: No bundle is an MCP server, so a session holds nothing; or the version is 2026-07-28.
        "503": {$ref: "#/components/responses/Unavailable"}
    options:
      operationId: preflight
      summary: A browser's CORS preflight, which needs no token
      responses:
        "204":
          description: The request may follow, if `Access-Control-Allow-Origin` is present.
          headers:
            Access-Control-Allow-Origin:
              description: The request's `Origin`, if it is in `allowedOrigins`.
              schema: {type: string}
            Access-Control-Allow-Methods: {required: true, schema: {type: string}}
            Access-Control-Allow-Headers:
              description: The headers that the browser asked for.
              schema: {type: string}
            Access-Control-Max-Age: {required: true, schema: {type: integer}}
        "403":
          $ref: "#/components/responses/Forbidden"
          description: The `Host` or the `Origin` is not served (`allowedHosts`, `allowedOrigins`).

  /.well-known/oauth-protected-resource/{path}:
    description: Served with `auth.jwt`, and needs no token. HEAD and a CORS preflight work too.
    parameters:
      - name: path
        in: path
        required: true
        description: The path of the endpoint's or a view's public URL. It may hold slashes.
        schema: {type: string}
      - $ref: "#/components/parameters/Origin"
    get:
      operationId: describeResource
      summary: Where to get a token for an MCP path (RFC 9728)
      responses: &metadata
        "200":
          description: Built from `publicUrl`, never from the request.
          content:
            application/json:
              schema: {$ref: "../schemas/mcp.schema.json#/$defs/ResourceMetadata"}
        "403":
          $ref: "#/components/responses/Forbidden"
          description: The `Host` or the `Origin` is not served (`allowedHosts`, `allowedOrigins`).
        "404":
          $ref: "#/components/responses/Error"
          description: There is no such MCP path, or no `auth.jwt`.

  /.well-known/oauth-protected-resource:
    parameters:
      - $ref: "#/components/parameters/Origin"
    get:
      operationId: describeRootResource
      summary: The metadata of the MCP path at the root if there is one, else of `publicPath`
      responses: *metadata

  /.well-known/jwks.json:
    description: Served with `signingKeyFile`. It needs neither a token nor a known `Host`.
    get:
      operationId: signingKeys
      summary: The public keys with which a service checks the JWTs of `userAuth.assertion` (RFC 7517)
      responses:
        "200":
          description: The key of `signingKeyFile`, and then those of `publishedKeyFiles`.
          content:
            application/json:
              schema:
                type: object
                required: [keys]
                properties:
                  keys: {type: array, items: {type: object, required: [kty, kid, alg, use]}}
        "404":
          $ref: "#/components/responses/Error"
          description: There is no `signingKeyFile`.

  /healthz:
    description: Needs neither a token nor a known `Host`. HEAD works too.
    get:
      operationId: liveness
      summary: Whether the process serves
      responses:
        "200": {$ref: "#/components/responses/Probe", description: It does.}

  /readyz:
    description: Needs neither a token nor a known `Host`. HEAD works too.
    get:
      operationId: readiness
      summary: Whether there is a tool list to serve and, with `auth.jwt`, a key of the issuer
      responses:
        "200": {$ref: "#/components/responses/Probe", description: The gateway can serve.}
        "503": {$ref: "#/components/responses/Probe", description: "The list or the keys are missing, or the gateway is stopping."}

components:
  securitySchemes:
    bearerToken:
      type: http
      scheme: bearer
      description: One of `auth.tokens`, or a JWT from the issuer in `auth.jwt`. Required when either is set.

  parameters:
    ProtocolVersion:
      name: MCP-Protocol-Version
      in: header
      description: From 2026-07-28 on it must equal the version in `params._meta`.
      schema:
        type: string
        enum: ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]
        default: "2025-03-26"
    SessionId:
      name: Mcp-Session-Id
      in: header
      description: >-
        From the reply to initialize. It says whose call a cancellation means, which client may answer a question, and
        which session of an MCP server is the caller's. It is forwarded to a Tool Service, and never to an MCP server.
      schema: {type: string}
    Origin:
      name: Origin
      in: header
      description: If present, it must be loopback or in `allowedOrigins`.
      schema: {type: string}

  responses:
    Error:
      description: A JSON-RPC error.
      content: &error
        application/json:
          schema: {$ref: "../schemas/mcp.schema.json#/$defs/ErrorResponse"}
    BadRequest:
      description: >-
        Not JSON, nested too deep, or a number that is too long (-32700); not a JSON-RPC message, or a batch that is not
        allowed (-32600); invalid params at 2026-07-28 (-32602); a header that disagrees with the body (-32020); a
        capability that an MCP server needs and the client lacks, at 2026-07-28 (-32021); an unsupported version (-32022).
      content: *error
    Unauthorized:
      description: >-
        The bearer token is missing or not valid. With `auth.jwt` the challenge has `resource_metadata`, and in
        `scope` the scopes to ask for, if there are any and they fit in 2 KiB.
      headers:
        WWW-Authenticate: {required: true, schema: {type: string, pattern: ^Bearer}}
      content: *error
    Forbidden:
      description: >-
        The `Host` or the `Origin` is not served (`allowedHosts`, `allowedOrigins`), or a JWT lacks one of a tool's
        scopes (`access`). A static token gets that error in a 200.
      headers:
        WWW-Authenticate:
          description: For a missing scope, `error="insufficient_scope"` and all of the tool's scopes in `scope`.
          schema: {type: string, pattern: ^Bearer}
      content: *error
    Unavailable:
      description: The issuer's keys are not available, or `limits.maxBytesInFlight` is used up.
      headers:
        Retry-After: {required: true, description: Seconds to wait., schema: {type: integer}}
      content: *error
    SessionEnded:
      description: The session has been ended (-31000). The client starts another with initialize.
      content: *error
    MethodNotAllowed:
      description: The HTTP method is not served.
      headers:
        Allow: {required: true, schema: {type: string}}
      content: *error
    Probe:
      description: One line, without details.
      content:
        text/plain:
          schema: {type: string}

  # `x-result` names the result that answers a request, and `x-relayed-result` the one where a bundle is an MCP server.
  # A request that has only the latter is served only if such a server has its capability. The fuzzer takes its
  # operations from these two lists.
  schemas:
    HandshakeMessage:
      description: >-
        What a client sends from 2024-11-05 to 2025-11-25. No request depends on an earlier initialize. A request whose
        `params._meta` names any other protocol version is judged as a StatelessMessage.
      oneOf:
        - $ref: ../schemas/mcp.schema.json#/$defs/InitializeRequest
          x-result: {$ref: "../schemas/mcp.schema.json#/$defs/InitializeResult"}
        - $ref: ../schemas/mcp.schema.json#/$defs/PingRequest
          x-result: {$ref: "../schemas/mcp.schema.json#/$defs/EmptyResult"}
        - $ref: ../schemas/mcp.schema.json#/$defs/ListToolsRequest
          x-result: {$ref: "../schemas/mcp.schema.json#/$defs/ListToolsResult"}
          x-relayed-result: {$ref: "#/components/schemas/ToolList"}
        - $ref: ../schemas/mcp.schema.json#/$defs/CallToolRequest
          x-result: {$ref: "../schemas/mcp.schema.json#/$defs/CallToolResult"}
          x-relayed-result: {$ref: "#/components/schemas/ToolResult"}
        - $ref: ../schemas/mcp.schema.json#/$defs/ListPromptsRequest
          x-relayed-result: {$ref: "#/components/schemas/PromptList"}
        - $ref: ../schemas/mcp.schema.json#/$defs/GetPromptRequest
          x-relayed-result: {$ref: "#/components/schemas/Prompt"}
        - $ref: ../schemas/mcp.schema.json#/$defs/ListResourcesRequest
          x-relayed-result: {$ref: "#/components/schemas/ResourceList"}
        - $ref: ../schemas/mcp.schema.json#/$defs/ListTemplatesRequest
          x-relayed-result: {$ref: "#/components/schemas/TemplateList"}
        - $ref: ../schemas/mcp.schema.json#/$defs/ReadResourceRequest
          x-relayed-result: {$ref: "#/components/schemas/Contents"}
        - $ref: ../schemas/mcp.schema.json#/$defs/CompleteRequest
          x-relayed-result: {$ref: "#/components/schemas/Completion"}
        - $ref: ../schemas/mcp.schema.json#/$defs/SubscribeRequest
          x-relayed-result: {$ref: "../schemas/mcp.schema.json#/$defs/EmptyResult"}
        - $ref: ../schemas/mcp.schema.json#/$defs/UnsubscribeRequest
          x-relayed-result: {$ref: "../schemas/mcp.schema.json#/$defs/EmptyResult"}
        - $ref: ../schemas/mcp.schema.json#/$defs/SetLevelRequest
          x-relayed-result: {$ref: "../schemas/mcp.schema.json#/$defs/EmptyResult"}
        - $ref: "#/components/schemas/Notification"
        - $ref: ../schemas/mcp.schema.json#/$defs/ClientResponse
          title: response
          description: >-
            The answer to a Question. It counts only from the client that was asked. It is accepted whatever its id, unless
            that is of another replica's Question and cannot be brought there, which gets 400.
    StatelessMessage:
      description: What a client sends at 2026-07-28.
      oneOf:
        - $ref: ../schemas/mcp.schema.json#/$defs/DiscoverRequest
          x-result: {$ref: "../schemas/mcp.schema.json#/$defs/DiscoverResult"}
        - $ref: ../schemas/mcp.schema.json#/$defs/ListToolsRequest
          x-result: {$ref: "../schemas/mcp.schema.json#/$defs/ListToolsResult"}
          x-relayed-result: {$ref: "#/components/schemas/ToolList"}
        - $ref: ../schemas/mcp.schema.json#/$defs/CallToolRequest
          x-result: {$ref: "../schemas/mcp.schema.json#/$defs/CallToolResult"}
          x-relayed-result: {$ref: "#/components/schemas/ToolResult"}
        - $ref: ../schemas/mcp.schema.json#/$defs/ListPromptsRequest
          x-relayed-result: {$ref: "#/components/schemas/PromptList"}
        - $ref: ../schemas/mcp.schema.json#/$defs/GetPromptRequest
          x-relayed-result: {$ref: "#/components/schemas/Prompt"}
        - $ref: ../schemas/mcp.schema.json#/$defs/ListResourcesRequest
          x-relayed-result: {$ref: "#/components/schemas/ResourceList"}
        - $ref: ../schemas/mcp.schema.json#/$defs/ListTemplatesRequest
          x-relayed-result: {$ref: "#/components/schemas/TemplateList"}
        - $ref: ../schemas/mcp.schema.json#/$defs/ReadResourceRequest
          x-relayed-result: {$ref: "#/components/schemas/Contents"}
        - $ref: ../schemas/mcp.schema.json#/$defs/CompleteRequest
          x-relayed-result: {$ref: "#/components/schemas/Completion"}
        - $ref: ../schemas/mcp.schema.json#/$defs/ListenRequest
          x-result: {$ref: "../schemas/mcp.schema.json#/$defs/ListenResult"}
        - $ref: ../schemas/mcp.schema.json#/$defs/GetTaskRequest
          x-result: {$ref: "../schemas/mcp-server.schema.json#/$defs/RelayedTask"}
        - $ref: ../schemas/mcp.schema.json#/$defs/UpdateTaskRequest
          x-result: {$ref: "../schemas/mcp.schema.json#/$defs/EmptyResult"}
        - $ref: ../schemas/mcp.schema.json#/$defs/CancelTaskRequest
          x-result: {$ref: "../schemas/mcp.schema.json#/$defs/EmptyResult"}
        - $ref: "#/components/schemas/Notification"
      if: {required: [id]}
      then:
        required: [params]
        properties:
          params:
            type: object
            required: [_meta]
            properties:
              _meta: {$ref: "../schemas/mcp.schema.json#/$defs/StatelessMeta"}
    Notification:
      $ref: ../schemas/mcp.schema.json
      title: notification
      description: >-
        A message without an id. It is accepted whatever its method. Only CancelledNotification and
        RootsChangedNotification have an effect.
      not: {required: [id]}
    Batch:
      description: At 2025-03-26 and 2024-11-05 only. At most `limits.maxBatchMessages` messages, and no initialize.
      type: array
      minItems: 1
      items: {$ref: "#/components/schemas/HandshakeMessage"}
    Response:
      description: The `result` is the request's `x-result` or `x-relayed-result`, an InputRequired or a NewTask.
      oneOf:
        - $ref: ../schemas/mcp.schema.json#/$defs/ResultResponse
        - $ref: ../schemas/mcp.schema.json#/$defs/ErrorResponse

    # What an MCP server wrote keeps all its fields. `resultType`, `ttlMs` and `cacheScope` are there from 2026-07-28 on.
    ToolList:
      type: object
      required: [tools]
      properties:
        tools: {type: array, items: {$ref: "../schemas/mcp-server.schema.json#/$defs/ListedTool"}}
        resultType: &complete {type: string, const: complete}
        ttlMs: &ttl {type: integer, minimum: 0}
        cacheScope: &scope {type: string, enum: [public, private]}
        _meta: {$ref: "../schemas/mcp.schema.json#/$defs/ResultMeta"}
      additionalProperties: false
    PromptList:
      type: object
      required: [prompts]
      properties:
        prompts: {type: array, items: {$ref: "../schemas/mcp-server.schema.json#/$defs/ListedPrompt"}}
        resultType: *complete
        ttlMs: *ttl
        cacheScope: *scope
        _meta: {$ref: "../schemas/mcp.schema.json#/$defs/ResultMeta"}
      additionalProperties: false
    ResourceList:
      type: object
      required: [resources]
      properties:
        resources: {type: array, items: {$ref: "../schemas/mcp-server.schema.json#/$defs/ListedResource"}}
        resultType: *complete
        ttlMs: *ttl
        cacheScope: *scope
        _meta: {$ref: "../schemas/mcp.schema.json#/$defs/ResultMeta"}
      additionalProperties: false
    TemplateList:
      type: object
      required: [resourceTemplates]
      properties:
        resourceTemplates: {type: array, items: {$ref: "../schemas/mcp-server.schema.json#/$defs/ListedTemplate"}}
        resultType: *complete
        ttlMs: *ttl
        cacheScope: *scope
        _meta: {$ref: "../schemas/mcp.schema.json#/$defs/ResultMeta"}
      additionalProperties: false
    ToolResult:
      allOf: [$ref: "../schemas/mcp-server.schema.json#/$defs/RelayedToolResult"]
      required: [content, isError]
      properties:
        resultType: *complete
    Prompt:
      allOf: [$ref: "../schemas/mcp-server.schema.json#/$defs/RelayedPrompt"]
      required: [messages]
      properties:
        resultType: *complete
    Contents:
      allOf: [$ref: "../schemas/mcp-server.schema.json#/$defs/RelayedContents"]
      required: [contents]
      properties:
        resultType: *complete
        ttlMs: *ttl
        cacheScope: *scope
    Completion:
      allOf: [$ref: "../schemas/mcp-server.schema.json#/$defs/RelayedCompletion"]
      required: [completion]
      properties:
        resultType: *complete
    NewTask:
      allOf: [$ref: "../schemas/mcp-server.schema.json#/$defs/RelayedTask"]
      description: >-
        For a client that declares the Tasks extension, in place of the result of a tools/call. Its `taskId` is the
        gateway's own.
      required: [resultType]
      properties:
        resultType: {type: string, const: task}
    InputRequired:
      $ref: ../schemas/mcp-server.schema.json#/$defs/InputRequired
      description: >-
        From 2026-07-28 on, in place of the result of a tools/call, a prompts/get or a resources/read. The client sends
        the request again, with `inputResponses` and the `requestState`.
    Question:
      description: An MCP server's request, before 2026-07-28. The client posts a response with this id, which is the gateway's.
      type: object
      required: [jsonrpc, id, method]
      properties:
        jsonrpc: {type: string, const: "2.0"}
        id: {type: string}
        method: {type: string, enum: [elicitation/create, sampling/createMessage, roots/list]}
        params: {type: object}
      additionalProperties: false
    RelayedMessage:
      description: What an MCP server says to one client. `notifications/cancelled` withdraws a Question.
      oneOf:
        - $ref: "#/components/schemas/Question"
        - type: object
          required: [jsonrpc, method, params]
          properties:
            jsonrpc: {type: string, const: "2.0"}
            method:
              type: string
              enum:
                - notifications/message
                - notifications/resources/updated
                - notifications/elicitation/complete
                - notifications/cancelled
            params: {type: object}
          additionalProperties: false
