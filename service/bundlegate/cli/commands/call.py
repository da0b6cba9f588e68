"""Defines `bundlegate call`."""

import contextlib
import difflib
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from bundlegate.cli.inputs import UnusableInput, read_input
from bundlegate.cli.options import bundle_options
from bundlegate.cli.targets import Target, target_options

if TYPE_CHECKING:
    from bundlegate_contract.config_schema import Config

Message = dict[str, Any]
_EXIT_CODES = {"ok": 0, "refused": 1, "invalid": 2, "held-back": 4}
_SERVICE_FAILED = 3
_MAX_DEPTH = 128


@click.command()
@click.argument("words", nargs=-1, metavar="SOURCE TOOL [JSON]")
@target_options
@bundle_options
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
def call(words: tuple[str, ...], form: str, **options: Any) -> None:
    """Call one tool through a gateway. A write runs too, and nothing is asked.

    SOURCE is the URL of a manifest, of an OpenAPI document or of an MCP server. JSON is the arguments: an object,
    @FILE, or - for standard input. The exit code is 0 for success, 1 if the tool refused, 2 for input that cannot be
    used, 3 if the service failed, and 4 if a rate limit or a breaker held the call back.
    """
    import asyncio

    from bundlegate.cli.printing import print_json, print_lines
    from bundlegate.cli.verdicts import verdict_of
    from bundlegate.config.deadlines import JOB_MILLIS

    source, rest = (None, words) if options["file"] or not words else (words[0], words[1:])
    if len(rest) not in (1, 2):
        raise click.UsageError("Give SOURCE or --config, then TOOL, then its arguments as one JSON object in quotes.")
    arguments = _arguments(rest[1] if len(rest) == 2 else "{}")
    target = Target(source, **options)
    response = asyncio.run(_response(target, target.config(mcp_cap_millis=JOB_MILLIS), rest[0], arguments))
    verdict = verdict_of(response)
    if form == "json":
        print_json(response.get("result") or {"error": response["error"]})
    else:
        print_lines("\n".join(_readable(response.get("result", {}))) or verdict.text, err=verdict.kind != "ok")
    sys.exit(_EXIT_CODES.get(verdict.kind, _SERVICE_FAILED))


def _arguments(word: str) -> bytes:
    from bundlegate.core import jsontext

    if word.lower().startswith(("@http://", "@https://")):
        raise UnusableInput("@ names a file, and not a URL.")
    is_elsewhere = word == "-" or word.startswith("@")
    text = read_input(word.removeprefix("@")).text if is_elsewhere else word.encode(errors="surrogateescape")
    try:
        value = jsontext.decode(text, _MAX_DEPTH)
    except jsontext.JsonError as error:
        raise UnusableInput(f"""The arguments are not JSON: {error}. Write them as '{{"name": "value"}}'.""") from None
    if not isinstance(value, dict):
        raise UnusableInput("The arguments must be a JSON object.")
    return jsontext.without_bom(text)


async def _response(target: Target, config: "Config", name: str, arguments: bytes) -> Message:
    from bundlegate.core.jsontext import shown

    async with target.served(config) as client:
        if name not in (known := client.catalog.tools):
            guesses = [each for each in known if each.endswith(name)][:1] or difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {guesses[0]}?" if guesses else "`bundlegate tools` lists them."
            if "headers" in target.settings:
                hint += " A gateway also hides the tools whose scopes your token lacks."
            raise UnusableInput(f"There is no tool {shown(name)}, so nothing was sent. {hint}")
        with _showing_progress(name) as on_progress:
            return await client.call(name, arguments, on_progress)


@contextlib.contextmanager
def _showing_progress(name: str) -> Iterator[Callable[[Message], None]]:
    """Shows progress on standard error: as a bar on a terminal, and otherwise as a line for each report."""
    from bundlegate.core.markdown import visible

    def words(report: Message) -> str:
        amount = "/".join(str(report[key]).removesuffix(".0") for key in ("progress", "total") if key in report)
        return visible(f"{amount} {report.get('message', '')}".strip())

    if not sys.stderr.isatty():
        yield lambda report: click.echo(f"Progress: {words(report)}".encode(), err=True)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(name, total=None)
        yield lambda report: bar.update(
            task,
            description=words(report),
            completed=float(report["progress"]),
            total=float(report.get("total", 0)) or None,
        )


def _readable(result: Message) -> Iterator[str]:
    import msgspec

    from bundlegate.core.jsontext import encode

    blocks = result.get("content", ())
    for block in blocks:
        inner = block.get("resource", block)
        if isinstance(text := inner.get("text"), str):
            with contextlib.suppress(msgspec.DecodeError, RecursionError):
                text = msgspec.json.format(text) if text.startswith(("{", "[")) else text
            yield text
        else:
            facts = ", ".join(str(inner[key]) for key in ("mimeType", "uri") if key in inner)
            yield f"[{block['type']}: {facts}. --format json has it in full.]"
    if not blocks and "structuredContent" in result:
        yield msgspec.json.format(encode(result["structuredContent"])).decode()
