"""Where generators write a schema that refuses what their own service takes, what they mean by it."""

import re
from collections import Counter
from functools import cached_property

from bundlegate.sources.openapi.keywords import Drop
from bundlegate.sources.openapi.nodes import Node
from bundlegate.sources.openapi.outlines import Outlines
from bundlegate.sources.openapi.references import Documents

_COMBINING = ("allOf", "anyOf", "oneOf")
_OF_AN_OBJECT = frozenset(
    [
        *["$ref", *_COMBINING, "properties", "additionalProperties", "patternProperties", "propertyNames", "required"],
        *["minProperties", "maxProperties", "discriminator", "unevaluatedProperties"],
    ]
)
_SPRING_TAG = re.compile(r"[a-z0-9-]+-controller")
_SPRINGFOX_ID = re.compile(r"Using(GET|POST|PUT|PATCH|DELETE)(_\d+)?$")


def is_composed(node: Node) -> bool:
    return any(node.get(keyword) for keyword in _COMBINING) or bool(node.text("$ref"))


class Intent:
    def __init__(self, documents: Documents, outlines: Outlines) -> None:
        self._root = documents.root
        self._outlines = outlines

    @cached_property
    def _is_from_spring(self) -> bool:
        """By what springdoc and springfox write unless a team overrides it."""
        operations = [node for _, item in self._root.members("paths") for _, node in item.members()]
        return any(
            server.text("description") == "Generated server url" for server in self._root.items("servers")
        ) or any(
            _SPRINGFOX_ID.search(node.text("operationId"))
            or any(map(_SPRING_TAG.fullmatch, node.texts("tags")))
            or node.at("responses").at("200").at("content").get("*/*")
            for node in operations
        )

    def is_any_value(self, node: Node) -> bool:
        """Spring's generators write java.lang.Object and JsonNode as an object of which they say no more."""
        return node.get("type") == "object" and _OF_AN_OBJECT.isdisjoint(node.value) and self._is_from_spring

    def types_beside(self, node: Node, types: list[str], drop: Drop) -> list[str]:
        """For a composed schema. springdoc writes an annotation's default type beside schemas of another."""
        own = _kinds(types)
        branches = [branch for keyword in _COMBINING for branch in node.items(keyword)]
        included = [*branches, *self._outlines.parts(node)[1:2]] if node.text("$ref") else branches
        if own and any((kinds := _kinds(self._outlines.types(each))) and not own & kinds for each in included):
            drop(node.at("type"), "contradicts a schema beside it")
            return []
        return types

    def shuts_out_its_parts(self, node: Node) -> bool:
        """ASP.NET closes a parent and its child each to all but its own properties, and means the two together."""
        closed = [part for part in self._outlines.parts(node) if part.get("additionalProperties") is False]
        names = self._outlines.declared(self._outlines.possible(node)) if closed else set()
        return any(names != self._outlines.declared([part]) and not part.get("patternProperties") for part in closed)

    def overlap(self, branches: list[Node]) -> bool:
        """Whether one of several classes requires nothing of its own, so that the values of another match it too."""
        classes = [parts for parts in map(self._outlines.parts, branches) if any(p.get("properties") for p in parts)]
        required = [{name for part in parts for name in part.texts("required")} for parts in classes]
        uses = Counter(name for names in required for name in names)
        return len(classes) > 1 and any(all(uses[name] > 1 for name in names) for names in required)


def _kinds(types: list[str] | set[str]) -> set[str]:
    return {"number" if name == "integer" else name for name in types if name != "null"}
