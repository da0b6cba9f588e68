"""The `bundlegate` command. Each subcommand imports what it needs, to start quickly."""

import os
from typing import BinaryIO

import click

PORT = click.IntRange(0, 65535)


class UnusableInput(click.ClickException):
    exit_code = 2


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="bundlegate")
def main() -> None:
    """An MCP gateway that serves the tools of plain HTTP services from their manifests."""


@main.command()
@click.option("--config", "file", type=click.File("rb"), required=True, help="The configuration, in YAML or JSON.")
@click.option("--host", help="The address to listen on, in place of the file's.")
@click.option("--port", type=PORT, help="The port to listen on, in place of the file's.")
def serve(file: BinaryIO, host: str | None, port: int | None) -> None:
    """Run the gateway."""
    from bundlegate import server
    from bundlegate.config import ConfigError, parse_config
    from bundlegate.listener import ListenError

    try:
        server.run(server.serve(parse_config(file.read(), os.environ, {"host": host, "port": port})))
    except ConfigError as error:
        raise UnusableInput(f"{file.name} cannot be used:\n{error}") from None
    except ListenError as error:
        raise UnusableInput(str(error)) from None


@main.command()
@click.option("--port", type=PORT, default=8080, show_default=True, help="The gateway's port; 0 takes a free one.")
def demo(port: int) -> None:
    """Run the gateway with a sample Tool Service. Needs no configuration."""
    from bundlegate import server
    from bundlegate.demo.launch import run_demo
    from bundlegate.listener import ListenError

    try:
        server.run(run_demo(port))
    except ListenError as error:
        raise UnusableInput(f"{error}. Choose another with --port, or a free one with --port 0.") from None
