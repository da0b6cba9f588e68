"""Keeps small values that expire, encrypted, in Redis or in SQLite. Every change is one atomic swap.

A stored value is one byte for the format, a nonce of 12 bytes, and the value under AES-256-GCM.
"""

import asyncio
import contextlib
import hmac
import os
import time
from collections.abc import Sequence
from secrets import token_urlsafe
from typing import NamedTuple, Protocol

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from bundlegate.core.logs import log

TIMEOUT_SECONDS = 2
"""A database that takes longer than this for one step counts as down."""
BATCH = 50
"""So many entries are read before other requests get their turn."""
_FORMAT = b"\x01"
_NONCE_BYTES = 12
_DIGEST_BYTES = 16


class StoreError(Exception):
    """The store cannot be used now. The message continues "The gateway's store", and is safe to show to a caller."""


class StoreFullError(StoreError):
    """A new key would exceed a bound of the swap."""

    def __init__(self, *, in_group: bool) -> None:
        super().__init__("is full")
        self.in_group = in_group


class UnreadableError(StoreError):
    """The value was written with a key that is no longer configured, or in a later format, or has been changed."""


class Entry(NamedTuple):
    value: bytes
    sealed: bytes
    """The value as it is stored. It differs after every write, so a swap compares this."""
    has_previous_key: bool = False


class Swap(NamedTuple):
    """The arguments of `Store.swap`, with the values as they are stored."""

    collection: str
    key: str
    old: bytes | None
    new: bytes | None
    seconds: float
    most: int | None
    most_in_group: int | None

    @property
    def group(self) -> str | None:
        group, dot, _ = self.key.partition(".")
        return group if dot else None


class Database(Protocol):
    """Holds encrypted values. Each method raises StoreError."""

    health: "Health"

    async def get(self, collection: str, key: str) -> bytes | None: ...

    async def items(self, collection: str) -> dict[str, bytes]: ...

    async def swap(self, swap: Swap) -> bool: ...


class Outage(NamedTuple):
    since: float
    cause: str


class Health:
    """Knows whether a database is down, and logs the start and the end of an outage, once each."""

    def __init__(self) -> None:
        self.outage: Outage | None = None

    def failed(self, cause: str) -> StoreError:
        if self.outage is None:
            log("warning", "store_unavailable", error=cause)
            self.outage = Outage(time.time(), cause)
        return StoreError("cannot be reached")

    def answered(self) -> None:
        if self.outage:
            log("info", "store_available")
        self.outage = None


class Store:
    """Keys and the names of collections are stored as they are. Use `digests` to make a key from anything private."""

    def __init__(self, database: Database, secrets: Sequence[str]) -> None:
        """The first secret encrypts, and any of them decrypts."""
        self.database = database
        self._ciphers = [AESGCM(_derived(secret, b"bundlegate state")) for secret in secrets]
        self._digest_keys = [_derived(secret, b"bundlegate state keys") for secret in secrets]

    def digests(self, data: bytes) -> list[str]:
        """Names for the data that tell nothing about it, one for each secret. Write under the first, and read all."""
        return [hmac.digest(key, data, "sha256")[:_DIGEST_BYTES].hex() for key in self._digest_keys]

    def keys_of_cookie(self, cookie: str, purpose: bytes) -> list[str]:
        """For a value of `new_cookie`. The store holds only a digest, so whoever reads it cannot make the cookie."""
        group = cookie.partition(".")[0]
        is_ours = len(group) == 2 * _DIGEST_BYTES and group.isascii() and group.isalnum()
        return [f"{group}.{digest}" for digest in self.digests(purpose + cookie.encode())] if is_ours else []

    def new_cookie(self, person: str) -> str:
        """A secret for a browser. The entries of one person's cookies are one group."""
        return f"{self.digests(person.encode())[0]}.{token_urlsafe(32)}"

    async def probe(self) -> None:
        """Brings the database's health up to date, with a write that changes nothing."""
        with contextlib.suppress(StoreError):
            await self.swap("health", "probe", None, None)

    async def get(self, collection: str, key: str) -> Entry | None:
        """Raises StoreError, which is an UnreadableError for a value that none of the keys opens."""
        sealed = await self.database.get(collection, key)
        if sealed is None:
            return None
        if (entry := self.opened(collection, key, sealed)) is None:
            raise UnreadableError("holds a value that state.key does not open")
        return entry

    async def get_even_if_unreadable(self, collection: str, key: str) -> Entry | None:
        """For replacing it. The value is empty if none of the keys opens it. Raises StoreError."""
        sealed = await self.database.get(collection, key)
        return None if sealed is None else self.opened(collection, key, sealed) or Entry(b"", sealed)

    async def put(self, collection: str, key: str, new: bytes | None, seconds: float) -> None:
        """Replaces whatever the key holds. Raises StoreError."""
        while not await self.swap(collection, key, await self.get_even_if_unreadable(collection, key), new, seconds):
            continue

    async def items(self, collection: str) -> dict[str, Entry]:
        """Leaves out the values that none of the keys opens. Raises StoreError."""
        entries = {}
        for count, (key, sealed) in enumerate((await self.database.items(collection)).items(), 1):
            if entry := self.opened(collection, key, sealed):
                entries[key] = entry
            if count % BATCH == 0:
                await asyncio.sleep(0)
        return entries

    async def swap(
        self,
        collection: str,
        key: str,
        old: Entry | None,
        new: bytes | None,
        seconds: float = 0,
        most: int | None = None,
        most_in_group: int | None = None,
    ) -> bool:
        """Writes `new` for so many `seconds`, but only if the key still holds `old`. None stands for no entry.

        A new key is refused with StoreFullError if the collection has `most` entries, or its group `most_in_group`.
        A key's group is what comes before its first dot. After any other StoreError, the write may have been made.
        """
        sealed = None if new is None else self.sealed(collection, key, new)
        return await self.database.swap(Swap(collection, key, old and old.sealed, sealed, seconds, most, most_in_group))

    def sealed(self, collection: str, key: str, value: bytes) -> bytes:
        """The value as it is stored. It may also be kept elsewhere, such as in a cookie."""
        nonce = os.urandom(_NONCE_BYTES)
        return _FORMAT + nonce + self._ciphers[0].encrypt(nonce, value, _place(collection, key))

    def opened(self, collection: str, key: str, sealed: bytes) -> Entry | None:
        nonce, encrypted = sealed[1 : 1 + _NONCE_BYTES], sealed[1 + _NONCE_BYTES :]
        first = self._ciphers[0]
        for cipher in self._ciphers if sealed.startswith(_FORMAT) and encrypted else ():
            try:
                return Entry(cipher.decrypt(nonce, encrypted, _place(collection, key)), sealed, cipher is not first)
            except InvalidTag:
                continue
        return None


def _derived(secret: str, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, None, purpose).derive(secret.encode())


def _place(collection: str, key: str) -> bytes:
    """The encryption covers this, so that a value which is copied to another key does not open there."""
    return f"{collection}\n{key}".encode()
