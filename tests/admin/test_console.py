import unicodedata

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.admin.operating import Operator
from tests.support.manifests import manifest, tool
from tests.support.needs import program
from tests.support.service import Answer
from tests.support.waiting import eventually

TOKEN = "the-operators-token-0123456789"
MARKUP = '"><img src="/planted"><script>document.title = "ran"</script>'
FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]
NUMBER = {"contractNo": {"type": "string", "description": "증권 번호", "maxLength": 20}}
MARKED = {"type": "object", "properties": {MARKUP: {"description": MARKUP, "enum": [MARKUP]}}}
TOOLS = [
    tool("contract", description="보험 계약 조회", inputSchema={"type": "object", "properties": NUMBER}),
    tool("claim", description=unicodedata.normalize("NFD", "보험금 청구")),
    tool("marked", title=MARKUP, description=MARKUP, inputSchema=MARKED),
    tool("retired", meta={"enabled": False}),
    tool("x" * 64, description="y" * 500),
]
MANY = manifest(*(tool(f"many.{number}") for number in range(5000)), bundle_id="many")

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def operator(module_lab):
    """Its first bundle has had one update and then one refusal."""
    service = module_lab.service(manifest(*TOOLS, tool("dropped"), revision="1"))
    service.routes["/tools/claim"] = Answer(status=409)
    operator = Operator(module_lab, service.bundle(), module_lab.service(MANY).bundle("many"), admin={"token": TOKEN})
    operator.gateway.http.headers["Authorization"] = f"Bearer {TOKEN}"
    for update in (manifest(*TOOLS, revision="2"), manifest(tool(MARKUP), revision=MARKUP)):
        service.manifest = update
        operator.refresh()
    eventually(lambda: operator.gateway.events("manifest_changed"))
    for name in ("many.4999", "many.4999", "many.4999", "claim", "claim"):
        operator.gateway.call(name)
    return operator


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=FLAGS) as browser:
        yield browser


@pytest.fixture
def page(browser, operator):
    """Whatever a test does, the page asks only for itself and its styles, and the browser has no complaint."""
    requests, complaints = set(), []
    with browser.new_context(http_credentials={"username": "operator", "password": TOKEN}) as context:
        page = context.new_page()
        page.on("request", lambda request: requests.add(request.url.partition("?")[0]))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(operator.url)
        yield page
    assert requests == {f"{operator.url}/", f"{operator.url}/console.css"}
    assert complaints == []


def search(page, words="", **choices):
    page.get_by_label("Search").fill(words)
    for label, value in choices.items():
        page.get_by_label(label, exact=True).select_option(value)
    with page.expect_navigation():
        page.get_by_role("button", name="Search").click()
    return page.locator(".tool .name").all_inner_texts()


def test_search_finds_korean_in_either_form_and_parameters_and_disabled_tools(page):
    wanted = {
        "보험": ["claim", "contract"],
        "계약조회": ["contract"],
        unicodedata.normalize("NFD", "조회 보험"): ["contract"],
        "청구": ["claim"],
        "증권": ["contract"],
        "ＣＯＮＴＲＡＣＴno": ["contract"],
        "retired": ["retired"],
        "없는 말": [],
    }
    assert {words: search(page, words) for words in wanted} == wanted


def test_tool_opens_to_show_its_parameters(page):
    row = page.get_by_role("row", name="contractNo")
    expect(row).to_be_hidden()
    page.get_by_text("보험 계약 조회").click()
    expect(row.get_by_role("cell")).to_have_text(["contractNo", "string", "증권 번호 Maximum length: 20"])


def test_markup_stays_text(page):
    assert search(page, MARKUP) == ["marked"]
    expect(page.get_by_label("Search")).to_have_value(MARKUP)
    expect(page.locator(".tool .description")).to_have_text(MARKUP)
    expect(page.locator(".findings .name")).to_have_text(MARKUP)
    expect(page.locator("img, script")).to_have_count(0)


def test_health_findings_and_changes_are_shown(page):
    expect(page.locator(".bundle h3")).to_have_text(["test Update refused", "many Healthy"])
    expect(page.locator(".findings .badge")).to_have_text("invalid-name")
    expect(page.locator("#changes li > :not(p)")).to_have_text(["breaking", "dropped", "tool-removed"])


def test_tools_sort_by_their_calls_and_errors(page):
    assert search(page, Order="calls")[:2] == ["many.4999", "claim"]
    assert search(page, Order="errors")[0] == "claim"
    calls, errors, mean, _ = page.locator(".tool").first.locator("[data-label]").all_inner_texts()
    assert (calls, errors, mean[-1]) == ("2", "2", "s")
    assert set(search(page, Order="latency")[:2]) == {"many.4999", "claim"}


def test_5000_tools_come_in_pages_that_keep_the_search(page, operator):
    assert search(page, Bundle="many") == [f"many.{number}" for number in range(25)]
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".tool .name").first).to_have_text("many.25")
    page.goto(f"{operator.url}/?bundle=many&page=999")
    expect(page.locator(".pages")).to_have_text("Previous Page 200 of 200")


def test_narrow_dark_screen_is_dark_and_does_not_scroll_sideways(page):
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate(background) != light
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_optional_bundle_is_marked_and_says_why_the_others_are_served(lab):
    down = lab.service(Answer(status=503)).bundle("down", optional=True)
    operator = Operator(lab, lab.service(manifest(tool())).bundle(), down)
    required, optional = operator.request("/").text.split('<article class="card bundle">')[1:]
    assert "optional" not in required.lower()
    assert ">Optional</span>" in optional
    assert "served without it" in optional
