"""Small valid values for a tool's schema."""

import math

_FIXED = {"boolean": False, "null": None}


def minimal_arguments(schema):
    """Only what is required, each at its lower bound.

    It knows the keywords of ordinary tools, and not `$ref`, `allOf`, `pattern` or `uniqueItems`.
    """
    if schema is True:
        return None
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        return schema["enum"][0]
    for keyword in ("oneOf", "anyOf"):
        if keyword in schema:
            return minimal_arguments(_with_first_branch(schema, keyword))
    kind = schema.get("type", "object" if "properties" in schema else "string")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            properties = schema.get("properties", {})
            return {name: minimal_arguments(properties.get(name, True)) for name in schema.get("required", [])}
        case "array":
            return [minimal_arguments(schema.get("items", True)) for _ in range(schema.get("minItems", 0))]
        case "string":
            return "x" * schema.get("minLength", min(1, schema.get("maxLength", 1)))
        case "integer" | "number":
            return math.ceil(schema.get("minimum", min(1, schema.get("maximum", 1))))
        case other:
            return _FIXED[other]


def _with_first_branch(schema, keyword):
    branch = schema[keyword][0]
    merged = {key: value for key, value in schema.items() if key != keyword} | branch
    if "properties" in merged:
        merged["properties"] = schema.get("properties", {}) | branch.get("properties", {})
    merged["required"] = [*schema.get("required", []), *branch.get("required", [])]
    return merged
