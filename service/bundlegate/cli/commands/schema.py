"""Defines `bundlegate schema`."""

import click


@click.command()
@click.argument("name", type=click.Choice(["manifest", "config"]))
def schema(name: str) -> None:
    """Print a JSON Schema, for editors and code generators."""
    from bundlegate.schemas.contract import schema_text

    click.echo(schema_text(name).encode(), nl=False)
