"""Schemas as generators write them take what their services take."""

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
