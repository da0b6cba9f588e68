openapi: 3.1.0
info:
  title: The admin listener of bundlegate
  version: 0.3.0
  description: >-
    Served on `admin.port` and nowhere else, for one replica. Every request must have a known `Host`, no `Origin` but
    the listener's own, and `admin.token` if that is set.

security:
  - {}
  - bearer: []
  - basic: []

paths:
  /status:
    get:
      operationId: getStatus
      summary: What is served, and why the rest is not
      responses:
        "200": {$ref: "#/components/responses/Status"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}

  /refresh:
    post:
      operationId: refresh
      summary: Fetch the manifests now
      description: >-
        Answers once the fetches have ended, with 200 whatever came of them: each bundle's `lastAttempt` has the
        outcome. A fetch that is under way is shared.
      parameters:
        - name: bundle
          in: query
          description: Only the bundle with this id.
          schema: {type: string}
      responses:
        "200": {$ref: "#/components/responses/Status"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404":
          description: No bundle has this id.
          content:
            text/plain:
              schema: {type: string}

  /metrics:
    get:
      operationId: getMetrics
      summary: Prometheus metrics
      responses:
        "200":
          description: The text format, version 0.0.4. `docs/reference/metrics.md` lists the metrics.
          content:
            text/plain:
              schema: {type: string}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}

  /:
    get:
      operationId: getConsole
      summary: What needs attention, and the last hour
      description: With any parameter of the list of tools, it answers as /tools does.
      parameters:
        - {$ref: "#/components/parameters/Words"}
        - {$ref: "#/components/parameters/Bundle"}
        - {$ref: "#/components/parameters/Sort"}
        - {$ref: "#/components/parameters/Page"}
        - {$ref: "#/components/parameters/Refresh"}
      responses:
        "200": {$ref: "#/components/responses/Page"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}

  /bundles:
    get:
      operationId: getBundlesPage
      summary: The bundles, or one of them
      parameters:
        - {name: id, in: query, description: The page of the bundle with this id., schema: {type: string}}
        - {$ref: "#/components/parameters/Refresh"}
      responses:
        "200": {$ref: "#/components/responses/Page"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Page"}

  /tools:
    get:
      operationId: getToolsPage
      summary: The tools, or one of them
      parameters:
        - {name: name, in: query, description: The page of the tool with this name or alias., schema: {type: string}}
        - {$ref: "#/components/parameters/Words"}
        - {$ref: "#/components/parameters/Bundle"}
        - {$ref: "#/components/parameters/Sort"}
        - {$ref: "#/components/parameters/Page"}
        - {$ref: "#/components/parameters/Refresh"}
      responses:
        "200": {$ref: "#/components/responses/Page"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Page"}

  /guards:
    get:
      operationId: getGuardsPage
      summary: The guards, and the recent calls that they have blocked or masked
      parameters:
        - {$ref: "#/components/parameters/Refresh"}
      responses:
        "200": {$ref: "#/components/responses/Page"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}

  /waiting:
    get:
      operationId: getWaitingPage
      summary: The approvals that wait, and the jobs that run
      parameters:
        - {$ref: "#/components/parameters/Refresh"}
      responses:
        "200": {$ref: "#/components/responses/Page"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}

  /tokens:
    get:
      operationId: getTokensPage
      summary: The tools whose definitions and results cost the most tokens
      parameters:
        - {$ref: "#/components/parameters/Refresh"}
      responses:
        "200": {$ref: "#/components/responses/Page"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}

  /failures:
    get:
      operationId: getFailuresPage
      summary: The recent failures
      parameters:
        - {$ref: "#/components/parameters/Refresh"}
      responses:
        "200": {$ref: "#/components/responses/Page"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}

  /changes:
    get:
      operationId: getChangesPage
      summary: The recent updates, outages and refusals
      parameters:
        - {$ref: "#/components/parameters/Refresh"}
      responses:
        "200": {$ref: "#/components/responses/Page"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}

  /try:
    post:
      operationId: tryTool
      summary: Call a tool through the MCP endpoint
      description: >-
        For the form on a tool's page. It needs the listener's own `Origin`. A write is first answered with a
        question, whose form has a `confirmation`. Without `auth`, only a client on loopback is served.
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string, description: The tool's name.}
                arguments: {type: string, description: A JSON object., default: "{}"}
                token: {type: string, format: password, description: "A caller's bearer token. It is not kept."}
                confirmation:
                  type: string
                  description: It sends one call, of this tool with these arguments. Used again, it shows that call's result.
                form:
                  type: string
                  description: >-
                    A random id of the form in which the arguments were typed. The same id and arguments lead to the
                    same question, or to its result once the write has been sent.
      responses:
        "200": {$ref: "#/components/responses/Page"}
        "400": {$ref: "#/components/responses/Page"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Page"}
        "413":
          description: The form is larger than 256 KiB.
          content:
            text/plain:
              schema: {type: string}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: The token is admin.token.}
    basic: {type: http, scheme: basic, description: "Any user name, with admin.token as the password."}
  parameters:
    Words:
      name: q
      in: query
      description: Words that a tool must all have, in its names, descriptions, parameters or their enum values.
      schema: {type: string}
    Bundle:
      name: bundle
      in: query
      description: Only the tools of the bundle with this id.
      schema: {type: string}
    Sort:
      name: sort
      in: query
      description: The order of the tools. Any other value counts as the default.
      schema: {type: string, enum: [catalogue, calls, errors, latency], default: catalogue}
    Page:
      name: page
      in: query
      description: A page has 25 tools. A number out of range gives the nearest page.
      schema: {type: integer, default: 1}
    Refresh:
      name: refresh
      in: query
      description: The page loads itself again after this many seconds, or never with 0. The default is 15 for / and /failures.
      schema: {type: integer, minimum: 0, maximum: 3600}
  responses:
    Page:
      description: A page of the console.
      content:
        text/html:
          schema: {type: string}
    Status:
      description: The state of this replica.
      content:
        application/json:
          schema: {$ref: ../schemas/status.schema.json}
    Unauthorized:
      description: The token is missing or wrong.
      headers:
        WWW-Authenticate:
          required: true
          schema: {type: string}
      content:
        text/plain:
          schema: {type: string}
    Forbidden:
      description: The Host is not served, or the request comes from a page of another origin.
      content:
        text/plain:
          schema: {type: string}
