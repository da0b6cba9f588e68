"""Reads HTTP/1 requests from a client's bytes, with zttp or with h11 (the setting `httpParser`).

If the gateway and a proxy in front of it disagree on where a request ends, one client can smuggle a request into
another's connection. Each library accepts a few ambiguous heads that the other refuses, and here both refuse them.
"""

import re
from collections.abc import Callable
from typing import Any, Protocol

import h11
import zttp

from bundlegate.net.asgi import HeaderList

MAX_HEAD_BYTES = 64 * 1024
# h11 tolerates a line that ends without a carriage return, a header that is continued on the next line,
# a control character, and a list of lengths.
_TOLERATED_BY_H11 = re.compile(rb"(?i)(?<!\r)\n|\n[ \t]|[\0-\x08\x0b\x0c\x0e-\x1f\x7f]|\ncontent-length:[^\r]*,")

Head = tuple[bytes, bytes, bytes, HeaderList, bool, bool]
"""The method, the target, the version, the headers with names in lower case, whether the client asks to close the
connection after the reply, and whether it waits for `100 Continue` before it sends the body."""


class AmbiguousRequestError(Exception):
    pass


PARSE_ERRORS = (zttp.RemoteProtocolError, h11.RemoteProtocolError, AmbiguousRequestError)


class RequestParser(Protocol):
    """Reads one request after another: its head, and then its body. Any method may raise one of `PARSE_ERRORS`."""

    def receive_data(self, data: bytes, /) -> None: ...

    def read_head(self) -> Head | None:
        """Returns None until the whole head has arrived."""

    def read_body(self, pieces: list[bytes]) -> bool:
        """Appends the part of the body that has arrived, and returns whether the body has ended."""


class ZttpParser:
    def __init__(self) -> None:
        self._zttp = zttp.Connection(zttp.SERVER)
        self._has_body = False
        self.receive_data = self._zttp.receive_data

    def read_head(self) -> Head | None:
        head: Any = self._zttp.next_event()
        if head is zttp.NEED_DATA:
            return None
        headers, target, version = head.headers, head.target, head.http_version
        coding = headers.get(b"transfer-encoding")
        if not target.isascii() or (coding is not None and (coding.lower() != b"chunked" or version == b"1.0")):
            raise AmbiguousRequestError
        self._has_body = not head.end_stream
        pairs = headers.to_list(lowercase_names=True)
        return head.method, target, version, pairs, self._zttp.should_close(), head.expect_continue

    def read_body(self, pieces: list[bytes]) -> bool:
        if self._has_body:
            while type(event := self._zttp.next_event()) is zttp.Data:
                pieces.append(event.data)
            if event is zttp.NEED_DATA:
                return False
        self._zttp.start_next_cycle()
        return True


class H11Parser:
    def __init__(self) -> None:
        self._begin_request(b"")

    def _begin_request(self, data: bytes) -> None:
        # h11 goes on to the next request only after it has written a reply, so each request gets its own instance.
        self._h11 = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)
        self._raw_head: bytearray | None = bytearray()
        if data:
            self.receive_data(data)

    def receive_data(self, data: bytes) -> None:
        self._h11.receive_data(data)
        if self._raw_head is not None:
            self._raw_head += data

    def read_head(self) -> Head | None:
        if not isinstance(head := self._h11.next_event(), h11.Request):
            return None
        assert self._raw_head
        raw_head = self._raw_head[: len(self._raw_head) - len(self._h11.trailing_data[0])]
        self._raw_head = None
        headers, version = list(head.headers), head.http_version
        names = {name for name, _ in headers}
        if (
            len(raw_head) > MAX_HEAD_BYTES
            or _TOLERATED_BY_H11.search(raw_head)
            or not version.startswith(b"1.")
            or (b"transfer-encoding" in names and (b"content-length" in names or version == b"1.0"))
        ):
            raise AmbiguousRequestError
        options = b",".join(value.lower() for name, value in headers if name == b"connection")
        closes = b"close" in map(bytes.strip, options.split(b","))
        return head.method, head.target, version, headers, closes, self._h11.they_are_waiting_for_100_continue

    def read_body(self, pieces: list[bytes]) -> bool:
        while isinstance(event := self._h11.next_event(), h11.Data):
            pieces.append(bytes(event.data))
        if event is h11.NEED_DATA:
            return False
        self._begin_request(self._h11.trailing_data[0])
        return True


PARSERS: dict[str, Callable[[], RequestParser]] = {"zttp": ZttpParser, "h11": H11Parser}
