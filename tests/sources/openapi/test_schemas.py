"""A converted schema means what the document meant, and stands alone."""

import json

import pytest
from jsonschema import Draft202012Validator

from tests.sources.openapi.documents import (
    INTEGER,
    STRING,
    accepts,
    body,
    document,
    judged,
    only_tool,
    operation,
    posting,
    public,
    record,
    ref,
    rules,
    single,
)

CAT = {"allOf": [ref("Pet"), record(lives=INTEGER)]}
DOG = {"allOf": [ref("Pet"), record(bark={"type": "boolean"})]}
MAPPING = {"propertyName": "kind", "mapping": {"cat": ref("Cat")["$ref"], "dog": ref("Dog")["$ref"]}}
PETS = {"oneOf": [ref("Cat"), ref("Dog")]}


def holding(schema, **options):
    return posting(record(v=schema), **options)


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({**STRING, "nullable": True}, [None, "a"], [1]),
        ({**STRING, "x-nullable": True}, [None], [1]),
        ({**STRING, "enum": ["a"], "nullable": True}, [None, "a"], ["b"]),
        ({"nullable": True, "allOf": [ref("Code")]}, [None, 5], ["a"]),
        ({"nullable": True, **ref("Code")}, [None, 5], ["a"]),
        ({**ref("Code"), "maximum": 1}, [5], [None]),
        ({**INTEGER, "minimum": 1, "exclusiveMinimum": True}, [2], [1]),
        ({**INTEGER, "maximum": 1, "exclusiveMaximum": False}, [1], [2]),
        ({**INTEGER, "exclusiveMinimum": True}, [-1], ["a"]),
        ({**INTEGER, "enum": ["1", "2"]}, [1], [3, "1"]),
        ({**STRING, "enum": [1, True]}, ["1", "true"], [1]),
        ({"type": "array", "enum": ["a"], "items": {**STRING, "enum": ["a"]}}, [["a"]], [["b"]]),
        ({"type": "array", "items": [INTEGER], "additionalItems": False}, [[1]], [["a"], [1, 2]]),
        ({"dependencies": {"a": ["b"], "c": {"required": ["d"]}}}, [{"a": 1, "b": 1}], [{"a": 1}, {"c": 1}]),
        ({"type": "object", "properties": {"$ref": STRING}, "example": {"$ref": "x"}}, [{"$ref": "a"}], [{"$ref": 1}]),
        ({"oneOf": [INTEGER, {"type": "number"}]}, [1.5], [1]),
    ],
)
def test_meaning_is_kept(schema, valid, invalid):
    given = holding(schema, schemas={"Code": INTEGER})
    independent = Draft202012Validator(published := public(given)["inputSchema"])
    Draft202012Validator.check_schema(published)
    assert [independent.is_valid({"v": value}) for value in valid + invalid] == [True] * len(valid) + [False] * len(
        invalid
    )
    assert rules(judged(given)) == []


def test_keywords_beside_a_reference_count_from_3_1():
    given = holding({**ref("Code"), "maximum": 1}, schemas={"Code": INTEGER}, version="3.1.0")
    assert [accepts(given, {"v": value}) for value in (1, 2, "a")] == [True, False, False]


@pytest.mark.parametrize(
    "faulty",
    [
        {"pattern": "("},
        {"pattern": "/^a$/"},
        {"maxLength": "3"},
        {"required": True},
        {"minlength": 2},
        {"type": "long"},
    ],
)
def test_keyword_that_cannot_be_carried_over_is_dropped_with_a_warning(faulty):
    bundle = judged(holding({"minLength": 1, **faulty}))
    (warning,) = bundle.findings
    assert (warning.rule, warning.tool, warning.pointer.rpartition("/")[2]) == ("dropped-keyword", "op", *faulty)
    assert json.loads(bundle.tools[0].public)["inputSchema"]["properties"]["v"] == {"minLength": 1}


def test_dropped_keyword_never_makes_a_schema_refuse_more():
    assert accepts(holding({"not": {"pattern": "("}}), {"v": "a"})
    assert accepts(holding({"oneOf": [STRING, {**STRING, "pattern": "("}]}), {"v": "a"})


def test_read_only_property_is_not_asked_for_wherever_it_is_required():
    schemas = {
        "Id": {**INTEGER, "readOnly": True},
        "Base": record("id", "name", name=STRING),
        "Item": {"allOf": [ref("Base"), record(id=ref("Id"))]},
    }
    given = posting(record(item=ref("Item"), base=ref("Base")), schemas=schemas)
    assert accepts(given, {"item": {"name": "a"}})
    assert not accepts(given, {"base": {"name": "a"}})
    assert '"id"' not in json.dumps(public(given)["inputSchema"]["properties"]["item"])


@pytest.mark.parametrize("lists_children", [False, True])
def test_discriminator_chooses_among_children_that_include_their_parent(lists_children):
    pet = record("kind", kind=STRING) | {"discriminator": MAPPING} | (PETS if lists_children else {})
    given = posting(ref("Pet") if lists_children else PETS, schemas={"Pet": pet, "Cat": CAT, "Dog": DOG})
    values = [{"kind": "dog", "bark": True}, {"kind": "dog", "bark": 1}, {"kind": "fish"}, {}]
    assert [accepts(given, {"body": value}) for value in values] == [True, False, False, False]


def test_small_references_are_written_in_place_and_recursion_is_not():
    tree = record(name=ref("Name"), other=ref("Name"), kids={"type": "array", "items": ref("Tree")})
    given = posting(ref("Tree"), schemas={"Tree": tree, "Name": STRING})
    schema = public(given)["inputSchema"]
    assert (schema["properties"]["name"], list(schema["$defs"])) == (STRING, ["Tree"])
    assert accepts(given, {"kids": [{"kids": [{"name": "a"}]}]})
    assert not accepts(given, {"kids": [{"kids": [{"name": 1}]}]})


@pytest.mark.parametrize(("levels", "width"), [(40, 2), (300, 1)])
def test_size_and_depth_stay_linear_in_the_document(levels, width):
    schemas = {f"S{n}": record(**{f"p{k}": ref(f"S{n + 1}") for k in range(width)}) for n in range(levels)}
    given = posting(ref("S0"), schemas=schemas | {f"S{levels}": STRING})
    assert len(only_tool(given).public) < len(json.dumps(given)) + 40_000
    assert not accepts(given, {"p0": {"p0": {"p0": 1}}})


@pytest.mark.parametrize("name", ["Page«Pet»", "Map«string,List«a/b»»", "100%", "주문 내역"])
def test_reference_that_is_no_legal_uri_resolves(name):
    assert not accepts(holding(ref(name), schemas={name: INTEGER}), {"v": "a"})


@pytest.mark.parametrize(
    "schema",
    [
        {"$defs": {"N": INTEGER}, "allOf": [{"$ref": "#/$defs/N"}]},
        {"$defs": {"N": {"$anchor": "n", **INTEGER}}, "$ref": "#n"},
        {"$id": "https://example.com/a", "$defs": {"N": {"$id": "n", **INTEGER}}, "$ref": "n"},
    ],
)
def test_schema_keeps_its_own_definitions_anchors_and_ids(schema):
    given = holding(ref("A"), schemas={"A": schema}, version="3.1.0")
    assert (accepts(given, {"v": 1}), accepts(given, {"v": "a"}), rules(judged(given))) == (True, False, [])


def test_dangling_reference_accepts_anything_and_says_so():
    assert accepts(given := holding(ref("Gone")), {"v": [1]})
    assert "points at nothing" in judged(given).findings[0].message


def test_sample_token_is_not_published():
    token = "ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vX7zA9cE1gI3kM5"
    bundle = judged(holding({**STRING, "example": token, "description": f"Such as {token}"}))
    assert (token.encode() in bundle.tools[0].public, rules(bundle)) == (False, ["dropped-keyword"])


def replying(responses, **options):
    return single(
        responses=responses,
        schemas={"User": record("name", "pw", name=STRING, pw={**STRING, "writeOnly": True})},
        **options,
    )


def test_output_schema_is_published_only_when_asked_for_and_lacks_what_is_write_only():
    given = replying({"200": body(ref("User"), "*/*"), "404": body(STRING)})
    assert "outputSchema" not in public(given)
    assert public(given, outputSchemas=True)["outputSchema"] == record("name", name=STRING)


@pytest.mark.parametrize("other", [{"description": "Nothing"}, body(STRING, "text/plain")])
def test_no_output_schema_unless_every_success_is_json(other):
    assert "outputSchema" not in public(replying({"200": body(ref("User")), "204": other}), outputSchemas=True)


def test_faulty_operation_is_left_out_and_the_rest_is_served():
    schemas = {"A": ref("B"), "B": ref("A"), "C": {"allOf": [ref("C"), STRING]}}
    faulty = {"loop": ref("A"), "inPlace": ref("C"), "away": {"$ref": "http://elsewhere.invalid/a.json"}}
    paths = {
        f"/{name}": {"post": operation(name=name, requestBody=body(record(v=each)))} for name, each in faulty.items()
    }
    bundle = judged(document(paths | {"/good": {"get": operation()}}, schemas))
    assert ([tool.name for tool in bundle.tools], bundle.left_out) == (["op"], 3)
    found = {each.tool: each.rule for each in bundle.findings}
    assert found == {"loop": "circular-ref", "inPlace": "circular-ref", "away": "external-ref"}
    assert rules(judged(document(paths, schemas)))[0] == "nothing-served"
