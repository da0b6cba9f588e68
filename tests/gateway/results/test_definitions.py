"""What a model must read of real documents: their lists, their search results, and the parts that are folded."""

import gzip
import json

import pytest

from tests.support.gateway import text_of
from tests.support.needs import outside_data

HEADER = "x-prefect-api-version"
OR_NULL = {"anyOf": [{"type": "string"}, {"type": "null"}]}


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


@pytest.fixture(scope="module")
def prefect(module_lab):
    service = module_lab.service()
    service.routes["/openapi.json"] = json.loads(
        gzip.decompress(outside_data("data/upgrade/prefect-3.10.json.gz").read_bytes())
    )
    bundle = {"id": "prefect", "openapiUrl": f"{service.url}/openapi.json", "include": ["*"]}
    return module_lab.gateway(bundle, publicPath="/all", views=[{"path": "/mcp", "search": True}])


def test_prefects_whole_list_has_at_most_800_kb(prefect):
    tools = prefect.result("tools/list")["tools"]
    assert (len(tools) > 180, len(compact(tools)) <= 800_000) == (True, True)


def folded_in(value):
    if isinstance(value, dict) and isinstance(value.get("folded"), str):
        yield value["folded"]
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from folded_in(child)


@pytest.mark.parametrize("query", ["find failed flow runs", "count task runs", "create a deployment", "automation"])
def test_search_result_fits_and_describe_tool_gives_each_folded_part(prefect, query):
    url, listed = f"{prefect.origin}/mcp", {each["name"]: each for each in prefect.result("tools/list")["tools"]}
    text = text_of(prefect.call("search_tools", {"query": query}, url=url))
    found = json.loads(text)
    assert (len(text.encode()) <= 12_000, len(found["tools"]), "describe_tool" in found["note"]) == (True, 5, True)
    for each in found["tools"]:
        name, schema = each["name"], each["inputSchema"]
        assert json.loads(text_of(prefect.call("describe_tool", {"name": name}, url=url))) == listed[name]
        assert schema["properties"].keys() == listed[name]["inputSchema"]["properties"].keys()
        for pointer in folded_in(schema):
            assert not prefect.call("describe_tool", {"name": name, "pointer": pointer}, url=url)["isError"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [({"name": "nothing"}, "Unknown tool"), ({"name": "read_flows", "pointer": "/x"}, "names nothing")],
)
def test_describe_tool_names_what_is_wrong(prefect, arguments, words):
    assert words in text_of(prefect.call("describe_tool", arguments, url=f"{prefect.origin}/mcp"))


def rest_gateway(lab, **settings):
    parameters = [
        {"name": HEADER, "in": "header", "schema": OR_NULL},
        {"name": "page_size", "in": "query", "schema": OR_NULL | {"title": "Page Size"}},
    ]
    body = {"properties": {"note": OR_NULL | {"title": "A remark"}, "id": {"type": "integer"}}, "required": ["id"]}
    operation = {
        "parameters": parameters,
        "requestBody": {"required": True, "content": {"application/json": {"schema": body}}},
    }
    paths = {
        f"/{name}": {"post": operation | {"operationId": name, "summary": name.title()}} for name in ("find", "change")
    }
    service = lab.service()
    service.routes["/openapi.json"] = {"openapi": "3.1.0", "info": {"title": "t", "version": "1"}, "paths": paths}
    overrides = {"find": {"annotations": {"readOnlyHint": True}}} | settings.pop("overrides", {})
    bundle = {"id": "rest", "openapiUrl": f"{service.url}/openapi.json", "include": ["*"], "overrides": overrides}
    gateway = lab.gateway(bundle | settings)
    return gateway, {each["name"]: each for each in gateway.result("tools/list")["tools"]}


def test_null_is_offered_only_where_it_can_clear_a_field_and_is_still_accepted(lab):
    gateway, tools = rest_gateway(lab, lenientArguments=False)
    find, change = (tools[name]["inputSchema"]["properties"] for name in ("find", "change"))
    assert (find["page_size"], change["page_size"], "title" in tools["find"]) == ({"type": "string"},) * 2 + (False,)
    assert (find["note"], change["note"]) == ({"type": "string", "title": "A remark"}, OR_NULL | {"title": "A remark"})
    sent = text_of(gateway.call("find", {"id": 1, "note": None, "page_size": None}))
    assert json.loads(sent) == {"id": 1, "note": None}


def test_hidden_arguments_add_up_and_cannot_be_given(lab):
    gateway, tools = rest_gateway(
        lab, overrides={"*": {"hiddenArguments": [HEADER]}, "change": {"hiddenArguments": ["note"], "select": "id"}}
    )
    assert [list(each["inputSchema"]["properties"]) for each in tools.values()] == [
        ["page_size", "note", "id"],
        ["page_size", "id"],
    ]
    assert "not a known field" in text_of(gateway.call("change", {"id": 1, "note": "x"}))
    assert text_of(gateway.call("change", {"id": 1})) == "1"


def test_tool_that_needs_a_hidden_argument_is_left_out(lab):
    gateway, tools = rest_gateway(lab, overrides={"change": {"hiddenArguments": ["id"]}})
    assert (list(tools), "Use fixedArguments" in gateway.output) == (["find"], True)


def test_list_leaves_out_what_is_said_twice_and_an_invented_argument_is_still_refused(lab):
    gateway, tools = rest_gateway(lab)
    assert (set(tools["change"]), set(tools["change"]["inputSchema"])) == (
        {"name", "description", "inputSchema"},
        {"type", "properties", "required"},
    )
    assert tools["find"]["annotations"] == {"readOnlyHint": True}
    refusal = gateway.call("change", {"id": 1, "colour": "red"})
    assert (refusal["isError"], "colour" in text_of(refusal)) == (True, True)
