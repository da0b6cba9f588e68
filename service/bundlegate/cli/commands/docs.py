"""Defines `bundlegate docs`."""

import click

from bundlegate.cli.inputs import read_input
from bundlegate.cli.options import Settings, bundle_options


@click.command()
@click.argument("source")
@bundle_options
def docs(source: str, settings: Settings) -> None:
    """Print a Markdown reference of a source's public tools.

    SOURCE is a manifest or an OpenAPI document (a file, a URL, or - for standard input), or an MCP server's URL.
    """
    from bundlegate.cli.admitted import admitted
    from bundlegate.cli.reference_page import reference
    from bundlegate.core import jsontext

    found = admitted(read_input(source, settings), settings)
    tools = [jsontext.verbatim(tool.public) for tool in found.bundle.tools if tool.listed]
    offers = found.bundle.server.offers if found.bundle.server else ()
    others = [(offer.kind, jsontext.verbatim(offer.public)) for offer in offers if offer.listed]
    click.echo(reference(found.bundle.id, tools, others).encode(), nl=False)
    found.print_notes()
