"""A schema can name a rule with `x-rule`, and stage it with `x-severity: warning` so that it only warns for now.

The generator imports this module, so it must not import anything that is generated.
"""

import copy

from bundlegate.schemas.walking import Schema, walk

RULE, SEVERITY = "x-rule", "x-severity"
_DEMANDS_NOTHING = frozenset(
    [
        "$schema",
        "$id",
        "$anchor",
        "$dynamicAnchor",
        "$comment",
        "$defs",
        "definitions",
        "title",
        "description",
        "default",
    ]
)


def is_staged(schema: Schema) -> bool:
    return schema.get(SEVERITY) == "warning"


def demands(schema: Schema) -> list[str]:
    """The keywords that are neither annotations nor a place for others to refer to."""
    return [keyword for keyword in schema if keyword not in _DEMANDS_NOTHING and not keyword.startswith("x-")]


def enforced(schema: Schema) -> Schema:
    """A copy in which each staged subschema accepts anything."""
    schema = copy.deepcopy(schema)
    for _, node in walk(schema):
        for keyword in demands(node) if is_staged(node) else ():
            del node[keyword]
    return schema
