"""Defines `bundlegate import`."""

import click

from bundlegate.cli.inputs import read_input
from bundlegate.cli.options import Settings, bundle_options


@click.command("import")
@click.argument("source")
@bundle_options
def import_(source: str, settings: Settings) -> None:
    """Print the manifest that a source becomes.

    SOURCE is an OpenAPI document or a manifest (a file, a URL, or - for standard input), or an MCP server's URL. What
    is left out is told on standard error. The exit code is 2 if the gateway would refuse the source.
    """
    import msgspec

    from bundlegate.cli.admitted import admitted
    from bundlegate.core import jsontext
    from bundlegate.core.markdown import visible

    found = admitted(read_input(source, settings), settings)
    lines = msgspec.json.format(jsontext.without_bom(found.bundle.text)).decode().split("\n")
    click.echo("\n".join(map(visible, lines)).encode())
    found.print_notes()
