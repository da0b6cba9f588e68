"""`--header`. No message repeats what was typed, since any part of it may be a secret."""

import os
import re

import click

_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_UNSENDABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_TYPED = "bundlegate.headers"
_ONLY_A_VARIABLE = re.compile(r"(?:(?:Bearer|Basic|Token) )?\$\{\w+\}", re.IGNORECASE)


def parsed_headers(context: click.Context, _: click.Parameter, lines: tuple[str, ...]) -> dict[str, str]:
    if not lines:
        return {}
    from bundlegate.config.expansion import Expansion

    typed: dict[str, str] = {}
    for line in lines:
        name, colon, value = line.strip().partition(":")
        if not (colon and _NAME.fullmatch(name)):
            raise click.BadParameter("write it as 'Name: value'.")
        if not value.strip() or _UNSENDABLE.search(value):
            raise click.BadParameter(f"{name} needs a value, in UTF-8 and without control characters.")
        if name.lower() in map(str.lower, typed):
            raise click.BadParameter(f"{name} is given twice.")
        typed[name] = value.strip()
    context.meta[_TYPED] = typed
    expansion = Expansion(os.environ)
    headers: dict[str, str] = expansion.expand(typed, ())
    if expansion.failed:
        raise click.BadParameter(" ".join(expansion.failed.values()))
    return headers


def headers_without_secrets() -> tuple[list[str], dict[str, str]]:
    """The command's headers, each with a variable for its value; and what the variables that it made up stand for."""
    lines, variables = [], {}
    for name, value in click.get_current_context().meta.get(_TYPED, {}).items():
        if not _ONLY_A_VARIABLE.fullmatch(value):
            variable = "HEADER_" + re.sub(r"\W", "_", name.upper())
            variables[variable], value = f"the value of the header {name}", f"${{{variable}}}"
        lines.append(f"{name}: {value}")
    return lines, variables
