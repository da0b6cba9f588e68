"""MCP's Streamable HTTP transport. Whatever goes wrong here, the caller gets a JSON-RPC error."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from bundlegate import jsontext
from bundlegate.auth.callers import ANONYMOUS, Authenticator
from bundlegate.auth.resources import Resource
from bundlegate.calls.pipeline import Context
from bundlegate.endpoint.methods import Methods
from bundlegate.endpoint.streams import Stream, Streams
from bundlegate.gate import Doorway, preflight_headers
from bundlegate.logs import log_exception
from bundlegate.net import asgi
from bundlegate.net.asgi import HeaderList, Headers
from bundlegate.protocol import responses, versions
from bundlegate.protocol.errors import INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR, REFUSED, RpcError
from bundlegate.protocol.requests import header_version, id_of, read_request, require_supported
from bundlegate.telemetry.counts import Tallies
from bundlegate_contract.config_schema import Limits
from bundlegate_contract.mcp_schema import InitializeRequest


class Answer(NamedTuple):
    status: int
    body: bytes | Stream
    headers: Sequence[tuple[bytes, bytes]] = ()


_ACCEPTED = Answer(202, b"")


class Endpoint:
    def __init__(
        self,
        limits: Limits,
        doorway: Doorway,
        authenticator: Authenticator | None,
        methods: Methods,
        streams: Streams,
        tallies: Tallies,
    ) -> None:
        self._limits = limits
        self._doorway = doorway
        self._authenticator = authenticator
        self._methods = methods
        self._streams = streams
        self._tallies = tallies

    async def serve(self, resource: Resource, scope: Any, receive: asgi.Receive, send: asgi.Send) -> None:
        headers = asgi.headers_of(scope["headers"])
        cors: HeaderList = []
        try:
            cors = self._doorway.check(headers)
            status, body, extra = await self._answer(resource, scope["method"], headers, receive)
        except asgi.DisconnectedError:
            return
        except Exception as error:
            status, body, extra = _failed(error, None, headers)
        if status >= 400:
            self._tallies.refused_requests[status] += 1
        if isinstance(body, Stream):
            await self._streams.serve(body, receive, send, cors)
        elif status == 200 and not asgi.accepts(headers.get(b"accept", b""), asgi.JSON):
            await asgi.respond(send, status, asgi.event(body), cors, asgi.EVENT_STREAM)
        else:
            await asgi.respond(send, status, body, [*cors, *extra])

    async def describe(self, resource: Resource, scope: Any, receive: asgi.Receive, send: asgi.Send) -> None:
        """Serves the resource's metadata, which needs no token."""
        headers = asgi.headers_of(scope["headers"])
        try:
            cors = self._doorway.check(headers)
            if scope["method"] == "OPTIONS":
                answer = Answer(204, b"", [*cors, *preflight_headers(headers)])
            elif scope["method"] in ("GET", "HEAD"):
                answer = Answer(200, resource.metadata, cors)
            else:
                raise RpcError(405, REFUSED, "Read the metadata with GET.", headers=[(b"allow", b"GET, HEAD")])
        except (RpcError, asgi.RefusedRequestError) as error:
            answer = _failed(error, None, headers)
        assert isinstance(answer.body, bytes)
        await asgi.respond(send, answer.status, answer.body, answer.headers)

    async def _answer(self, resource: Resource, method: str, headers: Headers, receive: asgi.Receive) -> Answer:
        if method == "OPTIONS":  # a browser sends its preflight without credentials
            return Answer(204, b"", preflight_headers(headers))
        caller = await self._authenticator.caller(headers, resource) if self._authenticator else ANONYMOUS
        context = Context(headers, caller, resource)
        if method == "POST":
            return await self._post(context, receive)
        version = header_version(headers)
        if method != "GET" or version == versions.STATELESS:
            allowed = b"POST" if version == versions.STATELESS else b"GET, POST"
            raise RpcError(405, REFUSED, "Send MCP messages with POST.", headers=[(b"allow", allowed)])
        require_supported(version)
        _require_accepted(headers, asgi.EVENT_STREAM)
        self._streams.require_room()
        return Answer(200, Stream(resource.path, caller, None, responses.list_changed(), None))

    async def _post(self, context: Context, receive: asgi.Receive) -> Answer:
        headers = context.headers
        if headers.get(b"content-type", asgi.JSON).partition(b";")[0].strip().lower() != asgi.JSON:
            raise RpcError(415, INVALID_REQUEST, "Content-Type must be application/json.")
        _require_accepted(headers, asgi.JSON, asgi.EVENT_STREAM)
        text = await asgi.read_body(receive, headers.get(b"content-length", b""), self._limits.max_request_bytes)
        try:
            message = jsontext.decode(text, self._limits.max_json_depth)
        except jsontext.JsonError as error:
            raise RpcError(400, PARSE_ERROR, f"The request cannot be read as JSON: {error}.") from None
        if type(message) is list:
            return await self._batch(message, jsontext.verbatim(text), context)
        return await self._message(message, jsontext.verbatim(text), context)

    async def _batch(self, messages: list[Any], received: list[Any], context: Context) -> Answer:
        version, limit = header_version(context.headers), self._limits.max_batch_messages
        require_supported(version)
        if version not in versions.WITH_BATCHES:
            raise RpcError(400, INVALID_REQUEST, f"Protocol version {version} has no batches.")
        if not 1 <= len(messages) <= limit:
            raise RpcError(400, INVALID_REQUEST, f"A batch holds 1 to {limit} messages (limits.maxBatchMessages).")
        answers = await asyncio.gather(
            *(self._message(*pair, context, in_batch=True) for pair in zip(messages, received, strict=True))
        )
        bodies = [answer.body for answer in answers if answer.body and isinstance(answer.body, bytes)]
        if not bodies:
            return _ACCEPTED
        if all(answer.status == 503 for answer in answers if answer.body):
            return next(answer for answer in answers if answer.body)._replace(body=b"[%b]" % b",".join(bodies))
        return Answer(200, b"[%b]" % b",".join(bodies))

    async def _message(self, message: Any, received: Any, context: Context, *, in_batch: bool = False) -> Answer:
        try:
            if (request := read_request(message, context.headers)) is None:
                return _ACCEPTED
            if in_batch and isinstance(request.message, InitializeRequest):
                raise RpcError(400, INVALID_REQUEST, "initialize must not be part of a batch.")
            body = await self._methods.answer(request, received, context)
            if isinstance(body, Stream):
                _require_accepted(context.headers, asgi.EVENT_STREAM)
                self._streams.require_room()
            return Answer(200, body)
        except Exception as error:
            return _failed(error, None if id_of(message) is None else received["id"], context.headers)


def _require_accepted(headers: Headers, *media_types: bytes) -> None:
    accept = headers.get(b"accept", b"")
    for media_type in media_types:
        if asgi.accepts(accept, media_type):
            return
    raise RpcError(406, INVALID_REQUEST, f"Accept must allow {b' or '.join(media_types).decode()}.")


def _failed(error: Exception, request_id: Any, headers: Headers) -> Answer:
    if isinstance(error, asgi.RefusedRequestError):
        error = RpcError(error.status, REFUSED if error.status == 403 else INVALID_REQUEST, str(error))
    elif not isinstance(error, RpcError):
        log_exception("request_failed", error)
        error = RpcError(500, INTERNAL_ERROR, "Internal error.")
    return Answer(error.status, error.response(request_id, header_version(headers)), error.headers)
