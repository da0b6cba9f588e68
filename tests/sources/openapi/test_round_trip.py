"""Arguments made from a published schema reach a real handler unchanged, or are refused before they are sent."""

import json
from collections import Counter
from decimal import Decimal
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema

from tests.sources.openapi.real_services import encoded, fastapi_service, litestar_service, served
from tests.sources.openapi.wire import call
from tests.support.gateway import text_of

SERVICES = {"fastapi": (fastapi_service, "/openapi.json"), "litestar": (litestar_service, "/schema/openapi.json")}
TOOLS = ["path", "query", "header", "cookie", "json", "form", "multipart"]
PIECES = [*"/\\?#;&=+%,. \"'\r\n{}", "..", "%2F", "%41", "me", "1/hidden", "한글", "😀", "null", "true"]
WORDS = st.text("abcXYZ019-_", min_size=1)
AWKWARD = st.lists(st.sampled_from(PIECES) | WORDS, min_size=1, max_size=3).map("".join)
FORMATS = {
    "text": WORDS | AWKWARD | st.text(),
    "ascii": WORDS | WORDS.map("{} a=".format) | AWKWARD,
    "file": st.binary(min_size=1).map(encoded),
}


@pytest.fixture(scope="module", params=SERVICES)
def rest(request, module_lab):
    make, path = SERVICES[request.param]
    return module_lab.gateway({"id": "r", "openapiUrl": served(module_lab, make()) + path, "include": ["*"]})


def schema_of(rest, name):
    return next(tool for tool in rest.result("tools/list")["tools"] if tool["name"] == name)["inputSchema"]


def arguments_of(rest, name):
    """The schema's own strings are seldom awkward, and it knows nothing of Base64."""
    schema = schema_of(rest, name) | {"additionalProperties": False}  # a model gives the arguments that are listed
    for member in schema["properties"].values():
        if (member := member.get("items", member)).get("type") == "string":
            plain = "ascii" if name in ("header", "cookie") else "text"
            member["format"] = "file" if "contentEncoding" in member else plain
    if lines := schema["properties"].get("lines"):  # the handler drops members that it does not know
        lines["items"]["additionalProperties"] = False
    return from_schema(schema, custom_formats=FORMATS)


def received(rest, name, arguments):
    """None after a refusal."""
    result = call(rest, name, arguments)
    if result.get("isError"):
        assert text_of(result).startswith("Invalid arguments, so the tool was not called:\n- "), text_of(result)
        return None
    reply = json.loads(result["content"][0]["text"])
    assert reply["handler"] == name
    return reply["values"]


@pytest.mark.parametrize("name", TOOLS)
def test_the_handler_receives_the_values_that_were_given(rest, name):
    outcomes = Counter()

    @settings(max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @given(arguments_of(rest, name))
    def check(arguments):
        values = received(rest, name, arguments)
        assert values in (None, arguments)
        outcomes[values is not None] += 1

    check()
    assert outcomes[True] > outcomes[False] if name in ("path", "header", "cookie") else not outcomes[False]


@pytest.mark.parametrize("value", ["me", "1/hidden", "a/../me", "..", ""])
def test_no_value_reaches_another_route_even_one_that_the_document_hides(rest, value):
    assert received(rest, "path", {"name": value, "number": 1}) is None


def test_korean_text_and_long_numbers_arrive_whole(rest):
    arguments = {"name": "한글 이름", "number": 2**63 - 1}
    assert received(rest, "path", arguments) == arguments
    rate = "0.12345678901234567891"
    # Litestar's document calls a Decimal a string.
    is_text = schema_of(rest, "decimal")["properties"]["rate"].get("type") == "string"
    assert received(rest, "decimal", {"rate": rate if is_text else Decimal(rate)}) == {"rate": rate}


def test_a_file_arrives_with_its_name_and_its_type(rest):
    file = f"data:image/png;name={quote('사진 1.png')};base64,AA=="
    assert received(rest, "name", {"file": file}) == {"name": "사진 1.png", "type": "image/png"}


@pytest.mark.parametrize("rest", ["fastapi"], indirect=True)
def test_a_parameter_that_is_a_path_keeps_its_slashes(rest):
    assert received(rest, "file", {"file_path": "a/b c.txt"}) == {"file_path": "a/b c.txt"}
