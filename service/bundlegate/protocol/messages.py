"""JSON-RPC as the gateway writes it to either side, and as it reads it from a server."""

from typing import Any

import msgspec
from msgspec import Raw

from bundlegate.core import jsontext

_NOTHING = Raw()


class Incoming(msgspec.Struct, gc=False):
    """Only the envelope is read. A part that is absent is empty."""

    id: int | str | None = None
    method: str | None = None
    params: Raw = _NOTHING
    result: Raw = _NOTHING
    error: Raw = _NOTHING

    @property
    def has_failed(self) -> bool:
        return len(self.error) > 0 and bytes(self.error) != b"null"


def request(request_id: int | str, method: str, params: Any) -> bytes:
    return jsontext.encode({"jsonrpc": "2.0", "id": request_id, "method": method, **_with(params)})


def notification(method: str, params: Any = None) -> bytes:
    return jsontext.encode({"jsonrpc": "2.0", "method": method, **_with(params)})


def answer(request_id: int | str, outcome: dict[str, Any]) -> bytes:
    """`outcome` has a result or an error."""
    return jsontext.encode({"jsonrpc": "2.0", "id": request_id, **outcome})


def _with(params: Any) -> dict[str, Any]:
    return {} if params is None else {"params": params}
