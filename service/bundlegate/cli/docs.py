"""`bundlegate docs`."""

import click

from bundlegate.cli.inputs import read_input


@click.command()
@click.argument("source")
def docs(source: str) -> None:
    """Print a Markdown reference of a manifest's public tools.

    SOURCE is a file, a URL, or - for standard input.
    """
    from bundlegate import jsontext
    from bundlegate.cli.admitted import admitted
    from bundlegate.cli.reference_page import reference

    bundle = admitted(read_input(source))
    tools = [jsontext.verbatim(tool.public) for tool in bundle.tools if tool.listed]
    click.echo(reference(bundle.id, tools).encode(), nl=False)
