"""Serves the source or the configuration that `tools`, `call` or `fuzz` was given, through a private gateway."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO
from urllib.parse import urljoin

import click

from bundlegate.cli import mixups
from bundlegate.cli.inputs import NumberRange, UnusableInput, read_input, unusable_config
from bundlegate.cli.options import Settings
from bundlegate.core.errors import ConfigError
from bundlegate.core.markdown import visible

if TYPE_CHECKING:
    from bundlegate.gateway.local_client import Client
    from bundlegate_contract.config_schema import Config

# The MCP server may itself be a gateway. Waiting past its deadline of 30 s gets its more useful error message.
_MCP_TIMEOUT_MILLIS = 35_000
_FETCH_TIMEOUT_MILLIS = 30_000

config_option = click.option(
    "--config", "file", type=click.File("rb"), help="Take the bundles of this configuration, in place of SOURCE."
)


def target_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that, with `settings`, are the fields of a Target."""
    base_endpoint = click.option(
        "--base-endpoint", metavar="URL", help="Where tools are called.  [default: /tools beside a manifest]"
    )
    timeout = click.option(
        "--timeout",
        "timeout_seconds",
        type=NumberRange(0.001, 86_400),
        metavar="SECONDS",
        help="The deadline of a call, unless its tool has a shorter one.  [default: a gateway's]",
    )
    return config_option(base_endpoint(timeout(command)))


@dataclass
class Target:
    source: str | None
    file: BinaryIO | None
    settings: Settings
    base_endpoint: str | None = None
    timeout_seconds: float | None = None
    management: frozenset[str] = frozenset()
    """The tools of SOURCE that manage the service itself, such as Spring's actuator. `config` fills this in."""

    def __post_init__(self) -> None:
        if (self.source is None) == (self.file is None):
            raise click.UsageError("Give exactly one of SOURCE and --config.")
        if self.file and (self.base_endpoint or self.settings.keys() - {"headers"}):
            raise click.UsageError(
                "A bundle's settings, such as --include, go with SOURCE. A configuration has its own."
            )

    def config(self, *, mcp_cap_millis: int | None = None, **for_openapi: Any) -> "Config":
        """Builds the configuration to run. If SOURCE is a REST service, `for_openapi` adds defaults to `settings`."""
        from bundlegate.config.loading import config_of, parse_config

        millis = self.timeout_seconds and round(self.timeout_seconds * 1000)
        deadlines = dict.fromkeys(["defaultTimeoutMillis", "maxTimeoutMillis"], millis) if millis else {}
        text = self.file.read() if self.file else b""
        try:
            if self.file:
                config = parse_config(text, os.environ, deadlines)
                own = dict.fromkeys(["default_timeout_millis", "max_timeout_millis"]) if millis else {}
                return config.model_copy(update={"bundles": [each.model_copy(update=own) for each in config.bundles]})
            bundle = self._bundle(self.source or "", for_openapi)
            if "mcpUrl" in bundle and not millis:
                cap = mcp_cap_millis or _MCP_TIMEOUT_MILLIS
                deadlines = {"defaultTimeoutMillis": _MCP_TIMEOUT_MILLIS, "maxTimeoutMillis": cap}
            return config_of({"bundles": [bundle], "manifestTimeoutMillis": _FETCH_TIMEOUT_MILLIS, **deadlines})
        except ConfigError as error:
            raise self._unusable(error, *mixups.of_configuration(text)) from None

    def _bundle(self, source: str, for_openapi: Settings) -> Settings:
        from bundlegate.cli.admitted import RefusedSource, admitted
        from bundlegate.sources.kinds import locator_key

        given = read_input(source, self.settings)
        key = locator_key(given.text, given.address)
        if key == "mcpUrl" and self.base_endpoint:
            raise click.UsageError("An MCP server is called at its own URL. Leave out --base-endpoint.")
        if key.startswith("openapi"):
            self.settings = for_openapi | self.settings
        try:
            found = admitted(given, self.settings)
        except RefusedSource:
            if mixups.is_configuration(given.text):
                raise UnusableInput(f"{given.name} is a gateway's configuration. Give it with --config.") from None
            raise
        self.management = found.details.management if found.details else frozenset()
        if not given.address or (given.is_file and key != "openapiFile"):
            raise UnusableInput(
                f"{given.name} does not say where its service runs. Give the URL at which it is served."
            )
        if key == "openapiFile" and not self.base_endpoint:
            raise click.UsageError("With a file, --base-endpoint must say where the operations are called.")
        bundle = {key: source, "baseEndpoint": self.base_endpoint}
        if key == "manifestUrl":
            return (
                bundle
                | {"id": found.bundle.id, "baseEndpoint": self.base_endpoint or urljoin(source, "tools")}
                | self.settings
            )
        return bundle | ({"id": "mcp"} if key == "mcpUrl" else {"id": "openapi", "include": ["*"]}) | self.settings

    @contextlib.asynccontextmanager
    async def served(self, config: "Config") -> AsyncIterator["Client"]:
        from bundlegate.cli.private_gateway import private_gateway
        from bundlegate.gateway.local_client import RefusedError

        headers = self.settings.get("headers", {}) if self.file else {}
        try:
            # The warnings about SOURCE were printed when it was admitted.
            async with private_gateway(config, headers, warns=bool(self.file)) as client:
                yield client
        except ConfigError as error:
            raise self._unusable(error) from None
        except RefusedError as error:
            raise UnusableInput(visible(str(error))) from None

    def _unusable(self, error: ConfigError, *hints: str) -> UnusableInput:
        reasons = str(error) if self.file else str(error).replace("bundles[0].baseEndpoint", "--base-endpoint")
        return unusable_config(self.file, reasons, *hints)
