"""Runs a configuration's bundles in a real gateway that only this command can reach."""

import contextlib
import secrets
from collections.abc import AsyncIterator, Iterator, Mapping
from itertools import islice
from typing import Any

import aiohttp
import click

from bundlegate.catalog.admission.withholding import CREDENTIAL_READ, WITHHOLDING
from bundlegate.catalog.tools import Bundle
from bundlegate.cli.inputs import UnusableInput
from bundlegate.config.public_urls import public_urls
from bundlegate.core.logs import muted_log
from bundlegate.core.markdown import visible
from bundlegate.gateway.local_client import Client, over_http
from bundlegate.gateway.process import running_gateway
from bundlegate.gateway.registry.state import BundleState
from bundlegate.listener import bind, url_of
from bundlegate_contract.config_schema import Auth, CircuitBreaker, Config, State

_HOST = "127.0.0.1"
_NEVER_OPENS = CircuitBreaker(failures=2**31)
_A_DAY_MILLIS = 86_400_000
_MAX_FINDINGS = 10


@contextlib.asynccontextmanager
async def private_gateway(config: Config, headers: Mapping[str, str], *, warns: bool) -> AsyncIterator[Client]:
    """Runs the gateway within the block, and yields a client that sends `headers`. Raises ConfigError.

    With `warns`, it names the optional bundles that are not served, and those that have tools left out or withheld.
    """
    config = _private(config, has_token="authorization" in map(str.lower, headers))
    with muted_log(), bind(_HOST, 0) as listener:
        async with running_gateway(config, listener) as gateway:
            await gateway.registry.refresh()
            states = gateway.registry.states
            for bundle_id in states.entries:
                gateway.registry.stop_waiting_for(bundle_id)
            absent = [
                line
                for id_, entry in states.entries.items()
                if not entry.accepted
                for line in _why_not_served(id_, entry)
            ]
            if states.catalog is None:
                raise UnusableInput("\n".join(map(visible, absent)))
            copies = (entry.accepted for entry in states.entries.values())
            absent += [line for copy in copies if copy for line in _why_tools_are_missing(copy.bundle)]
            misfits = (pair for bundle in states.catalog.bundles for pair in bundle.misfits)
            absent += [f"{tool.name} is closed. {misfit.problem}" for tool, misfit in islice(misfits, _MAX_FINDINGS)]
            for line in absent if warns else ():
                click.echo(visible(f"Warning: {line}"), err=True)
            # The client needs no timeout, because the gateway gives each call a deadline.
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as http:
                yield Client(over_http(http, url_of(listener) + config.public_path), states.catalog, headers)


def _private(config: Config, *, has_token: bool) -> Config:
    """Switches off Redis, which a deployment shares, and the limits and breakers, which would hide a fault."""
    settings: dict[str, Any] = {
        "host": _HOST,
        # The bundles' credentials are behind this port, so other users of the machine must not find the endpoint.
        "public_path": f"/{secrets.token_hex(16)}",
        "shutdown_delay_millis": 0,
        "refresh_interval_millis": _A_DAY_MILLIS,
        "circuit_breaker": _NEVER_OPENS,
        "rate_limits": [],
        "views": [],
        "redis_url": None,
        "state": State(),
        "login": None,
        "admin": None,
    }
    if not (has_token and isinstance(config.auth, Auth)):
        settings |= {"auth": None, "access": [], "public_url": None}
    elif config.public_url:
        settings["public_url"] = public_urls(config)[0]  # A JWT's audience is checked against this URL.
    return config.model_copy(update=settings)


def _why_tools_are_missing(bundle: Bundle) -> Iterator[str]:
    if bundle.left_out:
        yield f"Of the bundle {bundle.id}, {bundle.left_out} tools are left out. `bundlegate check --config` says why."
    reasons = [found for found in bundle.findings if found.rule in (*WITHHOLDING, CREDENTIAL_READ)]
    yield from (f"{found.rule} in the bundle {bundle.id}: {found.message}" for found in reasons[:_MAX_FINDINGS])
    if len(reasons) > _MAX_FINDINGS:
        yield f"The bundle {bundle.id} has further tools that are withheld. `bundlegate check --config` says why."


def _why_not_served(bundle_id: str, entry: BundleState) -> Iterator[str]:
    attempt = entry.attempt
    if attempt and attempt.error:
        yield f"The source of the bundle {bundle_id} cannot be fetched: {attempt.error}."
        return
    yield f"The gateway refuses the bundle {bundle_id}:"
    for found in (entry.clashes or (attempt.findings if attempt else ()))[:_MAX_FINDINGS]:
        yield f"  {found.rule}: {found.message}"
