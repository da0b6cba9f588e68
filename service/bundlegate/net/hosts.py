"""Tells which host an address names, and whether that host is this machine."""

import ipaddress
from urllib.parse import urlsplit

Origin = tuple[str, str | None, int | None]
_DEFAULT_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> Origin:
    """Raises ValueError for a malformed host or port."""
    parts = urlsplit(url)
    return (
        parts.scheme,
        parts.hostname,
        _DEFAULT_PORTS.get(parts.scheme) if parts.port is None else parts.port,
    )


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
