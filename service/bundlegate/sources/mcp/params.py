"""Reads the params of a server's notifications and questions, and hides the bundle's secrets in them.

Decoding a megabyte of tiny values would stall every caller, so large params stay text wherever they are only passed on.
"""

import asyncio
from typing import Any, TypedDict

import msgspec
from msgspec import Raw

from bundlegate.core import jsontext
from bundlegate.sources.peers import UnanswerableError
from bundlegate.sources.secrets import Secrets

_MAX_DECODED_BYTES = 16 * 1024
_MAX_NOTIFICATION_BYTES = 1 << 20
"""A larger notification loses its params, since it would wait in a client's queue outside the memory budget."""


class _NotificationParams(TypedDict, total=False):
    """The members that MCP defines for the notifications which the gateway reads or passes on."""

    _meta: Raw
    level: Raw
    logger: Raw
    data: Raw
    progressToken: Raw
    progress: Raw
    total: Raw
    message: Raw
    uri: Raw
    requestId: Raw
    elicitationId: Raw


_known_members = msgspec.json.Decoder(_NotificationParams)


class ParamsReader:
    def __init__(self, secrets: Secrets, max_depth: int) -> None:
        self._secrets = secrets
        self._max_depth = max_depth

    def decode(self, text: Raw) -> Any:
        """Raises JsonError."""
        return jsontext.decode(self._secrets.hidden_in_data(bytes(text)), self._max_depth)

    def of_notification(self, text: Raw) -> dict[str, Any]:
        """Params that cannot be read count as empty."""
        params: Any = {}
        try:
            if 0 < len(text) <= _MAX_DECODED_BYTES:
                params = self.decode(text)
            elif 0 < len(text) <= _MAX_NOTIFICATION_BYTES:
                for name, member in _known_members.decode(text).items():
                    assert isinstance(member, Raw)
                    if len(member) <= _MAX_DECODED_BYTES or bytes(member).startswith(b'"'):
                        params[name] = self.decode(member)
                    elif name == "data":
                        params[name] = self._as_checked_text(member)
        except (jsontext.JsonError, msgspec.DecodeError, UnicodeDecodeError):
            return {}
        return params if type(params) is dict else {}

    async def of_question(self, text: Raw) -> Any:
        """Raises UnanswerableError."""
        if len(text) <= _MAX_DECODED_BYTES:
            return self.of_notification(text)
        try:
            params = self._as_checked_text(text)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise UnanswerableError("its params cannot be read as JSON") from None
        await asyncio.sleep(0)  # Other requests get a turn before the text is copied again, to be sent.
        return params

    def log_without_secrets(self, params: dict[str, Any]) -> dict[str, Any]:
        """A log message may quote a request as an error does, so it also loses what is only suspected to be secret."""
        if type(data := params.get("data")) is Raw:
            # Large data that holds a secret is passed on as a string, since it is too costly to go through its values.
            text = bytes(data).decode()
            hidden = self._secrets.hidden_in_error(text)
            others = {name: member for name, member in params.items() if name != "data"}
            return self.log_without_secrets(others) | {"data": data if hidden == text else hidden}
        encoded = jsontext.encode(params)
        if (cleaned := self._secrets.hidden_in_json_error(encoded)) is encoded:
            return params
        return {**jsontext.verbatim(cleaned), "level": params["level"]}

    def _as_checked_text(self, text: Raw) -> Raw:
        """The envelope's decoder has checked the syntax, but not the UTF-8, and hiding a secret can break either."""
        hidden = self._secrets.hidden_in_data(original := bytes(text))
        hidden.decode()
        return Raw(hidden) if hidden is original else msgspec.json.decode(hidden, type=Raw)
