"""Gives a tool the `outputSchema` of its operation's replies."""

from typing import Any

import msgspec

from bundlegate.core import jsontext
from bundlegate.core.findings import Finding
from bundlegate.sources.openapi import media
from bundlegate.sources.openapi.assembly import assembled
from bundlegate.sources.openapi.conversion import Converter, Piece
from bundlegate.sources.openapi.frameworks import Habits
from bundlegate.sources.openapi.nodes import LeftOutError, Node, distinct
from bundlegate.sources.openapi.operations import Operation
from bundlegate.sources.openapi.outlines import Outlines
from bundlegate.sources.openapi.references import Documents


class Outputs:
    def __init__(self, documents: Documents, outlines: Outlines, habits: Habits) -> None:
        self._documents = documents
        self._outlines = outlines
        self._converter = Converter(documents, outlines, habits, for_output=True)

    def add(self, operation: Operation, tool: dict[str, Any], places: dict[str, str]) -> list[Finding]:
        piece = Piece()
        try:
            nodes = distinct(media.reply_schemas(operation, self._documents))
            schemas = [self._converter.converted(node, piece) for node in nodes]
            if not schemas:
                return []
            text, warnings = assembled(schemas[0] if len(schemas) == 1 else {"anyOf": schemas}, piece, self._converter)
        except LeftOutError as error:
            return [operation.node.at("responses").dropped(f"The tool has no outputSchema, because {error}")]
        if not text.startswith(b"{}") and all(map(self._is_object, nodes)):  # older clients need this at the root
            text = jsontext.encode({"type": "object"} | jsontext.verbatim(text))
        tool["outputSchema"], places["/outputSchema"] = msgspec.Raw(text), nodes[0].pointer
        return warnings

    def _is_object(self, node: Node) -> bool:
        parts = self._outlines.possible(node)
        is_nullable = any(part.get("nullable") or part.get("x-nullable") for part in parts)
        types = self._outlines.types(node) or {"object" for part in parts if part.get("properties")}
        return types == {"object"} and not is_nullable
