"""What a tool function may return or raise, and the reply that it becomes."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple, overload

import msgspec
from pydantic_core import to_jsonable_python

from bundlegate.net.asgi import JSON


class Raw(NamedTuple):
    """A reply that is sent as it is: an image, or JSON that is encoded already."""

    body: bytes
    media_type: bytes = JSON
    status: int = 200
    headers: Sequence[tuple[bytes, bytes]] = ()


class ToolError(Exception):
    """With a 4xx status, 400 by default, the model reads the message. The gateway hides that of a 5xx."""

    @overload
    def __init__(self, message: str, /) -> None: ...
    @overload
    def __init__(self, status: int, message: str) -> None: ...
    def __init__(self, status: int | str, message: str = "") -> None:
        if isinstance(status, str):
            message = status
            status = 400
        if not 400 <= status <= 599:
            raise ValueError(f"the status of a ToolError must be 4xx or 5xx, not {status}")
        super().__init__(message)
        self.status = status


class DefinitionError(ValueError):
    """A service cannot start as it is written. The message has a line for each mistake."""


def _json_value(value: Any) -> Any:
    # msgspec knows no subclass of a number.
    if isinstance(value, Decimal):
        return Decimal(value)
    if isinstance(value, float):
        return float(value)
    return to_jsonable_python(value, by_alias=True, fallback=_no_json)


def _no_json(value: Any) -> Any:
    raise TypeError(f"{type(value).__name__} is not a JSON value")


json_of = msgspec.json.Encoder(decimal_format="number", enc_hook=_json_value).encode


def reply_of(value: Any) -> Raw:
    if isinstance(value, Raw):
        return value
    if value is None:
        return Raw(b"", status=204)
    if isinstance(value, str):
        return Raw(value.encode(), b"text/plain; charset=utf-8")
    return Raw(json_of(value))


def error_reply(status: int, message: str) -> Raw:
    return Raw(json_of({"error": message}), status=status)
