import json
from decimal import Decimal

import pytest

from tests.catalog.admission.judging import admitted, arguments_of, faults, findings, listing, with_schema
from tests.support.manifests import manifest, tool

AT = "/tools/0/inputSchema"
DRAFT_07 = "http://json-schema.org/draft-07/schema#"
TEXT = {"type": "string"}


@pytest.mark.parametrize("field", ["inputSchema", "outputSchema"])
def test_schema_is_published_as_received(field):
    schema = (
        '{"properties":{"z":{"default":null,"maximum":1.50,"minimum":-1E+2,"multipleOf":1e-2},"any":true,'
        '"a":{"enum":[12345678901234567890123,12345678901234567.10,-0.0,null]}},"x-한":null,"type":"object"}'
    )
    text = json.dumps(manifest(tool(**{field: "HERE"}))).replace('"HERE"', schema)
    assert f'"{field}":{schema}'.encode() in listing(text.encode())


@pytest.mark.parametrize("schema", [{}, {"type": None}, {"type": "array"}, {"type": ["object"]}, {"type": "Object"}])
def test_root_type_of_arguments_must_be_object(schema):
    assert faults(manifest(tool(inputSchema=schema))) == [("schema-not-object", f"{AT}/type")]


@pytest.mark.parametrize("dialect", [DRAFT_07, DRAFT_07[:-1], "https://json-schema.org/draft/2019-09/schema"])
def test_schema_is_read_in_its_own_dialect(dialect):
    pair = {"properties": {"a": {"items": [TEXT]}}}
    assert faults(with_schema(pair)) == [("invalid-schema", f"{AT}/properties/a/items")]
    assert arguments_of({"$schema": dialect, **pair}).mismatch({"a": [1, 2]}) == (
        "- a[0] must be of type string, not number"
    )


@pytest.mark.parametrize("dialect", ["http://json-schema.org/draft-06/schema#", "", None, 7])
def test_other_dialects_are_refused_at_any_depth(dialect):
    assert faults(with_schema({"$schema": dialect, "not": {"$schema": dialect}})) == [
        ("unsupported-dialect", f"{AT}/$schema"),
        ("unsupported-dialect", f"{AT}/not/$schema"),
    ]


@pytest.mark.parametrize("dialect", [{}, {"$schema": DRAFT_07}])
def test_format_is_never_asserted(dialect):
    arguments = arguments_of({**dialect, "properties": {"a": {"format": "date"}, "b": {"format": "int64"}}})
    assert arguments.mismatch({"a": "soon", "b": "x"}) is None


@pytest.mark.parametrize(
    ("subschema", "advice"),
    [
        ({"type": "strng"}, '"number","object","string"'),
        ({"type": ["String", "null"]}, '"number","object","string"'),
        ({"required": True}, "`required` of the object"),
        ({"exclusiveMinimum": True}, "the bound itself"),
        ({"items": [TEXT]}, "prefixItems"),
        ({"minLength": "1"}, "must be of type integer, not string"),
        ({"pattern": "("}, "ECMA-262"),
        ({"patternProperties": {"(": TEXT}}, "ECMA-262"),
    ],
)
def test_finding_says_how_to_fix_a_schema(subschema, advice):
    (finding,) = findings(with_schema({"properties": {"a": subschema}}))
    assert finding.rule == "invalid-schema"
    assert advice in finding.message


@pytest.mark.parametrize(("dialect", "holder"), [({}, "components"), ({"$schema": DRAFT_07}, "$defs")])
def test_fault_where_the_metaschema_does_not_look_is_found_before_any_call(dialect, holder):
    schema = {**dialect, "properties": {"a": {"$ref": f"#/{holder}/a"}}, holder: {"a": {"if": 5}}}
    (finding,) = findings(with_schema(schema))
    assert "neither an object nor a boolean" in finding.message


@pytest.mark.parametrize(("key", "step"), [("007", "007"), ("+1", "+1"), ("0", "0"), ("a/b~", "a~1b~0")])
def test_pointer_spells_a_key_as_the_manifest_does(key, step):
    assert faults(with_schema({"properties": {key: {"type": "x"}}})) == [
        ("invalid-schema", f"{AT}/properties/{step}/type")
    ]


@pytest.mark.parametrize("key", ["a", "1", "007", "properties", "additionalProperties"])
def test_mismatch_names_the_field_whatever_it_is_called(key):
    closed = arguments_of({"properties": {key: {"additionalProperties": False}}})
    assert closed.mismatch({key: {"x": 1}}) == f"- {key}.x is not a known field"
    for value in (1, {"x": 1}):
        assert arguments_of({"patternProperties": {key: False}}).mismatch({key: value}) == f"- {key} is not allowed"


def test_mismatch_lists_the_options_of_a_nullable_enum():
    arguments = arguments_of({"properties": {"a": {"anyOf": [{"enum": ["x", "y"]}, {"type": "null"}]}}})
    assert arguments.mismatch({"a": "z"}) == '- a must be one of ["x","y"]'


def test_bounds_keep_their_digits():
    text = json.dumps(with_schema({"properties": {"a": {"maximum": 7}}})).replace("7", "12345678901234567.10")
    arguments = admitted(text.encode()).tools[0].arguments
    assert arguments.mismatch({"a": Decimal("12345678901234567.10")}) is None
    assert arguments.mismatch({"a": Decimal("12345678901234567.11")})


def test_header_param_may_be_a_nested_primitive():
    inner = {"properties": {"b": {"type": ["integer", "null"], "x-mcp-header": "Shard"}, "x-mcp-header": TEXT}}
    (param,) = admitted(with_schema({"properties": {"a": inner}})).tools[0].header_params
    assert (param.header, param.path) == ("Mcp-Param-Shard", ("a", "b"))


@pytest.mark.parametrize(
    ("subschema", "place"),
    [
        *[({**TEXT, "x-mcp-header": name}, "") for name in ["", "a b", "a:", "a\n", "é", 1, "REGION"]],
        *[({"type": kind, "x-mcp-header": "B"}, "") for kind in ["number", "object", "array", "null"]],
        ({"x-mcp-header": "B"}, ""),
        ({"items": {**TEXT, "x-mcp-header": "B"}}, "/items"),
        ({"anyOf": [{**TEXT, "x-mcp-header": "B"}]}, "/anyOf/0"),
    ],
)
def test_header_param_that_breaks_the_rules_of_mcp_is_refused(subschema, place):
    document = with_schema({"properties": {"a": {**TEXT, "x-mcp-header": "Region"}, "b": subschema}})
    assert faults(document) == [("invalid-header-param", f"{AT}/properties/b{place}/x-mcp-header")]
