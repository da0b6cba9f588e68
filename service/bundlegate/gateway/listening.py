"""Serves one of a gateway's ports with the settings that all of them share."""

import socket
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from bundlegate.config.deadlines import longest_call_millis
from bundlegate.gateway.replica import Gateway
from bundlegate.listener import serving


def listening(
    gateway: Gateway, app: Callable[..., Any], listener: socket.socket, has_calls: Callable[[], bool], **options: Any
) -> AbstractAsyncContextManager[None]:
    """At the end, open requests get the time of one fetch, and of the longest call too if the port `has_calls`."""

    def grace_seconds() -> float:
        call_millis = longest_call_millis(gateway.config) if has_calls() else 0
        return (call_millis + gateway.config.manifest_timeout_millis) / 1000 + 1

    return serving(
        app,
        listener,
        grace_seconds=grace_seconds,
        client_timeout_seconds=gateway.config.client_timeout_millis / 1000,
        http_parser=gateway.config.http_parser,
        **options,
    )
