"""`bundlegate tools`."""

import asyncio
from typing import Any, BinaryIO

import click

from bundlegate.cli.inputs import read_input
from bundlegate.cli.options import Settings, bundle_options
from bundlegate.cli.targets import Target, config_option

Entry = dict[str, Any]
"""Of tools/list."""
_MAX_SUMMARY_LENGTH = 200


@click.command()
@click.argument("source", required=False)
@config_option
@bundle_options
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
def tools(source: str | None, config: BinaryIO | None, settings: Settings, form: str) -> None:
    """List a source's tools, each with its arguments.

    SOURCE is a manifest or an OpenAPI document (a file, a URL, or - for standard input), or an MCP server's URL. As
    JSON it is the result of tools/list. The exit code is 2 if the source cannot be used.
    """
    from bundlegate.cli.printing import print_json, print_lines

    entries = _entries(Target(source, config, settings))
    if form == "json":
        print_json({"tools": entries})
    else:
        count = "1 tool." if len(entries) == 1 else f"{len(entries)} tools."
        print_lines("".join(map(_described, entries)) + count)


def _entries(target: Target) -> list[Entry]:
    if target.source is None:
        return asyncio.run(_served(target))
    from bundlegate import jsontext
    from bundlegate.cli.admitted import admitted

    found = admitted(read_input(target.source, target.settings), target.settings)
    for note in found.notes:
        click.echo(f"Note: {note}", err=True)
    return [jsontext.verbatim(tool.public) for tool in found.bundle.tools if tool.listed]


async def _served(target: Target) -> list[Entry]:
    async with target.served(target.config()) as trial:
        return await trial.client.tools()


def _described(tool: Entry) -> str:
    from bundlegate.markdown import visible
    from bundlegate.schemas.parameters import parameter_rows

    kind = "read" if tool.get("annotations", {}).get("readOnlyHint") is True else "write"
    lines = [f"{tool['name']} ({kind})"]
    if summary := (tool.get("description") or tool.get("title") or "").strip().partition("\n")[0].strip():
        lines.append(f"  - {summary[:_MAX_SUMMARY_LENGTH]}{'…' * (len(summary) > _MAX_SUMMARY_LENGTH)}")
    for row in parameter_rows(tool["inputSchema"]):
        facts = [f"{label}: {', '.join(values)}" for label, values in row.facts]
        lines.append(f"    {row.name}: {'; '.join([row.type, *['required'] * bool(row.required), *facts])}")
    return "\n".join(map(visible, lines)) + "\n\n"
