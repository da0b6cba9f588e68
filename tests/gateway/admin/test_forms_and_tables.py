"""Nothing that an operator types is lost, and long or nested things are shown whole."""

import json

import pytest
from playwright.sync_api import expect

from bundlegate.gateway.admin.words import OUTCOMES
from bundlegate.schemas.contract import schema_text
from tests.gateway.admin.operating import Operator
from tests.support.manifests import manifest, tool
from tests.support.service import Answer


def required(**properties):
    return {"type": "object", "required": list(properties), "properties": properties}


TEXT, VALUES = {"type": "string"}, [f"COUNTRY_CODE_{number}" for number in range(120)]
CARD, BANK = required(kind={"const": "card"}, number=TEXT), required(kind={"const": "bank"}, iban=TEXT)
ORDER = required(
    customer={"anyOf": [{"type": "null"}, {"$ref": "#/$defs/Customer"}]},
    lines={"type": "array", "items": required(count={"type": "integer"})},
    payment={"oneOf": [CARD, BANK]},
) | {"$defs": {"Customer": required(address=required(country={"enum": VALUES}), by={"$ref": "#/$defs/Customer"})}}
LONG = "a_long_name_" * 5
TYPED = '{"note": "한 시간 동안 쓴 글"}'


@pytest.fixture(scope="module")
def service(module_lab):
    read = tool(LONG, annotations={"readOnlyHint": True})
    return module_lab.service(
        manifest(tool("order", inputSchema=ORDER), tool("note", inputSchema=required(note=TEXT)), read)
    )


@pytest.fixture(scope="module")
def operator(module_lab, service):
    return Operator(module_lab, service.bundle())


@pytest.fixture
def page(browser, service):
    service.seen.clear()
    with browser.new_context() as context:
        yield context.new_page()


def press(page, name):
    with page.expect_event("load"):
        page.get_by_role("button", name=name).click()


@pytest.mark.parametrize("way", ["Cancel", "Back", "Refresh", "Reload"])
@pytest.mark.parametrize("after_a_mistake", [False, True])
def test_typed_text_is_kept(page, operator, service, way, after_a_mistake):
    page.goto(f"{operator.url}/tools?name=note&refresh=1")
    expect(page.locator("meta[http-equiv=refresh]")).to_have_count(0)
    if after_a_mistake:
        page.get_by_label("Arguments").fill("{")
        press(page, "Review")
    page.get_by_label("Arguments").fill(TYPED)
    if way in ("Cancel", "Back"):
        press(page, "Review")
    {"Back": page.go_back, "Reload": page.reload}.get(way, lambda: press(page, way))()
    expect(page.get_by_label("Arguments")).to_have_value(TYPED)
    assert service.calls == []


def test_invalid_write_is_refused_before_the_question(page, operator):
    page.goto(f"{operator.url}/tools?name=note")
    page.get_by_label("Arguments").fill('{"note": 1}')
    press(page, "Review")
    expect(page.locator("#problem")).to_contain_text("note must be")
    expect(page.locator("#question")).to_have_count(0)
    expect(page.get_by_label("Arguments")).to_have_value('{"note": 1}')


def test_enter_in_the_token_field_calls_and_does_not_refresh(page, operator):
    page.goto(f"{operator.url}/tools?name={LONG}")
    page.get_by_label("token").press("Enter")
    expect(page.locator("#outcome")).to_contain_text("Succeeded")


def test_template_has_the_required_fields_at_every_depth(page, operator):
    page.goto(f"{operator.url}/tools?name=order")
    blank = json.loads(page.get_by_label("Arguments").input_value())
    assert blank["customer"]["address"] == blank["customer"]["by"]["address"] == {"country": VALUES[0]}
    assert (blank["lines"], blank["payment"]) == ([{"count": 0}], {"kind": "card", "number": ""})


def test_long_enum_is_whole_and_each_alternative_has_its_own_rows(page, operator):
    page.goto(f"{operator.url}/tools?name=order")
    expect(page.get_by_role("row", name="address.country")).to_contain_text(json.dumps(VALUES)[1:-1])
    expect(page.locator("tr.alternative, tr.within").locator("td:first-child")).to_have_text(
        [
            "Alternative 1 of 2 for payment",
            "payment.kind required in alternative 1 of 2",
            "payment.number required in alternative 1 of 2",
            "Alternative 2 of 2 for payment",
            "payment.kind required in alternative 2 of 2",
            "payment.iban required in alternative 2 of 2",
        ]
    )


def test_90_kb_of_korean_is_sent(page, operator, service):
    page.goto(f"{operator.url}/tools?name=note")
    page.get_by_label("Arguments").fill(json.dumps(arguments := {"note": "보험" * 15_000}, ensure_ascii=False))
    press(page, "Review")
    press(page, "Send the write")
    assert [json.loads(seen.body) for seen in service.calls] == [arguments]


def test_wrong_address_leads_back_to_the_console(page, operator):
    page.goto(f"{operator.url}/try")
    expect(page.locator("h1")).to_contain_text("Tools")
    assert page.goto(f"{operator.url}/no/such/page").status == 404
    expect(page.locator("header")).to_have_css("display", "flex")
    page.get_by_role("link", name="Overview").click()
    expect(page).to_have_url(f"{operator.url}/")


def test_long_name_on_a_phone_overlaps_nothing(page, operator):
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(f"{operator.url}/tools?q={LONG}")
    name, below = (page.locator(f".tool {part}").first.bounding_box() for part in (".name", ".description"))
    row = page.locator(".tool .what").first.bounding_box()
    assert name["height"] > 20
    assert row["y"] <= name["y"] <= below["y"] - name["height"]


def test_failures_are_told_in_plain_words(lab):
    service = lab.service(manifest(tool("a", inputSchema=required(id=TEXT)), tool("b")))
    service.routes["/tools/b"] = Answer(status=500)
    operator = Operator(lab, service.bundle())
    operator.gateway.call("b")
    assert "b: the last call failed." in operator.page()
    operator.gateway.call("a", {"id": 1})
    assert "id has the wrong type" in operator.page("/failures")
    assert set(json.loads(schema_text("outcome"))["enum"]) <= OUTCOMES.keys()
