"""JSON-RPC as the gateway writes it to either side, and as it reads it from a server."""

from typing import Any

import msgspec
from msgspec import Raw

from bundlegate.core import jsontext

_NOTHING = Raw()
_MAX_BATCH = 1000
"""A batch is taken in one turn of the loop."""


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


_decoder = msgspec.json.Decoder(Incoming | list[Incoming])


def read_messages(text: bytes) -> list[Incoming]:
    """Several, if they came as a batch. Raises JsonError."""
    found = jsontext.decode_with(_decoder, text, 250)
    messages = found if isinstance(found, list) else [found]
    if len(messages) > _MAX_BATCH:
        raise jsontext.JsonError(f"it is a batch of over {_MAX_BATCH} messages")
    if not all(each.method or len(each.result) or len(each.error) for each in messages):
        raise jsontext.JsonError("it is no JSON-RPC message")
    return messages


def request(request_id: int | str, method: str, params: Any) -> bytes:
    return jsontext.encode({"jsonrpc": "2.0", "id": request_id, "method": method, **_with(params)})


def notification(method: str, params: Any = None) -> bytes:
    return jsontext.encode({"jsonrpc": "2.0", "method": method, **_with(params)})


def answer(request_id: int | str, outcome: dict[str, Any]) -> bytes:
    """`outcome` has a result or an error."""
    return jsontext.encode({"jsonrpc": "2.0", "id": request_id, **outcome})


def _with(params: Any) -> dict[str, Any]:
    return {} if params is None else {"params": params}
