"""Sends the HTTP request of a tool call, with aiohttp."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from functools import lru_cache

import aiohttp
import httpx
from yarl import URL

from bundlegate.core.memory import Account
from bundlegate.net import failures
from bundlegate.net.egress import USER_AGENT, Egress
from bundlegate.net.events import EventHandler, StreamListener, is_event_stream, read_events, read_stream
from bundlegate.net.replies import ACCEPTED_CODINGS, BodyReader, Reply, reply_too_large
from bundlegate.net.sessions import on_connected, open_session

# This is below the shortest idle timeout of common servers (gunicorn's 2 s), so that a write is not sent down a
# connection that the other side is closing.
_IDLE_SECONDS = 1.5
_STREAM_END_SECONDS = 0.01


class CallClient:
    """It keeps no cookies, follows no redirects, repeats nothing and has no deadline. Make it on its event loop."""

    def __init__(self, egress: Egress) -> None:
        self._egress = egress
        standard = {"User-Agent": USER_AGENT, "Accept-Encoding": ACCEPTED_CODINGS}
        self._session = open_session(
            idle_seconds=_IDLE_SECONDS, headers=standard, proxy=egress.proxy, auto_decompress=False
        )

    async def send(
        self,
        method: str,
        url: str | URL,
        headers: Mapping[str, str],
        body: bytes | None,
        max_bytes: int,
        *,
        account: Account | None = None,
        on_sent: Callable[[], None] | None = None,
        on_success: Callable[[], None] | None = None,
        on_event: EventHandler | None = None,
        listener: StreamListener | None = None,
    ) -> Reply:
        """Raises UpstreamError. A 2xx event stream goes to `on_event` or `listener`, and not into the body.

        `on_success` is called at the head of any other 2xx reply, whose body may yet fail. A `URL` is sent as it is.
        """
        address = _address(url) if isinstance(url, str) else url
        tls = self._egress.tls_context(address.scheme)
        payload = None if body is None else aiohttp.BytesPayload(body)
        # aiohttp would call the missing body of a POST application/octet-stream, which Spring refuses with 415.
        skipped = ("Content-Type",) if body is None else None
        on_connected.set(on_sent)
        try:
            response = await self._session.request(
                method,
                address,
                headers=headers,
                data=payload,
                skip_auto_headers=skipped,
                allow_redirects=False,
                ssl=tls,
                middlewares=() if method == "POST" else None,  # aiohttp never repeats a POST
            )
            try:
                if 200 <= response.status < 300:
                    if not is_event_stream(response.headers.get("Content-Type", "")):
                        if on_success:
                            on_success()
                    elif listener:
                        await _listen(response, listener)
                        return Reply(response.status, response.headers, b"")
                return await self._read(response, max_bytes, account, on_event)
            finally:
                response.close()  # a reply that was read to its end has given its connection back already
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, UnicodeError) as error:
            raise self._failure_of(error) from None

    def _failure_of(self, error: BaseException) -> failures.UpstreamError:
        # aiohttp keeps an error in a variable of a frame that the error's traceback refers to. That cycle would hold
        # the request's body until the collector runs.
        cause: BaseException | None = error
        while cause:
            cause.__traceback__, cause = None, cause.__cause__ or cause.__context__
        if isinstance(error, aiohttp.ClientConnectorError):
            return failures.not_connected(error, to_proxy=self._egress.proxy is not None)
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return failures.refused_by_proxy(error.status)
        if isinstance(error, aiohttp.InvalidURL | UnicodeError):
            return failures.NoConnectionError("its address is not valid")
        if isinstance(error, aiohttp.ClientResponseError | aiohttp.http.HttpProcessingError):
            return failures.not_http()
        return failures.dropped(error)

    async def close(self) -> None:
        await self._session.close()

    async def _read(
        self, response: aiohttp.ClientResponse, max_bytes: int, account: Account | None, on_event: EventHandler | None
    ) -> Reply:
        status, headers, content = response.status, response.headers, response.content
        if status < 200:
            raise failures.not_http()
        if status == 407 and self._egress.proxy:
            raise failures.refused_by_proxy(status)
        if response.method == "HEAD":
            return Reply(status, headers, b"")
        content_type = headers.get("Content-Type", "")
        is_stream = on_event and status < 300 and is_event_stream(content_type)
        if content.is_eof() and not is_stream and "Content-Encoding" not in headers:  # Most replies arrive whole.
            if len(body := content.read_nowait()) > max_bytes:
                raise reply_too_large(max_bytes)
            if account:
                account.take(len(body))
            return Reply(status, headers, body)
        codings = ",".join(headers.getall("Content-Encoding", ()))
        reader = BodyReader(content.readany, status, headers.get("Content-Length", ""), codings, max_bytes, account)
        if on_event and is_stream:
            await read_events(reader.read, content_type, on_event)
            return Reply(status, headers, b"")
        return Reply(status, headers, await reader.read_all())


async def _listen(response: aiohttp.ClientResponse, listener: StreamListener) -> None:
    content = response.content
    listener.on_open(response.headers)
    await read_stream(content.readany, response.headers["Content-Type"], listener.on_event, listener.buffer)
    if not content.is_eof():  # The connection can be used again only if the stream's end is read too.
        with contextlib.suppress(TimeoutError, aiohttp.ClientError, OSError):
            async with asyncio.timeout(_STREAM_END_SECONDS):
                await content.wait_eof()


@lru_cache(maxsize=4096)
def _address(text: str) -> URL:
    """httpx escapes only what must be. yarl would also undo escapes, which can change a route."""
    try:
        return URL(str(httpx.URL(text)), encoded=True)
    except (httpx.InvalidURL, ValueError):
        raise failures.NoConnectionError("its address is not valid") from None
