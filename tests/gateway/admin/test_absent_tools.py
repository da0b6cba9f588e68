"""The console says why a tool is not served, and the fix that it gives works."""

import json
import re
import sys

import pytest

from tests.gateway.admin.operating import Operator
from tests.gateway.admin.test_staged_rules import SERVER
from tests.support.manifests import manifest, tool
from tests.support.reloading import Reloading

BROKEN = {"parameters": [{"$ref": "#/nowhere"}]}


def document(operations):
    """`operations` maps each route to its operationId, or to the whole operation."""
    paths = {}
    for route, given in operations.items():
        method, path = route.split()
        operation = {"operationId": given} if isinstance(given, str) else given
        paths.setdefault(path, {})[method.lower()] = {"responses": {}, **operation}
    return {"openapi": "3.1.0", "info": {"title": "t", "version": "1"}, "paths": paths}


def rest_bundle(lab, operations, service=None, **settings):
    service = service or lab.service()
    service.routes["/doc"] = document(operations)
    return {"id": "rest", "openapiUrl": f"{service.url}/doc", "namePrefix": "rest_", **settings}


PETS = {"GET /pets": "pets", "POST /pets": "addPet", "DELETE /pets": "purge"}


def first_result(operator, words):
    return operator.page("/tools", q=words).partition("95% within ")[2]


def test_line_on_the_page_publishes_that_operation_and_keeps_the_others(lab):
    operator = Reloading(lab, bundle := rest_bundle(lab, PETS))
    for name, route in (("rest_addPet", "POST /pets"), ("rest_purge", "DELETE /pets")):
        before, page = operator.gateway.names(), operator.page("/bundles", id="rest")
        line = re.search(rf"{name} not included {route} .*? include: (\[.*?\])", page)[1]
        operator.reload(bundle | {"include": json.loads(line)})
        assert (operator.gateway.names(), operator.attention()) == ([*before, name], {})


@pytest.mark.parametrize(
    ("more", "include", "published", "is_unmatched"),
    [
        ({}, ["rest_addPet"], ["rest_addPet"], False),
        ({}, ["pets", "rest_*"], ["rest_pets"], True),
        ({}, ["pets", "rest_adPet"], ["rest_pets"], True),
        ({"GET /other": "rest_purge"}, ["rest_purge"], ["rest_rest_purge"], False),
        ({}, ["GET *", "HEAD *"], ["rest_pets"], False),
    ],
)
def test_include_takes_a_whole_prefixed_name_and_nothing_wider(lab, more, include, published, is_unmatched):
    operator = Operator(lab, rest_bundle(lab, PETS | more, include=include))
    assert operator.gateway.names() == published
    assert list(operator.attention()) == [("rest", "unmatched-pattern")] * is_unmatched
    assert (f'include has "{include[-1]}"' in operator.page()) is is_unmatched


@pytest.mark.parametrize(("first", "published"), [("listBins", "m_dropBin"), ("m_dropBin", "m_m_dropBin")])
def test_prefixed_name_of_an_mcp_server_yields_to_a_tool_that_has_it_as_its_own(lab, first, published):
    command = [sys.executable, "-c", SERVER.replace('"listBins", "dropBin"', f'"dropBin", "{first}"')]
    operator = Operator(lab, {"id": "mcp", "command": command, "namePrefix": "m_", "include": ["m_dropBin"]})
    assert operator.gateway.names() == [published]


def test_update_is_refused_if_a_tools_own_name_would_become_the_prefixed_name_of_another(lab):
    service = lab.service()
    operator = Operator(lab, rest_bundle(lab, PETS | {"GET /other": "rest_purge"}, service, include=["rest_purge"]))
    service.routes["/doc"] = document(PETS)
    operator.refresh()
    assert operator.gateway.names() == ["rest_rest_purge"]
    assert "stood for GET /other, and now stands for DELETE /pets" in operator.page("/bundles", id="rest")


def test_exact_name_comes_before_many_served_tools_that_match(lab):
    many = {f"GET /pets/{n}": {"operationId": f"pet{n}", "summary": "Purge or fetch pets"} for n in range(30)}
    operations = PETS | many | {"GET /broken": {"operationId": "fetch", **BROKEN}}
    operator = Operator(lab, rest_bundle(lab, operations, exclude=["pets"]))
    for words in ("rest_purge", "purge", "DELETE /pets"):
        assert first_result(operator, words).startswith("rest_purge not included DELETE /pets in rest Without include")
    assert re.match(r"rest_fetch left out GET /broken .*\$ref.* Correct that", first_result(operator, "fetch"))
    assert re.match(r'rest_pets .*? exclude has "pets"\. To serve it, remove', first_result(operator, "rest_pets"))


def test_search_explains_tools_that_are_removed_held_back_or_in_a_refused_update(lab):
    service, other = lab.service(manifest(tool("kept"), tool("old"))), lab.service(manifest(tool("c"), bundle_id="b"))
    operator = Reloading(lab, service.bundle(), other.bundle("b"))
    for tools, name, words in (
        ([], "old", "old removed .* Restore the tool"),
        ([tool("fresh"), tool("not a name")], "fresh", "fresh update refused .* a problem in not a name.* corrected"),
        ([tool("later"), tool("c")], "later", "later held back .* Rename the tool .* exclude"),
    ):
        service.manifest = manifest(tool("kept"), *tools)
        operator.refresh()
        assert re.match(words, first_result(operator, name))
        assert re.search(words, operator.page("/tools", name=name))
    assert "No tool matches" in operator.page("/tools", q="fresh")
    assert "Name already taken" in operator.page("/changes")
    operator.reload(other.bundle("b"))
    assert "test was removed from the configuration" in first_result(operator, "kept")


def test_search_explains_a_tool_that_the_pinned_copy_lacks(lab, tmp_path):
    (pin := tmp_path / "pin.json").write_text(json.dumps(manifest(tool())))
    operator = Operator(lab, lab.service(manifest(tool(), tool("fresh"))).bundle(pinnedFile=str(pin)))
    operator.refresh()
    assert re.match("fresh not in pinned copy .* bundlegate pull", first_result(operator, "fresh"))


def test_call_of_an_unknown_name_shows_its_path_and_only_names_that_the_gateway_knows(lab):
    views = [{"path": "/mcp/none", "include": ["rest_absent"]}]
    operator = Operator(lab, rest_bundle(lab, PETS), views=views)
    for name in ("rest_pest", "pets", "rest_purge", "rest_petsKim", "kim@example.com"):
        operator.gateway.request("tools/call", {"name": name})
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "rest_pets"}}
    operator.gateway.http.post(f"{operator.gateway.url}/none", json=call)
    status, page = operator.status(), operator.page("/failures")
    assert [(each["path"], each["tool"], each["nearestTool"]) for each in reversed(status["recentFailures"])] == [
        ("/mcp", None, "rest_pets"),
        ("/mcp", None, "rest_pets"),
        ("/mcp", "rest_purge", None),
        ("/mcp", None, "rest_pets"),
        ("/mcp", None, None),
        ("/mcp/none", "rest_pets", None),
    ]
    assert ("close to rest_pets" in page, "Path /mcp/none" in page) == (True, True)
    assert "kim" not in (str(status) + page + operator.gateway.output).lower()


def test_line_for_a_name_with_a_wildcard_publishes_no_other_tool(lab):
    command = [sys.executable, "-c", SERVER.replace('"listBins", "dropBin"', '"listBins", "dropBin", "d*"')]
    operator = Reloading(lab, bundle := {"id": "mcp", "command": command, "include": ["listBins"]})
    line = re.search(r"d\* not included .*? include: (\[.*?\"\])", operator.page("/bundles", id="mcp"))[1]
    operator.reload(bundle | {"include": json.loads(line)})
    assert "dropBin" not in operator.gateway.names()
