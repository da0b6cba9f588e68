"""Finds the discriminator that chooses among alternatives, and the values that it has for each."""

from bundlegate.sources.openapi.nodes import Node
from bundlegate.sources.openapi.outlines import Outlines


def name_of(schema: Node) -> str:
    return str(schema.path[-1]) if schema.path else schema.file


def discriminator_of(node: Node, branches: list[Node], outlines: Outlines) -> Node | None:
    """springdoc puts it on the parent that the alternatives include."""
    parts = [node, *(part for branch in branches for part in outlines.parts(branch) if len(branches) > 1)]
    own = (
        part for part in parts if part is node or not (part.get("oneOf") or part.get("anyOf")) or outlines.family(part)
    )
    return next((part.at("discriminator") for part in own if part.get("discriminator")), None)


def values_by_name(discriminator: Node) -> dict[str, list[str]]:
    """Empty where a default takes every other value."""
    values: dict[str, list[str]] = {}
    if discriminator.get("defaultMapping") is None:
        for value, target in discriminator.members("mapping"):
            values.setdefault(str(target.value).rpartition("/")[2], []).append(value)
    return values
