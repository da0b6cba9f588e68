"""What any kind of source gets from an Upstream."""

import asyncio
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from yarl import URL

from bundlegate.config.loading import parse_config
from bundlegate.core.memory import Account, MemoryBudget
from bundlegate.protocol.callers import ANONYMOUS
from bundlegate.protocol.requests import Request
from bundlegate.sources.interface import Call, Expected, FetchError
from bundlegate.sources.upstream import Upstream
from tests.support.service import Answer
from tests.support.token_endpoint import TokenEndpoint

AUTH = {"tokens": [{"subject": "agent", "token": "agent-token-0123456789"}]}


def upstream_of(service, **settings):
    config = parse_config(json.dumps({"bundles": [service.bundle(**settings)], "auth": AUTH}).encode(), {})
    return Upstream(config.bundles[0], "bundles[0]", config)


def send(service, method, path="/x", extra=None, received=None, **settings):
    async def main():
        upstream = upstream_of(service, **settings)
        upstream.open("service", {"Accept": "default", "X-Default": "default"})
        tool = SimpleNamespace(name="t", read_only=False, output=None)
        call = Call(tool, Request("2025-11-25"), received or {}, ANONYMOUS, "id", Account(MemoryBudget(10**6)), None)
        try:
            return await upstream.calls.send(
                call, method, URL(service.url + path, encoded=True), extra, None, Expected()
            )
        finally:
            await upstream.close()

    return asyncio.run(main())


def test_bundles_headers_win_over_a_calls_which_win_over_the_defaults(lab):
    service, endpoint = lab.service(), TokenEndpoint(lab.service())
    names = ["x-key", "X_Key", "x-lang", "x-user", "authorization", "x-request-id", "ACCEPT", "X-Own"]
    send(
        service,
        "GET",
        extra=dict.fromkeys(names, "call") | {"cookie": "sid=call; page=2"},
        received={b"x-lang": b"ko"},
        headers={"X-Key": "config", "Cookie": "sid=config"},
        forwardHeaders=["X-Lang"],
        identityHeaders={"X-User": "missing_claim"},
        oauth=endpoint.settings(),
    )
    assert {name: service.seen[0].headers.get_all(name) for name in [*names, "Cookie", "X-Default"]} == {
        "x-key": ["config"],
        "X_Key": None,
        "x-lang": ["ko"],
        "x-user": None,
        "authorization": [f"Bearer {endpoint.issued[0]}"],
        "x-request-id": ["id"],
        "ACCEPT": ["call"],
        "X-Own": ["call"],
        "Cookie": ["sid=config; page=2"],
        "X-Default": ["default"],
    }


@pytest.mark.parametrize("method", ["GET", "POST", "PATCH", "DELETE", "OPTIONS", "QUERY"])
def test_url_is_sent_as_it_is_and_a_missing_body_has_no_type(lab, method):
    service, path = lab.service(), "/a/%2E%2E/b%2Fc;d?e=%26,f"
    assert send(service, method, path).outcome == "ok"
    [seen] = service.seen
    assert (seen.method, seen.path, seen.headers["Content-Type"]) == (method, path, None)


@pytest.mark.parametrize(
    ("status", "hint"), [(302, "login page"), (401, "credentials"), (403, "credentials"), (404, "404$")]
)
def test_failed_fetch_has_the_noun_the_status_and_a_hint(lab, status, hint):
    service = lab.service()
    service.routes["/doc"] = Answer(b"", status)
    with pytest.raises(FetchError, match=f"the REST service answered .*{hint}") as caught:
        asyncio.run(upstream_of(service).document(f"{service.url}/doc", "REST service", "text/yaml").fetch(None))
    assert (caught.value.status, service.seen[0].headers.get_all("Accept")) == (status, ["text/yaml"])


def test_fetching_does_not_import_aiohttp():
    code = "import sys, bundlegate.sources.tool_service.source; sys.exit('aiohttp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
