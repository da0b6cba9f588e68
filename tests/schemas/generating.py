"""Random schemas and values, from a few names so that they often meet."""

from decimal import Decimal

from bundlegate.core.findings import Place
from bundlegate.core.jsontext import encode
from bundlegate.schemas.validation import admit_schema
from bundlegate_contract.config_schema import Limits

NAMES = ["a", "b", "ab"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
SCALARS = [None, True, False, 0, 1, 2, 10, Decimal("1.0"), Decimal("1E+1"), Decimal("1.5"), "", "a", "ab", "1"]
PATTERNS = ["^a", "b$", "^(a+)+$", "(?=a)(a|aa)+b", "a[ab]{40}c"]
DIALECTS = [
    "https://json-schema.org/draft/2020-12/schema",
    "https://json-schema.org/draft/2019-09/schema",
    "http://json-schema.org/draft-07/schema",
]


def admit(schema, **options):
    return admit_schema(schema, encode(schema), Limits(), Place(schema), **options)


def value(rng, depth=2):
    match rng.randrange(3) if depth else 0:
        case 1:
            return [value(rng, depth - 1) for _ in range(rng.randrange(4))]
        case 2:
            return {name: value(rng, depth - 1) for name in NAMES if rng.random() < 0.6}
    return rng.choice(SCALARS)


def subschema(rng, depth, width=3):
    if rng.random() < 0.1:
        return rng.random() < 0.7
    sub = lambda: subschema(rng, depth - 1, width)  # noqa: E731
    leaves = [
        lambda: {"type": rng.sample(TYPES, rng.randint(1, 4))},
        lambda: {"enum": [value(rng, 1) for _ in range(width)]},
        lambda: {"const": value(rng, 1)},
        lambda: {rng.choice(["minimum", "exclusiveMaximum", "multipleOf"]): rng.choice([1, 2, Decimal("0.5")])},
        lambda: {rng.choice(["min", "max"]) + rng.choice(["Length", "Items", "Properties", "Contains"]): 1},
        lambda: {"pattern": rng.choice(PATTERNS)},
        lambda: {"uniqueItems": True},
        lambda: {"required": rng.sample(NAMES, 1)},
        lambda: {rng.choice(["dependentRequired", "dependencies"]): {"a": ["b"]}},
        lambda: {"$ref": rng.choice(["#", "#/definitions/d"])},
    ]
    holders = [
        lambda: {rng.choice(["allOf", "anyOf", "oneOf", "prefixItems"]): [sub() for _ in range(rng.randint(1, width))]},
        lambda: {"oneOf": [{"properties": {"a": {"const": tag}, "b": sub()}} for tag in rng.choices(NAMES, k=2)]},
        lambda: {"properties": {name: sub() for name in rng.sample(NAMES, 2)}},
        lambda: {"patternProperties": {rng.choice(PATTERNS): sub()}},
        lambda: {rng.choice(["items", "additionalProperties"]): sub()},
        lambda: {rng.choice(["not", "contains", "propertyNames", "additionalItems"]): sub()},
        lambda: {rng.choice(["unevaluatedProperties", "unevaluatedItems"]): sub()},
        lambda: {"if": sub(), rng.choice(["then", "else"]): sub()},
        lambda: {"dependentSchemas": {"a": sub()}},
    ]
    makers = rng.choices(leaves + holders * 2 if depth else leaves, k=rng.randint(1, 3))
    return {keyword: argument for make in makers for keyword, argument in make().items()}


def document(rng, depth=2, width=3):
    root = {"$schema": rng.choice(DIALECTS), "allOf": [subschema(rng, depth, width)]}
    return root | {"definitions": {"d": subschema(rng, depth - 1, width)}}
