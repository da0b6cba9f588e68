"""The command line of a program that ends with `service.run()`."""

import os
from typing import Protocol

import click
import msgspec
import uvloop
from litestar import Litestar

from bundlegate.core.findings import Finding
from bundlegate.core.logs import log
from bundlegate.gate import Doorway
from bundlegate.listener import ListenError, bind, serving, stop_signal, url_of
from bundlegate.net.hosts import is_loopback
from bundlegate.toolservice.replies import DefinitionError
from bundlegate.toolservice.routes import KEY_HEADER, MANIFEST_PATH

KEY_VARIABLE = "TOOL_SERVICE_KEY"


class _Runnable(Protocol):
    def manifest(self) -> bytes: ...
    def warnings(self) -> list[Finding]: ...
    def app(self, *, doorway: Doorway, key: str | None) -> Litestar: ...


@click.command(
    help=f"Serve these tools to a gateway. With {KEY_VARIABLE} set, a request must have that key in {KEY_HEADER}.",
    context_settings={"show_default": True},
)
@click.option("--manifest", "prints_manifest", is_flag=True, help="Print the manifest, and serve nothing.")
@click.option("--host", help="The address to listen on. One beyond loopback needs a key, or --no-key.")
@click.option("--port", type=click.IntRange(0, 65535), envvar="PORT", show_envvar=True, help="0 takes a free one.")
@click.option("--allowed-host", "allowed_hosts", multiple=True, help="Answer only to this name and to loopback.")
@click.option("--no-key", is_flag=True, help="The network lets only the gateway in, so a key is not needed.")
@click.pass_obj
def run_command(
    given: tuple[_Runnable, str | None],
    prints_manifest: bool,
    host: str,
    port: int,
    allowed_hosts: tuple[str, ...],
    no_key: bool,
) -> None:
    service, key = given
    try:
        manifest = service.manifest()
    except DefinitionError as error:
        raise click.ClickException(f"the service cannot start.\n{error}") from None
    if prints_manifest:
        click.echo(msgspec.json.format(manifest))
        return
    key = os.environ.get(KEY_VARIABLE) if key is None else key
    # A secret's file often ends with a line break, which no header can carry.
    if key is not None and not (key := key.strip()):
        raise click.ClickException(f"the key is empty. Give {KEY_VARIABLE} a value, or unset it.")
    if not (key or no_key or is_loopback(host)):
        raise click.ClickException(
            f"anyone who reaches {host} could call the tools without the gateway. Set {KEY_VARIABLE}, or pass --no-key."
        )
    for warning in service.warnings():
        log("warning", "tool_warning", tool=warning.tool, rule=warning.rule, message=warning.message)
    try:
        uvloop.run(_serve(service.app(doorway=Doorway(host, allowed_hosts), key=key), host, port))
    except ListenError as error:
        raise click.ClickException(str(error)) from None


async def _serve(app: Litestar, host: str, port: int) -> None:
    stop = stop_signal()
    with bind(host, port) as listener:
        async with serving(app, listener):
            click.echo(url_of(listener) + MANIFEST_PATH)
            await stop.wait()
