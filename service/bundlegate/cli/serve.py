"""`bundlegate serve`."""

import os
from typing import BinaryIO

import click

from bundlegate.cli.inputs import PORT, UnusableInput


@click.command()
@click.option("--config", "file", type=click.File("rb"), required=True, help="The configuration, in YAML or JSON.")
@click.option("--host", help="The address to listen on, in place of the file's.")
@click.option("--port", type=PORT, help="The port to listen on, in place of the file's.")
def serve(file: BinaryIO, host: str | None, port: int | None) -> None:
    """Run the gateway."""
    from bundlegate import server
    from bundlegate.config.loading import parse_config
    from bundlegate.errors import ConfigError
    from bundlegate.listener import ListenError

    try:
        server.run(server.serve(parse_config(file.read(), os.environ, {"host": host, "port": port})))
    except ConfigError as error:
        raise UnusableInput(f"{file.name} cannot be used:\n{error}") from None
    except ListenError as error:
        raise UnusableInput(str(error)) from None
