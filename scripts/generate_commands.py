"""Prints the command reference for docs/reference/commands.md, from the commands' own options and help texts."""

import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Iterator

import click
from generate_fields import with_code

from bundlegate.cli.main import main as gateway
from bundlegate.core.markdown import code, table
from bundlegate_gitlab.cli import main as gitlab

Row = tuple[str, str]
_SHARED_FROM = 3
_LITERAL = re.compile(r"((?<![\w-])--[a-z-]+|\$\{\w+\}|(?<= )-(?= )|'\S*\*'|\b[a-z]+[A-Z]\w+|\b[A-Z]+_[A-Z_]+)")
_IN_WORDS = [
    (r"([\d.]+)<=x<=([\d.]+)", r"From \1 to \2."),
    (r"x>=([\d.]+)", r"At least \1."),
    (r"default: ([^;\]]*);?", r"Default: \1."),
    (r"\[required\]", "Required."),
    (r"[\[\]]", ""),
]


def prose(words: str) -> str:
    return with_code(" ".join(words.split()), _LITERAL)


def commands_of(group: click.Group, program: str) -> Iterator[click.Context]:
    parent = click.Context(group, info_name=program)
    for name in group.list_commands(parent):
        yield click.Context(group.get_command(parent, name), parent, name)


def options_of(context: click.Context) -> Iterator[Row]:
    for option in context.command.params:
        if isinstance(option, click.Option) and not option.hidden:
            spelling, meaning = option.get_help_record(context)
            if isinstance(option.type, click.Choice):
                spelling = option.opts[0]
                meaning = f"The values are {', '.join(option.type.choices)}. {meaning}"
            for pattern, words in _IN_WORDS:
                meaning = re.sub(pattern, words, meaning)
            yield code(re.sub(r"(INTEGER|FLOAT) RANGE", "N", spelling)), prose(meaning)


def reference() -> str:
    contexts = [*commands_of(gateway, "bundlegate"), *commands_of(gitlab, "bundlegate-gitlab")]
    users: dict[Row, list[str]] = defaultdict(list)
    for context in contexts:
        for row in options_of(context):
            users[row].append(context.info_name)
    shared = {row: names for row, names in users.items() if len(names) >= _SHARED_FROM}
    parts = [
        "# Commands",
        "A *source* is a manifest, an OpenAPI document or an MCP server. [The guide](../guides/check.md) says how the "
        "commands read one, and where `--header` is sent.",
        "## Options of several commands",
        table(["Option", "Meaning", "Commands"], ([*row, ", ".join(names)] for row, names in shared.items())),
    ]
    for context in contexts:
        usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
        parts += [f"## {context.command_path.removeprefix('bundlegate ')}", code(usage)]
        parts += map(prose, inspect.cleandoc(context.command.help).split("\n\n"))
        if own := [row for row in options_of(context) if row not in shared]:
            parts.append(table(["Option", "Meaning"], own))
    return "\n\n".join(parts)


if __name__ == "__main__":
    sys.stdout.buffer.write(reference().encode())
