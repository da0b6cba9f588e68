"""`bundlegate check`."""

import difflib
import io
import os
import sys
from dataclasses import replace
from typing import BinaryIO, cast

import click
from rich.console import Console

from bundlegate.check import reports
from bundlegate.check.review import Review, review
from bundlegate.check.rules import RULES, Rule
from bundlegate.cli import mixups
from bundlegate.cli.admitted import translated
from bundlegate.cli.inputs import RefusedInput, UnusableInput, read_input
from bundlegate.cli.options import Settings, bundle_options


def _rule(name: str) -> Rule:
    if name not in RULES:
        guesses = difflib.get_close_matches(name, RULES, n=1)
        hint = f"Did you mean {guesses[0]}?" if guesses else f"The rules are {', '.join(RULES)}."
        raise click.BadParameter(f"there is no rule {name!r}. {hint}")
    return RULES[name]


def _warning_id(name: str) -> str:
    if _rule(name).severity != "warning":
        raise click.BadParameter(f"{name} is an error, which the gateway refuses. Only a warning can be ignored.")
    return name


@click.command()
@click.argument("source", required=False)
@click.option("--config", type=click.File("rb"), help="Check every bundle of this configuration, in place of SOURCE.")
@bundle_options
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--ignore", type=_warning_id, metavar="RULE", multiple=True, help="Drop a warning. May be repeated.")
@click.option("--format", "form", type=click.Choice(["text", "json", "github"]), default="text", show_default=True)
@click.option("--explain", type=_rule, metavar="RULE", help="Explain a rule, and check nothing.")
def check(
    source: str | None,
    config: BinaryIO | None,
    settings: Settings,
    strict: bool,
    ignore: tuple[str, ...],
    form: str,
    explain: Rule | None,
) -> None:
    """Find what the gateway would refuse in a source, and what would trouble its clients.

    SOURCE is a manifest or an OpenAPI document (a file, a URL, or - for standard input), or an MCP server's URL. The
    exit code is 0 if all is fine, 1 for findings, and 2 for input that cannot be read.
    """
    if sum(choice is not None for choice in (source, config, explain)) != 1:
        raise click.UsageError("Give exactly one of SOURCE, --config and --explain.")
    if source is None and settings:
        raise click.UsageError("A bundle's settings, such as --bundle-id, go with SOURCE. A configuration has its own.")
    if explain:
        Console().print(reports.explanation(explain))
        return
    if config:
        reviews, unreachable = _review_config(config, ignore)
    else:
        reviews, unreachable = [_review_source(source or "", settings, ignore)], {}
    _print(reviews, form, name_bundles=config is not None, strict=strict, unreachable=len(unreachable))
    if unreachable:
        lines = (f"The source of the bundle {id_} cannot be fetched: {why}." for id_, why in unreachable.items())
        raise UnusableInput("\n".join(lines))
    if any(strict or finding.severity == "error" for each in reviews for finding in each.findings):
        sys.exit(1)


def _review_source(source: str, settings: Settings, ignored: tuple[str, ...]) -> Review:
    try:
        given = read_input(source)
        translation, terms = translated(given, settings)
    except RefusedInput as error:
        return Review(error.name, error.findings)
    found = review(given.name, translation, terms, ignored, file=given.name if given.is_file else None)
    return found if found.bundle else replace(found, notes=found.notes + mixups.of_source(given.text))


def _review_config(file: BinaryIO, ignored: tuple[str, ...]) -> tuple[list[Review], dict[str, str]]:
    from bundlegate.check.deployment import review_deployment
    from bundlegate.config.loading import parse_config
    from bundlegate.errors import ConfigError

    text = file.read()
    try:
        return review_deployment(parse_config(text, os.environ), ignored)
    except ConfigError as error:
        raise UnusableInput(
            "\n".join([f"{file.name} cannot be used:", str(error), *mixups.of_configuration(text)])
        ) from None


def _print(reviews: list[Review], form: str, *, name_bundles: bool, strict: bool, unreachable: int) -> None:
    if form == "json":
        click.echo(reports.as_json(reviews, name_bundles=name_bundles).encode())
        for note in (note for each in reviews for note in each.notes):
            click.echo(f"Note: {note}", err=True)
    elif form == "github":
        for command in reports.as_github(reviews):
            click.echo(command.encode())
    else:
        cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
        console = Console(soft_wrap=True)
        for block in reports.as_text(reviews):
            console.print(block)
        console.print(reports.summary(reviews, strict=strict, unreachable=unreachable))
