"""Another service's reply, read within a limit.

Neither HTTP library is left to decompress it: both take a gzip body that was cut short for a whole one, and httpx
inflates without a bound.
"""

import zlib
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from bundlegate.core.memory import Account
from bundlegate.net.charsets import codec_of
from bundlegate.net.failures import TooLargeError, UpstreamError

ACCEPTED_CODINGS = "gzip"
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_INFLATED = frozenset(["gzip", "x-gzip", "deflate"])


class Reply(Struct):
    status: int
    headers: Mapping[str, str]
    """Names are matched in any case."""
    body: bytes


class BodyReader:
    """Takes a body in pieces. Its size is limited both before and after decompression. Raises UpstreamError."""

    __slots__ = ("_account", "_inflater", "_max_bytes", "_size", "_wire_size")

    def __init__(
        self, status: int, declared_length: str, codings: str, max_bytes: int, account: Account | None = None
    ) -> None:
        self._account = account
        self._max_bytes = max_bytes
        self._size = self._wire_size = 0
        self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB) if codings and _is_compressed(codings) else None
        if declared_length.isdecimal() and status != 304:
            self._limit(int(declared_length))

    def decoded(self, data: bytes) -> bytes:
        """Raises OverBudgetError too."""
        self._wire_size += len(data)
        self._limit(self._wire_size)
        if self._inflater:
            data = self._inflated(self._inflater, data)
        if self._account:
            self._account.take(len(data))
        return data

    def _inflated(self, inflater: Any, data: bytes) -> bytes:
        pieces = []
        while data:
            if inflater.eof:  # gzip allows several members
                inflater = self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
            try:
                pieces.append(inflater.decompress(data, self._max_bytes - self._size + 1))
            except zlib.error:
                raise UpstreamError("the reply could not be decompressed") from None
            self._size += len(pieces[-1])
            self._limit(self._size)
            data = inflater.unused_data
        return b"".join(pieces)

    def end(self) -> None:
        if self._inflater and self._wire_size and not self._inflater.eof:
            raise UpstreamError("the reply could not be decompressed")

    def _limit(self, size: int) -> None:
        if size > self._max_bytes:
            raise TooLargeError(f"the reply is larger than {self._max_bytes} bytes")


def _is_compressed(header: str) -> bool:
    codings = [coding.strip() for coding in header.lower().split(",")]
    layers = sum(coding in _INFLATED for coding in codings)
    if layers > 1 or not all(coding in _INFLATED or _is_no_coding(coding) for coding in codings):
        raise UpstreamError("the reply could not be decompressed: only gzip and deflate are read, applied once")
    return layers == 1


def _is_no_coding(word: str) -> bool:
    """Services also write a charset there."""
    try:
        return word in ("", "identity") or bool(codec_of(word))
    except (LookupError, ValueError):
        return False
