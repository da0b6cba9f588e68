openapi: 3.1.0
info:
  title: A Tool Service
  version: 0.3.0
  description: >-
    What a team implements so that bundlegate can serve its tools. Only the gateway should be able to reach it. The
    format of a call is this project's own definition. Every request also carries the bundle's configured `headers`,
    which win over the ones below. The gateway keeps no cookie, and follows no redirect except that of a job.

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
            it, and the gateway keeps the last good copy. `contract/examples/manifest-response.json` is an example.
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
      on its origin or one of `trustedOrigins`. An alias calls its tool's address. Every call is a POST to a fixed address.
      A `method` other than POST, or an endpoint such as `/orders/{id}`, refuses the manifest.
    post:
      operationId: callTool
      summary: Run one tool
      description: >-
        A call is sent once. Only a tool with `readOnlyHint` is sent a second time, and only after a dropped connection.
        One deadline covers it: the tool's `_meta.timeoutMillis`, else `defaultTimeoutMillis`, capped by
        `maxTimeoutMillis`. Of the caller's headers, only those below and the bundle's `forwardHeaders` arrive, as
        percent-encoded UTF-8 where a value is not ASCII. When the caller cancels a read, the gateway closes its
        connection. A write that has been sent runs to its end.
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
        - {name: traceparent, in: header, description: "The caller's, from `_meta` or the header; with tracing, the gateway's span.", schema: {type: string}}
        - {name: tracestate, in: header, description: "The caller's, from the same place as `traceparent`.", schema: {type: string}}
        - {name: baggage, in: header, description: "The caller's, from `_meta` or the header.", schema: {type: string}}
      requestBody:
        required: true
        description: The arguments, already checked against the tool's `inputSchema`. Numbers keep their digits.
        content:
          application/json:
            schema: {type: object}
      responses:
        "202":
          description: >-
            From a tool with `_meta.job`, and with a `Location` on the service's origin, this says that a job has begun.
            The gateway follows it at that address, as `/jobs/{id}` describes. Without such a `Location` it is an error.
            From any other tool, 202 counts as 2XX.
          headers:
            Location:
              description: The job's address, of at most 2,000 characters. It may be relative. No caller is shown it.
              schema: {type: string}
            Retry-After:
              description: How long to wait before the next poll.
              schema: {type: string}
          content: &progress
            application/json:
              schema: {$ref: ../schemas/tool-progress.schema.json}
        2XX:
          description: >-
            The tool ran. The body may be empty, and holds at most `limits.maxReplyBytes` after decompression. A tool
            with an `outputSchema` must return JSON that matches it, where a null in an optional field counts as absent.
            Otherwise the caller gets `isError` with the body, and is told that the tool ran. Headers for paging, such as `Link`
            and `X-Total-Count`, are given in a further text block.
          headers:
            Location:
              description: Given as text, without the service's own origin, if the status is not 200 or the body is empty.
              schema: {type: string}
            Content-Disposition:
              description: Its file name is given as text.
              schema: {type: string}
          content:
            application/json:
              schema:
                description: >-
                  Becomes a text block, as sent but with `\u` escapes as characters, and `structuredContent` if there is
                  an `outputSchema`.
            text/*:
              schema: {type: string, description: "Becomes one text block, decoded by its charset or as UTF-8."}
            text/event-stream:
              schema:
                type: string
                description: >-
                  Any number of `progress` events, then one `result` or `error`, each with JSON as its data. Comments, other
                  events and what follows are ignored. A stream that ends with neither is an error. Progress starts
                  the default deadline again, and the whole stream counts towards `limits.maxReplyBytes`.
              x-events:
                progress: {$ref: ../schemas/tool-progress.schema.json}
                result: {$ref: ../schemas/tool-result.schema.json}
                error: {$ref: ../schemas/tool-failure.schema.json}
            image/*:
              schema: {description: "PNG, JPEG, GIF and WebP become an image block, SVG text, and others an embedded resource."}
            audio/*:
              schema: {description: Becomes an audio block.}
            application/vnd.bundlegate.result+json:
              schema: {$ref: ../schemas/tool-result.schema.json}
            "*/*":
              schema: {description: Other binary data becomes an embedded resource.}
        "303":
          description: The call succeeded, unless this leads to a login page. The caller gets `Location`, and the body if that is JSON.
        4XX:
          description: >-
            The tool refused the call. The caller gets `isError` with the status and the body, cut at 4 KiB, so say what
            to correct. An HTML body is dropped. So are Java stack traces, and `path`, `instance`, `trace` and `exception` in
            Spring's error objects. Secrets from the bundle's `headers` are hidden. 401 and 403 have the outcome `denied`,
            which tells operators that the gateway's own key is refused.
          headers: &wait
            Retry-After:
              description: The caller is told the wait.
              schema: {type: string}
          content:
            "*/*": {}
        default:
          description: >-
            The service failed. The caller gets `isError` with the kind of failure and the request id. It gets the body only with `serverErrorBodies`.
            Unless the tool has `readOnlyHint`, it is told that the outcome is unknown. After 301, 307 or 308 with a
            `Location`, it is told that the call was not carried out, and where its subject has moved.
          headers: *wait
  /jobs/{id}:
    description: >-
      Any address that a call's 202 has named. Its requests have the headers of a call, and may come from any replica of
      the gateway. Keep a job's result for at least ten minutes after it was first fetched, since a client may ask again.
    parameters:
      - {name: id, in: path, required: true, description: Whatever names the job., schema: {type: string}}
    get:
      operationId: getJob
      summary: Ask about a job
      responses:
        "202":
          description: The job is running. The body may be empty.
          headers:
            Retry-After:
              description: How long to wait before the next poll.
              schema: {type: string}
          content: *progress
        "303":
          description: The job has ended, and the call's reply is at `Location`, on the same origin. Any redirect means the same.
        "410":
          description: The job was cancelled.
        default:
          description: >-
            The job has ended, and this is the call's reply. But 401, 403, 408, 429, 502, 503 and 504 only refuse this one
            request, so do not use them for a job that has failed.
    delete:
      operationId: cancelJob
      summary: Ask that a job be stopped
      responses:
        default:
          description: Any answer will do, since a service need not stop a job.
