"""What a reply's headers tell a model."""

import contextlib
import math
import time
import warnings
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from urllib.parse import unquote, urlsplit, urlunsplit

from aiohttp import content_disposition_filename, parse_content_disposition

from bundlegate.jsontext import shown
from bundlegate.sources.secrets import Secrets

_MAX_LOCATION_LENGTH = 2000
_MAX_VALUE_LENGTH = 200
_DESCRIBING = ("Content-Type", "Content-Length", "Last-Modified")


def wait_advice(headers: Mapping[str, str]) -> str:
    """A sentence with a space before it, or nothing."""
    value = headers.get("Retry-After", "")
    with contextlib.suppress(ValueError, OverflowError):
        seconds = int(value) if value.isdecimal() else _timestamp(value) - time.time()
        return f" Retry in {max(1, math.ceil(seconds))} s."
    return ""


def _timestamp(date: str) -> float:
    """An HTTP date is in UTC, also in the form that names no zone."""
    moment = parsedate_to_datetime(date)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def file_name(headers: Mapping[str, str]) -> str | None:
    if not (value := headers.get("Content-Disposition")):
        return None
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(LookupError, ValueError):
        name = content_disposition_filename(parse_content_disposition(value)[1])
        # Java services often percent-encode a Korean name in the plain parameter.
        return _text(name if "filename*" in value else unquote(name)) if name else None
    return None


def location(headers: Mapping[str, str], service_url: str, secrets: Secrets) -> str | None:
    """Without its origin where that is the service's own, which callers are never shown."""
    if value := secrets.hidden_in_text(_text(headers.get("Location", ""))):
        with contextlib.suppress(ValueError):
            parts = urlsplit(value)
            if parts.hostname == urlsplit(service_url).hostname:
                value = urlunsplit(("", "", *parts[2:]))
            return f"Location: {shown(value, _MAX_LOCATION_LENGTH)}"
    return None


def description(headers: Mapping[str, str]) -> list[str]:
    """A line for each header that describes a body which was not sent."""
    return [f"{name}: {_text(value)[:_MAX_VALUE_LENGTH]}" for name in _DESCRIBING if (value := headers.get(name))]


def _text(header: str) -> str:
    """Bytes that are not UTF-8 arrive as halves of characters, which JSON cannot hold."""
    return header.encode(errors="replace").decode()
