"""A `$ref` where OpenAPI allows none, as documents in many files have it, is followed and never read as nothing."""

import pytest

from tests.sources.openapi.documents import (
    STRING,
    body,
    document,
    judged,
    names,
    operation,
    parameter,
    public,
    record,
    sent,
)
from tests.support.gateway import text_of


def part(name):
    return {"$ref": f"#/x-parts/{name}"}


PAGE, CONTENT = parameter("page"), body(record(note=STRING))["content"]
WHOLE = operation(PAGE, requestBody={"content": CONTENT})
PARTS = {"operation": WHOLE, "again": part("operation"), "parameters": [PAGE], "content": CONTENT}
PARTS["paths"] = {"/x": {"post": WHOLE}}


def in_parts(paths):
    return document(paths, **{"x-parts": PARTS})


@pytest.mark.parametrize(
    "paths",
    [
        {"/x": {"post": part("operation")}},
        {"/x": {"post": part("again")}},
        {"/x": {"post": WHOLE | {"parameters": part("parameters")}}},
        {"/x": {"post": WHOLE | {"parameters": []}, "parameters": part("parameters")}},
        {"/x": {"post": WHOLE | {"requestBody": {"content": part("content")}}}},
        part("paths"),
    ],
)
def test_reference_gives_the_tool_that_its_target_would(paths):
    request = sent(in_parts(paths), {"page": "2", "note": "a"}, "op")
    assert (request.url, request.body) == ("/x?page=2", b'{"note":"a"}')
    assert judged(in_parts(paths)).findings == ()


def test_words_beside_a_reference_replace_those_of_its_target():
    tool = public(in_parts({"/x": {"post": part("operation") | {"operationId": "own", "summary": "Its own."}}}))
    assert (tool["name"], tool["description"], list(tool["inputSchema"]["properties"])) == (
        "own",
        "Its own.",
        ["page", "note"],
    )


def test_tag_of_the_target_excludes_the_operation():
    paths = {"/x": {"post": part("tagged")}, "/y": {"get": operation(name="other")}}
    given = document(paths, **{"x-parts": {"tagged": operation(tags=["admin"])}})
    assert names(given, exclude=["tag:admin"]) == ["other"]


@pytest.mark.parametrize(
    ("faulty", "cause"),
    [
        (part("missing"), "points at nothing"),
        (part("operation") | {"parameters": [parameter("size")]}, "beside a $ref"),
        (operation() | {"parameters": part("missing")}, "points at nothing"),
        (operation() | {"parameters": {"page": PAGE}}, "is not a list"),
    ],
)
def test_operation_that_cannot_be_read_whole_is_left_out_alone(faulty, cause):
    bundle = judged(in_parts({"/x": {"post": faulty, "get": operation(name="other")}}))
    assert ([tool.name for tool in bundle.tools], bundle.left_out) == (["other"], 1)
    assert cause in bundle.findings[0].message


def test_operation_in_a_file_of_its_own_finds_the_files_beside_that(lab):
    service = lab.service()
    service.routes = {
        "/doc.json": document({"/v2/droplets": {"get": {"$ref": "droplets/list.json"}}}),
        "/droplets/list.json": operation({"$ref": "../shared.json#/page"}, name="droplets_list"),
        "/shared.json": {"page": PAGE},
        "/v2/droplets?page=2": {"droplets": []},
    }
    gateway = lab.gateway({"id": "rest", "openapiUrl": f"{service.url}/doc.json"})
    assert text_of(gateway.call("droplets_list", {"page": "2"})) == '{"droplets": []}'
