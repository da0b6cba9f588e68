"""What a model must read of real documents: their lists, their search results, and the parts that are folded."""

import gzip
import json

import pytest

from tests.cli.check.running import check
from tests.gateway.admin.operating import Operator
from tests.sources.mcp.raw_hosts import Host
from tests.support.folding import folded_in
from tests.support.gateway import text_of
from tests.support.manifests import manifest, tool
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


def test_hidden_arguments_of_an_mcp_servers_tools_are_not_listed_and_not_sent(lab):
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in ("trace", "note", "id")}}
    tools = [{"name": name, "inputSchema": schema} for name in ("find", "change")]
    tools.append({"name": "needy", "inputSchema": schema | {"required": ["trace"]}})
    overrides = {"*": {"hiddenArguments": ["trace"]}, "change": {"hiddenArguments": ["note"]}}
    host = Host(lab, "sessions", "shop", script={"tools": tools}, overrides=overrides)
    gateway = lab.gateway(host.bundle)
    listed = {each["name"]: list(each["inputSchema"]["properties"]) for each in gateway.result("tools/list")["tools"]}
    assert listed == {"shop_find": ["note", "id"], "shop_change": ["id"]}
    assert "Use fixedArguments" in gateway.output
    for hidden in ("trace", "note"):
        refusal = gateway.call("shop_change", {"id": "1", hidden: "x"})
        assert (refusal["isError"], hidden in text_of(refusal)) == (True, True)
    assert not gateway.call("shop_find", {"id": "1", "note": "x"})["isError"]
    assert [each["params"]["arguments"] for each in host.calls] == [{"id": "1", "note": "x"}]


def test_tool_service_takes_no_hidden_arguments(lab, tmp_path):
    bundle = lab.service(manifest(tool())).bundle(overrides={"*": {"hiddenArguments": ["trace"]}})
    (file := tmp_path / "config.json").write_text(json.dumps({"bundles": [bundle]}), encoding="utf-8")
    run = check("--config", file)
    assert (run.exit_code, "overrides has no effect with manifestUrl" in run.stderr) == (2, True)


def test_check_and_the_console_give_the_size_of_the_list_and_its_largest_tools(lab):
    lengths = {"small": 100, "largest": 1900, "third": 700, "second": 1300}
    tools = [tool(name, description="가" * length) for name, length in lengths.items()]
    disabled = tool("retired", description="가" * 2000, meta={"enabled": False})
    bundle = lab.service(manifest(*tools, disabled)).bundle()
    operator = Operator(lab, bundle)
    listed = operator.gateway.result("tools/list")["tools"]
    sizes = {each["name"]: len(compact(each)) / 1000 for each in listed}
    largest = ", ".join(f"{name} ({sizes[name]:.1f} KB)" for name in ("largest", "second", "third"))
    sentences = f"{len(compact(listed)) / 1000:.1f} KB. The largest tools are {largest}."
    assert f"List of test: {sentences}\n" in check("--config", "-", input=json.dumps({"bundles": [bundle]})).stdout
    assert sentences in operator.page("/bundles", id="test")
