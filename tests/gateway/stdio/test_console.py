"""The console's form that tries a tool, on a gateway without a public port."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
from playwright.sync_api import expect

from tests.gateway.admin.test_trying import confirmation_in
from tests.gateway.stdio.test_access import AUTH, TOKEN
from tests.support.browser import chromium
from tests.support.gateway import LEGACY
from tests.support.waiting import eventually

ADMIN = {"port": 0}


def console_of(lab, gateway):
    gateway.greet(LEGACY)
    url = eventually(lambda: gateway.events("admin_listening"))[0]["url"]
    return lab.enter_context(httpx.Client(base_url=url, headers={"Origin": url}, trust_env=False, timeout=60))


def test_form_calls_as_the_typed_token_and_never_as_the_client(lab, start, service):
    service.release.set()
    tokens = [*AUTH["tokens"], {"subject": "kim", "token": "the-token-of-kim", "scopes": ["try"]}]
    access = [{"tools": ["*"], "scopes": ["try"]}]
    gateway = start(admin=ADMIN, auth={"tokens": tokens}, access=access, env={"BUNDLEGATE_TOKEN": TOKEN})
    console = console_of(lab, gateway)
    for token, words in (("", "bearer token is required"), ("wrong", "it is not known"), (TOKEN, "scopes: try")):
        assert words in console.post("/try", data={"name": "slow_read", "token": token}).text
    assert service.calls == []

    page = lab.enter_context(chromium()).new_page()
    page.goto(str(console.base_url.join("/tools?name=slow_read")))
    page.get_by_label("token").fill("the-token-of-kim")
    page.get_by_role("button", name="Call").click()
    expect(page.locator("#outcome")).to_contain_text("Succeeded")
    (line,) = eventually(lambda: [it for it in gateway.events("tool_call") if it["outcome"] == "ok"])
    assert (line["caller"], line["requestId"].partition("-")[0], len(service.calls)) == ("kim", "console", 1)
    assert gateway.end() == []


def test_confirmed_write_is_finished_when_the_gateway_stops(lab, start, service):
    gateway = start(admin=ADMIN, manifestTimeoutMillis=2000)
    console, form = console_of(lab, gateway), {"name": "slow_write"}
    form["confirmation"] = confirmation_in(console.post("/try", data=form))
    reply = lab.enter_context(ThreadPoolExecutor()).submit(console.post, "/try", data=form)
    eventually(lambda: service.calls)
    gateway.process.terminate()
    eventually(lambda: gateway.events("stopping"))
    threading.Timer(4, service.release.set).start()  # later than the grace that the console's other requests get

    assert "Succeeded" in reply.result().text
    assert gateway.process.wait(30) == 0
    assert [line["outcome"] for line in gateway.events("tool_call")] == ["ok"]
