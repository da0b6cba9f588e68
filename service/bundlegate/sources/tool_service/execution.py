"""Sends a tool call to its Tool Service: once, and under one deadline."""

import asyncio
import json
import random
import re
from functools import lru_cache
from urllib.parse import quote

from bundlegate.auth.callers import Caller
from bundlegate.catalog.tools import Tool
from bundlegate.net.asgi import Headers
from bundlegate.net.call_client import CallClient
from bundlegate.net.failures import DroppedError, NoConnectionError, TooLargeError, UpstreamError
from bundlegate.protocol.errors import INVALID_REQUEST, RpcError
from bundlegate.protocol.results import Result
from bundlegate.sources.tool_service.deadlines import Deadlines
from bundlegate.sources.tool_service.replies import RESULT_MEDIA_TYPE, result_of, service_failure
from bundlegate_contract.config_schema import BundleConfig, Config

_ALWAYS_FORWARDED = ("guid", "Mcp-Session-Id", "traceparent", "tracestate")
_ACCEPT = f"application/json, {RESULT_MEDIA_TYPE};q=0.9, */*;q=0.8"
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_MIN_SECRET_LENGTH = 8


def request_id_of(headers: Headers) -> str:
    sent = headers.get(b"x-request-id")
    return _text("X-Request-Id", sent) if sent else random.randbytes(16).hex()


def _text(name: str, value: bytes) -> str:
    try:
        if not _CONTROL.search(value):
            return value.decode()
    except UnicodeDecodeError:
        pass
    raise RpcError(400, INVALID_REQUEST, f"The header {name} must be UTF-8 text without control characters.")


def _claim_text(value: object) -> str:
    """Percent-encoded UTF-8, since servlet containers read headers as Latin-1. A list is joined with commas."""
    items = value if isinstance(value, list) else [value]
    texts = (item if isinstance(item, str) else json.dumps(item) for item in items)
    return ",".join(quote(text, safe="@:/|=", errors="surrogatepass") for text in texts)


class Forwarder:
    """The way to one bundle's Tool Service."""

    def __init__(self, bundle: BundleConfig, config: Config, upstream: CallClient) -> None:
        self.in_flight = 0
        self.max_in_flight = bundle.max_concurrent_calls
        self._config = config
        self._upstream = upstream
        self._deadlines = lru_cache(maxsize=64)(Deadlines)
        own = {name.lower() for name in (*bundle.headers, *bundle.identity_headers)}
        self._identity = bundle.identity_headers
        names = {name.lower(): name for name in (*_ALWAYS_FORWARDED, *bundle.forward_headers)}
        self._forwarded = [(key.encode(), name) for key, name in names.items() if key not in {*own, "x-request-id"}]
        self._sends_request_id = "x-request-id" not in own
        accept = {} if "accept" in own or "accept" in names else {"Accept": _ACCEPT}
        self._fixed = {"Content-Type": "application/json", **accept, **bundle.headers}
        # Of "Bearer abc", a service may quote just the last word.
        last_words = [word for value in bundle.headers.values() for word in value.split()[-1:]]
        self._secrets = [word for word in last_words if len(word) >= _MIN_SECRET_LENGTH]

    def headers_for(self, received: Headers, caller: Caller, request_id: str) -> dict[str, str]:
        headers = {name: _text(name, received[key]) for key, name in self._forwarded if key in received}
        for name, claim in self._identity.items():
            if (value := caller.claims.get(claim)) is not None:
                headers[name] = _claim_text(value)
        if self._sends_request_id:
            headers["X-Request-Id"] = request_id
        return headers | self._fixed

    async def call(self, tool: Tool, body: bytes, headers: dict[str, str], request_id: str) -> Result:
        config = self._config
        max_bytes = config.limits.max_reply_bytes
        millis = min(tool.timeout_millis or config.default_timeout_millis, config.max_timeout_millis)
        self.in_flight += 1
        try:
            # The calls of one turn of the loop are all checked, then all sent, which costs less than taking turns.
            # The deadline starts afterwards, or the others could use it up before this call has left.
            await asyncio.sleep(0)
            with self._deadlines(millis / 1000):
                try:
                    reply = await self._upstream.send("POST", tool.url, headers, body, max_bytes)
                except DroppedError:
                    if not tool.read_only:
                        raise
                    reply = await self._upstream.send("POST", tool.url, headers, body, max_bytes)
        except TimeoutError:
            return service_failure(tool, "timeout", f"the call timed out (timeout: {millis} ms)", request_id)
        except TooLargeError as error:
            return service_failure(tool, "bad_reply", f"{error} (limits.maxReplyBytes)", request_id)
        except UpstreamError as error:
            outcome = "unreachable" if isinstance(error, NoConnectionError | DroppedError) else "bad_reply"
            return service_failure(tool, outcome, str(error), request_id)
        finally:
            self.in_flight -= 1
        return result_of(reply, tool, request_id, config.limits.max_json_depth, self._secrets)
