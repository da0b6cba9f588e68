openapi: 3.1.0
info:
  title: The admin listener of bundlegate
  version: 0.2.0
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
          description: The text format, version 0.0.4. ../../docs/admin.md lists the metrics.
          content:
            text/plain:
              schema: {type: string}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}

  /:
    get:
      operationId: getConsole
      summary: The read-only console
      parameters:
        - name: q
          in: query
          description: Words that a tool must all have, in its names, title, description or top-level parameters.
          schema: {type: string}
        - name: bundle
          in: query
          description: Only the tools of the bundle with this id.
          schema: {type: string}
        - name: sort
          in: query
          description: The order of the tools.
          schema: {type: string, enum: [catalogue, calls, errors, latency], default: catalogue}
        - name: page
          in: query
          description: A page has 25 tools. A number out of range gives the nearest page.
          schema: {type: integer, default: 1}
      responses:
        "200":
          description: The page.
          content:
            text/html:
              schema: {type: string}
        "400":
          description: A parameter is not valid.
          content:
            text/plain:
              schema: {type: string}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: The token is admin.token.}
    basic: {type: http, scheme: basic, description: "Any user name, with admin.token as the password."}
  responses:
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
