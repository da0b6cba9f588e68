"""Schemas as generators write them take what their services take."""

import json

import pytest

from tests.sources.openapi.documents import (
    INTEGER,
    STRING,
    accepts,
    body,
    judged,
    parameter,
    posting,
    public,
    record,
    ref,
    rules,
    sent,
    single,
)

OBJECT, CLOSED = {"type": "object"}, {"additionalProperties": False}
SCHEMAS = {
    "Foo": record(foo=STRING),
    "Bar": record(bar=STRING),
    "Shape": record("name", name=STRING) | CLOSED,
    "Square": {"allOf": [ref("Shape"), record(side=INTEGER) | CLOSED]},
    "Cube": record(height=INTEGER) | CLOSED | {"allOf": [ref("Square")]},
    "Pair": {"allOf": [ref("Pair"), record(key=STRING)]},
}
FOO_OR_BAR = {"oneOf": [ref("Foo"), ref("Bar")]}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (FOO_OR_BAR, [{"foo": "a"}, {"bar": "a"}], ["a", {"foo": 1, "bar": 1}]),
        ({"oneOf": [record("a", a=STRING), record("a", "b", b=STRING)]}, [{"a": "", "b": ""}], [{"b": ""}]),
        ({"oneOf": [record("a", a=STRING), record("b", b=STRING)]}, [{"a": ""}], [{"a": "", "b": ""}]),
        (STRING | FOO_OR_BAR, [{"foo": "a"}], ["a"]),
        (STRING | ref("Foo"), [{"foo": "a"}], ["a"]),
        (OBJECT | {"oneOf": [STRING, ref("Foo")]}, ["a", {}], [1]),
        (INTEGER | {"allOf": [{"type": "number"}]}, [1], [1.5]),
        ({"type": "null", "allOf": [ref("Foo")]}, [None, {}], [1]),
        ({"type": ["object", "null"], **ref("Foo")}, [None, {}], [1]),
        ({"type": ["integer", "null"], "enum": [1]}, [None, 1], [2]),
        (ref("Shape"), [{"name": "a"}], [{"name": "a", "side": 1}]),
        (ref("Square"), [{"name": "a", "side": 1}], [{"side": 1}, {"name": "a", "height": 1}]),
        (ref("Cube"), [{"name": "a", "side": 1, "height": 1}], [{"name": "a", "side": ""}, {"name": "a", "x": 1}]),
        (record(kind=STRING) | CLOSED | {"discriminator": "kind"}, [{"kind": "cat", "lives": 9}], [{"kind": 1}]),
        (ref("Pair"), [{"key": "a"}], [{"key": 1}]),
    ],
)
def test_schema_takes_what_its_generator_means(schema, valid, invalid):
    given = posting(record(v=schema), schemas=SCHEMAS, version="3.1.0")
    assert [value for value in valid + invalid if accepts(given, {"v": value})] == valid


def test_type_that_is_dropped_has_a_warning():
    given = posting(record(v=STRING | ref("Foo")), schemas=SCHEMAS, version="3.1.0")
    assert rules(judged(given)) == ["dropped-keyword"]


@pytest.mark.parametrize(
    "sign",
    [{"tags": ["claim-controller"]}, {"name": "saveUsingPOST_1"}, {"responses": {"200": body(STRING, "*/*")}}, {}],
)
def test_bare_object_is_any_value_only_from_spring(sign):
    dto = record(map=OBJECT | {"additionalProperties": OBJECT}, list={"type": "array", "items": OBJECT}, one=OBJECT)
    given = single(parameter("q", schema=OBJECT), method="post", requestBody=body(dto), **sign)
    values = [{"map": {"a": "b"}}, {"list": [1]}, {"one": True}]
    assert [accepts(given, value) for value in values] == [bool(sign)] * 3
    assert not accepts(given, {"map": "a"})
    assert public(given)["inputSchema"]["properties"]["q"]["type"] == "object"


SPRING = {"servers": [{"url": "/", "description": "Generated server url"}]}


@pytest.mark.parametrize(
    ("schema", "value", "content"),
    [
        (STRING, '{"a":"한"}', '{"a":"한"}'.encode()),
        (STRING | {"format": "byte"}, "AP8=", b"\x00\xff"),
        (STRING | {"format": "date"}, "2024-01-01", b'"2024-01-01"'),
        (STRING | {"enum": ["A"]}, "A", b'"A"'),
    ],
)
def test_string_body_has_no_quotes_where_spring_would_keep_them(schema, value, content):
    request = sent(posting(schema) | SPRING, {"body": value})
    assert (request.body, request.headers["Content-Type"].partition(";")[0]) == (content, "application/json")
    assert json.loads(sent(posting(schema), {"body": value}).body) == value


def test_upload_that_springdoc_calls_json_is_multipart():
    upload = record("file", file=STRING | {"format": "binary"})
    request = sent(posting(upload) | SPRING, {"file": "AP8="})
    assert request.headers["Content-Type"].startswith("multipart/form-data;")
    assert b"\r\n\r\n\x00\xff\r\n" in request.body
    for given in (posting(upload), posting(ref("Form"), schemas={"Form": upload}) | SPRING):
        assert sent(given, {"file": "AP8="}).body == b'{"file":"AP8="}'


def test_media_types_in_one_string_are_read_one_by_one():
    request = sent(posting(record(a=STRING), media_type="application/xml, application/json"), {"a": "b"})
    assert (request.headers["Content-Type"], request.body) == ("application/json", b'{"a":"b"}')
