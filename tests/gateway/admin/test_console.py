import sys
import unicodedata

import pytest
from playwright.sync_api import expect

from tests.gateway.admin.operating import Operator
from tests.gateway.admin.test_staged_rules import SERVER
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.waiting import eventually

TOKEN = "the-operators-token-0123456789"
MARKUP = '"><img src="/planted"><script>document.title = "ran"</script>'
NUMBER = {"contractNo": {"type": "string", "description": "증권 번호", "maxLength": 20}}
MARKED = {"type": "object", "required": [MARKUP], "properties": {MARKUP: {"description": MARKUP, "enum": [MARKUP]}}}
DEEP = {
    "type": "object",
    "properties": {"state": {"enum": ["LAPSED"]}, "a": {"properties": {"postcode": {}}}, "b": {"$ref": "#/$defs/B"}},
    "$defs": {"B": {"properties": {"beneficiary": {}}}},
}
TOOLS = [
    tool("contract", description="보험 계약 조회", inputSchema={"type": "object", "properties": NUMBER}),
    tool("claim", description=unicodedata.normalize("NFD", "보험금 청구")),
    tool("marked", title=MARKUP, description=MARKUP, inputSchema=MARKED),
    tool("retired", meta={"enabled": False}),
    tool("x" * 64, description="y" * 500),
    tool("deep", description="First line.\nSecond line.", inputSchema=DEEP),
]
MANY = manifest(*(tool(f"many.{number}") for number in range(5000)), bundle_id="many")
PAGES = [
    "",
    "bundles",
    "bundles?id=test",
    "tools",
    "tools?name=marked",
    f"tools?name={'x' * 64}",
    "guards",
    "waiting",
    "tokens",
    "failures",
    "changes",
]


@pytest.fixture(scope="module")
def operator(module_lab):
    """Its first bundle has had one update and then one refusal."""
    service = module_lab.service(manifest(*TOOLS, tool("dropped"), revision="1"))
    service.routes["/tools/claim"] = Answer(status=409)
    operator = Operator(module_lab, service.bundle(), module_lab.service(MANY).bundle("many"), admin={"token": TOKEN})
    operator.gateway.http.headers["Authorization"] = f"Bearer {TOKEN}"
    for update in (manifest(*TOOLS, revision=f"2{MARKUP}"), manifest(tool(MARKUP), revision=MARKUP)):
        service.manifest = update
        operator.refresh()
    eventually(lambda: operator.gateway.events("manifest_changed"))
    for name in ("many.4999", "many.4999", "many.4999", "claim", "claim"):
        operator.gateway.call(name)
    operator.gateway.call("marked", headers={"X-Request-Id": MARKUP})
    return operator


@pytest.fixture
def page(browser, operator):
    """Whatever a test does, a page asks only for its styles, and the browser has no complaint."""
    assets, complaints = set(), []
    with browser.new_context(http_credentials={"username": "operator", "password": TOKEN}) as context:
        page = context.new_page()
        page.on("request", lambda request: request.is_navigation_request() or assets.add(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(f"{operator.url}/tools")
        yield page
    assert assets == {f"{operator.url}/console.css"}
    assert complaints == []


def search(page, words="", **choices):
    page.get_by_label("Search").fill(words)
    for label, value in choices.items():
        page.get_by_label(label, exact=True).select_option(value)
    with page.expect_navigation():
        page.get_by_role("button", name="Search").click()
    return page.locator(".tool .name").all_inner_texts()


def test_search_finds_korean_however_it_is_written_and_every_parameter(page):
    wanted = {
        "보험": ["claim", "contract"],
        unicodedata.normalize("NFD", "조회 보험"): ["contract"],
        "계약조회": ["contract"],
        "청구": ["claim"],
        "증권": ["contract"],
        "ＣＯＮＴＲＡＣＴno": ["contract"],
        "lapsed": ["deep"],
        "postcode": ["deep"],
        "beneficiary": ["deep"],
        "retired": ["retired"],
        "없는 말": [],
    }
    assert {words: sorted(search(page, words)) for words in wanted} == wanted


def test_same_search_again_and_the_refresh_link_fetch_new_counts(page, operator):
    calls = page.locator('.tool [data-label="Calls"]')
    search(page, "증권")
    expect(calls).to_have_text("0")
    operator.gateway.call("contract")
    search(page, "증권")
    expect(calls).to_have_text("1")
    operator.gateway.call("contract")
    page.get_by_role("link", name="Refresh", exact=True).click()
    expect(calls).to_have_text("2")


def test_overview_refreshes_by_itself_until_it_is_paused(page, operator):
    page.goto(operator.url)
    expect(page.locator("meta[http-equiv=refresh]")).to_have_attribute("content", "15")
    page.get_by_role("link", name="Pause").click()
    expect(page.locator("meta[http-equiv=refresh]")).to_have_count(0)
    page.goto(f"{operator.url}/?refresh=1")
    figure = page.locator("#plot-calls strong")
    before = operator.status()["lastHour"]["calls"]
    operator.gateway.call("many.1")
    expect(figure).to_have_text(str(before + 1))


def test_tool_has_a_page_with_its_kind_and_parameters(page):
    page.get_by_role("link", name="contract", exact=True).click()
    cells = page.get_by_role("row", name="contractNo").get_by_role("cell")
    expect(cells).to_have_text(["contractNo", "string", "증권 번호 Maximum length: 20"])
    expect(page.locator(".facts")).to_contain_text("Tool Service")


def test_description_keeps_its_line_breaks(page):
    page.get_by_role("link", name="deep").click()
    assert page.locator("#description").inner_text() == "First line.\nSecond line."


def test_markup_stays_text(page, operator):
    assert search(page, MARKUP) == [MARKUP, "marked"]
    expect(page.get_by_label("Search")).to_have_value(MARKUP)
    for path in ("", "bundles", "bundles?id=test", "tools", "tools?name=marked", "failures", "changes"):
        page.goto(f"{operator.url}/{path}")
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("img, script:not(#try + script)")).to_have_count(0)
    for path, key in (("/tools", "name"), ("/bundles", "id")):
        reply = operator.request(path, params={key: MARKUP})
        assert (reply.status_code, "<img" in reply.text) == (404, False)


def test_overview_starts_with_what_is_wrong_and_leads_to_the_bundle(page, operator):
    page.goto(operator.url)
    expect(page.locator("h1")).to_have_text("Needs attention")
    expect(page.locator(".bundle .health")).to_have_text(["Update refused", "Healthy"])
    page.locator("#attention").get_by_role("link", name="test").first.click()
    expect(page.locator(".findings .badge")).to_have_text("invalid-name")
    expect(page.locator(".changes .head > *")).to_have_text(["breaking", "dropped", "tool-removed"])


def test_plots_are_drawn(page, operator):
    page.goto(f"{operator.url}/bundles?id=test")
    for plot in ("calls", "errors", "response-time"):
        box = page.locator(f"#plot-{plot} rect").last.bounding_box()
        assert min(box["height"], box["width"]) > 1
    expect(page.locator("#plot-errors strong")).to_have_text("3")


def test_tools_sort_by_their_calls_and_errors(page):
    assert search(page, Order="calls")[0] == "many.4999"
    assert search(page, Order="errors")[0] == "claim"
    calls, errors, mean, _ = page.locator(".tool").first.locator("[data-label]").all_inner_texts()
    assert (calls, errors, mean[-1]) == ("2", "2", "s")


@pytest.mark.parametrize("query", ["?sort=foo", "tools?sort=foo&page=x&refresh=-1"])
def test_parameter_that_makes_no_sense_is_no_dead_end(page, operator, query):
    page.goto(f"{operator.url}/{query}")
    expect(page.locator(".tool .name").first).to_have_text("contract")


def test_5000_tools_come_in_pages_that_keep_the_search(page, operator):
    assert search(page, Bundle="many") == [f"many.{number}" for number in range(25)]
    first = page.locator(".tool .name").first
    for link, name in (("Next", "many.25"), ("4", "many.75"), ("200", "many.4975"), ("1", "many.0")):
        page.get_by_role("link", name=link, exact=True).click()
        expect(first).to_have_text(name)
    page.get_by_label("Page", exact=True).fill("28")
    page.get_by_role("button", name="Go").click()
    expect(first).to_have_text("many.675")
    page.goto(f"{operator.url}/?bundle=many&page=999")
    expect(page.locator("nav.pages")).to_have_text("Previous 1 … 198 199 200")


def test_phone_does_not_scroll_sideways_and_has_room_for_a_finger(page, operator):
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    for path in PAGES:
        page.goto(f"{operator.url}/{path}")
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, path
        targets = page.locator("a, button:not([hidden]), select, summary")
        assert min(targets.evaluate_all("all => all.map(each => each.getBoundingClientRect().height)")) >= 44, path


def test_optional_bundle_is_marked_and_says_why_the_others_are_served(lab):
    down = lab.service(Answer(status=503)).bundle("down", optional=True)
    operator = Operator(lab, lab.service(manifest(tool())).bundle(), down)
    required, optional = (operator.page("/bundles", id=id_) for id_ in ("test", "down"))
    assert "optional" not in required.lower()
    assert "Optional" in optional
    assert "served without it" in optional


def test_tools_that_are_not_included_are_named_and_found(lab):
    service = lab.service(manifest(tool(), tool("purgeAll")))
    write = {"post": {"operationId": "purgePets", "responses": {}}, "get": {"operationId": "pets", "responses": {}}}
    service.routes["/doc"] = {"openapi": "3.1.0", "info": {"title": "t", "version": "1"}, "paths": {"/pets": write}}
    operator = Operator(
        lab,
        service.bundle(exclude=["purge*"]),
        {"id": "rest", "openapiUrl": f"{service.url}/doc", "namePrefix": "rest_"},
        {"id": "mcp", "command": [sys.executable, "-c", SERVER], "exclude": ["dropBin"]},
    )
    for bundle_id, name in {"test": "purgeAll", "rest": "rest_purgePets", "mcp": "dropBin"}.items():
        assert name in operator.page("/bundles", id=bundle_id).partition("1 not included.")[2]
        assert f"in {bundle_id}" in operator.page("/tools", name=name)
        assert f"{name} not included" in operator.page("/tools", q=name[1:])
        assert name not in operator.page("/tools")
