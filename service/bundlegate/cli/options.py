"""The options that stand for a bundle's settings, where a command has no configuration."""

import functools
from collections.abc import Callable
from typing import Any

import click

from bundlegate.cli.headers import parsed_headers

Settings = dict[str, Any]
"""Of a bundle, by their keys in the configuration. Only those that were given."""

_OPTIONS = {
    "id": click.option("--bundle-id", "id", metavar="ID", help="The id that the configuration gives the bundle."),
    "namePrefix": click.option("--name-prefix", "namePrefix", metavar="PREFIX", help="The bundle's namePrefix."),
    "include": click.option(
        "--include",
        metavar="PATTERN",
        multiple=True,
        help="Take only these tools: a route such as 'POST /drafts', a name, 'get*', '*' or tag:NAME. Repeatable.",
    ),
    "exclude": click.option("--exclude", metavar="PATTERN", multiple=True, help="Leave these tools out. Repeatable."),
    "outputSchemas": click.option(
        "--output-schemas", "outputSchemas", is_flag=True, help="Take an OpenAPI document's reply schemas too."
    ),
    "headers": click.option(
        "--header",
        "-H",
        "headers",
        metavar="'NAME: VALUE'",
        multiple=True,
        callback=parsed_headers,
        help="Send this header to the source. ${NAME} reads the environment. Repeatable.",
    ),
}
header_option = _OPTIONS["headers"]


def bundle_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command the parameter `settings`."""

    @functools.wraps(command)
    def with_settings(**options: Any) -> None:
        given = {key: options.pop(key) for key in _OPTIONS}
        settings = {key: list(value) if isinstance(value, tuple) else value for key, value in given.items() if value}
        command(**options, settings=settings)

    decorated: Callable[..., None] = with_settings
    for option in reversed(_OPTIONS.values()):
        decorated = option(decorated)
    return decorated
