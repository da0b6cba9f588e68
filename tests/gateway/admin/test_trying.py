import html
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import Error, expect

from bundlegate.config.loading import parse_config
from bundlegate.gateway.admin.try_form import may_try
from tests.gateway.admin.operating import Operator
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.waiting import eventually

TOKEN = "SECRET-callers-token"
READ = {"annotations": {"readOnlyHint": True}}
NUMBER = {"type": "object", "required": ["no"], "properties": {"no": {"type": "string"}}}


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.service(manifest(tool("read", inputSchema=NUMBER, **READ), tool("write"), tool("closed", **READ)))


@pytest.fixture(scope="module")
def operator(module_lab, service):
    return Operator(
        module_lab,
        service.bundle(),
        auth={"tokens": [{"subject": "operator-kim", "token": TOKEN}]},
        access=[{"tools": ["closed"], "scopes": ["admin"]}, {"tools": ["*"], "scopes": []}],
        allowedHosts=["mcp.example.com"],
    )


@pytest.fixture
def page(browser, service):
    service.seen.clear()
    with browser.new_context() as context:
        yield context.new_page()


def submit(operator, name, headers=None, **form):
    headers = {"Origin": operator.url} if headers is None else headers
    reply = operator.request("/try", "POST", data={"name": name, "token": TOKEN, **form}, headers=headers)
    assert "SECRET" not in operator.gateway.output
    assert "SECRET" not in reply.text or TOKEN in form.get("arguments", "")
    return reply


def confirmation_in(reply):
    return re.search(r'name="confirmation" value="([^"]+)"', reply.text)[1]


def test_read_is_sent_as_the_caller_and_audited(page, operator, service):
    page.goto(f"{operator.url}/tools?name=read")
    assert json.loads(page.get_by_label("Arguments").input_value()) == {"no": ""}
    page.get_by_label("Arguments").fill('{"no": "<b>계약</b>", "rate": 1.10}')
    page.get_by_label("token").fill(TOKEN)
    page.get_by_role("button", name="Call").click()
    expect(page.locator("#outcome pre")).to_contain_text('"no": "<b>계약</b>", "rate": 1.10')
    line = operator.gateway.events("tool_call")[-1]
    assert (line["caller"], line["tool"], line["outcome"], len(service.calls)) == ("operator-kim", "read", "ok", 1)
    assert line["requestId"].startswith("console-")
    expect(page.locator("#outcome")).to_contain_text(line["requestId"])
    expect(page.get_by_label("token")).to_have_value("")
    assert "SECRET" not in page.content() + page.url + operator.gateway.output + str(page.context.storage_state())


def test_write_is_sent_only_after_a_question_and_not_again_by_a_reload(page, operator, service):
    page.goto(f"{operator.url}/tools?name=write")
    page.get_by_label("Arguments").fill('{\n "a": 1\n}')
    page.get_by_role("button", name="Review").click()
    expect(page.locator("#question")).to_contain_text("Send this write?")
    assert service.calls == []
    page.get_by_label("token").fill(TOKEN)
    page.get_by_role("button", name="Send the write").click()
    expect(page.locator("#outcome")).to_contain_text("Succeeded")
    page.reload()
    expect(page.locator("#repeat")).to_contain_text("not sent again")
    expect(page.locator("#outcome")).to_contain_text("Succeeded")
    assert [json.loads(seen.body) for seen in service.calls] == [{"a": 1}]


def reviewed(page, arguments, token=TOKEN):
    page.get_by_label("Arguments").fill(arguments)
    page.get_by_role("button", name="Review").click()
    page.get_by_label("token").fill(token)
    return page.get_by_role("button", name="Send the write")


def test_second_click_while_the_write_runs_gets_its_result(page, operator, service, monkeypatch):
    may_answer = threading.Event()
    monkeypatch.setitem(service.routes, "/tools/write", lambda _: {"done": may_answer.wait(60)})
    page.goto(f"{operator.url}/tools?name=write")
    # Playwright's own calls wait for a navigation to end, so the two clicks go straight to the browser.
    box, browser = reviewed(page, "{}").bounding_box(), page.context.new_cdp_session(page)

    def click():
        with page.expect_request(f"{operator.url}/try"):
            for kind in ("mousePressed", "mouseReleased"):
                place = {"x": box["x"] + 20, "y": box["y"] + 10}
                browser.send("Input.dispatchMouseEvent", {"type": kind, "button": "left", "clickCount": 1, **place})

    click()
    eventually(lambda: service.calls)
    click()
    may_answer.set()
    expect(page.locator("#repeat")).to_be_visible()
    expect(page.locator("#outcome pre")).to_contain_text('"done": true')
    assert len(service.calls) == 1


def test_going_back_to_the_question_shows_the_result_and_a_new_form_sends_anew(page, operator, service):
    page.goto(f"{operator.url}/tools?name=write")
    reviewed(page, "{}").click()
    request_id = page.locator("#outcome code").inner_text()
    # The question is not in the browser's cache, so going back offers to submit its form again.
    with pytest.raises(Error, match="ERR_CACHE_MISS"):
        page.go_back()
    page.wait_for_function("location.protocol === 'chrome-error:'")
    page.reload()
    expect(page.locator("#outcome code")).to_have_text(request_id)
    assert len(service.calls) == 1
    reviewed(page, "{}").click()
    expect(page.locator("#outcome code")).not_to_have_text(request_id)
    assert len(service.calls) == 2


def test_submissions_at_once_share_one_call(operator, service):
    service.seen.clear()
    confirmation = confirmation_in(submit(operator, "write"))
    with ThreadPoolExecutor(8) as pool:
        pages = list(pool.map(lambda _: submit(operator, "write", confirmation=confirmation).text, range(8)))
    assert len({re.search(r"console-\w+", text)[0] for text in pages}) == len(service.calls) == 1


def test_answer_to_a_forgotten_question_sends_nothing_and_warns(operator, service):
    service.seen.clear()
    for _ in range(2):
        assert "may have been sent already" in submit(operator, "write", confirmation="from-before-a-restart").text
    assert service.calls == []


def test_short_token_changes_neither_the_arguments_nor_the_result(page, lab):
    service, arguments = lab.service(manifest(tool("write"), tool("read", **READ))), '{"tag": "latest-1"}'
    operator = Operator(lab, service.bundle())
    page.goto(f"{operator.url}/tools?name=write")
    reviewed(page, arguments, "test").click()
    expect(page.locator("#outcome pre")).to_contain_text("latest-1")
    expect(page.get_by_label("Arguments")).to_have_value(arguments)
    assert [json.loads(seen.body) for seen in service.calls] == [{"tag": "latest-1"}]
    service.routes["/tools/read"] = {"got": "Bearer test"}
    assert "Bearer (token)" in submit(operator, "read", token="test").text


def test_page_of_another_site_cannot_start_a_call(page, operator, service):
    fields = {"name": "read", "token": TOKEN, "arguments": '{"no": "1"}'}
    inputs = "".join(f'<input name="{key}" value="{html.escape(value)}">' for key, value in fields.items())
    form = f'<form method="post" action="{operator.url}/try">{inputs}<button>Go</button></form>'
    service.routes["/site"] = Answer(form, content_type="text/html")
    page.goto(f"{service.url}/site")
    with page.expect_response(f"{operator.url}/try") as answered:
        page.get_by_role("button").click()
    assert answered.value.status == 403
    for headers in ({}, {"Origin": "null"}, {"Origin": operator.url, "Sec-Fetch-Site": "same-site"}):
        assert submit(operator, headers=headers, **fields).status_code == 403
    assert operator.request("/try", params=fields).headers["Location"] == "tools?name=read"
    assert "/tools/read" not in [seen.path for seen in service.seen]


def test_confirmation_is_for_the_arguments_that_were_shown(operator, service):
    service.seen.clear()
    asked = confirmation_in(submit(operator, "write", arguments='{"a": 1}'))
    for confirmation in (asked, "made-up"):
        assert "Send this write?" in submit(operator, "write", arguments='{"a": 2}', confirmation=confirmation).text
    assert service.calls == []


@pytest.mark.parametrize(
    ("name", "form", "status", "words"),
    [
        ("read", {"token": "SECRET-wrong"}, 200, "it is not known"),
        ("read", {"token": ""}, 200, "bearer token is required"),
        ("closed", {}, 200, "scopes: admin"),
        ("read", {"arguments": "{}"}, 200, "no is required"),
        ("read", {"arguments": '{\n"no": }'}, 400, "at line 2"),
        ("read", {"arguments": "[]"}, 400, "must be a JSON object"),
        ("read", {"arguments": TOKEN}, 400, "cannot be read as JSON"),
        ("read", {"token": "SECRET-a\r\nb: 값"}, 400, "visible ASCII"),
        ("read", {"arguments": " " * 5_000_000}, 413, "Too Large"),
        ("absent", {}, 404, "No tool is served"),
    ],
)
def test_call_meets_every_check(operator, service, name, form, status, words):
    service.seen.clear()
    reply = submit(operator, name, **form)
    assert (reply.status_code, service.calls) == (status, [])
    assert words in reply.text


def test_token_that_comes_back_is_not_shown(operator):
    markup = submit(operator, "read", arguments=json.dumps({"no": TOKEN})).text
    result = re.search(r"<pre>(.*?)</pre>", markup, re.S)[1]
    assert ("(token)" in result, "SECRET" in result) == (True, False)


def test_without_auth_the_form_is_only_for_loopback(service):
    def config(**settings):
        return parse_config(json.dumps({"bundles": [service.bundle()], **settings}).encode(), {})

    assert (may_try(config(), "127.0.0.1"), may_try(config(), "192.0.2.1")) == (True, False)
    assert may_try(config(auth={"tokens": [{"subject": "a", "token": TOKEN}]}), "192.0.2.1")


@pytest.mark.parametrize("echo", [r'{"got": "SECRET\/a=="}', r'{"got": "SECRET/a\u003d\u003d"}'])
def test_token_is_not_shown_in_the_escapes_of_a_services_json(lab, echo):
    service = lab.service(manifest(tool("read", **READ)))
    service.routes["/tools/read"] = Answer(echo)
    assert "(token)" in submit(Operator(lab, service.bundle()), "read", token="bearer SECRET/a==").text
