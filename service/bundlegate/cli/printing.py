"""Prints a service's words in UTF-8, without the characters that a terminal would act on."""

from typing import Any

import click
import msgspec

from bundlegate.core.jsontext import encode
from bundlegate.core.markdown import visible


def print_lines(text: str, *, err: bool = False) -> None:
    lines = ("\t".join(map(visible, line.split("\t"))) for line in text.replace("\r\n", "\n").split("\n"))
    click.echo("\n".join(lines).encode(), err=err)


def print_json(value: Any) -> None:
    print_lines(msgspec.json.format(encode(value)).decode())
