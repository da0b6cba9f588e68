"""Runs the service alone, or behind a gateway of its own."""

import contextlib
import json
import secrets
import socket
from collections.abc import AsyncIterator, Sequence

import click

from bundlegate.config.loading import parse_config
from bundlegate.core.logs import log
from bundlegate.gate import Doorway
from bundlegate.gateway.process import running_gateway
from bundlegate.listener import bind, serving, stop_signal, url_of
from bundlegate.toolservice import MANIFEST_PATH, TOOLS_PATH
from bundlegate_gitlab.api import GitLab
from bundlegate_gitlab.instance import Instance
from bundlegate_gitlab.service import BUNDLE_ID, gitlab_service

_LOOPBACK = "127.0.0.1"


@contextlib.asynccontextmanager
async def _running_service(
    instance: Instance, listener: socket.socket, read_only: bool, doorway: Doorway, key: str | None
) -> AsyncIterator[None]:
    gitlab = GitLab(instance)
    try:
        async with serving(gitlab_service(gitlab, read_only=read_only, doorway=doorway, key=key), listener):
            yield
    finally:
        await gitlab.close()


async def serve_alone(
    instance: Instance, host: str, port: int, read_only: bool, allowed_hosts: Sequence[str], key: str | None
) -> None:
    stop = stop_signal()
    with bind(host, port) as listener:
        async with _running_service(instance, listener, read_only, Doorway(host, allowed_hosts), key):
            log("info", "listening", url=url_of(listener), gitlab=instance.url, readOnly=read_only)
            await stop.wait()


async def serve_with_gateway(instance: Instance, port: int, read_only: bool) -> None:
    stop = stop_signal()
    key = secrets.token_urlsafe()
    with bind(_LOOPBACK, port) as public, bind(_LOOPBACK, 0) as private:
        addresses = {"manifestUrl": url_of(private) + MANIFEST_PATH, "baseEndpoint": url_of(private) + TOOLS_PATH}
        bundle = {"id": BUNDLE_ID, **addresses, "headers": {"X-Api-Key": key}, "lenientArguments": True}
        config = parse_config(json.dumps({"bundles": [bundle]}).encode(), {})
        async with (
            _running_service(instance, private, read_only, Doorway(_LOOPBACK), key),
            running_gateway(config, public) as gateway,
        ):
            if await gateway.registry.first_catalog() is None:
                raise click.ClickException("the manifest was not admitted; the log above says why")
            url = url_of(public) + config.public_path
            entry = json.dumps({"mcpServers": {"gitlab": {"type": "http", "url": url}}})
            click.echo(f"The tools of {instance.url} are ready at {url}. Add this to your MCP client:\n\n  {entry}\n")
            await stop.wait()
