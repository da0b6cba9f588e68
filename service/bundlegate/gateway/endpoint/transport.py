"""MCP's Streamable HTTP transport. Whatever goes wrong here, the caller gets a JSON-RPC error."""

import asyncio
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bundlegate.core import jsontext
from bundlegate.core.logs import log_exception
from bundlegate.core.memory import Account, OverBudgetError
from bundlegate.core.payloads import Payload, TooDenseError, read_payload
from bundlegate.gate import preflight_headers
from bundlegate.gateway.auth.resources import Resource
from bundlegate.gateway.calls.pipeline import Context
from bundlegate.gateway.endpoint.access import AccessCheck
from bundlegate.gateway.endpoint.calling import Exchange
from bundlegate.gateway.endpoint.clients import new_session_id
from bundlegate.gateway.endpoint.methods import Methods
from bundlegate.gateway.endpoint.pending_reply import PendingReply
from bundlegate.gateway.endpoint.streams import Stream, Streams
from bundlegate.gateway.telemetry.audit import AUDITED_METHODS
from bundlegate.gateway.telemetry.usage import Usage
from bundlegate.net import asgi
from bundlegate.net.asgi import HeaderList, Headers, Pieces
from bundlegate.net.connection import connection_of
from bundlegate.protocol import versions
from bundlegate.protocol.capabilities import flags_of
from bundlegate.protocol.errors import INTERNAL_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR, REFUSED, RpcError
from bundlegate.protocol.requests import header_version, id_of, read_request, require_supported
from bundlegate.schemas.meter import Meter, allowance_for
from bundlegate.sources.failure_reasons import gist
from bundlegate_contract.config_schema import Limits
from bundlegate_contract.mcp_schema import InitializeRequest, ListenRequest


class Answer(Struct):
    status: int
    body: Pieces | Stream
    headers: Sequence[tuple[bytes, bytes]] = ()


_ACCEPTED = Answer(202, [])
_ARGUMENTS = ("params", "arguments")


class Endpoint:
    def __init__(self, limits: Limits, door: AccessCheck, methods: Methods, streams: Streams, usage: Usage) -> None:
        self._methods = methods
        self._streams = streams
        self._usage = usage
        self.configure(limits, door)

    def configure(self, limits: Limits, door: AccessCheck) -> None:
        self._limits = limits
        self._door = self._methods.door = door

    async def serve(self, resource: Resource, scope: Any, receive: asgi.Receive, send: asgi.Send) -> None:
        headers = asgi.headers_of(scope["headers"])
        cors: HeaderList = []
        account = Account(self._methods.budget)
        reply = PendingReply(send, headers.get(b"accept", b""), cors)
        try:
            try:
                cors += self._door.check(headers)
                resource = self._door.resource(resource.path)
                answer = await self._answer(resource, scope, headers, receive, reply, account)
            except asgi.DisconnectedError:
                return
            except Exception as error:
                answer = _failed(self._counted(error, resource), None, headers)
                account.close()
            finally:
                self._methods.calling.waiting_replies.discard(reply)
            status, body, extra = answer.status, answer.body, answer.headers
            if status >= 400:
                self._usage.refused_requests[status] += 1
            if isinstance(body, Stream):
                body.request_headers = headers
                await self._streams.serve(body, receive, send, cors)
            elif reply.has_begun:
                await reply.end(body)
            elif status == 200 and not asgi.accepts(headers.get(b"accept", b""), asgi.JSON):
                await asgi.respond(send, status, asgi.event(*body), [*cors, *extra], asgi.EVENT_STREAM)
            else:
                await asgi.respond(send, status, body, [*cors, *extra])
        finally:
            reply.abandon()
            account.close()

    async def describe(self, resource: Resource, scope: Any, receive: asgi.Receive, send: asgi.Send) -> None:
        """Serves the resource's metadata, which needs no token."""
        headers = asgi.headers_of(scope["headers"])
        try:
            cors = self._door.check(headers)
            if scope["method"] == "OPTIONS":
                answer = Answer(204, [], [*cors, *preflight_headers(headers)])
            elif scope["method"] in ("GET", "HEAD"):
                answer = Answer(200, [resource.metadata], cors)
            else:
                raise RpcError(405, REFUSED, "Read the metadata with GET.", headers=[(b"allow", b"GET, HEAD")])
        except (RpcError, asgi.RefusedRequestError) as error:
            answer = _failed(_refusal_for(error), None, headers)
        assert not isinstance(answer.body, Stream)
        await asgi.respond(send, answer.status, answer.body, answer.headers)

    async def _answer(
        self,
        resource: Resource,
        scope: Any,
        headers: Headers,
        receive: asgi.Receive,
        reply: PendingReply,
        account: Account,
    ) -> Answer:
        method = scope["method"]
        if method == "OPTIONS":  # a browser sends its preflight without credentials
            return Answer(204, [], preflight_headers(headers))
        door = self._door
        caller = await door.caller(headers, resource)
        client_host = scope["client"][0] if scope["client"] else None
        exchange = Exchange(Context(headers, caller, resource, account), connection_of(scope), client_host, reply)
        if method == "POST":
            return await self._post(exchange, receive, door)
        version = header_version(headers)
        allowed = ["GET", "POST", "DELETE"][: 2 + self._methods.keeps_sessions]
        if method not in allowed or version == versions.STATELESS:
            listed = b"POST" if version == versions.STATELESS else ", ".join(allowed).encode()
            raise RpcError(405, REFUSED, "Send MCP messages with POST.", headers=[(b"allow", listed)])
        require_supported(version)
        self._methods.require_live_session(exchange)
        if method == "DELETE":
            self._methods.end_session(exchange)
            return Answer(204, [])
        _require_accepted(headers, asgi.EVENT_STREAM)
        self._streams.require_room()
        return Answer(200, self._methods.get_stream(exchange))

    async def _post(self, exchange: Exchange, receive: asgi.Receive, admitted_by: AccessCheck) -> Answer:
        headers = exchange.context.headers
        _require_json(headers.get(b"content-type", asgi.JSON), headers.get(b"accept", b""))
        limits, account = self._limits, exchange.context.account
        text = await asgi.read_body(receive, headers.get(b"content-length", b""), limits.max_request_bytes, account)
        if admitted_by is not self._door:  # a reload has come while the body was on its way
            await self._methods.admit_again(exchange.context)
        payload = read_payload(text, limits.max_json_depth, account, refuse_dense=True, spare=_ARGUMENTS)
        if payload.unread and payload.value.get("method") != "tools/call":
            payload = read_payload(text, limits.max_json_depth, account, refuse_dense=True)
        if type(payload.value) is not list:
            return await self._message(payload, exchange)
        context = replace(exchange.context, batch_meter=Meter(allowance_for(len(text))))
        return await self._batch(payload, replace(exchange, context=context))

    async def _batch(self, batch: Payload, exchange: Exchange) -> Answer:
        version, limit = header_version(exchange.context.headers), self._limits.max_batch_messages
        require_supported(version)
        if version not in versions.WITH_BATCHES:
            raise RpcError(400, INVALID_REQUEST, f"Protocol version {version} has no batches.")
        if not 1 <= len(batch.value) <= limit:
            raise RpcError(400, INVALID_REQUEST, f"A batch holds 1 to {limit} messages (limits.maxBatchMessages).")
        door = self._door
        answers = await asyncio.gather(*(self._message(item, exchange, batch_door=door) for item in batch.items()))
        given = [answer for answer in answers if answer.body and not isinstance(answer.body, Stream)]
        if not given:
            return _ACCEPTED
        pieces = [piece for answer in given for piece in (b",", *cast(Pieces, answer.body))]
        body = [b"[", *pieces[1:], b"]"]
        return replace(given[0], body=body) if all(answer.status == 503 for answer in given) else Answer(200, body)

    async def _message(self, payload: Payload, exchange: Exchange, *, batch_door: AccessCheck | None = None) -> Answer:
        """`batch_door` has let in the batch that the message is part of, which was a turn of the loop ago."""
        request_id = id_of(message := payload.value)
        if type(request_id) is Decimal:
            request_id = msgspec.Raw(payload.take_spelt("id"))
        request = None
        try:
            if batch_door and batch_door is not self._door:
                await self._methods.admit_again(exchange.context)
            if (request := read_request(message, exchange.context.headers, self._methods.may_have)) is None:
                return _ACCEPTED
            is_hello = type(request.message) is InitializeRequest
            if batch_door and is_hello:
                raise RpcError(400, INVALID_REQUEST, "initialize must not be part of a batch.")
            if type(request.message) is ListenRequest:
                _require_accepted(exchange.context.headers, asgi.EVENT_STREAM)
                self._streams.require_room()
            elif request.version != versions.STATELESS and not is_hello:
                self._methods.require_live_session(exchange)
            body = await self._methods.answer(request, payload, request_id, exchange)
            if not body:
                return _ACCEPTED
            keeps_sessions = self._methods.keeps_sessions
            if is_hello and (keeps_sessions or b"mcp-session-id" not in exchange.context.headers):
                flags = flags_of(message["params"].get("capabilities")) if keeps_sessions else 0
                return Answer(200, body, [(b"mcp-session-id", new_session_id(flags))])
            return Answer(200, body)
        except Exception as error:
            context = exchange.context
            if request is not None and message.get("method") in AUDITED_METHODS:  # the pipeline counts those
                return _failed(_refusal_for(error), request_id, context.headers)
            return _failed(self._counted(error, context.resource), request_id, context.headers)

    def _counted(self, error: Exception, resource: Resource) -> RpcError:
        """Give the result no name in a frame of its traceback: that cycle would keep the request's body."""
        refusal = _refusal_for(error)
        if refusal.status == 401:
            self._usage.count_unauthorized(resource.path, str(refusal))
        elif refusal.status not in (404, 405) and refusal.code != METHOD_NOT_FOUND:  # how a client learns what there is
            # Only the details of a malformed message can quote it.
            self._usage.count_refusal(f"{gist(str(refusal))}." if refusal.status <= 400 else str(refusal))
        return refusal


@lru_cache(maxsize=128)
def _require_json(content_type: bytes, accept: bytes) -> None:
    if content_type.partition(b";")[0].strip().lower() != asgi.JSON:
        raise RpcError(415, INVALID_REQUEST, "Content-Type must be application/json.")
    _require_accepted({b"accept": accept}, asgi.JSON, asgi.EVENT_STREAM)


def _require_accepted(headers: Headers, *media_types: bytes) -> None:
    accept = headers.get(b"accept", b"")
    for media_type in media_types:
        if asgi.accepts(accept, media_type):
            return
    raise RpcError(406, INVALID_REQUEST, f"Accept must allow {b' or '.join(media_types).decode()}.")


def _refusal_for(error: Exception) -> RpcError:
    if isinstance(error, asgi.RefusedRequestError):
        error = RpcError(error.status, REFUSED if error.status == 403 else INVALID_REQUEST, str(error))
    elif isinstance(error, TooDenseError):
        error = RpcError(413, INVALID_REQUEST, f"The request is too large: {error}.")
    elif isinstance(error, jsontext.JsonError):
        error = RpcError(400, PARSE_ERROR, f"The request cannot be read as JSON: {error}.")
    elif isinstance(error, OverBudgetError):
        error = RpcError(503, REFUSED, f"Not served: {error}. Retry in 1 s.", headers=[(b"retry-after", b"1")])
    elif not isinstance(error, RpcError):
        log_exception("request_failed", error)
        error = RpcError(500, INTERNAL_ERROR, "Internal error.")
    return error


def _failed(error: RpcError, request_id: Any, headers: Headers) -> Answer:
    return Answer(error.status, [error.response(request_id, header_version(headers))], error.headers)
