"""The forms of the console and of the public pages work in Firefox."""

import json
import threading
from urllib.parse import urlencode

import httpx
import pytest
from marionette_driver import By

from tests.gateway.admin.operating import Operator
from tests.gateway.pages.office import Office
from tests.gateway.user_auth.company import Company, Provider
from tests.support.firefox import firefox
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.waiting import eventually

TYPED = '{"note": "한 시간 동안 쓴 글"}'
TOKEN = "the-operators-token-0123456789"


@pytest.fixture(scope="module")
def browser():
    with firefox() as browser:
        yield browser


@pytest.fixture(scope="module")
def service(module_lab):
    read = tool("read", description="보험 계약 조회", annotations={"readOnlyHint": True})
    return module_lab.service(manifest(read, tool("write")))


@pytest.fixture(scope="module")
def operator(module_lab, service, browser):
    operator = Operator(module_lab, service.bundle(), admin={"token": TOKEN})
    browser.navigate(operator.url.replace("://", f"://operator:{TOKEN}@"))
    return operator


@pytest.fixture(autouse=True)
def _forget_calls(service):
    service.seen.clear()
    service.routes.clear()


def find(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def button(browser, label):
    return browser.find_element(By.XPATH, f"//button[normalize-space() = '{label}']")


def leave(browser, action):
    """Does something that leads to another page, and waits for that page."""
    browser.execute_script("document.body.dataset.left = 1")
    action()
    find(browser, "body:not([data-left])")
    eventually(lambda: browser.execute_script("return document.readyState") == "complete")


def press(browser, label):
    leave(browser, button(browser, label).click)


def type_arguments(browser, operator, name, text=TYPED):
    browser.navigate(f"{operator.url}/tools?name={name}")
    retype(browser, text)


def retype(browser, text):
    find(browser, "#arguments").clear()
    find(browser, "#arguments").send_keys(text)


def sent(service):
    return [json.loads(seen.body) for seen in service.calls]


def test_read_is_sent_at_once(browser, operator, service):
    type_arguments(browser, operator, "read")
    press(browser, "Call")
    assert "Succeeded" in find(browser, "#outcome").text
    assert sent(service) == [json.loads(TYPED)]


@pytest.mark.parametrize("way", ["Cancel", "Back", "Refresh", "Reload"])
@pytest.mark.parametrize("after_a_mistake", [False, True])
def test_typed_text_is_kept(browser, operator, service, way, after_a_mistake):
    type_arguments(browser, operator, "write", "{" if after_a_mistake else TYPED)
    if after_a_mistake:
        press(browser, "Review the call")
        retype(browser, TYPED)
    if way in ("Cancel", "Back"):
        press(browser, "Review the call")
    {"Back": browser.go_back, "Reload": browser.refresh}.get(way, lambda: press(browser, way))()
    assert find(browser, "#arguments").get_property("value") == TYPED
    assert sent(service) == []


def test_write_that_is_confirmed_twice_is_sent_once(browser, operator, service):
    may_answer = threading.Event()
    service.routes["/tools/write"] = lambda _seen: {"done": may_answer.wait(30)}
    type_arguments(browser, operator, "write")
    press(browser, "Review the call")
    assert sent(service) == []
    # The first answer goes to another tab, since Marionette cannot click on a page that is being left.
    submit = "const form = document.forms[0]; form.target = arguments[0]; form.requestSubmit()"
    browser.execute_script(submit, ["_blank"])
    eventually(lambda: sent(service))
    browser.execute_script(submit, ["_self"])
    may_answer.set()
    assert "was not sent again" in find(browser, "#repeat").text
    assert "Succeeded" in find(browser, "#outcome").text
    assert sent(service) == [json.loads(TYPED)]


def test_search_finds_korean(browser, operator):
    browser.navigate(f"{operator.url}/tools")
    find(browser, "[type=search]").send_keys("계약")
    press(browser, "Search")
    assert [each.text for each in browser.find_elements(By.CSS_SELECTOR, ".tool .name")] == ["read"]


def agree_at_once(issuer, answer_to):
    """Gives a mock issuer a page that sends the browser straight back."""
    others = issuer.answer

    def answer(seen):
        if (asked := httpx.URL(seen.path)).path != "/authorize":
            return others(seen)
        return Answer(status=303, headers={"Location": f"{asked.params['redirect_uri']}?{urlencode(answer_to(asked))}"})

    issuer.answer = answer


@pytest.mark.parametrize(("label", "calls"), [("Approve", 1), ("Deny", 0)])
def test_person_logs_in_and_decides(browser, lab, label, calls):
    office = Office(lab)
    agree_at_once(office.issuer.service, lambda asked: office.grant(asked.params, "bob", "approve"))
    browser.navigate(office.origin + office.link("pay", arguments := {"amount": 500, "note": "환불"}))
    assert "환불" in find(browser, "main").text
    press(browser, label)
    assert "No call waits for an approval" in office.operator.page("/waiting")
    office.call("pay", arguments)
    assert len(office.service.calls) == calls


def test_person_connects_an_account_and_removes_it(browser, lab):
    provider = Provider(lab)
    company = Company(lab, provider.bundle(provider.connect()))
    agree_at_once(company.issuer.service, lambda asked: company.grant(asked.params, "ann"))
    agree_at_once(provider.issuer, lambda asked: provider.consent(asked, "ann-at-the-service"))
    browser.navigate(company.origin + company.link_in(company.said()))
    leave(browser, find(browser, "[value=connect]").click)
    remove = find(browser, "[value=remove]")
    assert company.user() == "ann-at-the-service"
    leave(browser, remove.click)
    assert company.link_in(company.said())
