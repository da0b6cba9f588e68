"""Defines `bundlegate demo`."""

import click

from bundlegate.cli.inputs import PORT, UnusableInput


@click.command()
@click.option("--port", type=PORT, default=8080, show_default=True, help="The gateway's port; 0 takes a free one.")
def demo(port: int) -> None:
    """Run the gateway with a sample of each kind of source. Needs no configuration."""
    from bundlegate.cli.demo.launch import run_demo
    from bundlegate.gateway import process
    from bundlegate.listener import ListenError

    try:
        process.run(run_demo(port))
    except ListenError as error:
        raise UnusableInput(f"{error}. Choose another with --port, or a free one with --port 0.") from None
