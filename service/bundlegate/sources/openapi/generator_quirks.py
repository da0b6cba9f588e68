"""Where generators write a schema that refuses what their own service takes, what they mean by it."""

import re
from collections import Counter
from typing import NamedTuple

from bundlegate.sources.openapi.keywords import Drop
from bundlegate.sources.openapi.nodes import Node
from bundlegate.sources.openapi.operations import Operation
from bundlegate.sources.openapi.outlines import Outlines

_OF_FASTAPI = "Successful Response"
_OF_LITESTAR = ("Request fulfilled, document follows", "Document created, URL follows")
_OF_SPRINGDOC = "Generated server url"
_SPRING_TAG = re.compile(r"[a-z0-9-]+-controller")
_SPRINGFOX_ID = re.compile(r"Using(GET|POST|PUT|PATCH|DELETE)(_\d+)?$")


class Habits(NamedTuple):
    decodes_slashes: bool
    """It routes `a%2Fb` as `a/b`, also to a route that the document does not show."""
    reads_cookies_as_sent: bool
    """It undoes no percent-encoding in them."""
    is_spring: bool


def habits_of(root: Node, operations: list[Operation]) -> Habits:
    """Each framework is known by what it writes where its user has said nothing."""
    replies = [reply for operation in operations for _, reply in operation.node.members("responses")]
    descriptions = {reply.text("description") for reply in replies}
    is_fastapi = _OF_FASTAPI in descriptions or bool(root.at("components").at("schemas").get("HTTPValidationError"))
    is_spring = (
        any(server.text("description") == _OF_SPRINGDOC for server in root.items("servers"))
        or any(reply.at("content").get("*/*") is not None for reply in replies)
        or any(_SPRINGFOX_ID.search(operation.id) for operation in operations)
        or any(map(_SPRING_TAG.fullmatch, {tag for operation in operations for tag in operation.node.texts("tags")}))
    )
    return Habits(is_fastapi or not descriptions.isdisjoint(_OF_LITESTAR), is_fastapi, is_spring)


_COMBINING = ("allOf", "anyOf", "oneOf")
_OF_AN_OBJECT = frozenset(
    [
        *["$ref", *_COMBINING, "properties", "additionalProperties", "patternProperties", "propertyNames", "required"],
        *["minProperties", "maxProperties", "discriminator", "unevaluatedProperties"],
    ]
)


def is_composed(node: Node) -> bool:
    return any(node.get(keyword) for keyword in _COMBINING) or bool(node.text("$ref"))


class Intent:
    def __init__(self, outlines: Outlines, habits: Habits) -> None:
        self._outlines = outlines
        self._habits = habits

    def is_any_value(self, node: Node) -> bool:
        """Spring's generators write java.lang.Object and JsonNode as an object of which they say no more."""
        return node.get("type") == "object" and _OF_AN_OBJECT.isdisjoint(node.value) and self._habits.is_spring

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
