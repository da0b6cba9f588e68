"""The pages of `login` on a desktop, where MCP is on stdio and only they have a port."""

import asyncio
import json
import re
from types import SimpleNamespace

import pytest
from mcp import Client, StdioServerParameters

from tests.gateway.pages.office import LARGE
from tests.gateway.user_auth.company import STATE_KEY, Company, Provider
from tests.support.gateway import ERAS, LEGACY, STATELESS, text_of
from tests.support.issuer import bearer
from tests.support.stdio import StdioGateway, configuration_file, listening_addresses, message, server_entry
from tests.support.waiting import eventually, free_port

LOOPBACK = "0100007F"


class Desktop(Company):
    """Ann's machine. It has a configuration, and each client starts its own gateway from that."""

    def replica(self, port):
        self.file = configuration_file(self.lab, *self.bundles() or [self.service.bundle()], **self._settings)
        self.env = {"BUNDLEGATE_TOKEN": self.issuer.token(sub="ann")}
        return SimpleNamespace(gateway=self)

    def start(self, event="pages_listening"):
        gateway = StdioGateway(self.lab, self.file, env=self.env).greet(LEGACY)
        eventually(lambda: gateway.events(event))
        return gateway

    def official_client(self, era):
        parameters = StdioServerParameters(**server_entry(self.file, env=self.env))
        return Client(parameters, mode="auto" if era == STATELESS else "legacy")

    def approve(self, text):
        link = re.search(rf"{self.origin}(/approvals/\S+)", text)[1]
        assert self.decide(self.person("ann", "approve"), link).status_code == 403
        assert self.decide(self.person("bob", "approve"), link).status_code == 200


@pytest.fixture
def desktop_with(lab, tmp_path):
    state = {"key": STATE_KEY, "file": str(tmp_path / "state.db")}
    return lambda *bundles, **settings: Desktop(lab, *bundles, state=state, **settings)


@pytest.mark.parametrize("era", ERAS)
def test_another_person_approves_the_clients_call(desktop_with, era):
    desktop = desktop_with(guards=[LARGE])

    async def pay():
        async with desktop.official_client(era) as client:
            waiting = await client.call_tool("pay", {"amount": 500})
            await asyncio.to_thread(desktop.approve, waiting.content[0].text)
            assert desktop.service.calls == []
            return await client.call_tool("pay", {"amount": 500})

    assert json.loads(asyncio.run(pay()).content[0].text) == {"amount": 500}
    assert len(desktop.service.calls) == 1


@pytest.mark.parametrize("era", ERAS)
def test_account_is_connected_and_outlasts_the_gateway(lab, desktop_with, era):
    provider = Provider(lab)
    desktop = desktop_with(provider.bundle(provider.connect()))

    async def read():
        async with desktop.official_client(era) as client:
            link = desktop.link_in((await client.call_tool("read", {})).content[0].text)
            ann = await asyncio.to_thread(desktop.connect, provider, "ann", "ann-at-the-service")
            assert (ann.get(link).status_code, provider.service.calls) == (200, [])
            return await client.call_tool("read", {})

    account = {"user": "ann-at-the-service"}
    assert json.loads(asyncio.run(read()).content[0].text) == account
    assert json.loads(text_of(desktop.start().call("read")["result"])) == account


def test_port_serves_only_the_pages_and_checks_host_and_origin(desktop_with):
    desktop = desktop_with(guards=[LARGE], host="0.0.0.0", views=[{"path": "/small", "include": ["other"]}])
    gateway, browser = desktop.start(), desktop.browser()
    assert listening_addresses(gateway.process.pid) == [LOOPBACK]
    call, token = message("tools/call", {"name": "other"}), bearer(desktop.env["BUNDLEGATE_TOKEN"])
    for path in ("/mcp", "/mcp/", "/small", "/login/%2e%2e/mcp"):
        assert browser.post(path, json=call, headers=token).status_code == 404
    for path in ("/healthz", "/readyz", "/.well-known/oauth-protected-resource/mcp"):
        assert browser.get(path).status_code == 404
    assert browser.get("/pages.css").status_code == 200
    assert browser.get("/approvals", headers={"Host": "other.example"}).status_code == 403

    link = re.search(r"/approvals/\S+", text_of(gateway.call("pay", amount=500)["result"]))[0]
    foreign = {"Origin": "http://127.0.0.1:1"}
    assert desktop.decide(desktop.person("bob", "approve"), link, headers=foreign).status_code == 403
    assert link in text_of(gateway.call("pay", amount=500)["result"])
    assert desktop.service.calls == []


@pytest.mark.parametrize("origin", ["http://mcp.example.com", "https://127.0.0.1"])
def test_no_port_is_opened_for_another_gateways_url(desktop_with, origin):
    url = f"{origin}:{free_port()}"
    gateway = desktop_with(guards=[LARGE], publicUrl=f"{url}/mcp").start("pages_not_served")
    assert f"{url}/approvals/" in text_of(gateway.call("pay", amount=500)["result"])
    assert listening_addresses(gateway.process.pid) == []


def test_second_gateway_uses_the_pages_of_the_first_and_then_takes_its_port(desktop_with):
    desktop = desktop_with(guards=[LARGE])
    first, second = desktop.start(), desktop.start("pages_port_taken")

    def pay(amount):
        desktop.approve(text_of(second.call("pay", amount=amount)["result"]))
        return json.loads(text_of(second.call("pay", amount=amount)["result"]))

    assert pay(500) == {"amount": 500}
    first.end()
    eventually(lambda: second.events("pages_listening"))
    assert pay(600) == {"amount": 600}
    assert len(second.events("pages_port_taken")) == 1


def test_reloads_close_open_and_move_the_port(desktop_with):
    desktop = desktop_with()
    gateway, browser = desktop.start(), desktop.browser()
    settings = json.loads(desktop.file.read_bytes())
    login = settings.pop("login")
    (new := desktop.file.with_name("new")).write_text(json.dumps(settings), encoding="utf-8")
    new.replace(desktop.file)
    eventually(lambda: not listening_addresses(gateway.process.pid))

    gateway.rewrite(login=login)
    eventually(lambda: len(gateway.events("pages_listening")) == 2)
    assert desktop.person("ann").get("/approvals").status_code == 200

    moved = f"http://localhost:{free_port()}/team"
    gateway.rewrite(publicUrl=f"{moved}/mcp")
    assert eventually(lambda: gateway.events("pages_listening")[2:])[0]["url"] == moved
    assert listening_addresses(gateway.process.pid) == [LOOPBACK]
    callback = browser.get(
        f"{moved}/login/callback", params=desktop.callback(browser, "ann", page=f"{moved}/approvals")
    )
    assert callback.headers["Location"] == f"{moved}/approvals"
    assert browser.get(f"{moved}/approvals").status_code == 200
    assert "other" in gateway.names()
