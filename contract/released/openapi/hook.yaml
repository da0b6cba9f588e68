openapi: 3.1.0
info:
  title: A guard's hook
  version: 0.3.0
  description: >-
    What a service implements so that a guard can ask it about calls or their results. The gateway follows no redirect,
    keeps no cookie, and never sends a request a second time. Every request also carries the hook's configured `headers`.

paths:
  /check:
    description: The address is the hook's `url`; this path is only an example.
    post:
      operationId: check
      summary: Pass, refuse or replace one call, or its result
      description: The whole reply must arrive within the hook's `timeoutMillis`. `contract/examples/hook/` has examples.
      parameters:
        - name: X-Request-Id
          in: header
          required: true
          description: The call's request id, which its audit line and its service get too.
          schema: {type: string}
        - {name: guid, in: header, description: The caller's., schema: {type: string}}
        - {name: traceparent, in: header, description: "The caller's; with tracing, the gateway's span.", schema: {type: string}}
        - {name: tracestate, in: header, description: The caller's., schema: {type: string}}
        - {name: baggage, in: header, description: The caller's., schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: ../schemas/hook-request.schema.json}
      responses:
        2XX:
          description: The verdict, in UTF-8, of at most `limits.maxReplyBytes`. An empty body is no verdict, and refuses.
          content:
            application/json:
              schema: {$ref: ../schemas/hook-reply.schema.json}
        default:
          description: The call is refused, or its result is withheld. The caller is told the status, and never the body.
