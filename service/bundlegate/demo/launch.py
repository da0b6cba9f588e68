"""Starts the sample Tool Service and a gateway, and says how to try them."""

import json
import secrets
import shlex

import click

from bundlegate.config.loading import parse_config
from bundlegate.demo.insurance import insurance_service
from bundlegate.listener import bind, serving, stop_signal, url_of
from bundlegate.server import running_gateway
from bundlegate.toolservice import MANIFEST_PATH, TOOLS_PATH
from bundlegate_contract.config_schema import Config

_HOST = "127.0.0.1"


async def run_demo(port: int) -> None:
    stop = stop_signal()
    key = secrets.token_urlsafe()
    with bind(_HOST, port) as public, bind(_HOST, 0) as private:
        config = _config(url_of(private), key)
        async with serving(insurance_service(key), private), running_gateway(config, public) as gateway:
            catalog = await gateway.registry.first_catalog()
            if catalog is None:
                raise click.ClickException("the sample's manifest was not admitted; the log above says why")
            click.echo(_instructions(url_of(public) + config.public_path, gateway.admin_url, list(catalog.tools)))
            await stop.wait()


def _config(service_url: str, key: str) -> Config:
    bundle = {
        "id": "insurance-processing",
        "manifestUrl": service_url + MANIFEST_PATH,
        "baseEndpoint": service_url + TOOLS_PATH,
        "namePrefix": "processing.",
        "headers": {"X-Api-Key": key},
    }
    # No router has to notice that the demo is going, so Ctrl-C need not wait for one.
    settings = {"host": _HOST, "shutdownDelayMillis": 0, "admin": {"host": _HOST, "port": 0}, "bundles": [bundle]}
    return parse_config(json.dumps(settings).encode(), {})


def _instructions(url: str, admin_url: str | None, names: list[str]) -> str:
    params = {"name": "processing.contract.inquiry", "arguments": {"contractNo": "C-1001"}}
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}, separators=(",", ":"))
    # Behind a company's proxy, curl would send even a loopback request there.
    curl = shlex.join(["curl", "-sS", "--noproxy", _HOST, url, "-H", "Content-Type: application/json", "-d", call])
    entry = json.dumps({"mcpServers": {"bundlegate-demo": {"type": "http", "url": url}}})
    tools = "\n".join(f"  {name}" for name in names)
    return f"""
The demo is ready at {url}, with these tools:

{tools}

Call one:

  {curl}

Or add this entry to your MCP client:

  {entry}

Watch the calls in the console:

  {admin_url}/

Press Ctrl-C to stop."""
