"""Fetches the issuer's public keys. The last good set stays in use until a fetch brings another."""

import asyncio
import contextlib
import json
import time
from collections.abc import Callable
from typing import Any

from joserfc.errors import JoseError
from joserfc.jwk import ECKey, JWKRegistry, OKPKey, RSAKey

from bundlegate.core.logs import log, log_exception
from bundlegate.net.egress import Egress
from bundlegate.net.failures import UpstreamError
from bundlegate.net.fetching import fetch

PublicKey = RSAKey | ECKey | OKPKey

REFRESH_SECONDS = 300.0
_TIMEOUT_SECONDS = 5
# Anyone can send a token of an unknown key, so such tokens cause at most one fetch in this time.
_RETRY_SECONDS = 2
_ROTATION_WAIT_SECONDS = 1
_MAX_BYTES = 1 << 20
_MIN_RSA_BITS = 2048


class IssuerKeys:
    def __init__(self, url: str, egress: Egress) -> None:
        self.keys: tuple[PublicKey, ...] = ()
        """The tuple is replaced only when the keys change, so `is` tells whether a cached verification still holds."""
        self.error: str | None = None
        self.on_change: Callable[[], object] = lambda: None
        self._url = url
        self._egress = egress
        self._text = b""
        self._fetch: asyncio.Task[None] | None = None
        self._next_extra_fetch = 0.0

    async def keep_fresh(self) -> None:
        try:
            while True:
                await self.fetch_now()
                await asyncio.sleep(_RETRY_SECONDS if self.error else REFRESH_SECONDS)
        finally:
            if self._fetch:
                self._fetch.cancel()

    def matching(self, key_id: Any) -> list[PublicKey]:
        return [key for key in self.keys if key_id in (None, key.kid)]

    async def refresh_for_unknown_key(self) -> bool:
        """Waits for the first fetch, or briefly for a key rotation, when no known key has signed a token.

        Returns true if the keys have changed.
        """
        before = self.keys
        if time.monotonic() >= self._next_extra_fetch and (self._fetch is None or self._fetch.done()):
            self._next_extra_fetch = time.monotonic() + _RETRY_SECONDS
            self.fetch_now()
        if self._fetch and not self._fetch.done():
            await asyncio.wait([self._fetch], timeout=_ROTATION_WAIT_SECONDS if self.keys else None)
        return self.keys is not before

    def fetch_now(self) -> asyncio.Task[None]:
        """Starts a fetch unless one is under way, and returns it."""
        if self._fetch is None or self._fetch.done():
            self._fetch = asyncio.create_task(self._attempt())
        return self._fetch

    async def _attempt(self) -> None:
        try:
            reply = await fetch(self._url, {}, self._egress, _MAX_BYTES, _TIMEOUT_SECONDS)
            error = self._adopt(reply.body) if reply.status == 200 else f"it answered HTTP {reply.status}"
        except TimeoutError:
            error = f"no whole reply in {_TIMEOUT_SECONDS} s"
        except UpstreamError as failure:
            error = str(failure)
        except Exception as failure:  # If the refresh loop ended, a withdrawn key would be trusted for ever.
            log_exception("refresh_failed", failure)
            error = "an internal error; see the log"
        if error and error != self.error:
            log("warning", "jwks_fetch_failed", error=error)
        self.error = error

    def _adopt(self, text: bytes) -> str | None:
        """Takes the keys of a fetched set. Returns what is wrong with the set, if anything is."""
        if text != self._text:
            if (keys := signing_keys(text)) is None:
                return "the reply is not a JSON Web Key Set"
            self.keys, self._text = keys, text
            log("info", "jwks_adopted", keys=len(self.keys))
            self.on_change()
        return None if self.keys else "the set has no RSA, EC or OKP key for signatures"


def signing_keys(text: bytes) -> tuple[PublicKey, ...] | None:
    """Returns the usable signing keys, or None if the text is not a key set."""
    try:
        entries = json.loads(text)["keys"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return tuple(filter(None, map(_signing_key, entries))) if isinstance(entries, list) else None


def _signing_key(entry: Any) -> PublicKey | None:
    """Returns None for an entry that cannot be used, which RFC 7517, section 5, says to skip."""
    with contextlib.suppress(JoseError, ValueError, LookupError, TypeError, AttributeError):
        key = JWKRegistry.import_key(entry)
        weak = isinstance(key, RSAKey) and key.public_key.key_size < _MIN_RSA_BITS
        if isinstance(key, PublicKey) and entry.get("use", "sig") == "sig" and not weak:
            return key
    return None
