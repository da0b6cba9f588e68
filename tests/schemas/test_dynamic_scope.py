from tests.catalog.admission.judging import arguments_of, faults, with_schema

TREE = {"$id": "urn:tree", "$dynamicAnchor": "node", "properties": {"child": {"$dynamicRef": "#node"}}}
STRICT = {"$id": "urn:strict", "$dynamicAnchor": "node", "$ref": "urn:tree", "required": ["name"]}


def test_extension_of_a_recursive_schema_is_admitted_and_enforced_below_the_root():
    schema = {"properties": {"a": {"$ref": "urn:strict"}}, "$defs": {"tree": TREE, "strict": STRICT}}
    arguments = arguments_of(schema)
    assert arguments.mismatch({"a": {"name": 1, "child": {"name": 1}}}) is None
    assert arguments.mismatch({"a": {"name": 1, "child": {}}})


def test_loop_through_the_outermost_anchor_is_refused():
    inner = {"$id": "urn:inner", "$dynamicRef": "#node", "$defs": {"end": {"$dynamicAnchor": "node"}}}
    outer = {
        "$id": "urn:outer",
        "$ref": "urn:inner",
        "$defs": {"back": {"$dynamicAnchor": "node", "$ref": "urn:inner"}},
    }
    document = with_schema({"properties": {"a": outer}, "$defs": {"inner": inner}})
    assert [rule for rule, _ in faults(document)] == ["ref-loop"]
