"""Imports the two HTTP clients without what no part here uses. For a process of our own, before it has threads."""

import os
import sys
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any


def import_httpx() -> None:
    """As if its extra `cli` were not installed, for which it would load rich and Pygments."""
    with _holding(sys.modules, "pygments", None):  # Python's way to say that a module is missing
        import_module("httpx")


def import_aiohttp() -> None:
    """It would read the system's certificates for a default TLS context. Each connector has its `Egress`'s instead."""
    with _holding(os.environ, "SSL_CERT_FILE", os.devnull):
        import_module("aiohttp")


@contextmanager
def _holding(mapping: MutableMapping[str, Any], key: str, value: Any) -> Iterator[None]:
    before = {key: mapping[key]} if key in mapping else {}
    mapping[key] = value
    try:
        yield
    finally:
        del mapping[key]
        mapping.update(before)
