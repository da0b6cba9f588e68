"""One case or more for each keyword, judged on all values."""

from decimal import Decimal

import pytest

from bundlegate.core.jsontext import pointer
from bundlegate.schemas.compiling import Validator
from bundlegate.schemas.inclusion import RULES, gaps

DRAFT7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
DRAFT2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}


def typed(name):
    return lambda **keywords: {"type": name, **keywords}


text, integer, number, array, record, null = map(typed, ["string", "integer", "number", "array", "object", "null"])


def tree(leaf, name="Node"):
    node = record(properties={"value": leaf, "children": array(items={"$ref": f"#/$defs/{name}"})})
    return {"$ref": f"#/$defs/{name}", "$defs": {name: node}}


def union(size, last):
    tags = [record(properties={"tag": {"const": i}, "n": last}, required=["tag"]) for i in range(size)]
    return {"oneOf": tags}


COMPATIBLE = [
    (integer(), number()),
    (text(), {"type": ["null", "string"]}),
    ({"type": ["null", "string"]}, {"anyOf": [text(), null()]}),
    (number(multipleOf=2), integer()),
    (text(description="a", format="date"), text(title="b", format="uri", default=1, **{"x-rule": "c"})),
    ({"enum": ["a", 1]}, {"enum": [Decimal("1.0"), "b", "a"]}),
    ({"const": {"a": [1]}}, record(required=["a"], additionalProperties=array(items=integer()))),
    ({"type": "boolean"}, {"enum": [True, False]}),
    (integer(minimum=1, maximum=3), {"enum": [1, 2, 3]}),
    (integer(exclusiveMinimum=0), integer(minimum=1)),
    (number(multipleOf=Decimal("0.3")), number(multipleOf=Decimal("0.1"))),
    (text(pattern="^[a-z]{1,32}$"), text(pattern=r"^\w+$", minLength=1, maxLength=32)),
    (text(pattern="^(a|b)$"), {"enum": ["a", "b"]}),
    (text(pattern="^(?!x)", maxLength=3), text(pattern="^(?!x)", maxLength=4)),
    ({"enum": ["é"]}, text(pattern=r"^\p{L}$")),
    (array(maxItems=1), array(uniqueItems=True)),
    (array(items={"enum": [1, 2]}, uniqueItems=True), array(maxItems=2)),
    (array(prefixItems=[integer()], items=False), array(items=number(), maxItems=1)),
    (array(items=integer(), minItems=1), array(contains=number())),
    (DRAFT7 | array(items=[text()], additionalItems=False), array(prefixItems=[text()], items=False)),
    (array(), DRAFT2019 | array(prefixItems=[False])),
    (text(), DRAFT7 | {"$ref": "#/definitions/a", "maxLength": 1, "definitions": {"a": text()}}),
    (record(patternProperties={"^ab": text()}, additionalProperties=False), record(propertyNames={"pattern": "^a"})),
    (record(properties={"a": {}}, unevaluatedProperties=False), record(maxProperties=1)),
    (record(required=["b"]), record(dependentRequired={"a": ["b"]})),
    (tree(integer()), tree(number(), "주소")),
    (union(25, integer()), union(26, number())),
    ({"allOf": [integer(), {"minimum": 2}]}, {"not": {"maximum": 1}}),
    (integer(minimum=5), {"if": integer(), "then": {"minimum": 0}, "else": False}),
    ({"$dynamicAnchor": "a", "items": {"$dynamicRef": "#a"}}, {"items": {"$dynamicRef": "#a"}, "$dynamicAnchor": "a"}),
]
BREAKING = [
    (number(), integer(), "type-narrowed /type"),
    ({"type": ["null", "string"]}, text(), "type-narrowed /type"),
    ({"enum": ["a", "b"]}, {"enum": ["a"]}, "enum-narrowed /enum"),
    ({"const": 1}, {"const": True}, "enum-narrowed /const"),
    ({"enum": [[1], [2]]}, {"const": [1]}, "enum-narrowed /const"),
    (record(), record(required=["a", "b"]), "required-added /required/0, required-added /required/1"),
    (number(minimum=0), number(exclusiveMinimum=0), "bound-tightened /exclusiveMinimum"),
    (number(maximum=Decimal("0.10000000000000000001")), number(maximum=Decimal("0.1")), "bound-tightened /maximum"),
    (integer(maximum=2**53 + 1), integer(maximum=2**53), "bound-tightened /maximum"),
    (number(minimum=0), number(minimum=Decimal("1e-4300")), "bound-tightened /minimum"),
    (integer(multipleOf=2), integer(multipleOf=4), "multiple-changed /multipleOf"),
    (text(), text(minLength=1, maxLength=65536), "bound-tightened /minLength, bound-tightened /maxLength"),
    (text(pattern="^a[0-9]+$"), text(pattern="^a[0-9]+$", maxLength=65536), "bound-tightened /maxLength"),
    (text(pattern="^[a-z]{1,64}$"), text(pattern="^[a-z]{1,63}$"), "pattern-changed /pattern"),
    (text(pattern="^(?!-)[a-z-]{3}$"), text(pattern="^(?!-)[a-z]{3}$"), "pattern-changed /pattern"),
    (text(pattern=r"^\p{L}+$"), text(pattern="^[a-z]+$"), "pattern-changed /pattern"),
    (array(items=text()), array(items=text(), uniqueItems=True), "unique-items-added /uniqueItems"),
    (array(uniqueItems=True), array(maxItems=100), "bound-tightened /maxItems"),
    (array(), array(prefixItems=[{}, text()]), "type-narrowed /prefixItems/1/type"),
    (array(), array(prefixItems=[{}], items=False), "value-forbidden /items"),
    (array(), array(contains=text()), "constraint-changed /contains"),
    (record(), record(maxProperties=3), "bound-tightened /maxProperties"),
    (record(), record(additionalProperties=False), "object-closed /additionalProperties"),
    (record(), record(properties={"a": False}), "property-removed /properties/a"),
    (record(), record(patternProperties={"^x-": text()}), "type-narrowed /patternProperties/^x-/type"),
    (record(), record(propertyNames={"maxLength": 3}), "bound-tightened /propertyNames/maxLength"),
    (record(), record(dependentRequired={"a": ["b"]}), "required-added /dependentRequired/a/0"),
    (tree(number()), tree(integer()), "type-narrowed /$defs/Node/properties/value/type"),
    ({"anyOf": [text(), null()]}, {"anyOf": [text()]}, "alternative-removed /anyOf"),
    ({"anyOf": [text(), null()]}, {"anyOf": [text(maxLength=1), null()]}, "bound-tightened /anyOf/0/maxLength"),
    ({"oneOf": [integer()]}, {"oneOf": [integer(), number()]}, "alternatives-overlap /oneOf"),
    (text(), text(**{"not": {"pattern": "^admin"}}), "exclusion-added /not"),
    (record(), {"if": {"required": ["a"]}, "then": {"required": ["b"]}}, "required-added /then/required/0"),
    (text(), DRAFT7 | text(contentEncoding="base64"), "constraint-changed /contentEncoding"),
]


@pytest.mark.parametrize(("old", "new"), COMPATIBLE)
def test_a_wider_schema_has_no_gap(old, new):
    assert gaps(old, new, declared_only=False) == []


@pytest.mark.parametrize(("old", "new", "expected"), BREAKING)
def test_a_narrower_schema_has_a_witness_at_each_narrowed_keyword(old, new, expected):
    found = gaps(old, new, declared_only=False)
    assert ", ".join(f"{gap.rule} {pointer(gap.path)}" for gap in found) == expected
    for gap in found:
        assert (gap.verdict, gap.has_witness) == ("breaking", True)
        assert Validator(old).is_valid(gap.witness)
        assert not Validator(new).is_valid(gap.witness)


def test_every_rule_has_an_example():
    shown = {gap.split()[0] for _, _, expected in BREAKING for gap in expected.split(", ")}
    assert shown | {"too-complex"} == set(RULES)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (text(pattern="^(?=a)a$"), text(pattern="^(?=a)a+$")),
        (array(contains=text(), maxContains=1), array(contains=text(), maxContains=2)),
    ],
)
def test_what_is_not_understood_is_unproven(old, new):
    assert [(gap.verdict, gap.has_witness) for gap in gaps(old, new)] == [("unproven", False)]


def test_an_unchanged_keyword_is_no_proof_if_what_it_depends_on_changed():
    def closed(name):
        return {"$ref": "#/$defs/a", "unevaluatedProperties": False, "$defs": {"a": {"properties": {name: {}}}}}

    assert gaps(closed("a"), closed("b"), declared_only=False)


def test_work_ends_at_the_step_budget():
    old, new = union(2000, integer()), union(2000, number())
    assert [(gap.rule, gap.verdict) for gap in gaps(old, new)] == [("too-complex", "unproven")]


def test_a_hard_pattern_does_not_hide_other_gaps():
    old = record(properties={"a": text(pattern="^[ab]*a[ab]{30}$")})
    new = record(properties={"a": text(pattern="a[ab]{30}$")}, required=["a"])
    found = [(gap.rule, gap.verdict) for gap in gaps(old, new)]
    assert found == [("pattern-changed", "unproven"), ("required-added", "breaking")]


def test_messages_name_the_roles():
    [gap] = gaps(number(), integer(), roles=("new", "old"))
    assert gap.message.startswith('The old schema has type "integer"')
