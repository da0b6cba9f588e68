"""Prints text that came from a service or a source, without letting it control a terminal or a CI runner."""

import json
import re
from typing import Any

import click
import msgspec

from bundlegate.core.jsontext import encode
from bundlegate.core.markdown import visible

# CI runners obey ##[command] and ##vso[command] anywhere in a line.
_RUNNER_COMMAND = re.compile(r"#(?=#(?:vso)?\[)", re.IGNORECASE)


def print_lines(text: str, *, err: bool = False) -> None:
    lines = ("\t".join(map(visible, line.split("\t"))) for line in text.replace("\r\n", "\n").split("\n"))
    click.echo("\n".join(lines).encode(), err=err)


def print_json(value: Any) -> None:
    print_lines(msgspec.json.format(encode(value)).decode())


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def inert(line: str) -> str:
    """Returns the line with JSON escapes in place of whatever a terminal or a CI runner would act on."""
    if not line.isprintable():
        line = "".join(character if character.isprintable() else _escaped(character) for character in line)
    return _RUNNER_COMMAND.sub(r"\\u0023", line)


def _escaped(character: str) -> str:
    return json.dumps(character)[1:-1]
