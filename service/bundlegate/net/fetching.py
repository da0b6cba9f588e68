"""Fetches a document, such as a manifest or a key set, with httpx."""

import asyncio
from collections.abc import Mapping

import httpx

from bundlegate.net import failures
from bundlegate.net.egress import USER_AGENT, Egress
from bundlegate.net.events import is_event_stream
from bundlegate.net.replies import ACCEPTED_CODINGS, BodyReader, Reply

_STANDARD_HEADERS = {"Accept": "application/json", "Accept-Encoding": ACCEPTED_CODINGS, "User-Agent": USER_AGENT}


async def fetch(
    url: str, headers: Mapping[str, str], egress: Egress, max_bytes: int, seconds: float, body: bytes | None = None
) -> Reply:
    """Sends a GET, or a POST if there is a `body`. It follows no redirect.

    Raises UpstreamError, or TimeoutError if the whole of it takes longer than `seconds`.
    """
    try:
        async with asyncio.timeout(seconds):
            return await _send(httpx.URL(url), httpx.Headers(headers, encoding="utf-8"), body, egress, max_bytes)
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError, OverflowError):
        raise failures.NoConnectionError("its address is not valid") from None
    except httpx.LocalProtocolError:
        raise failures.NoConnectionError("one of its headers cannot be sent") from None
    except httpx.ProxyError as error:
        raise failures.refused_by_proxy(str(error)[:3]) from None
    except httpx.ConnectError as error:
        raise failures.not_connected(error, to_proxy=egress.proxy is not None) from None
    except httpx.RemoteProtocolError as error:
        # httpx has one class for a reply that is malformed and one that ends early.
        ended_early = str(error).startswith(("Server disconnected", "peer closed"))
        raise (failures.dropped(error) if ended_early else failures.not_http()) from None
    except TimeoutError:
        raise
    except (httpx.TransportError, OSError) as error:
        raise failures.dropped(error) from None


async def _send(url: httpx.URL, headers: httpx.Headers, body: bytes | None, egress: Egress, max_bytes: int) -> Reply:
    tls = egress.tls_context(url.scheme)
    proxy = httpx.Proxy(egress.proxy, ssl_context=tls if egress.has_tls_proxy else None) if egress.proxy else None
    # Each fetch has its own client, so that no cookie and no byte of one reply can reach the next.
    async with (
        httpx.AsyncClient(headers=_STANDARD_HEADERS, verify=tls, proxy=proxy, timeout=None, trust_env=False) as client,
        client.stream("GET" if body is None else "POST", url, headers=headers, content=body) as response,
    ):
        status, received = response.status_code, response.headers
        if status == 407 and proxy:
            raise failures.refused_by_proxy(status)
        if is_event_stream(received.get("content-type", "")):  # it may never end
            return Reply(status, received, b"")
        pieces = response.aiter_raw()
        length, codings = received.get("content-length", ""), received.get("content-encoding", "")
        reader = BodyReader(lambda: anext(pieces, b""), status, length, codings, max_bytes)
        return Reply(status, received, await reader.read_all())
